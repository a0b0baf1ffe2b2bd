package report

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"strconv"
	"strings"

	"catnap.dev/catnap/api/v1alpha1"
)

var csvHeader = []string{
	"report", "variant", "repeat", "model", "gpu", "vllm_version", "simulated",
	"suite", "rate", "metric", "value", "unit", "text",
}

// writeCSV writes one tidy table: a row for each figure of each run, unrounded and in base units.
func writeCSV(out *bytes.Buffer, reports []*v1alpha1.BenchmarkReport) error {
	rows := [][]string{csvHeader}
	for _, r := range reports {
		name := CSVText(nameOf(r))
		note := func(metric, text string) {
			rows = append(rows, []string{name, "", "", "", "", "", "", "report", "", metric, "", "", CSVText(text)})
		}
		note("outcome", string(r.Report.Outcome))
		note("seed", fmt.Sprint(r.Report.Seed))
		if r.Report.Failure != "" {
			note("failure", r.Report.Failure)
		}
		for _, missed := range r.Report.MissedThresholds {
			note("missed_threshold", missed)
		}
		for i := range r.Report.Runs {
			rows = append(rows, csvRun(name, &r.Report.Runs[i])...)
		}
	}
	return csv.NewWriter(out).WriteAll(rows)
}

func csvRun(report string, r *v1alpha1.Run) (rows [][]string) {
	e := r.Environment
	add := func(k key, value, unit, text string) {
		rows = append(rows, []string{
			report, CSVText(r.Variant), fmt.Sprint(r.Repeat), CSVText(e.Model), CSVText(e.GPU), CSVText(e.VLLMVersion),
			strconv.FormatBool(simulated(e)), k.suite, CSVText(k.rate), k.name, value, unit, CSVText(text),
		})
	}
	ofRun := func(name string) key { return key{suite: "run", name: name} }
	add(ofRun("image"), "", "", e.Image)
	if e.GPUs > 0 {
		add(ofRun("gpus"), fmt.Sprint(e.GPUs), "GPUs", "")
	}
	if e.OtherRequests != nil {
		add(ofRun("other_requests"), fmt.Sprint(*e.OtherRequests), "requests", "")
	}
	if e.OtherGPUMemory != nil {
		add(ofRun("other_gpu_memory"), fmt.Sprint(e.OtherGPUMemory.Value()), "bytes", "")
	}
	for _, warning := range r.Warnings {
		add(ofRun("warning"), "", "", warning)
	}
	if s := r.Sleep; s != nil {
		add(key{suite: suiteSleep, name: "level"}, fmt.Sprint(s.Level), "", "")
		add(key{suite: suiteSleep, name: "same_answer"}, "", "", strconv.FormatBool(s.SameAnswer))
		if s.Backend != "" {
			add(key{suite: suiteSleep, name: "backend"}, "", "", s.Backend)
		}
		if s.Memory != nil && s.Memory.Source != "" {
			add(key{suite: suiteSleep, name: "memory_source"}, "", "", string(s.Memory.Source))
		}
	}
	if route := routeOf(r); route != "" {
		add(key{suite: suiteServing, name: "route"}, "", "", route.Path())
	}
	if sampling := samplingOf(r); sampling != "" {
		add(key{suite: suiteServing, name: "sampling"}, "", "", sampling)
	}
	if s := r.Swap; s != nil {
		add(key{suite: suiteSwap, name: "level"}, fmt.Sprint(s.Level), "", s.Backend)
		add(key{suite: suiteSwap, name: "neighbour_level"}, fmt.Sprint(s.Neighbour.Level), "", s.Neighbour.Backend)
		add(key{suite: suiteSwap, name: "neighbour_model"}, "", "", s.Neighbour.Model)
	}
	for _, f := range figuresOf(r) {
		add(f.key, exact(f.value), f.unit, noteIf(isTorchPeak(f.key), torchNote))
	}
	for _, result := range r.Serving {
		for _, failure := range result.Failures {
			add(key{suiteServing, canonicalRate(result.Rate), "failed_by_cause"}, fmt.Sprint(failure.Count), "requests", failure.Cause)
		}
	}
	return rows
}

// CSVText keeps a spreadsheet from running text as a formula.
func CSVText(text string) string {
	text = Printable(text)
	if strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0 {
		return "'" + text
	}
	return text
}
