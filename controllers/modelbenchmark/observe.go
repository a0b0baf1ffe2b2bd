package modelbenchmark

import (
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/controllers/lookup"
	"catnap.dev/catnap/internal/bench/job"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/benchrun"
	"catnap.dev/catnap/internal/operator/rollout"
	"catnap.dev/catnap/internal/operator/workload"
)

func (r *Reconciler) observe(ctx context.Context, benchmark *v1alpha1.ModelBenchmark, state *benchmarkState) (benchrun.Observation, error) {
	seen := benchrun.Observation{Now: time.Now(), Benchmark: benchmark}
	for _, look := range []func(context.Context, *benchrun.Observation) error{r.observeModels, r.observeNeighbour, r.observeFallbacks, r.observePods, r.observeOthers, r.observeJob} {
		if err := look(ctx, &seen); err != nil {
			return seen, err
		}
	}
	r.linkRunner(ctx, &seen, state)
	return seen, nil
}

// model returns nil for a model that is missing or being deleted.
func (r *Reconciler) model(ctx context.Context, namespace string, ref v1alpha1.LocalRef) (*v1alpha1.ModelDeployment, error) {
	model := new(v1alpha1.ModelDeployment)
	if err := r.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, model); err != nil || !model.DeletionTimestamp.IsZero() {
		return nil, client.IgnoreNotFound(err)
	}
	return model, nil
}

func (r *Reconciler) observeModels(ctx context.Context, seen *benchrun.Observation) (err error) {
	benchmark := seen.Benchmark
	if seen.Model, err = r.model(ctx, benchmark.Namespace, benchmark.Spec.ModelRef); err != nil {
		return err
	}
	var copies v1alpha1.ModelDeploymentList
	err = r.list(ctx, benchmark, &copies, client.MatchingLabels{v1alpha1.LabelBenchmark: benchrun.Label(benchmark)})
	seen.Copies = slices.DeleteFunc(copies.Items, func(c v1alpha1.ModelDeployment) bool { return !metav1.IsControlledBy(&c, benchmark) })
	return err
}

// observeNeighbour looks only in the benchmark's namespace, so a benchmark uses no key and no engine of another.
func (r *Reconciler) observeNeighbour(ctx context.Context, seen *benchrun.Observation) (err error) {
	swap := seen.Benchmark.Spec.Swap
	if swap == nil {
		return nil
	}
	if seen.Neighbour, err = r.model(ctx, seen.Benchmark.Namespace, swap.NeighbourRef); seen.Neighbour == nil {
		return err
	}
	if key, pooled := lookup.PoolOf(seen.Neighbour); pooled {
		seen.Pool, err = lookup.Pool(ctx, r.Client, key)
	}
	return err
}

// namedModels returns the model and the neighbour, as far as they exist.
func namedModels(seen *benchrun.Observation) []*v1alpha1.ModelDeployment {
	return slices.DeleteFunc([]*v1alpha1.ModelDeployment{seen.Model, seen.Neighbour}, func(m *v1alpha1.ModelDeployment) bool { return m == nil })
}

func (r *Reconciler) observeFallbacks(ctx context.Context, seen *benchrun.Observation) error {
	seen.Fallbacks = map[string]*rollout.Revision{}
	for _, model := range namedModels(seen) {
		if !model.IsRolledBack() {
			continue
		}
		var list appsv1.ControllerRevisionList
		if err := r.list(ctx, seen.Benchmark, &list, client.MatchingLabels{v1alpha1.LabelModelUID: string(model.UID)}); err != nil {
			return err
		}
		var own []*appsv1.ControllerRevision
		for i := range list.Items {
			if metav1.IsControlledBy(&list.Items[i], model) {
				own = append(own, &list.Items[i])
			}
		}
		seen.Fallbacks[model.Name] = workload.HistoryIn(own).Current
	}
	return nil
}

func (r *Reconciler) observePods(ctx context.Context, seen *benchrun.Observation) error {
	models := slices.Clone(seen.Copies)
	for _, model := range namedModels(seen) {
		models = append(models, *model)
	}
	for i := range models {
		var pods corev1.PodList
		if err := r.list(ctx, seen.Benchmark, &pods, client.MatchingLabels(workload.ServingSelector(&models[i]))); err != nil {
			return err
		}
		seen.Pods = append(seen.Pods, pods.Items...)
	}
	return nil
}

func (r *Reconciler) observeOthers(ctx context.Context, seen *benchrun.Observation) error {
	all, err := r.benchmarksOf(ctx, seen.Benchmark.Namespace, seen.Benchmark.Models())
	seen.Others = slices.DeleteFunc(all, func(other v1alpha1.ModelBenchmark) bool { return other.UID == seen.Benchmark.UID })
	slices.SortFunc(seen.Others, func(a, b v1alpha1.ModelBenchmark) int { return strings.Compare(a.Name, b.Name) })
	return err
}

// benchmarksOf returns the benchmarks that use any of some models. One that uses two of them is there twice.
func (r *Reconciler) benchmarksOf(ctx context.Context, namespace string, models []string) (all []v1alpha1.ModelBenchmark, _ error) {
	for _, model := range models {
		var list v1alpha1.ModelBenchmarkList
		if err := r.Client.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{indexByModel: model}, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		all = append(all, list.Items...)
	}
	return all, nil
}

func (r *Reconciler) observeJob(ctx context.Context, seen *benchrun.Observation) error {
	benchmark, name := seen.Benchmark, benchrun.Name(seen.Benchmark)
	own := new(batchv1.Job)
	if err := r.Client.Get(ctx, client.ObjectKey{Namespace: benchmark.Namespace, Name: name}, own); client.IgnoreNotFound(err) != nil {
		return err
	} else if err == nil {
		seen.Job = own
	}
	var runners corev1.PodList
	if err := r.list(ctx, benchmark, &runners, client.MatchingLabels{v1alpha1.LabelRole: v1alpha1.RoleRunner}); err != nil {
		return err
	}
	isUsed := func(model string) bool { return slices.Contains(benchmark.Models(), model) }
	for i := range runners.Items {
		if pod := &runners.Items[i]; pod.Labels[batchv1.JobNameLabel] == name {
			seen.RunnerPod = pod
		} else if pod.Status.Phase == corev1.PodRunning && slices.ContainsFunc(benchrun.ModelsOf(pod), isUsed) {
			seen.OtherRunners++
		}
	}
	return nil
}

// linkRunner dials the runner. The link is kept after the pod has ended, since its last report holds the
// finished runs.
func (r *Reconciler) linkRunner(ctx context.Context, seen *benchrun.Observation, state *benchmarkState) {
	if pod := seen.RunnerPod; state.runner == nil && pod != nil && workload.IsDialable(pod) {
		request := ctrl.Request{NamespacedName: client.ObjectKeyFromObject(seen.Benchmark)}
		changed := func(_, _ control.View[job.State]) { r.trigger.Add(request) }
		state.runner = control.Dial(context.WithoutCancel(ctx), control.PeerAt(string(pod.UID), pod.Status.PodIP), r.Keyring.Identity, changed)
	}
	if state.runner != nil {
		seen.Runner = state.runner.View()
	}
	if seen.Runner.Connected {
		state.lastContact = seen.Now
	}
	seen.LastContact = state.lastContact
}

func (r *Reconciler) list(ctx context.Context, benchmark *v1alpha1.ModelBenchmark, list client.ObjectList, filter client.ListOption) error {
	return r.Client.List(ctx, list, client.InNamespace(benchmark.Namespace), filter, client.UnsafeDisableDeepCopy)
}
