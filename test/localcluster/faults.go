package localcluster

import (
	"context"
	"errors"
	"syscall"

	corelisters "k8s.io/client-go/listers/core/v1"
)

// Process is one run of a container. It stays valid after its pod's object has gone.
type Process interface {
	// Signal signals the first process only.
	Signal(syscall.Signal) error
	// Done is closed when the whole tree is gone.
	Done() <-chan struct{}
}

// Process returns a container's latest run, which may have ended.
func (c *Cluster) Process(namespace, pod, container string) (Process, error) {
	run, err := c.node.Process(namespace, pod, container)
	if err != nil {
		return nil, err
	}
	return run, nil
}

// Signal signals the first process of a running container.
func (c *Cluster) Signal(namespace, pod, container string, signal syscall.Signal) error {
	run, err := c.Process(namespace, pod, container)
	if err != nil {
		return err
	}
	return run.Signal(signal)
}

// Pods lists pods as the node last heard of them, so it works while the API server is down.
func (c *Cluster) Pods() corelisters.PodLister { return c.node.Pods() }

// SignalAPIServer is for freezing and thawing it. A signal that ends it fails the cluster.
func (c *Cluster) SignalAPIServer(signal syscall.Signal) error {
	running := c.programs[apiServer].running.Load()
	if running == nil {
		return errors.New("the API server is down")
	}
	return running.Signal(signal)
}

// KillAPIServer leaves it down until RestartAPIServer.
func (c *Cluster) KillAPIServer() { c.programs[apiServer].kill() }

// RestartAPIServer starts it on the same address and data, and waits until it is ready.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	c.KillAPIServer()
	if err := c.run(c.programs[apiServer]); err != nil {
		return err
	}
	return c.awaitAPIServer(ctx)
}
