// Package modelbenchmark reconciles ModelBenchmarks: it starts each one's Job, points its runner
// at one engine after another, and writes the report.
package modelbenchmark

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/controllers/credentials"
	"catnap.dev/catnap/controllers/trigger"
	"catnap.dev/catnap/controllers/writes"
	"catnap.dev/catnap/internal/bench/job"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/benchrun"
)

// +kubebuilder:rbac:groups=catnap.dev,resources=modelbenchmarks,verbs=get;list;watch
// +kubebuilder:rbac:groups=catnap.dev,resources=modelbenchmarks/status;modelbenchmarks/finalizers,verbs=update
// +kubebuilder:rbac:groups=catnap.dev,resources=benchmarkreports,verbs=get;create
// +kubebuilder:rbac:groups=catnap.dev,resources=modeldeployments,verbs=create;delete
// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=list;watch;create;delete

const (
	// statusInterval bounds the writes that progress causes.
	statusInterval = time.Second
	// recheckInterval is how often a running benchmark is reconciled, to renew the runner's token and to
	// check timeouts.
	recheckInterval = 5 * time.Second
	// refusalTimeout is how long a refused report is retried. The model cannot sleep meanwhile.
	refusalTimeout = 10 * time.Minute
)

// Reconciler reconciles ModelBenchmarks, one at a time, so that no two take a model's turn at once.
type Reconciler struct {
	Client client.Client
	// API reads past the cache.
	API     client.Reader
	Events  events.EventRecorder
	Keyring *credentials.Keyring
	// Image holds the runner.
	Image string

	trigger trigger.Source
	states  map[types.NamespacedName]*benchmarkState
}

// benchmarkState is what the operator keeps of one benchmark between reconciles. A new operator does
// without it.
type benchmarkState struct {
	uid           types.UID
	runner        *control.Link[job.State]
	lastContact   time.Time
	statusWritten time.Time
	firstRefusal  time.Time
	// report is the stored BenchmarkReport, once that is known to exist.
	report *v1alpha1.BenchmarkReport
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	benchmark := new(v1alpha1.ModelBenchmark)
	if err := r.Client.Get(ctx, request.NamespacedName, benchmark); apierrors.IsNotFound(err) || !benchmark.DeletionTimestamp.IsZero() {
		r.forget(request.NamespacedName) // The garbage collector ends its Job and its copies.
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	if len(r.Keyring.PublicKeys()) == 0 {
		return ctrl.Result{RequeueAfter: statusInterval}, nil
	}
	state, err := r.stateOf(ctx, benchmark)
	if err != nil {
		return ctrl.Result{}, err
	}
	seen, err := r.observe(ctx, benchmark, state)
	if err != nil {
		return ctrl.Result{}, err
	}
	if benchmark.HasEnded() {
		return r.cleanUp(ctx, seen, state)
	}
	if state.report != nil {
		return ctrl.Result{}, r.conclude(ctx, benchmark, state)
	}

	step := benchrun.Decide(seen)
	if step, err = r.act(ctx, seen, step, state); err != nil {
		return ctrl.Result{}, err
	}
	if !step.End {
		return r.showProgress(ctx, benchmark, step, state)
	}
	if state.report, err = r.writeReport(ctx, seen, step.Failure, state); writes.IsRefusal(err) {
		return r.showProgress(ctx, benchmark, benchrun.Step{Progress: err.Error()}, state)
	} else if errors.Is(err, errDeleted) {
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, r.conclude(ctx, benchmark, state)
}

// stateOf returns the state kept for a benchmark. A new state includes the report that an earlier operator
// may have written just before it stopped.
func (r *Reconciler) stateOf(ctx context.Context, benchmark *v1alpha1.ModelBenchmark) (*benchmarkState, error) {
	key := client.ObjectKeyFromObject(benchmark)
	if known := r.states[key]; known != nil && known.uid == benchmark.UID {
		return known, nil
	}
	r.forget(key)
	fresh := &benchmarkState{uid: benchmark.UID, lastContact: time.Now()}
	if !benchmark.HasEnded() {
		stored, err := r.storedReport(ctx, benchmark)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		fresh.report = stored
	}
	r.states[key] = fresh
	return fresh, nil
}

func (r *Reconciler) forget(key types.NamespacedName) {
	if known := r.states[key]; known != nil && known.runner != nil {
		known.runner.Close()
	}
	delete(r.states, key)
}

func (r *Reconciler) showProgress(ctx context.Context, benchmark *v1alpha1.ModelBenchmark, step benchrun.Step, state *benchmarkState) (ctrl.Result, error) {
	next := benchrun.Ongoing(benchmark, step, metav1.Now().Rfc3339Copy())
	if equality.Semantic.DeepEqual(benchmark.Status, next) {
		return ctrl.Result{RequeueAfter: recheckInterval}, nil
	}
	if wait := statusInterval - time.Since(state.statusWritten); wait > 0 && !step.Begin {
		return ctrl.Result{RequeueAfter: wait}, nil
	}
	if err := r.writeStatus(ctx, benchmark, next, state); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if step.Begin {
		state.lastContact = time.Now()
		r.Events.Eventf(benchmark, nil, corev1.EventTypeNormal, "Started", "Begin", "Measuring the model %s", benchmark.Spec.ModelRef.Name)
	}
	return ctrl.Result{RequeueAfter: recheckInterval}, nil
}

func (r *Reconciler) conclude(ctx context.Context, benchmark *v1alpha1.ModelBenchmark, state *benchmarkState) error {
	if err := r.writeStatus(ctx, benchmark, benchrun.Final(benchmark, state.report), state); err != nil {
		return client.IgnoreNotFound(err)
	}
	for _, c := range benchmark.Status.Conditions {
		switch {
		case c.Type == v1alpha1.ConditionComplete:
			r.Events.Eventf(benchmark, nil, corev1.EventTypeNormal, c.Reason, "Set"+c.Type, "%s", c.Message)
		case c.Type == v1alpha1.ConditionFailed || c.Reason == v1alpha1.ReasonThresholdMissed:
			r.Events.Eventf(benchmark, nil, corev1.EventTypeWarning, c.Reason, "Set"+c.Type, "%s", c.Message)
		}
	}
	return nil
}

func (r *Reconciler) writeStatus(ctx context.Context, benchmark *v1alpha1.ModelBenchmark, next v1alpha1.ModelBenchmarkStatus, state *benchmarkState) error {
	benchmark.Status = next
	if err := r.Client.Status().Update(ctx, benchmark); err != nil {
		return err
	}
	state.statusWritten = time.Now()
	writes.Await(ctx, r.Client, benchmark)
	return nil
}
