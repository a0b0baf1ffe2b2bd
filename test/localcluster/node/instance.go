package node

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"catnap.dev/catnap/test/localcluster/internal/process"
)

// The kubelet's limits on a termination message.
const (
	maxMessageBytes    = 4096
	maxMessageLogBytes = 2048
	maxMessageLogLines = 80
)

// startErrorCode is the exit code that container runtimes give a command that they cannot execute.
const startErrorCode = 128

// instance is one run of a container.
type instance struct {
	*container
	id                   string
	logPath, messagePath string
	mounts               mountTable
	// variables are the ones that $(NAME) may refer to.
	variables map[string]string
	env       []string
	// process is nil for a container without a command.
	process *process.Process
	// ended is closed when the log is complete.
	ended chan struct{}
}

// newInstance fails when something that the container refers to is missing.
func newInstance(c *container, gpus []string) (*instance, error) {
	p, n := c.pod, c.pod.node
	variables, err := n.objects.environment(p.downwardAPI(), c.spec)
	if err != nil {
		return nil, err
	}
	if err := n.resolvePeers(p.manifest, variables); err != nil {
		return nil, err
	}
	mounts, err := p.volumes.mountsOf(c.spec, variables)
	if err != nil {
		return nil, err
	}
	number := n.runs.Add(1)
	i := &instance{
		container:   c,
		id:          fmt.Sprintf("simulated://%d", number),
		logPath:     n.config.Logs.path(p.manifest.Namespace, p.manifest.Name, c.spec.Name, number),
		messagePath: filepath.Join(p.dir, fmt.Sprintf("termination-log-%d", number)),
		mounts:      mounts,
		variables:   variables,
		ended:       make(chan struct{}),
	}
	mounts[c.spec.TerminationMessagePath] = i.messagePath
	i.env, err = i.processEnvironment(gpus)
	return i, err
}

// run runs the instance to its end, and returns its exit code.
func (i *instance) run(ctx context.Context) int {
	defer close(i.ended)
	startedAt := now()
	if err := i.start(); err != nil {
		i.update(func(s *containerState) {
			s.begin(i, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				ExitCode: startErrorCode, Reason: "StartError", Message: "unable to start container process: " + err.Error(),
				ContainerID: i.id, StartedAt: metav1.Unix(0, 0), FinishedAt: now(),
			}})
		})
		i.pod.warn(ctx, "Failed", "Error: unable to start container process: "+err.Error())
		return startErrorCode
	}
	i.update(func(s *containerState) {
		s.begin(i, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: startedAt}})
	})

	termination := &corev1.ContainerStateTerminated{Reason: "Completed", ContainerID: i.id, StartedAt: startedAt}
	exitCode := i.wait(ctx)
	if exitCode != 0 {
		termination.Reason = "Error"
	}
	termination.ExitCode, termination.FinishedAt = int32(exitCode), now()
	termination.Message = i.terminationMessage(exitCode)
	i.setTerminated(termination)
	return exitCode
}

func (i *instance) start() error {
	if err := os.MkdirAll(filepath.Dir(i.logPath), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(i.messagePath, nil, 0o600); err != nil {
		return err
	}
	log, err := os.OpenFile(i.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	if len(i.spec.Command) == 0 {
		return nil
	}
	spec := i.command(slices.Concat(i.spec.Command, i.spec.Args))
	spec.Output = log
	i.process, err = process.Start(spec)
	return err
}

// command describes a process inside the container.
func (i *instance) command(args []string) process.Spec {
	spec := process.Spec{Env: i.env, Dir: cmp.Or(i.mounts.rewrite(i.spec.WorkingDir), i.pod.dir)}
	for _, arg := range args {
		spec.Args = append(spec.Args, i.mounts.rewrite(expand(arg, i.variables)))
	}
	return spec
}

// wait probes the instance until it exits, and stops it when it is unhealthy or ctx ends.
func (i *instance) wait(ctx context.Context) int {
	if i.process == nil {
		// There is nothing to probe, and nothing for the next container to wait for.
		if !i.step {
			i.setStarted()
			i.setReady(true)
			<-ctx.Done()
		}
		return 0
	}

	// Readiness is still probed while a container stops.
	probing, stopProbing := context.WithCancel(context.WithoutCancel(ctx))
	var probes sync.WaitGroup
	defer probes.Wait()
	defer stopProbing()
	unhealthy := make(chan *corev1.Probe, 1)
	probes.Go(func() { i.runProbes(probing, unhealthy) })

	select {
	case <-i.process.Done():
	case <-ctx.Done():
		i.stop(i.pod.latest.Load().DeletionGracePeriodSeconds)
	case probe := <-unhealthy:
		i.stop(probe.TerminationGracePeriodSeconds)
	}
	return i.process.Wait()
}

// stop asks the first process to end, and kills its tree after the grace period, by default the pod's.
func (i *instance) stop(graceSeconds *int64) {
	seconds := ptr.Deref(cmp.Or(graceSeconds, i.pod.manifest.Spec.TerminationGracePeriodSeconds), 0)
	grace, cancel := context.WithTimeout(i.pod.grace, max(time.Duration(seconds)*time.Second, minGracePeriod))
	defer cancel()

	if lifecycle := i.spec.Lifecycle; lifecycle != nil && lifecycle.PreStop != nil {
		if err := i.runHook(grace, lifecycle.PreStop); err != nil {
			i.pod.warn(grace, "FailedPreStopHook", "PreStopHook failed: "+err.Error())
		}
	}
	_ = i.process.Signal(syscall.SIGTERM) // This fails only if it has ended already.
	select {
	case <-i.process.Done():
	case <-grace.Done():
		i.process.Kill()
	}
}

func (i *instance) terminationMessage(exitCode int) string {
	// A container is free to remove the file, which leaves no message.
	message, _ := os.ReadFile(i.messagePath)
	if len(message) > 0 || exitCode == 0 || i.spec.TerminationMessagePolicy != corev1.TerminationMessageFallbackToLogsOnError {
		return lastBytes(message, maxMessageBytes)
	}
	log, err := os.ReadFile(i.logPath)
	if err != nil {
		return "reading the log: " + err.Error()
	}
	return lastBytes(lastLines(log, maxMessageLogLines), maxMessageLogBytes)
}
