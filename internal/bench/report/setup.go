package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/units"
)

// alerts says if a report is simulated, failed or empty. Each alert begins with prefix, which tells compared
// reports apart.
func alerts(report *v1alpha1.Report, prefix string) []block {
	var blocks []block
	if slices.ContainsFunc(report.Runs, func(r v1alpha1.Run) bool { return simulated(r.Environment) }) {
		blocks = append(blocks, alert(prefix+"These figures are simulated. They say nothing of how a real engine does on a real GPU."))
	}
	if report.Outcome == v1alpha1.BenchmarkFailed {
		blocks = append(blocks, alert(prefix+"The benchmark failed: "+cmp.Or(report.Failure, "the report gives no cause")))
	}
	if !slices.ContainsFunc(report.Runs, v1alpha1.Run.HasResults) {
		blocks = append(blocks, alert(prefix+"No suite finished, so there are no figures."))
	}
	return blocks
}

// warnings lists each distinct warning once. A warning that only some runs have names those runs.
func warnings(report *v1alpha1.Report, prefix string) list {
	var texts list
	places := map[string][]string{}
	for _, r := range report.Runs {
		for _, warning := range r.Warnings {
			texts, places[warning] = appendNew(texts, warning), appendNew(places[warning], place(report, &r, ""))
		}
	}
	for i, warning := range texts {
		texts[i] = prefix + warning
		if len(places[warning]) < len(report.Runs) {
			texts[i] += parenthesis(strings.Join(places[warning], "; "))
		}
	}
	return texts
}

func overview(report *v1alpha1.Report, variants []variant) table {
	var all variant
	for _, v := range variants {
		all.runs = append(all.runs, v.runs...)
	}
	var t table
	t.add("Model", all.fact(modelFact))
	t.add("GPU", all.fact(gpuFact))
	t.add("vLLM", all.fact(versionFact))
	t.add("Outcome", outcome(report))
	t.add("Started", started(report))
	t.add("Seed", fmt.Sprint(report.Seed))
	t.add("Other traffic", otherTraffic(all))
	return t
}

func outcome(report *v1alpha1.Report) string {
	text := cmp.Or(string(report.Outcome), absent)
	switch {
	case len(report.MissedThresholds) > 0:
		text += ", " + Plural(len(report.MissedThresholds), "threshold") + " missed"
	case report.Spec.Thresholds != nil:
		text += ", all thresholds held"
	}
	if planned := plannedRuns(&report.Spec); planned > 1 {
		text += fmt.Sprintf(" (%d of %d runs)", len(report.Runs), planned)
	}
	return text
}

func started(report *v1alpha1.Report) string {
	if report.StartTime.IsZero() {
		return absent
	}
	text := report.StartTime.UTC().Format(time.DateTime + " MST")
	if !report.CompletionTime.IsZero() {
		text += ", took " + report.CompletionTime.Sub(report.StartTime.Time).Round(time.Second).String()
	}
	return text
}

func otherTraffic(v variant) string {
	var requests, memory sample
	var total float64
	for _, r := range v.runs {
		if n := r.Environment.OtherRequests; n != nil {
			requests, total = append(requests, float64(*n)), total+float64(*n)
		}
		if q := r.Environment.OtherGPUMemory; q != nil {
			memory = append(memory, float64(q.Value()))
		}
	}
	var seen []string
	if len(requests) > 0 {
		seen = append(seen, Plural(int(total), "request"))
	}
	if len(memory) > 0 {
		seen = append(seen, fixed(0)(slices.Max(memory)/units.MiB)+" MiB of GPU memory at most")
	}
	return cmp.Or(strings.Join(seen, ", "), absent)
}

// fact is a property of a run that is text, such as its GPU. of returns "" if the property is unknown.
type fact struct {
	label string
	of    func(run) string
}

var (
	modelFact   = fact{"Model", func(r run) string { return r.Environment.Model }}
	imageFact   = fact{"Image", func(r run) string { return r.Environment.Image }}
	versionFact = fact{"vLLM", func(r run) string { return r.Environment.VLLMVersion }}
	nodeFact    = fact{"Node", func(r run) string { return r.Environment.Node }}
	gpuFact     = fact{"GPU", func(r run) string {
		if e := r.Environment; e.GPU != "" && e.GPUs > 1 {
			return fmt.Sprint(e.GPU, " x ", e.GPUs)
		}
		return r.Environment.GPU
	}}
	environmentFacts = []fact{modelFact, imageFact, versionFact, gpuFact, nodeFact}
)

// fact lists the distinct values that a fact has across the variant's repeats.
func (v variant) fact(f fact) string {
	var values []string
	for _, r := range v.runs {
		values = appendNew(values, f.of(r))
	}
	return cmp.Or(strings.Join(values, ", "), absent)
}

func environmentTable(variants []variant) table {
	if len(variants) == 0 {
		return table{}
	}
	t := table{Header: row("Setting", variants, func(v variant) string { return v.label })}
	for i := range variants {
		t.prose = append(t.prose, i+1)
	}
	for _, f := range environmentFacts {
		t.add(row(f.label, variants, func(v variant) string { return v.fact(f) })...)
	}
	t.add(row("Other traffic", variants, otherTraffic)...)
	t.add(row("Runs", variants, func(v variant) string { return fmt.Sprint(len(v.runs)) })...)
	return t
}

func specTable(spec *v1alpha1.ModelBenchmarkSpec) table {
	var t table
	fields := specFields(spec)
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		t.add(path, fields[path])
	}
	return t
}

// specFields flattens a spec into paths, such as serving.requests, and their values.
func specFields(spec *v1alpha1.ModelBenchmarkSpec) map[string]string {
	fields := map[string]string{}
	common := *spec
	common.Variants = nil
	flatten(fields, "", common)
	for _, v := range spec.Variants {
		fields["variants."+v.Name] = "{}"
		if patch, err := json.Marshal(v.Patch); err == nil && v.Patch != nil {
			fields["variants."+v.Name] = string(patch)
		}
	}
	return fields
}

func flatten(fields map[string]string, path string, value any) {
	encoded, err := json.Marshal(value)
	var object map[string]json.RawMessage
	switch {
	case err != nil || string(encoded) == `""`:
	case json.Unmarshal(encoded, &object) == nil && len(object) > 0:
		for name, member := range object {
			flatten(fields, strings.TrimPrefix(path+"."+name, "."), member)
		}
	default:
		fields[path] = strings.NewReplacer(`"`, "", ",", ", ").Replace(string(encoded))
	}
}
