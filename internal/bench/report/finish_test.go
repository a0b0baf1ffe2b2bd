package report

import (
	"encoding/json"
	"testing"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/api/v1alpha1"
)

func TestSummary(t *testing.T) {
	g := NewWithT(t)
	g.Expect(json.Marshal(variantsReport().Report.Summary)).To(MatchJSON(`{
		"gpu": "Simulated GPU", "freed": "6400Mi", "meanWake": "120ms", "decodeTokensPerSecond": "100.0",
		"rate": "inf", "outputTokensPerSecond": "1950", "medianTTFT": "135ms", "warnings": 1}`))
	g.Expect(json.Marshal(failedReport().Report.Summary)).To(MatchJSON(`{"meanWake": "120ms"}`))
	g.Expect(reportOf("empty").Report.Summary).To(BeZero())
}

func TestThresholds(t *testing.T) {
	whole := func(n int32) *int32 { return &n }
	halfServed, halfRun := plainReport(), variantsReport()
	halfServed.Report.Runs[0].Serving = halfServed.Report.Runs[0].Serving[:1]
	halfRun.Report.Runs = halfRun.Report.Runs[:2]

	for name, c := range map[string]struct {
		report *v1alpha1.BenchmarkReport
		limits v1alpha1.Thresholds
		missed []string
	}{
		"a figure at its limit holds": {plainReport(), v1alpha1.Thresholds{
			MaxWake: ms(150), MaxFirstTokenFromSleep: ms(190), MinFreedPercent: whole(91), MinDecodeTokensPerSecond: whole(100),
			MaxP99TTFT: ms(282), MaxP99TPOT: ms(41.82), MaxP99E2E: ms(5673), MinOutputTokensPerSecond: whole(492), MaxFailedPercent: whole(1),
		}, nil},
		"each names the worst figure of every variant": {variantsReport(), v1alpha1.Thresholds{
			MaxWake: ms(100), MaxFirstTokenFromSleep: ms(100), MinFreedPercent: whole(95), MinDecodeTokensPerSecond: whole(99),
			MaxP99TTFT: ms(1), MaxP99TPOT: ms(1), MaxP99E2E: ms(1000), MinOutputTokensPerSecond: whole(500), MaxFailedPercent: whole(0),
		}, []string{
			"maxWake is 100ms, but the slowest wake call was 156ms (variant ib, repeat 2) and 187.5ms (variant no_ib, repeat 2)",
			"maxFirstTokenFromSleep is 100ms, but the slowest first token from sleep was 197.6ms (variant ib, repeat 2) and 237.5ms (variant no_ib, repeat 2)",
			"minFreedPercent is 95%, but the share of GPU memory freed was 91.4% (variant ib, repeat 1) and 91.4% (variant no_ib, repeat 1)",
			"minDecodeTokensPerSecond is 99 tok/s, but the decode throughput was 96.15 tok/s (variant ib, repeat 2) and 80 tok/s (variant no_ib, repeat 2)",
			"maxP99TTFT is 1ms, but the P99 TTFT was 293.3ms (variant ib, repeat 2, rate inf) and 352.5ms (variant no_ib, repeat 2, rate inf)",
			"maxP99TPOT is 1ms, but the P99 TPOT was 43.5ms (variant ib, repeat 2, rate inf) and 52.3ms (variant no_ib, repeat 2, rate inf)",
			"maxP99E2E is 1s, but the P99 end-to-end latency was 5.9s (variant ib, repeat 2, rate inf) and 7.091s (variant no_ib, repeat 2, rate inf)",
			"minOutputTokensPerSecond is 500 tok/s, but the output throughput was 473.4 tok/s (variant ib, repeat 2, rate 4) and 393.8 tok/s (variant no_ib, repeat 2, rate 4)",
			"maxFailedPercent is 0%, but the share of failed requests was 1% (variant ib, repeat 1, rate inf) and 1% (variant no_ib, repeat 1, rate inf)",
		}},
		"rounding hides no miss": {reportOf("close", runOf("", 1, 1.0001)), v1alpha1.Thresholds{MaxWake: ms(150)},
			[]string{"maxWake is 150ms, but the slowest wake call was 150.015ms"}},
		"a figure is absent": {failedReport(), v1alpha1.Thresholds{MinFreedPercent: whole(0)},
			[]string{"minFreedPercent is 0%, but the share of GPU memory freed was not measured"}},
		"a rate never ran": {halfServed, v1alpha1.Thresholds{MaxFailedPercent: whole(100)},
			[]string{"maxFailedPercent is 100%, but the share of failed requests was not measured (rate inf)"}},
		"a variant never ran": {halfRun, v1alpha1.Thresholds{MaxWake: ms(1000)},
			[]string{"maxWake is 1s, but the slowest wake call was not measured (variant no_ib has 0 of 2 runs)"}},
	} {
		t.Run(name, func(t *testing.T) {
			c.report.Report.Spec.Thresholds = &c.limits
			Finish(&c.report.Report)
			NewWithT(t).Expect(c.report.Report.MissedThresholds).To(BeComparableTo(c.missed))
		})
	}
}
