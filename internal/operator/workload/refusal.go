package workload

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"
)

// OwnerOfMissingPod returns the object that owns and names the StatefulSet which lacks a pod: the group for
// its leader, and the leader for a follower. It returns nil if no pod is missing, or the leader is on its way out.
func OwnerOfMissingPod(group *lws.LeaderWorkerSet, pods []*corev1.Pod) metav1.Object {
	var leader *corev1.Pod
	for rank, name := range GroupPods(group) {
		i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Name == name })
		switch {
		case i < 0 && rank == 0:
			return group
		case i < 0:
			return leader
		case rank == 0:
			if leader = pods[i]; !leader.DeletionTimestamp.IsZero() || RevisionOf(leader) != RevisionOf(OfGroup(group).Template) {
				return nil
			}
		}
	}
	return nil
}

// RefusalIn returns the API server's words from a StatefulSet's Events, if its last try to create a pod failed.
func RefusalIn(events []corev1.Event) string {
	var last corev1.Event
	for _, event := range events {
		// Timestamps are in whole seconds, which cannot order a failure and the success after it.
		order, err := resourceversion.CompareResourceVersion(event.ResourceVersion, last.ResourceVersion)
		if (event.Reason == "FailedCreate" || event.Reason == "SuccessfulCreate") && (err != nil || order > 0) {
			last = event
		}
	}
	if last.Reason != "FailedCreate" {
		return ""
	}
	if _, cause, found := strings.Cut(last.Message, " failed error: "); found {
		return cause
	}
	return last.Message
}
