package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"catnap.dev/catnap/api/v1alpha1"
)

// run is a Run, with its figures indexed by key.
type run struct {
	*v1alpha1.Run
	// values has one value for each figure, or several if the spec lists the figure's rate more than once.
	values map[key]sample
}

func newRun(r *v1alpha1.Run) run {
	values := map[key]sample{}
	for _, f := range figuresOf(r) {
		values[f.key] = append(values[f.key], f.value)
	}
	return run{r, values}
}

func (r run) sample(m metric) sample { return r.values[m.key] }

// variant holds the repeats of one engine configuration.
type variant struct {
	// name is empty for the model itself. label is the name to show, and is never empty.
	name, label string
	runs        []run
}

// variantsOf groups the runs, in the order that they began.
func variantsOf(report *v1alpha1.Report) []variant {
	var variants []variant
	for i := range report.Runs {
		r := newRun(&report.Runs[i])
		at := slices.IndexFunc(variants, func(v variant) bool { return v.name == r.Variant })
		if at < 0 {
			at = len(variants)
			variants = append(variants, variant{name: r.Variant, label: cmp.Or(r.Variant, report.Spec.ModelRef.Name, "model")})
		}
		variants[at].runs = append(variants[at].runs, r)
	}
	return variants
}

func (v variant) sample(m metric) sample {
	var s sample
	for _, r := range v.runs {
		s = append(s, r.sample(m)...)
	}
	// Repeats on one engine all report the same start, so count it as one measurement.
	if m.key == coldStart.key || strings.HasPrefix(m.name, loadModel.name) {
		return slices.Compact(s)
	}
	return s
}

func (v variant) number(m metric) string { return m.unit.number(v.sample(m)) }
func (v variant) amount(m metric) string { return m.unit.amount(v.sample(m)) }

// ran says whether any repeat finished a suite.
func (v variant) ran(suite string) bool {
	return slices.ContainsFunc(v.runs, func(r run) bool {
		return map[string]bool{suiteSleep: r.Sleep != nil, suitePhases: r.Phases != nil, suiteServing: len(r.Serving) > 0, suiteSwap: r.Swap != nil}[suite]
	})
}

func thatRan(suite string, variants []variant) []variant {
	return slices.DeleteFunc(slices.Clone(variants), func(v variant) bool { return !v.ran(suite) })
}

// ratesOf lists the serving rates that have a result, in the order that they ran.
func ratesOf(variants ...variant) []string {
	var rates []string
	for _, v := range variants {
		for _, r := range v.runs {
			for _, result := range r.Serving {
				rates = appendNew(rates, canonicalRate(result.Rate))
			}
		}
	}
	return rates
}

// appendNew appends text unless it is empty or already there.
func appendNew(list []string, text string) []string {
	if text == "" || slices.Contains(list, text) {
		return list
	}
	return append(list, text)
}

// place names a figure's variant, repeat and rate. It leaves out those that do not apply.
func place(report *v1alpha1.Report, r *v1alpha1.Run, rate string) string {
	var parts []string
	if r.Variant != "" {
		parts = append(parts, "variant "+r.Variant)
	}
	if report.Spec.Repeats > 1 {
		parts = append(parts, fmt.Sprint("repeat ", r.Repeat))
	}
	if rate != "" {
		parts = append(parts, "rate "+rate)
	}
	return strings.Join(parts, ", ")
}

func parenthesis(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}

func plannedRuns(spec *v1alpha1.ModelBenchmarkSpec) int {
	return max(1, len(spec.Variants)) * max(1, int(spec.Repeats))
}

// SaysSimulated reports whether the name of a GPU, or the version of an engine, says that it is simulated.
func SaysSimulated(name string) bool { return strings.Contains(strings.ToLower(name), "simulated") }

// GPULabel returns a GPU's name, with a note if only the engine's version says that the figures are simulated.
func GPULabel(gpu, vllmVersion string) string {
	if SaysSimulated(vllmVersion) && !SaysSimulated(gpu) {
		return strings.TrimSpace(gpu + " (simulated engine)")
	}
	return gpu
}

func simulated(e v1alpha1.Environment) bool {
	return SaysSimulated(e.GPU) || SaysSimulated(e.VLLMVersion)
}

func (v variant) simulated() bool {
	return slices.ContainsFunc(v.runs, func(r run) bool { return simulated(r.Environment) })
}
