package workload

import (
	corev1 "k8s.io/api/core/v1"

	"catnap.dev/catnap/internal/vllm"
)

// HasAddress reports whether a pod's IP is its own. That of a pod which has ended may be another's by now.
func HasAddress(pod *corev1.Pod) bool { return pod.Status.PodIP != "" && !HasEnded(pod) }

// Siblings returns the addresses at which a model's pods find each other's stored responses. A model
// that stores none gets none, so that its settings do not change with its pods. The stored settings
// stand in for the pods' word, which a new operator does not have yet.
func Siblings(pods []*corev1.Pod, storesResponses bool, stored *corev1.Secret) map[string]string {
	if !storesResponses && len(storedSettings(stored).Siblings) == 0 {
		return nil
	}
	siblings := map[string]string{}
	for _, pod := range pods {
		if HasAddress(pod) {
			siblings[vllm.PodTag(string(pod.UID))] = pod.Status.PodIP
		}
	}
	return siblings
}
