// Package engine runs one vLLM in one pod: its processes, its log and its health.
package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"catnap.dev/catnap/internal/pod/gate"
	"catnap.dev/catnap/internal/pod/group"
	"catnap.dev/catnap/internal/pod/proc"
	"catnap.dev/catnap/internal/vllm"
)

const (
	startPollInterval = 50 * time.Millisecond
	healthInterval    = 2 * time.Second
	healthTimeout     = 10 * time.Second
	// maxSilentChecks adds up to a minute, because a busy front end can be slow to answer.
	maxSilentChecks = 6
	terminateGrace  = 10 * time.Second
	// exitGrace is for an engine that has stopped answering. It is usually about to exit, and to log why.
	exitGrace = 500 * time.Millisecond
)

var errExited = errors.New("the engine exited")

// ErrUnreachable is the cause for giving up on an engine whose socket refuses connections.
var ErrUnreachable = errors.New("the engine stopped listening")

// Engine is one run of vLLM, from its launch to its end.
type Engine struct {
	gate.Target
	Client *vllm.Client
	// Followers run the rest of the engine, in other pods. They are set before Launch.
	Followers group.Followers

	host *Host
	// child is nil until the launch has succeeded.
	child  *proc.Child
	output output
	// helper is that of the last checkpoint, if there was one.
	helper *helper
	// pids are the engine's processes, as last searched for.
	pids atomic.Pointer[[]int]
	// exited means that the process ended before it had to be killed.
	exited bool
	// startErrors are those of a group's pods, if they were gathered.
	startErrors []string
}

// Launch starts the engine's process, and its followers'.
func (e *Engine) Launch() error { return e.launch(e.host.Launch) }

// LaunchBeforeTurn starts an engine that waits for the launch's GrantTurn, and returns once it does.
func (e *Engine) LaunchBeforeTurn(ctx context.Context) error {
	launch, err := e.host.Launch.BeforeTurn()
	if err != nil {
		return err
	}
	if err := e.launch(launch); err != nil {
		return err
	}
	for !launch.AwaitsTurn() {
		if !Wait(ctx, startPollInterval) {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (e *Engine) launch(launch vllm.Launch) error {
	env, err := launch.Environ(os.Environ())
	if err != nil {
		return err
	}
	// vLLM refuses to start on the socket that a killed engine left.
	if err := os.Remove(launch.Socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	stdout, err := e.output.tee(e.host.Stdout)
	if err != nil {
		return err
	}
	defer stdout.Close()
	stderr, err := e.output.tee(os.Stderr)
	if err != nil {
		return err
	}
	defer stderr.Close()
	if e.child, err = e.host.reaper.Start(launch.Argv(), env, os.Stdin, stdout, stderr); err != nil {
		return fmt.Errorf("the engine could not be run: %w", err)
	}
	go func() {
		<-e.child.Ended()
		e.GiveUp(errExited)
	}()
	e.Followers.Start(e.GiveUp)
	return nil
}

// AwaitHealth returns once the engine answers, or ctx ends.
func (e *Engine) AwaitHealth(ctx context.Context) error {
	for e.checkHealth(ctx) != nil {
		if !Wait(ctx, startPollInterval) {
			return context.Cause(ctx)
		}
	}
	return nil
}

// ConfirmAlive returns an error if the engine is known to be dead. Silence alone does not count.
func (e *Engine) ConfirmAlive(ctx context.Context) error {
	if err := e.checkHealth(ctx); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return unhealthy(err)
	}
	return nil
}

// WatchHealth gives up on an engine whose process outlives its core. It calls healthy after each good check.
func (e *Engine) WatchHealth(healthy func()) {
	for silent := 0; Wait(e.Ctx, healthInterval); {
		err := e.checkHealth(e.Ctx)
		if err == nil {
			silent = 0
			healthy()
			continue
		}
		_, answered := errors.AsType[*vllm.ReplyError](err)
		if silent++; answered || silent == maxSilentChecks {
			e.GiveUp(unhealthy(err))
		}
	}
}

func (e *Engine) checkHealth(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	return e.Client.Health(ctx)
}

func unhealthy(err error) error { return fmt.Errorf("the engine is unhealthy: %w", err) }

// Stop ends the whole process tree, since vLLM's workers outlive its server and keep their memory.
// It returns only once they are gone, because a new engine cannot start while they have the GPU.
func (e *Engine) Stop(gently bool) {
	switch {
	case e.child == nil:
	case gently:
		e.child.Terminate()
		e.exited = e.child.EndsWithin(terminateGrace)
	case e.vanished():
		e.exited = e.child.EndsWithin(exitGrace)
	}
	e.gatherStartErrors()
	e.Followers.StopEngines()
	if e.helper != nil {
		e.helper.abandon()
	}
	if err := proc.KillDescendants(); err != nil {
		e.host.log.Error(err, "Some of the engine's processes may be left")
	}
	e.output.awaitEnd()
}

// Wait waits for d or until ctx ends, and reports whether ctx is still live.
func Wait(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
