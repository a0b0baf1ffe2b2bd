package modelbenchmark

import (
	"context"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/operator/benchrun"
)

const indexByModel = "modelName"

// SetupWithManager registers the reconciler.
func (r *Reconciler) SetupWithManager(ctx context.Context, manager ctrl.Manager) error {
	r.states = map[types.NamespacedName]*benchmarkState{}
	if err := manager.GetFieldIndexer().IndexField(ctx, &v1alpha1.ModelBenchmark{}, indexByModel, modelsOfBenchmark); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(manager).
		For(&v1alpha1.ModelBenchmark{}).
		Owns(&batchv1.Job{}).
		Owns(&v1alpha1.ModelDeployment{}).
		Watches(&v1alpha1.ModelDeployment{}, r.enqueueUnended(func(model client.Object) []string { return []string{model.GetName()} })).
		Watches(&v1alpha1.ModelBenchmark{}, r.enqueueUnended(modelsOfBenchmark)).
		Watches(&corev1.Pod{}, r.enqueueUnended(func(pod client.Object) []string { return benchrun.ModelsOf(pod) })).
		WatchesRawSource(&r.trigger).
		WithOptions(controller.Options{
			// The back-off is capped, so that a failing reconcile runs again before the runner's token
			// expires.
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](50*time.Millisecond, recheckInterval),
		}).
		Complete(r)
}

func modelsOfBenchmark(benchmark client.Object) []string {
	return benchmark.(*v1alpha1.ModelBenchmark).Models()
}

// enqueueUnended reconciles the waiting and running benchmarks of the models that an object concerns.
func (r *Reconciler) enqueueUnended(modelsOf func(client.Object) []string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) (requests []ctrl.Request) {
		benchmarks, err := r.benchmarksOf(ctx, object.GetNamespace(), modelsOf(object))
		if err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Missed a change", "object", client.ObjectKeyFromObject(object))
		}
		for i := range benchmarks {
			if benchmark := &benchmarks[i]; !benchmark.HasEnded() {
				requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(benchmark)})
			}
		}
		return requests
	})
}
