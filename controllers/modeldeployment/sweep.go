package modeldeployment

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/controllers/lookup"
	"catnap.dev/catnap/internal/operator/workload"
)

const (
	// sweepInterval is how often a deleted model's group is looked for.
	sweepInterval = 2 * time.Second
	// orphanInterval takes its place for a group that has no owner, and so may stay for good.
	orphanInterval = 5 * time.Minute
)

// setUpSweep registers the controller that deletes the NetworkPolicies of deleted models. They have no owner that would.
func (r *Reconciler) setUpSweep(manager ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(manager).
		For(&networkingv1.NetworkPolicy{}).
		Watches(&v1alpha1.ModelDeployment{}, handler.EnqueueRequestsFromMapFunc(r.policiesOf), builder.WithPredicates(lookup.SpecChanged)).
		Complete(reconcile.AsReconciler(r.Client, sweeper{r}))
}

func (r *Reconciler) policiesOf(ctx context.Context, model client.Object) (requests []ctrl.Request) {
	var list networkingv1.NetworkPolicyList
	// The list fails only before the cache has started, and the start reconciles every policy.
	_ = r.Client.List(ctx, &list, client.InNamespace(model.GetNamespace()), client.MatchingFields{indexByModel: string(model.GetUID())}, client.UnsafeDisableDeepCopy)
	for i := range list.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
	}
	return requests
}

type sweeper struct{ models *Reconciler }

// Reconcile deletes a policy once its model, its LeaderWorkerSet and its last pod have gone.
func (s sweeper) Reconcile(ctx context.Context, networkPolicy *networkingv1.NetworkPolicy) (ctrl.Result, error) {
	r := s.models
	uid, group := workload.GroupOfPolicy(networkPolicy)
	if uid == "" {
		return ctrl.Result{}, nil
	}
	if models, err := r.listModels(ctx, networkPolicy.Namespace, indexByModel, string(uid)); err != nil || len(models) > 0 {
		return ctrl.Result{}, err
	}
	var pods corev1.PodList
	if err := r.Client.List(ctx, &pods, client.InNamespace(networkPolicy.Namespace), client.MatchingFields{indexByModel: string(uid)}, client.UnsafeDisableDeepCopy); err != nil {
		return ctrl.Result{}, err
	}
	if slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Labels[lws.SetNameLabelKey] == group }) {
		return ctrl.Result{RequeueAfter: sweepInterval}, nil
	}
	// A LeaderWorkerSet that is left, as by an orphaning deletion, can still make pods.
	var set lws.LeaderWorkerSet
	switch err := r.API.Get(ctx, client.ObjectKey{Namespace: networkPolicy.Namespace, Name: group}, &set); {
	case err == nil && set.Labels[v1alpha1.LabelModelUID] == string(uid):
		if len(set.OwnerReferences) == 0 {
			return ctrl.Result{RequeueAfter: orphanInterval}, nil
		}
		return ctrl.Result{RequeueAfter: sweepInterval}, nil
	case err != nil && !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err):
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, r.deletePolicy(ctx, networkPolicy)
}
