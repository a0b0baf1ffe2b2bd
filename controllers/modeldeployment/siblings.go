package modeldeployment

import (
	corev1 "k8s.io/api/core/v1"

	"catnap.dev/catnap/internal/operator/workload"
)

// siblings returns the settings' addresses of a model's pods, given the stored settings.
func siblings(seen *observation, stored *corev1.Secret) map[string]string {
	var pods []*corev1.Pod
	var storesResponses bool
	for _, pod := range seen.Pods {
		if !pod.Departed {
			pods = append(pods, pod.Pod)
		}
		if report := pod.LastReport(); report != nil && report.StoresResponses {
			storesResponses = true
		}
	}
	return workload.Siblings(pods, storesResponses, stored)
}
