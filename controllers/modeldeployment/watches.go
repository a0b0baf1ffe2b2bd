package modeldeployment

import (
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/controllers/lookup"
)

const (
	// indexByModel finds a model by its UID, and the model's objects by the label that holds that UID.
	indexByModel = "modelUID"
	// indexByName finds the models that serve a name, and so may be in conflict over it.
	indexByName = "servedName"
	// indexByModelInUse finds the benchmarks that are measuring a model's own pods now.
	indexByModelInUse = "modelInUse"

	workers = 8
	// maxRetryDelay is short because a change to a quota or to someone else's object may end a refusal,
	// and no watch reports that.
	maxRetryDelay = 10 * time.Second
)

// SetupWithManager registers the reconciler.
func (r *Reconciler) SetupWithManager(ctx context.Context, manager ctrl.Manager) error {
	byLabel := func(object client.Object) []string { return []string{object.GetLabels()[v1alpha1.LabelModelUID]} }
	indexer := manager.GetFieldIndexer()
	if err := errors.Join(
		lws.AddToScheme(manager.GetScheme()),
		r.setUpParts(ctx, manager),
		r.setUpSweep(manager),
		indexer.IndexField(ctx, &appsv1.Deployment{}, indexByModel, byLabel),
		indexer.IndexField(ctx, &appsv1.ControllerRevision{}, indexByModel, byLabel),
		indexer.IndexField(ctx, &batchv1.Job{}, indexByModel, byLabel),
		indexer.IndexField(ctx, &corev1.Pod{}, indexByModel, byLabel),
		indexer.IndexField(ctx, &discoveryv1.EndpointSlice{}, indexByModel, byLabel),
		indexer.IndexField(ctx, &policyv1.PodDisruptionBudget{}, indexByModel, budgetOwner),
		indexer.IndexField(ctx, &networkingv1.NetworkPolicy{}, indexByModel, policyOwner),
		indexer.IndexField(ctx, &v1alpha1.ModelDeployment{}, indexByModel, func(model client.Object) []string {
			return []string{string(model.GetUID())}
		}),
		indexer.IndexField(ctx, &v1alpha1.ModelDeployment{}, indexByName, func(model client.Object) []string {
			return model.(*v1alpha1.ModelDeployment).AllNames()
		}),
		indexer.IndexField(ctx, &v1alpha1.ModelBenchmark{}, indexByModelInUse, func(object client.Object) []string {
			return object.(*v1alpha1.ModelBenchmark).ModelsInUse()
		}),
	); err != nil {
		return err
	}
	r.Supervisors.PodChanged = func(pod *corev1.Pod) {
		// The list fails only before the cache has started, and no pod is dialled until then.
		models, _ := r.modelInLabel(ctx, pod)
		for i := range models {
			r.Enqueue(client.ObjectKeyFromObject(&models[i]))
		}
	}
	built, err := ctrl.NewControllerManagedBy(manager).
		For(&v1alpha1.ModelDeployment{}).
		Owns(&appsv1.ControllerRevision{}).
		Owns(&appsv1.Deployment{}).
		Owns(&batchv1.Job{}).
		Owns(&corev1.Service{}).
		Watches(&policyv1.PodDisruptionBudget{}, enqueue(r.modelsNearBudget), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&networkingv1.NetworkPolicy{}, enqueue(r.modelsNearPolicy)).
		// Kubernetes gives the slices that it makes the labels of their Service.
		Watches(&discoveryv1.EndpointSlice{}, enqueue(r.modelInLabel)).
		Watches(&corev1.Pod{}, enqueue(r.modelInLabel)).
		Watches(&v1alpha1.ModelDeployment{}, enqueue(r.namesakes), builder.WithPredicates(namesChanged)).
		Watches(&v1alpha1.GPUPool{}, enqueue(r.membersOfPool), builder.WithPredicates(poolChanged)).
		Watches(&v1alpha1.GPUPool{}, placedAnew).
		WatchesMetadata(&corev1.Secret{}, enqueue(r.Secrets.Changed)).
		Watches(&v1alpha1.ModelBenchmark{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, benchmark client.Object) (requests []ctrl.Request) {
			for _, name := range benchmark.(*v1alpha1.ModelBenchmark).Models() {
				requests = append(requests, ctrl.Request{NamespacedName: types.NamespacedName{Namespace: benchmark.GetNamespace(), Name: name}})
			}
			return requests
		})).
		WatchesRawSource(&r.trigger).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](50*time.Millisecond, maxRetryDelay),
		}).
		Build(r)
	r.groups.start = func() error {
		owner := handler.EnqueueRequestForOwner(manager.GetScheme(), manager.GetRESTMapper(), &v1alpha1.ModelDeployment{}, handler.OnlyControllerOwner())
		return built.Watch(source.Kind[client.Object](manager.GetCache(), &lws.LeaderWorkerSet{}, owner))
	}
	return err
}

// Enqueue reconciles one model.
func (r *Reconciler) Enqueue(model types.NamespacedName) {
	r.trigger.Add(ctrl.Request{NamespacedName: model})
}

// EnqueueFirst reconciles a model ahead of any backlog, because callers are waiting for it.
func (r *Reconciler) EnqueueFirst(model types.NamespacedName) {
	r.trigger.AddFirst(ctrl.Request{NamespacedName: model})
}

// EnqueueAll reconciles every model.
func (r *Reconciler) EnqueueAll() {
	var models v1alpha1.ModelDeploymentList
	// The list fails only before the cache has started, and the start reconciles every model.
	_ = r.Client.List(context.Background(), &models, client.UnsafeDisableDeepCopy)
	for i := range models.Items {
		r.Enqueue(client.ObjectKeyFromObject(&models.Items[i]))
	}
}

var namesChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*v1alpha1.ModelDeployment), e.ObjectNew.(*v1alpha1.ModelDeployment)
	return lookup.SpecChanged.Update(e) || !slices.Equal(before.Status.ServedNames, after.Status.ServedNames)
}}

func (r *Reconciler) modelInLabel(ctx context.Context, object client.Object) ([]v1alpha1.ModelDeployment, error) {
	uid, ok := object.GetLabels()[v1alpha1.LabelModelUID]
	if !ok {
		return nil, nil
	}
	return r.listModels(ctx, object.GetNamespace(), indexByModel, uid)
}

// namesakes returns the models that share a served name with a model, that model included. Some may be
// listed more than once.
func (r *Reconciler) namesakes(ctx context.Context, model client.Object) (all []v1alpha1.ModelDeployment, _ error) {
	for _, name := range model.(*v1alpha1.ModelDeployment).AllNames() {
		models, err := r.listModels(ctx, model.GetNamespace(), indexByName, name)
		if err != nil {
			return nil, err
		}
		all = append(all, models...)
	}
	return all, nil
}

func (r *Reconciler) listModels(ctx context.Context, namespace, index, value string) ([]v1alpha1.ModelDeployment, error) {
	var models v1alpha1.ModelDeploymentList
	err := r.Client.List(ctx, &models, client.InNamespace(namespace), client.MatchingFields{index: value}, client.UnsafeDisableDeepCopy)
	return models.Items, err
}

func enqueue(find func(context.Context, client.Object) ([]v1alpha1.ModelDeployment, error)) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []ctrl.Request {
		models, err := find(ctx, object)
		if err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Missed a change", "object", client.ObjectKeyFromObject(object))
		}
		requests := make([]ctrl.Request, len(models))
		for i := range models {
			requests[i].NamespacedName = client.ObjectKeyFromObject(&models[i])
		}
		return requests
	})
}
