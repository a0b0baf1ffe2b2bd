package modeldeployment

import (
	"context"
	"errors"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/operator/policy"
	"catnap.dev/catnap/internal/operator/workload"
)

// observeWorkloads finds each replica's Deployment or LeaderWorkerSet. While spec.nodes changes to or from
// 1, a replica has both, and the kind that the spec asks for counts.
func (r *Reconciler) observeWorkloads(ctx context.Context, model *v1alpha1.ModelDeployment, seen *observation, ours []client.ListOption) error {
	var deployments appsv1.DeploymentList
	if err := r.Client.List(ctx, &deployments, ours...); err != nil {
		return err
	}
	all, err := r.observeGroups(ctx, model, seen)
	for i := range deployments.Items {
		all = append(all, workload.OfDeployment(&deployments.Items[i]))
	}
	for _, replica := range all {
		index, ok := workload.ReplicaIndex(replica)
		if !ok || !metav1.IsControlledBy(replica, model) {
			continue
		}
		if !replica.GetDeletionTimestamp().IsZero() {
			seen.terminating = append(seen.terminating, index)
			continue
		}
		if other := seen.Workloads[index]; other != nil {
			if other.IsGroup() == (model.Spec.Nodes > 1) {
				replica, other = other, replica
			}
			seen.superseded = append(seen.superseded, other)
		}
		seen.Workloads[index] = replica
	}
	return err
}

// reviewWorkloads corrects, after a rollback, what observeWorkloads has taken from the spec: which kind counts, and whether groups are needed.
func (r *Reconciler) reviewWorkloads(ctx context.Context, model *v1alpha1.ModelDeployment, seen *observation) error {
	if !seen.Rollout.RolledBack {
		return nil
	}
	for i, other := range seen.superseded {
		if index, _ := workload.ReplicaIndex(other); other.IsGroup() == (model.Spec.Nodes > 1) {
			seen.Workloads[index], seen.superseded[i] = other, seen.Workloads[index]
		}
	}
	seen.GroupsUnavailable = false
	_, err := r.observeGroups(ctx, model, seen)
	return err
}

// applyWorkloads creates, updates, scales and removes the replicas' objects. It returns the plan as
// far as it was carried out: a replica whose write has failed is in it as it still is.
func (r *Reconciler) applyWorkloads(ctx context.Context, model *v1alpha1.ModelDeployment, seen *observation, plan policy.Plan, mayCreate bool) (policy.Plan, error) {
	var errs []error
	done := plan
	done.Replicas = map[int]policy.ReplicaPlan{}
	for _, index := range slices.Sorted(maps.Keys(plan.Replicas)) {
		var err error
		replica, live := plan.Replicas[index], seen.Workloads[index]
		switch {
		case live == nil && mayCreate && !replica.AwaitsClaim, live != nil && replica.Update:
			err = r.applyWorkload(ctx, model, seen, index, replica)
		case live != nil && (live.IsParked() != replica.Parked || live.Scale > 1):
			err = r.scale(ctx, model, seen, live, replica.Parked)
		}
		if err != nil && live != nil {
			// A parked replica that should run still counts as one that is getting a pod.
			replica.Update, replica.Parked = false, replica.Parked && live.IsParked()
		}
		done.Replicas[index], errs = replica, append(errs, err)
	}
	for index, live := range seen.Workloads {
		if _, kept := plan.Replicas[index]; kept {
			continue
		}
		if err := r.removeWorkload(ctx, model, live); err != nil {
			done.Replicas[index], errs = policy.ReplicaPlan{Parked: live.IsParked(), Extra: !plan.HandedOverAt.IsZero()}, append(errs, err)
		}
	}
	for _, live := range seen.superseded {
		errs = append(errs, r.removeWorkload(ctx, model, live))
	}
	return done, errors.Join(errs...)
}

// applyWorkload creates or updates a replica's object from the spec. If the replica has an object of the
// other kind, only the next reconcile removes that, so it goes on serving if this write is refused.
func (r *Reconciler) applyWorkload(ctx context.Context, model *v1alpha1.ModelDeployment, seen *observation, index int, replica policy.ReplicaPlan) error {
	template := r.templateFor(model, seen)
	var annotations map[string]string
	if replica.Replaces != nil {
		annotations = map[string]string{v1alpha1.AnnotationReplaces: string(seen.Workloads[*replica.Replaces].GetUID())}
	}
	if model.Spec.Nodes > 1 {
		if err := seen.unprotected[index]; err != nil && !replica.Parked {
			return err
		}
		group := workload.Group(model, index, template, replica.Parked)
		group.Annotations = annotations
		return r.applyGroup(ctx, model, group, replica.Update)
	}
	if replica.Claim != "" {
		template = workload.OnClaim(template, replica.Claim)
	}
	desired := workload.Deployment(model, index, template, replica.Parked)
	desired.Annotations = annotations
	return ensure(ctx, r, model, desired, func(live *appsv1.Deployment) {
		live.Spec.Replicas = desired.Spec.Replicas
		if replica.Update {
			live.Spec.Template = desired.Spec.Template
		}
	})
}

// templateFor returns the pod template for a replica. It copies that of a current sibling where there is
// one, so that replicas match across operator upgrades.
func (r *Reconciler) templateFor(model *v1alpha1.ModelDeployment, seen *observation) corev1.PodTemplateSpec {
	for _, index := range slices.Sorted(maps.Keys(seen.Workloads)) {
		if sibling := seen.Workloads[index]; seen.IsCurrent(sibling) {
			return *sibling.Template
		}
	}
	return r.Renderer.PodTemplate(model)
}

func (r *Reconciler) scale(ctx context.Context, model *v1alpha1.ModelDeployment, seen *observation, replica *workload.Replica, parked bool) error {
	count := new(int32(1))
	if parked {
		*count = 0
	}
	if group, is := replica.Object.(*lws.LeaderWorkerSet); is {
		if index, _ := workload.ReplicaIndex(group); seen.unprotected[index] != nil && !parked {
			return seen.unprotected[index]
		}
		return amend(ctx, r.Client, model, group.DeepCopy(), func(live *lws.LeaderWorkerSet) { live.Spec.Replicas = count })
	}
	return amend(ctx, r.Client, model, replica.Object.(*appsv1.Deployment).DeepCopy(), func(live *appsv1.Deployment) { live.Spec.Replicas = count })
}

func (r *Reconciler) removeWorkload(ctx context.Context, model *v1alpha1.ModelDeployment, replica *workload.Replica) error {
	if group, is := replica.Object.(*lws.LeaderWorkerSet); is {
		return remove(ctx, r.Client, model, group, metav1.DeletePropagationBackground)
	}
	// The Deployment keeps its name until its pod has gone. If the name were used again while the garbage
	// collector's watch is down, the collector would miss the deletion, and the old pod would run for good.
	return remove(ctx, r.Client, model, replica.Object.(*appsv1.Deployment), metav1.DeletePropagationForeground)
}
