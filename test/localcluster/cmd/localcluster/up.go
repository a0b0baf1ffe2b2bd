package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"catnap.dev/catnap/test/localcluster"
)

// The server tells `up` how its start went on a pipe: readyMessage, or the error.
const (
	outcomeFD    = 3
	readyMessage = "ready"
)

func up(ctx context.Context, options localcluster.Options) error {
	state := stateOf(options.Root)
	turn, err := state.upLock().acquire(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = turn.Close() }()

	pid, err := state.serverLock().holder()
	if err != nil {
		return err
	}
	if pid != 0 {
		fmt.Printf("The local cluster is already running. To use it:\n\n    . %s\n", shellQuote(state.envFile()))
		return nil
	}
	fmt.Println("Starting the local cluster...")
	if err := startServer(ctx, state, options); err != nil {
		return err
	}
	fmt.Printf("Catnap is ready. To use it:\n\n    . %s\n", shellQuote(state.envFile()))
	return nil
}

// startServer returns when the cluster is ready, or when its server has given up and exited.
func startServer(ctx context.Context, state state, options localcluster.Options) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.Create(state.serverLog())
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	outcome, serverEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = outcome.Close() }()

	server := exec.CommandContext(context.WithoutCancel(ctx), program, "serve",
		"--root="+options.Root, "--kustomization="+options.Kustomization, "--gpus="+strconv.Itoa(options.GPUs))
	server.Stdout, server.Stderr = log, log
	server.ExtraFiles = []*os.File{serverEnd}
	server.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(server.Start(), serverEnd.Close()); err != nil {
		return err
	}

	keepServer := context.AfterFunc(ctx, func() { _ = server.Process.Signal(syscall.SIGTERM) })
	message, err := io.ReadAll(outcome)
	if err == nil && string(message) == readyMessage && keepServer() {
		return nil
	}
	exit := server.Wait()
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("%w\nNothing is left running. The logs are in %s", context.Cause(ctx), state.clusterDir())
	case len(message) > 0:
		return errors.New(string(message))
	default:
		return fmt.Errorf("the cluster's server ended: %w\nIts log is %s", errors.Join(exit, err), state.serverLog())
	}
}

// serve owns the background cluster until it is told to stop.
func serve(ctx context.Context, options localcluster.Options) (err error) {
	syscall.CloseOnExec(outcomeFD)
	outcome := os.NewFile(outcomeFD, "outcome")
	defer func() {
		if err != nil {
			_, _ = outcome.WriteString(err.Error()) // Once the cluster was ready, nobody listens.
		}
	}()

	state := stateOf(options.Root)
	held, err := state.serverLock().tryAcquire()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(state.envFile()), held.Close()) }()

	options.Dir = state.clusterDir()
	cluster, err := localcluster.Start(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()

	if err := os.WriteFile(state.envFile(), []byte(environmentOf(options.Root, cluster).script()), 0o644); err != nil {
		return err
	}
	// If `up` was killed meanwhile, this fails, and takes the unwanted cluster down.
	if _, err := outcome.WriteString(readyMessage); err != nil {
		return err
	}
	if err := outcome.Close(); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return nil
	case <-cluster.Done():
		return cluster.Err()
	}
}
