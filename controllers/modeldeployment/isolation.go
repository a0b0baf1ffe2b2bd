package modeldeployment

import (
	"context"
	"errors"
	"maps"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/controllers/writes"
	"catnap.dev/catnap/internal/operator/isolation"
	"catnap.dev/catnap/internal/operator/policy"
	"catnap.dev/catnap/internal/operator/workload"
)

// +kubebuilder:rbac:groups=networking.k8s.io,resources=networkpolicies,verbs=get;list;watch;create;update;delete

// applyIsolation keeps the NetworkPolicies of the model's groups, and notes what they leave open.
func (r *Reconciler) applyIsolation(ctx context.Context, model *v1alpha1.ModelDeployment, seen *observation, plan policy.Plan) error {
	groups := r.groupsToIsolate(model, seen, plan)
	indices := slices.Sorted(maps.Keys(groups))
	own, others, listErr := r.listPolicies(ctx, model, indices)
	errs, needed := []error{listErr}, sets.New[string]()
	seen.unprotected, seen.state.lacksPolicy = map[int]error{}, false
	for _, index := range indices {
		decision, err := isolation.Decide(groups[index], others), listErr
		for _, desired := range workload.NetworkPolicies(model, index, decision.Main, decision.Rest) {
			if needed.Insert(desired.Name); err == nil {
				err = r.putPolicy(ctx, own[desired.Name], desired)
			}
		}
		if err != nil {
			// Until the main policy has been written, the second one may be all that lets callers in.
			needed.Insert(workload.PolicyNames(model, index)...)
			seen.unprotected[index], errs = err, append(errs, err)
			seen.state.lacksPolicy = seen.state.lacksPolicy || refusal(err) != ""
		}
		if len(groups[index].Pods) > 0 {
			decision.Exposure.Refusal = refusal(err)
		}
		seen.Exposures = append(seen.Exposures, decision.Exposure)
	}
	for name, live := range own {
		if !needed.Has(name) {
			errs = append(errs, r.deletePolicy(ctx, live))
		}
	}
	return errors.Join(errs...)
}

// listPolicies returns the model's own policies by name and, if it has groups, the namespace's others. A policy that has
// lost its labels is known by its name.
func (r *Reconciler) listPolicies(ctx context.Context, model *v1alpha1.ModelDeployment, groups []int) (own map[string]*networkingv1.NetworkPolicy, others []*networkingv1.NetworkPolicy, err error) {
	filter := []client.ListOption{client.InNamespace(model.Namespace), client.UnsafeDisableDeepCopy}
	if len(groups) == 0 {
		filter = append(filter, client.MatchingFields{indexByModel: string(model.UID)})
	}
	var list networkingv1.NetworkPolicyList
	err = r.Client.List(ctx, &list, filter...)
	names := sets.New[string]()
	for _, index := range groups {
		names.Insert(workload.PolicyNames(model, index)...)
	}
	own = map[string]*networkingv1.NetworkPolicy{}
	for i := range list.Items {
		if live := &list.Items[i]; names.Has(live.Name) || policyOwner(live)[0] == string(model.UID) {
			own[live.Name] = live
		} else {
			others = append(others, live)
		}
	}
	return own, others, err
}

// groupsToIsolate returns, by replica, each group that exists, is about to, or still has a pod.
func (r *Reconciler) groupsToIsolate(model *v1alpha1.ModelDeployment, seen *observation, plan policy.Plan) map[int]isolation.Group {
	groups := map[int]isolation.Group{}
	add := func(index int, change func(*isolation.Group)) {
		group := groups[index]
		group.Name, group.ModelUID = workload.GroupName(model, index), model.UID
		change(&group)
		groups[index] = group
	}
	for _, live := range slices.AppendSeq(slices.Clone(seen.superseded), maps.Values(seen.Workloads)) {
		if set, is := live.Object.(*lws.LeaderWorkerSet); is {
			index, _ := workload.ReplicaIndex(set)
			add(index, func(g *isolation.Group) { g.Set = set })
		}
	}
	for index, replica := range plan.Replicas {
		if model.Spec.Nodes > 1 && !seen.GroupsUnavailable && (seen.Workloads[index] == nil || replica.Update) {
			add(index, func(g *isolation.Group) {
				g.Set = workload.Group(model, index, r.templateFor(model, seen), replica.Parked)
			})
		}
	}
	for _, pod := range seen.AllPods() {
		if index, ok := workload.ReplicaIndex(pod); ok && pod.Labels[lws.SetNameLabelKey] == workload.GroupName(model, index) {
			add(index, func(g *isolation.Group) { g.Pods = append(g.Pods, pod) })
		}
	}
	return groups
}

// putPolicy creates a policy, given nil, or else restores the cached one. It writes only if that changes something.
func (r *Reconciler) putPolicy(ctx context.Context, cached, desired *networkingv1.NetworkPolicy) (err error) {
	if cached == nil {
		err = r.Client.Create(ctx, desired)
	} else {
		next := cached.DeepCopy()
		next.Labels, next.Spec = labels.Merge(next.Labels, desired.Labels), desired.Spec
		if equality.Semantic.DeepEqual(cached, next) {
			return nil
		}
		desired, err = next, r.Client.Update(ctx, next)
	}
	if err == nil {
		writes.Await(ctx, r.Client, desired)
	}
	return markRefusal(err, describeObject(desired))
}

func (r *Reconciler) deletePolicy(ctx context.Context, cached *networkingv1.NetworkPolicy) error {
	if err := r.Client.Delete(ctx, cached.DeepCopy(), client.Preconditions{UID: &cached.UID}); err != nil {
		return client.IgnoreNotFound(err)
	}
	writes.AwaitDeletion(ctx, r.Client, cached)
	return nil
}

// policyOwner indexes a NetworkPolicy by its model's UID, or by "".
func policyOwner(networkPolicy client.Object) []string {
	uid, _ := workload.GroupOfPolicy(networkPolicy)
	return []string{string(uid)}
}

// modelsNearPolicy returns a policy's own model, and all in its namespace that have policies. Those need not
// have groups in their spec, as during an update or after a rollback.
func (r *Reconciler) modelsNearPolicy(ctx context.Context, networkPolicy client.Object) ([]v1alpha1.ModelDeployment, error) {
	var models v1alpha1.ModelDeploymentList
	err := r.Client.List(ctx, &models, client.InNamespace(networkPolicy.GetNamespace()), client.UnsafeDisableDeepCopy)
	owner := policyOwner(networkPolicy)[0]
	return slices.DeleteFunc(models.Items, func(model v1alpha1.ModelDeployment) bool {
		return string(model.UID) != owner && len(r.policiesOf(ctx, &model)) == 0
	}), err
}
