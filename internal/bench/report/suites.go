package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"catnap.dev/catnap/api/v1alpha1"
)

func sleepFact(label string, of func(*v1alpha1.SleepResult) string) fact {
	return fact{label, func(r run) string {
		if r.Sleep == nil {
			return ""
		}
		return of(r.Sleep)
	}}
}

var (
	levelFact   = sleepFact("Sleep level", func(s *v1alpha1.SleepResult) string { return fmt.Sprint(s.Level) })
	backendFact = sleepFact("Sleep backend", func(s *v1alpha1.SleepResult) string { return s.Backend })
	sourceFact  = sleepFact("Memory measured by", func(s *v1alpha1.SleepResult) string {
		if s.Memory == nil {
			return ""
		}
		return string(s.Memory.Source)
	})
)

// changedAnswers counts the runs in which the model's answer changed after a wake.
func (v variant) changedAnswers() (runs int) {
	for _, r := range v.runs {
		if r.Sleep != nil && !r.Sleep.SameAnswer {
			runs++
		}
	}
	return runs
}

func sameAnswer(v variant) string {
	switch changed := v.changedAnswers(); {
	case changed == 0:
		return "yes"
	case len(v.runs) > 1:
		return "NO, in " + Plural(changed, "run")
	}
	return "NO"
}

func sleepTable(variants []variant) table {
	return sleepTableOf(variants,
		memoryTotal, memoryAwake, memorySleeping, memoryFreed, freedPercent, sleepingGrowth, weights, hostRAM,
		minWake, meanWake, maxWake, wakeStdev, meanFirstToken, maxFirstToken, coldStart, engineTTFT, engineE2E, engineRequests)
}

func sleepTableOf(variants []variant, metrics ...metric) table {
	if len(variants) == 0 {
		return table{}
	}
	t := metricTable(variants, metrics)
	t.add(row("Same answer after waking", variants, sameAnswer)...)
	for _, f := range []fact{levelFact, sourceFact} {
		t.add(row(f.label, variants, func(v variant) string { return v.fact(f) })...)
	}
	if slices.ContainsFunc(variants, func(v variant) bool { return v.fact(backendFact) != absent }) {
		t.add(row(backendFact.label, variants, func(v variant) string { return v.fact(backendFact) })...)
	}
	return t
}

func madeCheckpoints(variants ...variant) bool {
	return len(measured([]metric{meanCheckpoint}, variants...)) > 0
}

// checkpointFigures is empty for a sleep suite that made no checkpoint.
func checkpointFigures(variants ...variant) []block {
	if !madeCheckpoints(variants...) {
		return nil
	}
	return []block{
		metricTable(variants, []metric{memoryCheckpointed, checkpointHostRAM, meanCheckpoint, maxCheckpoint, meanRestore, maxRestore}),
		paragraph("The engine was checkpointed in each sleep. The time to the first token includes the restore, and the wake call does not."),
	}
}

func cycleMetrics(index int, withCheckpoint bool) []metric {
	metrics := []metric{
		sleepMetric(cycleFigure(index, "sleep"), "Sleep call", milliseconds),
		cycleWake(index),
		sleepMetric(cycleFigure(index, "first_token"), "First token", milliseconds),
		sleepMetric(cycleFigure(index, "memory_sleeping"), "Asleep", mebibytes),
	}
	if withCheckpoint {
		return slices.Insert(metrics, 1,
			sleepMetric(cycleFigure(index, "checkpoint"), "Checkpoint", milliseconds), sleepMetric(cycleFigure(index, "restore"), "Restore", milliseconds))
	}
	return metrics
}

func cycleWake(index int) metric {
	return sleepMetric(cycleFigure(index, "wake"), "Wake call", milliseconds)
}

// cycleTable has a row for each sleep cycle of each repeat.
func cycleTable(variants []variant) table {
	withCheckpoint := madeCheckpoints(variants...)
	return sampleTable(variants, "cycle", func(r run) int {
		if r.Sleep == nil {
			return 0
		}
		return len(r.Sleep.Cycles)
	}, func(index int) []metric { return cycleMetrics(index, withCheckpoint) })
}

// torchNote says what PyTorch's peaks leave out.
const torchNote = "max_reserved and max_allocated are PyTorch's own counters. They leave out the CUDA context, a KV cache outside " +
	"PyTorch's allocator (the default in vLLM 0.35.0), and every data-parallel engine but the first. " +
	"vLLM resets them during a start, so in load_model they cover only its end."

func isTorchPeak(k key) bool {
	return k.suite == suitePhases && (strings.HasSuffix(k.name, "_max_reserved") || strings.HasSuffix(k.name, "_max_allocated"))
}

func (v variant) hasTorchPeaks() bool {
	return slices.ContainsFunc(v.runs, func(r run) bool { return slices.ContainsFunc(slices.Collect(maps.Keys(r.values)), isTorchPeak) })
}

func phasesNote(variants []variant, suite *v1alpha1.PhasesSuite) paragraph {
	if len(variants) == 0 {
		return ""
	}
	note := "load_model is from the engine's last start. max_ram sums all the engine's processes. An MB here is 1,000,000 bytes."
	if suite != nil {
		note = fmt.Sprintf("Batches of %d, with %d tokens in and %d out. %s", suite.BatchSize, suite.InputTokens, suite.OutputTokens, note)
	}
	if slices.ContainsFunc(variants, variant.hasTorchPeaks) {
		note += " " + torchNote
	}
	return paragraph(note)
}

var phaseTimes = []string{"total", "mean", "p50", "p90", "p95", "p99", "stdev"}

// phaseTable has a column for each phase. A cell is blank where the phase has no such figure.
func phaseTable(v variant) table {
	t := table{Header: row(v.label, phases, func(p phase) string { return p.name })}
	add := func(name, label string, u unit, has func(phase) bool) {
		t.add(row(metric{label: label, unit: u}.heading(), phases, func(p phase) string {
			if !has(p) {
				return ""
			}
			return v.number(p.metric(name, label, u))
		})...)
	}
	always := func(phase) bool { return true }
	add("count", "count", count, always)
	for _, name := range phaseTimes {
		add(name, name, milliseconds, always)
	}
	add("stdev_percent", "stdev", percent.with(fixed(2)), always)
	for _, p := range phases {
		if p.throughputUnit != "" {
			add("throughput", "throughput", unit{p.throughputUnit, 1, fixed(2)}, func(other phase) bool { return other == p })
		}
	}
	for _, name := range peaks {
		add(name, name, megabytes.with(fixed(0)), func(p phase) bool { return p.hasMemory })
	}
	return t
}

// testName names a row as vLLM's own tables do: ib_qps_04 is the variant ib at 4 requests a second.
func testName(v variant, rate string) string {
	if len(rate) == 1 {
		rate = "0" + rate
	}
	return v.label + "_qps_" + rate
}

// servingTable has a row for each variant and rate, and a column for each metric.
func servingTable(variants []variant, metrics ...metric) table {
	t := table{Header: row("Test name", metrics, metric.heading)}
	for _, v := range variants {
		for _, rate := range ratesOf(v) {
			t.add(row(testName(v, rate), metrics, func(m metric) string { return v.number(m.at(rate)) })...)
		}
	}
	return t
}

func furtherServingTables(variants []variant) []block {
	return []block{
		requestsNote(variants),
		servingTable(variants, goodput, duration, inputTokens, outputTokens),
		servingTable(variants, lateness.mean(), lateness.p99(), lateness.max()),
		paragraph(noteIf(len(variants) > 0, "Lateness is how far the load generator itself fell behind its schedule.")),
		failureTable(variants),
	}
}

// failureTable counts failed requests by cause, summed over the repeats.
func failureTable(variants []variant) table {
	t := table{Header: []string{"Test name", "Cause of failure", "Requests, in all repeats"}, prose: []int{1}}
	for _, v := range variants {
		for _, rate := range ratesOf(v) {
			counts := v.failures(rate)
			commonestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) }
			for _, cause := range slices.SortedFunc(maps.Keys(counts), commonestFirst) {
				t.add(testName(v, rate), cause, fmt.Sprint(counts[cause]))
			}
		}
	}
	return t
}

func (v variant) failures(rate string) map[string]int32 {
	counts := map[string]int32{}
	for _, r := range v.runs {
		for _, result := range r.Serving {
			if canonicalRate(result.Rate) != rate {
				continue
			}
			for _, failure := range result.Failures {
				counts[failure.Cause] += failure.Count
			}
		}
	}
	return counts
}
