package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
)

// RevisionOf returns the Revision that a pod, or a pod template, was made from.
func RevisionOf(pod metav1.Object) string {
	return pod.GetAnnotations()[v1alpha1.AnnotationRevision]
}

// IsReady reports whether a pod should get new requests.
func IsReady(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp.IsZero() && pod.Status.PodIP != ""
		}
	}
	return false
}

// InTraffic reports whether a pod is among those that the Service selects.
func InTraffic(pod *corev1.Pod) bool { return pod.Labels[v1alpha1.LabelTraffic] == "true" }

// HasGPU reports whether Kubernetes gives a pod a GPU, by a request or a claim.
func HasGPU(pod *corev1.Pod) bool {
	return len(pod.Spec.ResourceClaims) > 0 || slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(Accelerators(c.Resources), func(name string) bool { return !c.Resources.Limits.Name(corev1.ResourceName(name), "").IsZero() })
	})
}

// RequestsMemory reports whether the scheduler counts any host RAM for a pod's engine.
func RequestsMemory(pod *corev1.Pod) bool {
	return pod.Spec.Resources != nil && !pod.Spec.Resources.Requests.Memory().IsZero() || slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return c.Name == v1alpha1.EngineContainer && !c.Resources.Requests.Memory().IsZero()
	})
}

// Unschedulable returns the condition in which the scheduler says that it has tried a pod and failed, or nil.
func Unschedulable(pod *corev1.Pod) *corev1.PodCondition {
	for i, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason != corev1.PodReasonSchedulingGated {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// HasEnded reports whether all of a pod's containers have ended for good.
func HasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// HoldsNode reports whether a pod has been given a node, with its GPUs, and has yet to give them back.
func HoldsNode(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" && !HasEnded(pod) }

// IsDialable reports whether a pod's control port is worth dialling.
func IsDialable(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && pod.Status.PodIP != ""
}

// LastingContainers returns the containers that run for as long as a pod does. Some of them may be init containers.
func LastingContainers(pod *corev1.PodSpec) []corev1.Container {
	sidecars := slices.DeleteFunc(slices.Clone(pod.InitContainers), func(c corev1.Container) bool { return c.RestartPolicy == nil })
	return append(sidecars, pod.Containers...)
}
