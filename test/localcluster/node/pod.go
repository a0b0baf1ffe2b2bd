package node

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	// retryInterval paces looks at the cache, for what a pod lacks and for changes to its volumes.
	retryInterval = 100 * time.Millisecond
	// minGracePeriod is what even a force-deleted pod gets.
	minGracePeriod = time.Second
)

// pod runs one pod, from its binding to the removal of its object.
type pod struct {
	node *Node
	// manifest is the pod as it was bound, with its addresses. latest follows the API server.
	manifest *corev1.Pod
	latest   atomic.Pointer[corev1.Pod]
	dir      string
	volumes  *volumes

	initContainers, containers []*container

	// wanted ends when the pod is deleted, grace when its grace period is over,
	// and stored when its object is gone. All end with the node.
	wanted, grace, stored          context.Context
	endWanted, endGrace, endStored context.CancelFunc

	// changed wakes the status loop.
	changed chan struct{}
	// mounted is set once the volumes are in place, and finished once no container will run again.
	mounted, finished atomic.Bool
}

func newPod(ctx context.Context, n *Node, object *corev1.Pod, address netip.Addr) *pod {
	p := &pod{node: n, manifest: object.DeepCopy(), changed: make(chan struct{}, 1)}
	p.manifest.Status.PodIP, p.manifest.Status.HostIP = address.String(), n.address().String()
	p.manifest.Status.StartTime = new(now())
	p.dir = filepath.Join(n.config.VolumeDir, fmt.Sprintf("%x", address.AsSlice()[2:]))
	p.volumes = newVolumes(p)
	p.wanted, p.endWanted = context.WithCancel(ctx)
	p.grace, p.endGrace = context.WithCancel(ctx)
	p.stored, p.endStored = context.WithCancel(ctx)
	for i := range p.manifest.Spec.InitContainers {
		p.initContainers = append(p.initContainers, newInitContainer(p, &p.manifest.Spec.InitContainers[i]))
	}
	for i := range p.manifest.Spec.Containers {
		p.containers = append(p.containers, newContainer(p, &p.manifest.Spec.Containers[i]))
	}
	p.observe(object)
	return p
}

func (p *pod) allContainers() []*container { return slices.Concat(p.initContainers, p.containers) }

// observe takes in a new version of the pod's object.
func (p *pod) observe(object *corev1.Pod) {
	p.latest.Store(object)
	if object.DeletionTimestamp != nil {
		p.terminate(time.Duration(ptr.Deref(object.DeletionGracePeriodSeconds, 0)) * time.Second)
	}
	p.notify()
}

// forget takes in that the pod's object is gone.
func (p *pod) forget() {
	p.terminate(0)
	p.endStored()
}

// terminate may be called again with a shorter period: the earliest deadline wins.
func (p *pod) terminate(gracePeriod time.Duration) {
	p.endWanted()
	time.AfterFunc(max(gracePeriod, minGracePeriod), p.endGrace)
}

func (p *pod) notify() {
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *pod) run(ctx context.Context) {
	var tasks sync.WaitGroup
	tasks.Go(func() { p.publishStatus(p.stored) })

	if p.volumes.mount(p.wanted) {
		p.mounted.Store(true)
		p.notify()
		running, stop := context.WithCancel(ctx)
		tasks.Go(func() { p.volumes.keepCurrent(running) })
		p.runContainers(p.wanted)
		stop()
	}
	p.finished.Store(true)
	p.notify()

	tasks.Wait()
	p.node.report(ctx, "removing a pod's volumes", os.RemoveAll(p.dir))
}

// runContainers returns when no container is left running or due to restart.
func (p *pod) runContainers(ctx context.Context) {
	for _, c := range p.initContainers {
		if !c.sidecar {
			if c.run(ctx); !c.snapshot().succeeded() {
				return
			}
			continue
		}
		// Sidecars outlive the other containers, and stop in reverse order.
		stop := c.runInBackground(context.WithoutCancel(ctx))
		defer stop()
		select {
		case <-c.everStarted:
		case <-ctx.Done():
			return
		}
	}
	var running sync.WaitGroup
	for _, c := range p.containers {
		running.Go(func() { c.run(ctx) })
	}
	running.Wait()
}

// warn records a warning Event about the pod.
func (p *pod) warn(ctx context.Context, reason, message string) {
	meta := p.manifest.ObjectMeta
	_, err := p.node.client.CoreV1().Events(meta.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: meta.Name + "-"},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID,
		},
		Type:           corev1.EventTypeWarning,
		Reason:         reason,
		Message:        message,
		Source:         corev1.EventSource{Component: "kubelet", Host: Name},
		Count:          1,
		FirstTimestamp: now(),
		LastTimestamp:  now(),
	}, metav1.CreateOptions{})
	p.node.report(ctx, "recording an Event", err)
}

// now has the API's precision, so that a status equals its stored copy.
func now() metav1.Time { return metav1.Now().Rfc3339Copy() }

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
