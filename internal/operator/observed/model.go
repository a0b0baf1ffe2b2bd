// Package observed holds one look at a model or a pool, with its pods. The policy, the placement, the
// accounting and the status are all computed from it, with no I/O.
package observed

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/arbiter"
	"catnap.dev/catnap/internal/operator/isolation"
	"catnap.dev/catnap/internal/operator/policy"
	"catnap.dev/catnap/internal/operator/rollout"
	"catnap.dev/catnap/internal/operator/workload"
)

// Model is one look at a ModelDeployment.
type Model struct {
	Now time.Time
	// Revision is the one that pods are made from. It differs from SpecRevision after a rollback.
	Revision, SpecRevision string
	Rollout                rollout.Standing
	// HistoryUnstored means that the model's ControllerRevisions could not be written.
	HistoryUnstored bool
	// FetchJob names the Job that is fetching an update's weights, while the update waits for it. Fetch is what that Job says, or nil.
	FetchJob string
	Fetch    *control.Fetch
	// Workloads are by replica index.
	Workloads map[int]*workload.Replica
	// Pods are in order of replica, then of age. Followers are listed apart, since their leaders report for them.
	Pods      []Pod
	Followers []*corev1.Pod
	// Parts has, for each pod in a pool, its part of the GPUs that it shares, in millionths of a GPU. It lacks a pod whose node has not been divided yet.
	Parts map[types.UID]int64
	// GroupsUnavailable means that the model needs LeaderWorkerSet, and the cluster lacks it.
	GroupsUnavailable bool
	// Exposures has what each group's NetworkPolicies leave open.
	Exposures []isolation.Exposure
	// NameOwners gives, for each of this model's names, the model that the gateway routes it to.
	NameOwners  map[string]*v1alpha1.ModelDeployment
	GatewayURL  string
	GatewayPort int32
	// HeldAtGateways counts the requests that wait for a pod.
	HeldAtGateways int
	// GatewayFull means that the model needs a port, and none is left.
	GatewayFull bool
	// ServiceRefusal says why the model's Service, or the EndpointSlice that leads it to the gateways, could not be written.
	ServiceRefusal string
	Keys           Keys
	// KeyProblem says why no API key can be used, and SecretProblem why no pod can start.
	KeyProblem, SecretProblem string
	// Pool names the model's pool. Claims are its ResourceClaims, if it has any, and Placement what it has decided for the model.
	Pool        string
	Claims      []string
	Placement   v1alpha1.Placement
	PoolProblem *PoolProblem
	// PoolCheckpoints means that the model's pool checkpoints the sleepers that crowd a GPU.
	PoolCheckpoints bool
}

// PoolProblem says why a model's pool can take no new pod.
type PoolProblem struct {
	Reason, Message string
	// Final means that the model's own spec cannot work in that pool.
	Final bool
}

// Pod is a pod, with what its supervisor says.
type Pod struct {
	*corev1.Pod
	// Link is nil until the pod runs.
	Link *control.View[control.Report]
	// Outlook is the zero value outside a pool.
	Outlook arbiter.Outlook
	// Departed means that the pod has ended, and only its last report is left to count.
	Departed bool
}

// Index returns the pod's replica.
func (p Pod) Index() int {
	index, _ := workload.ReplicaIndex(p.Pod)
	return index
}

// Report returns the supervisor's last report, aged to now, or nil if the supervisor is not connected.
func (p Pod) Report(now time.Time) *control.Report {
	if !p.isConnected() {
		return nil
	}
	return new(p.Link.Report.Aged(now.Sub(p.Link.ReceivedAt)))
}

// LastReport returns the supervisor's last report, however old, or nil if there has been none.
func (p Pod) LastReport() *control.Report {
	if p.Link == nil {
		return nil
	}
	return p.Link.Report
}

// HasHungDriver reports whether the supervisor says now that the GPU's driver does not answer.
func (p Pod) HasHungDriver() bool {
	return p.isConnected() && p.Link.Report.DriverHung()
}

// IsBlockedByDriver reports whether a hung driver keeps the pod from serving. An engine that is awake serves on.
func (p Pod) IsBlockedByDriver() bool {
	return p.HasHungDriver() && p.Link.Report.State != control.Awake && p.Link.Report.State != control.Draining
}

func (p Pod) isConnected() bool { return p.Link != nil && p.Link.Connected && !p.Departed }

// IsTerminating reports whether the pod is stopping or has ended.
func (p Pod) IsTerminating() bool { return p.Departed || !p.DeletionTimestamp.IsZero() }

// AwaitsFirstContact reports whether a supervisor has been dialled, and may yet answer.
func (o *Model) AwaitsFirstContact() bool {
	return slices.ContainsFunc(o.Pods, func(p Pod) bool {
		return p.Link != nil && !p.Departed && !p.Link.Connected && p.Link.Err == nil
	})
}

// AllPods returns the pods that have not ended, followers included.
func (o *Model) AllPods() []*corev1.Pod {
	all := slices.Clone(o.Followers)
	for _, pod := range o.Pods {
		if !pod.Departed {
			all = append(all, pod.Pod)
		}
	}
	return all
}

// PodOf returns the pod that a replica's workload stands for, or nil. A pod that the workload
// is about to replace or remove does not count.
func (o *Model) PodOf(index int) *Pod {
	live := o.Workloads[index]
	if live == nil || live.IsParked() {
		return nil
	}
	for i, pod := range slices.Backward(o.Pods) {
		if pod.Index() == index && !pod.IsTerminating() && workload.RevisionOf(pod.Pod) == workload.RevisionOf(live.Template) &&
			workload.ClaimOf(&pod.Spec) == workload.ClaimOf(&live.Template.Spec) {
			return &o.Pods[i]
		}
	}
	return nil
}

// IsCurrent reports whether a workload has the model's current revision. It must also be on a claim if its pool has claims, and on none otherwise.
func (o *Model) IsCurrent(live *workload.Replica) bool {
	return workload.RevisionOf(live.Template) == o.Revision && (workload.ClaimOf(&live.Template.Spec) != "") == (len(o.Claims) > 0)
}

// RevisionsInUse returns the revision of each workload and each pod.
func (o *Model) RevisionsInUse() (revisions []string) {
	for _, live := range o.Workloads {
		revisions = append(revisions, workload.RevisionOf(live.Template))
	}
	for _, pod := range o.Pods {
		revisions = append(revisions, workload.RevisionOf(pod.Pod))
	}
	return revisions
}

// IsStalledByPool reports whether the pool's problem needs a person: the model has no replica, or was changed to a spec that cannot work there.
func (o *Model) IsStalledByPool() bool {
	isOutdated := func(live *workload.Replica) bool { return workload.RevisionOf(live.Template) != o.Revision }
	return o.PoolProblem != nil && (len(o.Workloads) == 0 || o.PoolProblem.Final && slices.ContainsFunc(slices.Collect(maps.Values(o.Workloads)), isOutdated))
}

// Replicas returns the replicas in the form that the policy takes.
func (o *Model) Replicas() []policy.Replica {
	replicas := make([]policy.Replica, 0, len(o.Workloads))
	for _, index := range slices.Sorted(maps.Keys(o.Workloads)) {
		live := o.Workloads[index]
		replica := policy.Replica{
			Index: index, Parked: live.IsParked(), Revision: workload.RevisionOf(live.Template), Outdated: !o.IsCurrent(live) && o.mayUpdate(),
			Replaces: o.predecessorOf(live), Scheduled: o.isScheduled(index), Unschedulable: o.Unschedulable(index) != nil || o.IsOverQuota(index),
		}
		if live.Template.Labels[v1alpha1.LabelPool] == o.Pool {
			replica.Claim = workload.ClaimOf(&live.Template.Spec)
		}
		if pod := o.PodOf(index); pod != nil {
			replica.Ready, replica.InTraffic, replica.Report = workload.IsReady(pod.Pod), workload.InTraffic(pod.Pod), pod.Report(o.Now)
			replica.Outlook = pod.Outlook
			if pod.IsBlockedByDriver() {
				replica.Report.State, replica.Report.Engine = control.Failed, nil
			}
		}
		replicas = append(replicas, replica)
	}
	return replicas
}

// Staying returns the pods that a plan neither removes nor replaces. It leaves out the extra ones.
func (o *Model) Staying(plan policy.Plan) (pods []Pod) {
	for _, index := range slices.Sorted(maps.Keys(plan.Replicas)) {
		if replica, pod := plan.Replicas[index], o.PodOf(index); pod != nil && !replica.Parked && !replica.Update && !replica.Extra {
			pods = append(pods, *pod)
		}
	}
	return pods
}

// Serving returns the staying pods that are ready.
func (o *Model) Serving(plan policy.Plan) []Pod {
	return slices.DeleteFunc(o.Staying(plan), func(p Pod) bool { return !workload.IsReady(p.Pod) })
}
