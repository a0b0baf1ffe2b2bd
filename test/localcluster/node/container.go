package node

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// The kubelet's back-off, scaled down for tests.
const (
	initialBackOff = 500 * time.Millisecond
	maxBackOff     = 4 * time.Second
	// A run of this length resets the back-off.
	stableRunTime = 10 * time.Second
)

// container runs one of a pod's containers, and restarts it as its policy says.
type container struct {
	pod           *pod
	spec          *corev1.Container
	restartPolicy corev1.RestartPolicy
	// An init container is either a step, which must succeed, or a sidecar, which must start.
	step, sidecar bool
	// everStarted is closed when the container first passes its startup probe.
	everStarted chan struct{}

	mu    sync.Mutex
	state containerState
}

// containerState is safe to copy: what it points to is replaced, never changed.
type containerState struct {
	status corev1.ContainerStatus
	// initialized is set once the containers after this one may start.
	initialized      bool
	latest, previous *instance
}

func (s containerState) succeeded() bool {
	return s.status.State.Terminated != nil && s.status.State.Terminated.ExitCode == 0
}

func newContainer(p *pod, spec *corev1.Container) *container {
	reason := "ContainerCreating"
	if len(p.manifest.Spec.InitContainers) > 0 {
		reason = "PodInitializing"
	}
	return &container{
		pod:           p,
		spec:          spec,
		restartPolicy: p.manifest.Spec.RestartPolicy,
		everStarted:   make(chan struct{}),
		state: containerState{status: corev1.ContainerStatus{
			Name:    spec.Name,
			Image:   spec.Image,
			Started: new(false),
			State:   corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}},
		}},
	}
}

func newInitContainer(p *pod, spec *corev1.Container) *container {
	c := newContainer(p, spec)
	c.sidecar = ptr.Deref(spec.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
	c.step = !c.sidecar
	switch {
	case c.sidecar:
		c.restartPolicy = corev1.RestartPolicyAlways
	case c.restartPolicy == corev1.RestartPolicyAlways:
		c.restartPolicy = corev1.RestartPolicyOnFailure
	}
	return c
}

// run returns when the container has ended for good. The end of ctx stops it gracefully.
func (c *container) run(ctx context.Context) {
	var gpus, allotted []string
	if !c.retry(ctx, "ContainerCreating", func() (err error) {
		gpus, allotted, err = c.pod.node.acquireGPUs(ctx, c.pod.manifest, c.spec)
		return err
	}) {
		return
	}
	defer c.pod.node.gpus.release(allotted)

	backOff := initialBackOff
	for {
		var next *instance
		if !c.retry(ctx, "CreateContainerConfigError", func() (err error) {
			next, err = newInstance(c, gpus)
			return err
		}) {
			return
		}
		began := time.Now()
		exitCode := next.run(ctx)
		if ctx.Err() != nil || c.restartPolicy == corev1.RestartPolicyNever ||
			c.restartPolicy == corev1.RestartPolicyOnFailure && exitCode == 0 {
			return
		}

		if time.Since(began) > stableRunTime {
			backOff = initialBackOff
		}
		// As with the kubelet, one exit is not yet a crash loop.
		if backOff > initialBackOff {
			meta := c.pod.manifest.ObjectMeta
			c.setWaiting("CrashLoopBackOff", fmt.Sprintf("back-off %s restarting failed container=%s pod=%s_%s(%s)",
				backOff, c.spec.Name, meta.Name, meta.Namespace, meta.UID))
		}
		if !sleep(ctx, backOff) {
			return
		}
		backOff = min(2*backOff, maxBackOff)
	}
}

// runInBackground runs the container until the returned function has stopped it.
func (c *container) runInBackground(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { c.run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// retry keeps the container waiting for the given reason until attempt succeeds or ctx ends.
func (c *container) retry(ctx context.Context, reason string, attempt func() error) bool {
	for ; ctx.Err() == nil; sleep(ctx, retryInterval) {
		err := attempt()
		if err == nil {
			return true
		}
		c.setWaiting(reason, err.Error())
	}
	return false
}

func (c *container) snapshot() containerState {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state
}

func (c *container) update(change func(*containerState)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.state)
	c.pod.notify()
}

// enter moves to a new state, and keeps a termination as the last state.
func (s *containerState) enter(state corev1.ContainerState) {
	if s.status.State.Terminated != nil {
		s.status.LastTerminationState = s.status.State
	}
	s.status.State, s.status.Started, s.status.Ready = state, new(false), false
}

// begin makes an instance the container's latest.
func (s *containerState) begin(i *instance, state corev1.ContainerState) {
	if s.latest != nil {
		s.status.RestartCount++
	}
	s.previous, s.latest = s.latest, i
	s.status.ContainerID = i.id
	s.enter(state)
}

func (c *container) setWaiting(reason, message string) {
	c.update(func(s *containerState) {
		s.enter(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}})
	})
}

func (c *container) setStarted() {
	c.update(func(s *containerState) {
		s.status.Started = new(true)
		if c.sidecar && !s.initialized {
			s.initialized = true
			close(c.everStarted)
		}
	})
}

func (c *container) setReady(ready bool) {
	c.update(func(s *containerState) { s.status.Ready = ready })
}

func (c *container) setTerminated(termination *corev1.ContainerStateTerminated) {
	c.update(func(s *containerState) {
		s.enter(corev1.ContainerState{Terminated: termination})
		if c.step && s.succeeded() {
			s.initialized, s.status.Ready = true, true
		}
	})
}
