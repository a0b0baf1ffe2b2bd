package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/units"
)

// threshold is a limit on a figure: an upper limit if its field begins with "max", and otherwise a lower
// limit.
type threshold struct {
	field   string
	subject string
	metric  metric
	limit   *float64
}

func thresholdsOf(t *v1alpha1.Thresholds) []threshold {
	return []threshold{
		{"maxWake", "the slowest wake call", maxWake, timeLimit(t.MaxWake)},
		{"maxFirstTokenFromSleep", "the slowest first token from sleep", maxFirstToken, timeLimit(t.MaxFirstTokenFromSleep)},
		{"maxFirstTokenInSwap", "the slowest first token in a swap", swapFirstToken.max(), timeLimit(t.MaxFirstTokenInSwap)},
		{"minFreedPercent", "the share of GPU memory freed", freedPercent, wholeLimit(t.MinFreedPercent)},
		{"minDecodeTokensPerSecond", "the decode throughput", decodeThroughput, wholeLimit(t.MinDecodeTokensPerSecond)},
		{"maxP99TTFT", "the P99 TTFT", ttft.p99(), timeLimit(t.MaxP99TTFT)},
		{"maxP99TPOT", "the P99 TPOT", tpot.p99(), timeLimit(t.MaxP99TPOT)},
		{"maxP99E2E", "the P99 end-to-end latency", e2e.p99(), timeLimit(t.MaxP99E2E)},
		{"minOutputTokensPerSecond", "the output throughput", outputThroughput, wholeLimit(t.MinOutputTokensPerSecond)},
		{"maxFailedPercent", "the share of failed requests", failedPercent, wholeLimit(t.MaxFailedPercent)},
	}
}

func timeLimit(d *metav1.Duration) *float64 {
	if d == nil {
		return nil
	}
	return new(float64(d.Duration) / 1e9)
}

func wholeLimit(n *int32) *float64 {
	if n == nil {
		return nil
	}
	return new(float64(*n))
}

// limits returns the thresholds that a spec sets.
func limits(spec *v1alpha1.ModelBenchmarkSpec) []threshold {
	if spec.Thresholds == nil {
		return nil
	}
	return slices.DeleteFunc(thresholdsOf(spec.Thresholds), func(t threshold) bool { return t.limit == nil })
}

// plannedVariants returns the variants that ran, and then those that never did.
func plannedVariants(report *v1alpha1.Report) []variant {
	variants := variantsOf(report)
	for _, planned := range report.Spec.Variants {
		if !slices.ContainsFunc(variants, func(v variant) bool { return v.name == planned.Name }) {
			variants = append(variants, variant{name: planned.Name})
		}
	}
	if len(variants) == 0 {
		return []variant{{}}
	}
	return variants
}

// missedThresholds has a sentence for each missed threshold, with a clause for each variant that missed it.
func missedThresholds(report *v1alpha1.Report) (missed []string) {
	variants := plannedVariants(report)
	for _, t := range limits(&report.Spec) {
		var clauses []string
		for _, v := range variants {
			clauses = appendNew(clauses, t.check(report, v))
		}
		if len(clauses) > 0 {
			missed = append(missed, fmt.Sprintf("%s is %s, but %s was %s", t.field, t.exact(*t.limit), t.subject, strings.Join(clauses, " and ")))
		}
	}
	return missed
}

// VariantsThatMissed names the variants that missed a threshold. It is empty for a benchmark of the model itself.
func VariantsThatMissed(report *v1alpha1.Report) (names []string) {
	for _, v := range plannedVariants(report) {
		if slices.ContainsFunc(limits(&report.Spec), func(t threshold) bool { return t.check(report, v) != "" }) {
			names = appendNew(names, v.name)
		}
	}
	return names
}

// check describes a variant's worst figure past the limit, or else its first missing figure. It returns "" if the
// variant meets the threshold.
func (t threshold) check(report *v1alpha1.Report, v variant) string {
	var worstMiss, firstGap string
	worst := *t.limit
	for _, r := range v.runs {
		for _, rate := range t.rates(&report.Spec, r) {
			where, values := parenthesis(place(report, r.Run, rate)), r.sample(t.metric.at(rate))
			if len(values) == 0 {
				firstGap = cmp.Or(firstGap, "not measured"+where)
			}
			for _, value := range values {
				if t.worse(value, worst) {
					worst, worstMiss = value, t.rounded(value)+where
				}
			}
		}
	}
	if planned := max(1, int(report.Spec.Repeats)); len(v.runs) < planned {
		firstGap = cmp.Or(firstGap, fmt.Sprintf("not measured (%s has %d of %s)", v.description(), len(v.runs), Plural(planned, "run")))
	}
	return cmp.Or(worstMiss, firstGap)
}

// rates lists the rates to check, including those that the run never reached. For a figure without a rate, it
// returns one "".
func (t threshold) rates(spec *v1alpha1.ModelBenchmarkSpec, r run) []string {
	var rates []string
	if t.metric.suite == suiteServing {
		rates = ratesOf(variant{runs: []run{r}})
		if spec.Serving != nil {
			for _, rate := range spec.Serving.Rates {
				rates = appendNew(rates, canonicalRate(rate.String()))
			}
		}
	}
	if len(rates) == 0 {
		return []string{""}
	}
	return rates
}

func (t threshold) worse(a, b float64) bool {
	if strings.HasPrefix(t.field, "max") {
		return a > b
	}
	return a < b
}

// rounded formats a figure that missed the limit. It keeps every digit if the rounded figure would seem to
// meet the limit.
func (t threshold) rounded(value float64) string {
	short, _ := parseNumber(t.metric.unit.format(value))
	if t.isTime() {
		short = float64(units.RoundDuration(asDuration(value))) / 1e9
	}
	if t.worse(short, *t.limit) {
		return t.exact(short)
	}
	return t.exact(value)
}

func (t threshold) exact(value float64) string {
	switch {
	case t.isTime():
		return asDuration(value).String()
	case t.metric.unit.symbol == percent.symbol:
		return trimmed(6)(value) + percent.symbol
	}
	return exact(value) + " " + t.metric.unit.symbol
}

func (t threshold) isTime() bool { return t.metric.unit.symbol == milliseconds.symbol }

func asDuration(seconds float64) time.Duration { return time.Duration(math.Round(seconds * 1e9)) }
