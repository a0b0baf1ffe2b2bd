package observed

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/operator/workload"
)

// mayUpdate reports whether a new pod could run, and whether the way back is stored. If not, no replica counts as outdated.
func (o *Model) mayUpdate() bool {
	return o.PoolProblem == nil && !o.GroupsUnavailable && o.SecretProblem == "" && !o.HistoryUnstored
}

// Unschedulable returns the scheduler's word on the first of a replica's pods that it has no room for, or nil.
func (o *Model) Unschedulable(index int) *corev1.PodCondition {
	for _, pod := range o.podsOf(index) {
		if condition := workload.Unschedulable(pod); condition != nil {
			return condition
		}
	}
	return nil
}

// Refusal says why the API server refuses a pod that a replica lacks, or is empty.
func (o *Model) Refusal(index int) string {
	switch live := o.Workloads[index]; {
	case live == nil || live.Refusal == "":
	case live.IsGroup():
		return fmt.Sprintf("A pod of %s was refused: %s", live.GetName(), live.Refusal)
	case o.PodOf(index) == nil:
		return fmt.Sprintf("The pod of %s was refused: %s", live.GetName(), live.Refusal)
	}
	return ""
}

// IsOverQuota reports whether a ResourceQuota keeps a replica from getting a pod.
func (o *Model) IsOverQuota(index int) bool {
	return strings.Contains(o.Refusal(index), "exceeded quota")
}

// IsDisrupted reports whether a pod of a replica is being taken away, as by a drain, a preemption or its node's shutdown.
func (o *Model) IsDisrupted(index int) bool {
	isTarget := func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
	}
	leader := o.PodOf(index)
	return leader != nil && slices.ContainsFunc(append([]*corev1.Pod{leader.Pod}, o.Followers...), func(pod *corev1.Pod) bool {
		own, _ := workload.ReplicaIndex(pod)
		return own == index && workload.RevisionOf(pod) == workload.RevisionOf(leader.Pod) && slices.ContainsFunc(pod.Status.Conditions, isTarget)
	})
}

func (o *Model) isScheduled(index int) bool {
	pods := o.podsOf(index)
	return len(pods) > 0 && o.Refusal(index) == "" && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
}

// podsOf returns a replica's pod and that pod's followers.
func (o *Model) podsOf(index int) []*corev1.Pod {
	leader := o.PodOf(index)
	if leader == nil {
		return nil
	}
	pods := []*corev1.Pod{leader.Pod}
	for _, follower := range o.Followers {
		if i, _ := workload.ReplicaIndex(follower); i == index && follower.DeletionTimestamp.IsZero() {
			pods = append(pods, follower)
		}
	}
	return pods
}

// predecessorOf returns the index of the replica that a workload was added to replace, or nil if there is none now.
func (o *Model) predecessorOf(live *workload.Replica) *int {
	uid := live.GetAnnotations()[v1alpha1.AnnotationReplaces]
	if uid == "" {
		return nil
	}
	for index, other := range o.Workloads {
		if string(other.GetUID()) == uid {
			return &index
		}
	}
	return nil
}
