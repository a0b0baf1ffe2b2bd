// Package modeldeployment reconciles ModelDeployments: it observes, asks the policy, acts, and
// reports in status.
package modeldeployment

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/controllers/credentials"
	"catnap.dev/catnap/controllers/gateways"
	"catnap.dev/catnap/controllers/supervisors"
	"catnap.dev/catnap/controllers/trigger"
	"catnap.dev/catnap/controllers/writes"
	"catnap.dev/catnap/internal/metrics"
	"catnap.dev/catnap/internal/operator/accounting"
	"catnap.dev/catnap/internal/operator/policy"
	"catnap.dev/catnap/internal/operator/secrets"
	"catnap.dev/catnap/internal/operator/status"
	"catnap.dev/catnap/internal/operator/workload"
)

// +kubebuilder:rbac:groups=catnap.dev,resources=modeldeployments;modelbenchmarks,verbs=get;list;watch
// +kubebuilder:rbac:groups=catnap.dev,resources=modeldeployments/status,verbs=update
// +kubebuilder:rbac:groups=catnap.dev,resources=modeldeployments/finalizers,verbs=update
// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch;patch
// +kubebuilder:rbac:groups="",resources=services;secrets,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Reconciler reconciles ModelDeployments.
type Reconciler struct {
	Client client.Client
	// API reads past the cache.
	API         client.Reader
	Events      events.EventRecorder
	Secrets     *secrets.Reader
	Keyring     *credentials.Keyring
	Gateways    *gateways.Fleet
	Supervisors *supervisors.Registry
	Metrics     *metrics.Models
	Renderer    workload.Renderer
	// GatewayURL is where users reach the gateway.
	GatewayURL string
	// AccessLog is passed on to running pods.
	AccessLog bool

	trigger trigger.Source
	states  modelStates
	ports   portAllocator
	groups  groupWatch
	parts   gpuParts
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	stored := new(v1alpha1.ModelDeployment)
	err := r.Client.Get(ctx, request.NamespacedName, stored)
	if apierrors.IsNotFound(err) || !stored.DeletionTimestamp.IsZero() {
		r.forget(request.NamespacedName)
		return ctrl.Result{}, nil
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	if len(r.Keyring.PublicKeys()) == 0 {
		return ctrl.Result{}, nil // Every model is reconciled when the keys arrive.
	}

	stored = workload.WithRestart(stored)
	seen, err := r.observe(ctx, stored, r.stateOf(stored))
	if err != nil || seen.AwaitsFirstContact() {
		// Wait until every pod has answered or failed to, or a new leader would report healthy pods as unreachable.
		return ctrl.Result{}, err
	}
	done, err := r.advance(ctx, seen.inForce, seen)
	if seen.newlyRefused {
		// Roll back before status says that the model is stalled, which would have the gateways refuse its requests.
		return ctrl.Result{RequeueAfter: time.Millisecond}, nil
	}
	statusWait, statusErr := r.report(ctx, stored, seen, done)
	budgetWait, budgetErr := r.applyBudget(ctx, seen.inForce, seen, done.outcome.Plan)
	return r.result(request, errors.Join(err, statusErr, budgetErr), append(done.waits, statusWait, budgetWait)...)
}

// progress is what one reconcile has counted and done.
type progress struct {
	history v1alpha1.ModelDeploymentStatus
	entries []accounting.Entry
	outcome status.Outcome
	// waits say how soon time alone may call for more.
	waits []time.Duration
}

// advance decides on a plan for the model in force, and carries it out.
func (r *Reconciler) advance(ctx context.Context, model *v1alpha1.ModelDeployment, seen *observation) (progress, error) {
	historyErr := r.applyHistory(ctx, model, seen)
	fetchWait := r.applyFetch(ctx, model, seen)
	history, entries := accounting.Account(model, seen.Pods, seen.Now)

	plan, serviceStall, serviceErr := r.decide(ctx, model, seen, r.policyInput(model, seen, history))
	seen.state.demand, seen.state.handedOverAt, seen.state.update = plan.Demand, plan.HandedOverAt, plan.UpdateMemory
	history.Savings = new(accounting.WithRates(*history.Savings, &model.Spec, &seen.Model, plan))
	r.setEvictionPolicies(model, seen, &history, plan)

	outcome, actErr := r.act(ctx, model, seen, history.WakeFailures, plan)
	outcome.Failed = outcome.Failed || historyErr != nil || serviceErr != nil && seen.ServiceRefusal == ""
	outcome.Refusal = cmp.Or(outcome.Refusal, serviceStall, refusal(historyErr))
	waits := []time.Duration{plan.RecheckAfter, seen.revisions.recheckAfter, seen.refusalsLast, fetchWait}
	return progress{history, entries, outcome, waits}, errors.Join(historyErr, serviceErr, actErr)
}

// report describes the model in force in metrics, and in the stored model's status. It returns how long that write must wait.
func (r *Reconciler) report(ctx context.Context, stored *v1alpha1.ModelDeployment, seen *observation, done progress) (time.Duration, error) {
	next := status.Summarize(seen.inForce, done.history, &seen.Model, done.outcome)
	r.Metrics.Observe(seen.inForce, &next, seen.Pods)
	return r.publish(ctx, stored, next, done.entries, seen)
}

func (r *Reconciler) policyInput(model *v1alpha1.ModelDeployment, seen *observation, history v1alpha1.ModelDeploymentStatus) policy.Model {
	state := seen.state
	pending := func(annotation, handled string) string {
		if request := model.Annotations[annotation]; request != handled {
			return request
		}
		return ""
	}
	// A model that lacks its port, its history, a NetworkPolicy or a pool that can run it must not scale to zero. It is stalled, so the
	// gateways would refuse the request that should start it again.
	couldReturn := !seen.GatewayFull && !seen.IsStalledByPool() && !seen.HistoryUnstored && !state.lacksPolicy
	return policy.Model{
		Spec:              &model.Spec,
		Replicas:          seen.Replicas(),
		Terminating:       seen.terminating,
		WakeFailures:      history.WakeFailures,
		HeldAtGateways:    seen.HeldAtGateways,
		Claims:            seen.Claims,
		Placement:         seen.Placement,
		GatewaysReachable: r.Gateways.Reachable() && couldReturn,
		SleepRequest:      pending(v1alpha1.AnnotationSleepRequest, history.LastHandledSleepRequest),
		WakeRequest:       pending(v1alpha1.AnnotationWakeRequest, history.LastHandledWakeRequest),
		Benchmarked:       seen.benchmarked,
		Demand:            state.demand,
		HandedOverAt:      state.handedOverAt,
		Rollout:           seen.Rollout,
		AwaitsFetch:       seen.FetchJob != "",
		UpdateMemory:      state.update,
	}
}

func (r *Reconciler) forget(key types.NamespacedName) {
	r.Metrics.Forget(key)
	if state := r.states.remove(key); state != nil {
		r.ports.release(state.uid)
		state.dropFetcher()
		for _, name := range state.secrets {
			r.Secrets.Forget(types.NamespacedName{Namespace: key.Namespace, Name: name})
		}
	}
}

// stateOf returns the state kept for a model. It drops that of an earlier model of the same name.
func (r *Reconciler) stateOf(model *v1alpha1.ModelDeployment) *modelState {
	key := client.ObjectKeyFromObject(model)
	if r.states.get(key, model.UID).uid != model.UID {
		r.forget(key)
	}
	return r.states.get(key, model.UID)
}

// result has a model reconciled again after the shortest of the waits; a wait of 0 is none. An
// error adds a retry with back-off, and a conflict one at once, as it only means that the cache was behind.
func (r *Reconciler) result(request ctrl.Request, err error, waits ...time.Duration) (ctrl.Result, error) {
	const cacheLag = 50 * time.Millisecond
	if apierrors.IsConflict(err) {
		return ctrl.Result{RequeueAfter: cacheLag}, nil
	}
	var soonest time.Duration
	for _, wait := range waits {
		if wait > 0 && (soonest == 0 || wait < soonest) {
			soonest = wait
		}
	}
	if err == nil || writes.IsNamespaceEnding(err) {
		return ctrl.Result{RequeueAfter: soonest}, nil
	}
	// controller-runtime ignores a RequeueAfter that comes with an error.
	if soonest > 0 {
		r.trigger.AddAfter(request, soonest)
	}
	return ctrl.Result{}, err
}
