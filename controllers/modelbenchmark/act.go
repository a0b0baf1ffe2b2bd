package modelbenchmark

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/controllers/writes"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/benchrun"
	"catnap.dev/catnap/internal/operator/workload"
)

// refusedError is an object that the API server will never take, which ends the benchmark.
type refusedError struct{ error }

// errDeleted ends a reconcile of a benchmark that only the cache still has.
var errDeleted = errors.New("the benchmark has been deleted")

// act carries out a step. It returns that step, or an End if an object was refused.
func (r *Reconciler) act(ctx context.Context, seen benchrun.Observation, step benchrun.Step, state *benchmarkState) (benchrun.Step, error) {
	var err error
	switch {
	case step.End:
	case step.Begin:
		// Dry-run every variant's copy now, so that a mistake in the last patch does not show only after
		// an hour.
		for variant := 0; variant < len(seen.Benchmark.Spec.Variants) && err == nil; variant++ {
			err = r.createCopy(ctx, seen, variant, client.DryRunAll)
		}
	case step.CreateJob:
		err = r.createJob(ctx, seen)
	default:
		err = errors.Join(r.keepOnlyCopy(ctx, seen, step.Variant), r.assign(step.Assign, state))
	}
	if refused, ok := errors.AsType[refusedError](err); ok {
		return benchrun.Step{End: true, Failure: refused.Error()}, nil
	}
	return step, err
}

func (r *Reconciler) createJob(ctx context.Context, seen benchrun.Observation) error {
	job, err := benchrun.Job(seen, r.Image)
	if err != nil {
		return err
	}
	if err := r.Client.Create(ctx, job); writes.IsRefusal(err) {
		return refusedError{fmt.Errorf("the Job was refused: %w", err)}
	} else if err != nil {
		return client.IgnoreAlreadyExists(err)
	}
	writes.Await(ctx, r.Client, job)
	return nil
}

func (r *Reconciler) createCopy(ctx context.Context, seen benchrun.Observation, variant int, options ...client.CreateOption) error {
	patched, err := benchrun.Copy(seen.Benchmark, variant, seen.Model)
	if err == nil {
		if err = r.Client.Create(ctx, patched, options...); !writes.IsRefusal(err) {
			return client.IgnoreAlreadyExists(err)
		}
	}
	return refusedError{fmt.Errorf("the patch of variant %s is wrong: %w", seen.Benchmark.Spec.Variants[variant].Name, err)}
}

// keepOnlyCopy creates one variant's copy of the model and deletes the others; with nil it deletes all. A
// copy is deleted in the foreground, so that it exists for as long as its pod holds a GPU.
func (r *Reconciler) keepOnlyCopy(ctx context.Context, seen benchrun.Observation, variant *int) error {
	exists := false
	for i := range seen.Copies {
		existing := &seen.Copies[i]
		if variant != nil && existing.Name == benchrun.CopyName(seen.Benchmark, *variant) {
			exists = true
		} else if existing.DeletionTimestamp.IsZero() {
			if err := r.Client.Delete(ctx, existing.DeepCopy(), client.PropagationPolicy(metav1.DeletePropagationForeground)); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	if variant == nil || exists {
		return nil
	}
	return r.createCopy(ctx, seen, *variant)
}

func (r *Reconciler) assign(assignment *control.Assignment, state *benchmarkState) (err error) {
	if assignment == nil {
		return nil
	}
	subjects := []*control.Subject{&assignment.Subject}
	if assignment.Swap != nil {
		subjects = append(subjects, &assignment.Swap.Neighbour)
	}
	for _, subject := range subjects {
		if subject.Token, err = r.Keyring.Identity().InstrumentToken(subject.PodUID, time.Now()); err != nil {
			return err
		}
	}
	state.runner.Send(control.Command{Assign: assignment})
	return nil
}

// writeReport stores the report and returns it, or returns the report that an earlier attempt stored. If a
// quota or a policy refuses it for refusalTimeout, the result is a failed report with no name.
func (r *Reconciler) writeReport(ctx context.Context, seen benchrun.Observation, failure string, state *benchmarkState) (*v1alpha1.BenchmarkReport, error) {
	// Deleting a benchmark deletes its Job and copies, and the cache may show that first. Such a failure
	// gets no report.
	if failure != "" {
		if err := r.confirmExists(ctx, seen.Benchmark); err != nil {
			return nil, err
		}
	}
	var runs []v1alpha1.Run
	if reported := seen.Runner.Report; reported != nil {
		runs = reported.Runs
	}
	now := metav1.NewTime(seen.Now)
	// Copy the report, because Create decodes into its argument and the runs belong to the link.
	report := benchrun.Report(seen.Benchmark, runs, failure, now).DeepCopy()
	err := r.Client.Create(ctx, report)
	if apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err) {
		// Store the failure without the results, since retrying would keep the model awake for good.
		report = benchrun.Report(seen.Benchmark, nil, "the results could not be stored: "+err.Error(), now).DeepCopy()
		err = r.Client.Create(ctx, report)
	}
	if apierrors.IsAlreadyExists(err) {
		return r.storedReport(ctx, seen.Benchmark)
	}
	if writes.IsRefusal(err) {
		state.firstRefusal = cmp.Or(state.firstRefusal, seen.Now)
		if seen.Now.Sub(state.firstRefusal) > refusalTimeout {
			report = benchrun.Report(seen.Benchmark, runs, "the report could not be stored: "+err.Error(), now)
			report.Name = ""
			return report, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("writing the report: %w", err)
	}
	return report, nil
}

func (r *Reconciler) confirmExists(ctx context.Context, benchmark *v1alpha1.ModelBenchmark) error {
	var live v1alpha1.ModelBenchmark
	if err := r.API.Get(ctx, client.ObjectKeyFromObject(benchmark), &live); client.IgnoreNotFound(err) != nil {
		return err
	}
	if live.UID != benchmark.UID || !live.DeletionTimestamp.IsZero() {
		return errDeleted
	}
	return nil
}

func (r *Reconciler) storedReport(ctx context.Context, benchmark *v1alpha1.ModelBenchmark) (*v1alpha1.BenchmarkReport, error) {
	stored := new(v1alpha1.BenchmarkReport)
	if err := r.API.Get(ctx, client.ObjectKey{Namespace: benchmark.Namespace, Name: benchrun.Name(benchmark)}, stored); err != nil {
		return nil, err
	}
	return stored, nil
}

// cleanUp removes the copies and stops the runner, once the report is stored. A Job that ends by itself
// stays, so that its log can be read.
func (r *Reconciler) cleanUp(ctx context.Context, seen benchrun.Observation, state *benchmarkState) (ctrl.Result, error) {
	if err := r.keepOnlyCopy(ctx, seen, nil); err != nil {
		return ctrl.Result{}, err
	}
	pod := seen.RunnerPod
	switch {
	case seen.Job == nil || seen.Job.Status.Succeeded+seen.Job.Status.Failed > 0 ||
		pod != nil && workload.HasEnded(pod):
		r.forget(client.ObjectKeyFromObject(seen.Benchmark))
		return ctrl.Result{}, nil
	case seen.RunnerLingers():
		return ctrl.Result{}, client.IgnoreNotFound(r.Client.Delete(ctx, seen.Job, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	case seen.Runner.Connected:
		state.runner.Send(control.Command{ResultsStored: true})
	}
	return ctrl.Result{RequeueAfter: recheckInterval}, nil
}
