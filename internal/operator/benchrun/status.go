package benchrun

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/report"
	"catnap.dev/catnap/internal/units"
)

// The API refuses an Event whose note is over 1 KiB.
const maxMessageBytes = 1000

// Ongoing returns the status after a step that is no End.
func Ongoing(benchmark *v1alpha1.ModelBenchmark, step Step, now metav1.Time) v1alpha1.ModelBenchmarkStatus {
	status := *benchmark.Status.DeepCopy()
	status.ObservedGeneration, status.Progress = benchmark.Generation, units.Clip(step.Progress, maxMessageBytes)
	if step.Begin {
		status.StartTime = &now
	}
	if status.Phase = v1alpha1.BenchmarkPending; status.StartTime != nil {
		status.Phase = v1alpha1.BenchmarkRunning
	}
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: v1alpha1.ConditionReconciling, Status: metav1.ConditionTrue, Reason: string(status.Phase), Message: status.Progress,
		ObservedGeneration: benchmark.Generation, LastTransitionTime: now,
	})
	return status
}

// Final returns the status that a stored report calls for.
func Final(benchmark *v1alpha1.ModelBenchmark, stored *v1alpha1.BenchmarkReport) v1alpha1.ModelBenchmarkStatus {
	results := stored.Report.DeepCopy()
	status := v1alpha1.ModelBenchmarkStatus{
		ObservedGeneration: benchmark.Generation, Phase: results.Outcome, LatestReport: stored.Name,
		StartTime: &results.StartTime, CompletionTime: &results.CompletionTime,
	}
	if len(results.Runs) > 0 {
		status.Summary = &results.Summary
	}
	add := func(kind string, value metav1.ConditionStatus, reason, message string) {
		status.Conditions = append(status.Conditions, metav1.Condition{
			Type: kind, Status: value, Reason: reason, Message: units.Clip(message, maxMessageBytes),
			ObservedGeneration: benchmark.Generation, LastTransitionTime: results.CompletionTime,
		})
	}
	failed := results.Outcome == v1alpha1.BenchmarkFailed
	if failed {
		add(v1alpha1.ConditionFailed, metav1.ConditionTrue, v1alpha1.ReasonRunFailed, results.Failure)
		add(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonRunFailed, results.Failure)
	} else {
		add(v1alpha1.ConditionComplete, metav1.ConditionTrue, v1alpha1.ReasonReportWritten, "Read it with: kubectl catnap report "+stored.Name)
	}
	switch {
	case benchmark.Spec.Thresholds == nil:
	case failed:
		add(v1alpha1.ConditionPassed, metav1.ConditionFalse, v1alpha1.ReasonRunFailed, "The benchmark did not complete")
	case len(results.MissedThresholds) > 0:
		add(v1alpha1.ConditionPassed, metav1.ConditionFalse, v1alpha1.ReasonThresholdMissed, describeMisses(results))
	default:
		add(v1alpha1.ConditionPassed, metav1.ConditionTrue, v1alpha1.ReasonThresholdsMet, "Every threshold holds")
	}
	return status
}

// describeMisses names the variants first, since a long message is cut.
func describeMisses(results *v1alpha1.Report) string {
	misses := strings.Join(results.MissedThresholds, "; ")
	switch variants := report.VariantsThatMissed(results); len(variants) {
	case 0:
		return misses
	case 1:
		return "variant " + variants[0] + ": " + misses
	default:
		return "variants " + strings.Join(variants, ", ") + ": " + misses
	}
}
