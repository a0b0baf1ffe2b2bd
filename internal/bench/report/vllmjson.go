package report

import (
	"bytes"
	"encoding/json"

	"catnap.dev/catnap/api/v1alpha1"
)

// writeVLLM writes a line for each serving result, with the keys of vllm bench serve --save-result.
func writeVLLM(out *bytes.Buffer, reports []*v1alpha1.BenchmarkReport) error {
	for _, report := range reports {
		for i := range report.Report.Runs {
			r := &report.Report.Runs[i]
			for _, result := range r.Serving {
				if err := WriteJSON(out, vllmResult(report, r, &result), ""); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// vllmResult gives one serving result vLLM's keys. A figure that was not measured is null, where vLLM would
// write 0.
func vllmResult(report *v1alpha1.BenchmarkReport, r *v1alpha1.Run, result *v1alpha1.ServingResult) map[string]any {
	e, rate := r.Environment, canonicalRate(result.Rate)
	object := map[string]any{
		"date":            report.Report.CompletionTime.UTC().Format("20060102-150405"),
		"endpoint_type":   vllmBackends[routeOf(r)],
		"backend":         vllmBackends[routeOf(r)],
		"label":           orNull(r.Variant),
		"model_id":        e.Model,
		"tokenizer_id":    e.Model,
		"num_prompts":     result.Completed + result.Failed,
		"request_rate":    numberOrWord(rate),
		"burstiness":      1,
		"max_concurrency": nil,

		// Catnap's own keys are at the top level, where vLLM puts the pairs of its --metadata.
		"report":       nameOf(report),
		"repeat":       r.Repeat,
		"gpu":          orNull(e.GPU),
		"vllm_version": orNull(e.VLLMVersion),
		"sampling":     orNull(samplingOf(r)),
		"simulated":    simulated(e),
	}
	if suite := report.Report.Spec.Serving; suite != nil {
		object["max_concurrency"] = suite.MaxConcurrency
		if suite.Burstiness != nil {
			object["burstiness"] = numberOrWord(suite.Burstiness.String())
		}
	}
	alone := newRun(&v1alpha1.Run{Serving: []v1alpha1.ServingResult{*result}})
	for name, m := range vllmFigures() {
		object[name] = nil
		if values := alone.sample(m.at(rate)); len(values) > 0 {
			object[name] = json.Number(trimmed(9)(values[0] / m.unit.size))
		}
	}
	return object
}

func vllmFigures() map[string]metric {
	figures := map[string]metric{
		"duration": duration, "completed": completed, "failed": failed,
		"total_input_tokens": inputTokens, "total_output_tokens": outputTokens,
		"request_throughput": requestThroughput, "request_goodput": goodput,
		"output_throughput": outputThroughput, "total_token_throughput": totalThroughput,
	}
	statistics := map[string]string{"mean": "mean", "median": "p50", "std": "stdev", "p50": "p50", "p90": "p90", "p95": "p95", "p99": "p99"}
	for name, l := range map[string]latency{"ttft": ttft, "tpot": tpot, "itl": itl, "e2el": e2e} {
		for theirs, ours := range statistics {
			figures[theirs+"_"+name+"_ms"] = l.metric(ours, theirs)
		}
	}
	return figures
}

func numberOrWord(text string) any {
	if value, ok := parseNumber(text); ok {
		return value
	}
	return text
}

func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}
