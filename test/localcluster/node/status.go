package node

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// publishStatus keeps the pod's object true until ctx ends.
func (p *pod) publishStatus(ctx context.Context) {
	for {
		var retry <-chan time.Time
		// After a conflict or a deletion, the watch brings the news.
		if err := p.syncObject(ctx); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			p.node.report(ctx, "updating pod "+p.manifest.Name, err)
			retry = time.After(time.Second)
		}
		select {
		case <-p.changed:
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}

// syncObject writes the status, and then removes the object of a deleted pod that has finished.
func (p *pod) syncObject(ctx context.Context) error {
	pods := p.node.client.CoreV1().Pods(p.manifest.Namespace)
	object := p.latest.Load().DeepCopy()
	finished := p.finished.Load()

	if status := p.status(object, finished); !equality.Semantic.DeepEqual(status, object.Status) {
		object.Status = status
		_, err := pods.UpdateStatus(ctx, object, metav1.UpdateOptions{})
		return err
	}
	// A deletion takes two writes, so an API server that dies between them leaves a grace period of 0.
	if finished && object.DeletionTimestamp != nil && (ptr.Deref(object.DeletionGracePeriodSeconds, 0) > 0 || len(object.Finalizers) == 0) {
		return pods.Delete(ctx, object.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)),
			Preconditions:      metav1.NewUIDPreconditions(string(object.UID)),
		})
	}
	return nil
}

func (p *pod) status(object *corev1.Pod, finished bool) corev1.PodStatus {
	status, own := *object.Status.DeepCopy(), p.manifest.Status
	status.ObservedGeneration = object.Generation
	status.StartTime = own.StartTime
	status.HostIP, status.HostIPs = own.HostIP, []corev1.HostIP{{IP: own.HostIP}}
	mounted := p.mounted.Load()
	if mounted {
		status.PodIP, status.PodIPs = own.PodIP, []corev1.PodIP{{IP: own.PodIP}}
	}

	var uninitialized, unready []string
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for _, c := range p.initContainers {
		state := c.snapshot()
		status.InitContainerStatuses = append(status.InitContainerStatuses, state.status)
		if !state.initialized {
			uninitialized = append(uninitialized, c.spec.Name)
		}
		if c.sidecar && !state.status.Ready {
			unready = append(unready, c.spec.Name)
		}
	}
	for _, c := range p.containers {
		state := c.snapshot()
		status.ContainerStatuses = append(status.ContainerStatuses, state.status)
		if !state.status.Ready {
			unready = append(unready, c.spec.Name)
		}
	}
	status.Phase = phase(status.ContainerStatuses, finished)

	containersReady := requireNone(unready, "ContainersNotReady", "containers with unready status")
	ready := containersReady
	if ready.Status == corev1.ConditionTrue {
		ready = requireNone(closedGates(object), "ReadinessGatesNotReady", "readiness gates that are not true")
	}
	sandbox := corev1.PodCondition{Status: corev1.ConditionFalse}
	if mounted && !finished {
		sandbox.Status = corev1.ConditionTrue
	}
	setCondition(&status, corev1.PodScheduled, corev1.PodCondition{Status: corev1.ConditionTrue})
	setCondition(&status, corev1.PodReadyToStartContainers, sandbox)
	setCondition(&status, corev1.PodInitialized,
		requireNone(uninitialized, "ContainersNotInitialized", "containers with incomplete status"))
	setCondition(&status, corev1.ContainersReady, containersReady)
	setCondition(&status, corev1.PodReady, ready)
	return status
}

// phase derives a pod's phase from its regular containers.
func phase(containers []corev1.ContainerStatus, finished bool) corev1.PodPhase {
	neverRan := func(c corev1.ContainerStatus) bool {
		return c.State.Waiting != nil && c.LastTerminationState.Terminated == nil
	}
	failed := func(c corev1.ContainerStatus) bool {
		return c.State.Terminated == nil || c.State.Terminated.ExitCode != 0
	}
	switch {
	case finished && slices.ContainsFunc(containers, failed):
		return corev1.PodFailed
	case finished:
		return corev1.PodSucceeded
	case slices.ContainsFunc(containers, neverRan):
		return corev1.PodPending
	default:
		return corev1.PodRunning
	}
}

func closedGates(object *corev1.Pod) []string {
	var closed []string
	for _, gate := range object.Spec.ReadinessGates {
		if !slices.ContainsFunc(object.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == gate.ConditionType && c.Status == corev1.ConditionTrue
		}) {
			closed = append(closed, string(gate.ConditionType))
		}
	}
	return closed
}

// requireNone returns a condition that is true when there are no culprits.
func requireNone(culprits []string, reason, description string) corev1.PodCondition {
	if len(culprits) == 0 {
		return corev1.PodCondition{Status: corev1.ConditionTrue}
	}
	return corev1.PodCondition{
		Status: corev1.ConditionFalse, Reason: reason, Message: fmt.Sprintf("%s: %v", description, culprits),
	}
}

func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, condition corev1.PodCondition) {
	condition.Type, condition.LastTransitionTime = kind, now()
	i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		status.Conditions = append(status.Conditions, condition)
		return
	}
	if status.Conditions[i].Status == condition.Status {
		condition.LastTransitionTime = status.Conditions[i].LastTransitionTime
	}
	status.Conditions[i] = condition
}
