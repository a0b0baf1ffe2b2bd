package report

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/units"
)

// Finish fills in a report's Summary and MissedThresholds from its spec and runs.
func Finish(report *v1alpha1.Report) {
	report.Summary, report.MissedThresholds = summarize(report.Runs), missedThresholds(report)
}

func summarize(runs []v1alpha1.Run) v1alpha1.ReportSummary {
	if len(runs) == 0 {
		return v1alpha1.ReportSummary{}
	}
	first := &runs[0]
	summary := v1alpha1.ReportSummary{GPU: GPULabel(first.Environment.GPU, first.Environment.VLLMVersion)}
	for _, r := range runs {
		summary.Warnings += int32(len(r.Warnings))
	}
	if sleep := first.Sleep; sleep != nil {
		summary.MeanWake = roundedTime(&sleep.Wake, sleep.Wake.Mean)
		if sleep.Memory != nil && sleep.Memory.Freed != nil {
			summary.Freed = resource.NewQuantity(units.RoundBytes(sleep.Memory.Freed.Value()), resource.BinarySI)
		}
	}
	if swap := first.Swap; swap != nil {
		summary.MeanSwap = roundedTime(&swap.FirstToken, swap.FirstToken.Mean)
	}
	if first.Phases != nil {
		summary.DecodeTokensPerSecond = roundedThroughput(first.Phases.Decode.Throughput)
	}
	if len(first.Serving) > 0 {
		best := slices.MaxFunc(first.Serving, byOutput)
		summary.Rate, summary.OutputTokensPerSecond = best.Rate, roundedThroughput(best.OutputTokensPerSecond)
		if best.TTFT != nil {
			summary.MedianTTFT = roundedTime(best.TTFT, best.TTFT.P50)
		}
	}
	return summary
}

// byOutput orders results by output throughput, or by requests a second where there is none.
func byOutput(a, b v1alpha1.ServingResult) int {
	return cmp.Or(compareNumbers(string(a.OutputTokensPerSecond), string(b.OutputTokensPerSecond)),
		compareNumbers(string(a.RequestsPerSecond), string(b.RequestsPerSecond)))
}

func roundedTime(of *v1alpha1.Distribution, d metav1.Duration) *metav1.Duration {
	if of.Count == 0 {
		return nil
	}
	return &metav1.Duration{Duration: units.RoundDuration(d.Duration)}
}

func roundedThroughput(d v1alpha1.Decimal) v1alpha1.Decimal {
	value, ok := parseNumber(string(d))
	if !ok {
		return ""
	}
	return v1alpha1.Decimal(tokensPerSecond.format(value))
}
