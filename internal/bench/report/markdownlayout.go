package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/rest"
	"catnap.dev/catnap/internal/vllm"
)

// markdownLayout uses the headings, columns and units of three well-known reports: vLLM's nightly serving
// table, optimum-benchmark's report, and a sleep mode report. Catnap's further figures follow each part.
func markdownLayout(r *v1alpha1.BenchmarkReport) *document {
	variants := variantsOf(&r.Report)
	doc := opening(r, variants)
	servers := thatRan(suiteServing, variants)
	doc.section(2, "Cumulative Results", cumulativeTable(servers))
	doc.section(2, "Further Serving Figures",
		append([]block{servingTable(servers, failed, e2e.mean(), e2e.median(), e2e.p99())}, furtherServingTables(servers)...)...)
	for _, v := range thatRan(suiteSleep, variants) {
		addSleepReport(doc, v)
	}
	for _, v := range thatRan(suitePhases, variants) {
		doc.add(heading{1, "Phase Report"}, configuration(v), phasesNote([]variant{v}, r.Report.Spec.Phases))
		for _, p := range phases {
			addPhase(doc, v, p)
		}
	}
	doc.section(1, "Swap Report", swapFigures(variants)...)
	doc.add(heading{1, "Appendix"})
	closing(doc, &r.Report, variants)
	return doc
}

func cumulativeTable(variants []variant) table {
	metrics := []metric{completed.labelled("# of req."), requestThroughput, outputThroughput, totalThroughput}
	for _, l := range []latency{ttft, tpot, itl} {
		metrics = append(metrics, l.mean(), l.median(), l.p99())
	}
	for i := range metrics {
		metrics[i].unit.format = func(value float64) string { return trimZeros(significant(6)(value)) }
	}
	t := table{Header: slices.Insert(row("Test name", metrics, metric.heading), 1, "GPU"), prose: []int{1}}
	for _, v := range variants {
		for _, cells := range servingTable([]variant{v}, metrics...).Rows {
			t.add(slices.Insert(cells, 1, v.fact(gpuFact))...)
		}
	}
	return t
}

func addPhase(doc *document, v variant, p phase) {
	header := []string{"metric", "value", "unit"}
	memory, times, throughput := table{Header: header}, table{Header: header}, table{Header: header}
	add := func(t *table, label, name string, u unit) {
		t.add(label, v.number(p.metric(name, label, u)), u.symbol)
	}
	if p.hasMemory {
		for _, name := range peaks {
			add(&memory, name, name, megabytes)
		}
	}
	add(&times, "count", "count", unit{"-", 1, count.format})
	for _, name := range phaseTimes {
		add(&times, name, name, seconds.with(fixed(6)))
	}
	add(&times, "stdev_", "stdev_percent", percent.with(fixed(2)))
	if p.throughputUnit != "" {
		add(&throughput, "throughput", "throughput", unit{p.throughputUnit, 1, fixed(2)})
	}
	doc.add(heading{1, p.name + ":"})
	doc.section(2, "memory:", memory)
	doc.section(2, "latency:", times)
	doc.section(2, "throughput:", throughput)
}

// The units of the sleep mode report, whose MB is a mebibyte.
var (
	sleepMB  = unit{"MB", mebibytes.size, fixed(0)}
	wholeMs  = milliseconds.with(wholeUnlessZero)
	tenthsMs = milliseconds.with(fixed(1))
)

// wholeUnlessZero rounds to a whole number, but keeps one digit of a value that would round to 0.
func wholeUnlessZero(value float64) string {
	if value < 0.5 {
		return significant(1)(value)
	}
	return fixed(0)(value)
}

func configuration(v variant, gpuNotes ...string) list {
	items := list{
		"Model: " + v.fact(modelFact),
		"GPU: " + strings.Join(append([]string{v.fact(gpuFact)}, gpuNotes...), ", "),
		"vLLM: " + tagged(v.fact(versionFact)),
	}
	if v.name != "" {
		items = append(items, "Variant: "+v.name)
	}
	if v.simulated() {
		items = append(items, "These figures are simulated.")
	}
	return items
}

// tagged writes a version as its Git tag does.
func tagged(version string) string {
	if strings.IndexAny(version, "0123456789") == 0 {
		return "v" + version
	}
	return version
}

func addSleepReport(doc *document, v variant) {
	var total []string
	if len(v.sample(memoryTotal)) > 0 {
		total = []string{sleepMB.amount(v.sample(memoryTotal)[:1]) + " total"}
	}
	doc.add(heading{1, "Sleep Mode Benchmark Report"})
	doc.section(2, "Test Configuration", append(configuration(v, total...), "Sleep level: "+v.fact(levelFact)))

	memory := table{Header: []string{"State", "Memory Used", "Notes"}, prose: []int{2}, hasTotal: true}
	memory.add("Awake", v.amount(memoryAwake.in(sleepMB)), noteIf(len(v.sample(memoryAwake)) > 0, "Model loaded on GPU"))
	memory.add("Sleeping", v.amount(memorySleeping.in(sleepMB)), whereWeightsAre(v))
	memory.add("Freed", freedWithShare(v), noteIf(v.freedAny(), "Available for other uses"))

	header := []string{"Metric", "Value"}
	wake, server := table{Header: header}, table{Header: header}
	wake.add("Min", v.amount(minWake.in(wholeMs)))
	wake.add("Max", v.amount(maxWake.in(wholeMs)))
	wake.add("Mean", v.amount(meanWake.in(wholeMs)))
	wake.add("Stdev", v.amount(wakeStdev.in(milliseconds.with(fixed(0)))))
	server.add("Avg TTFT", v.amount(engineTTFT.in(tenthsMs)))
	server.add("Avg E2E Latency", v.amount(engineE2E.in(tenthsMs)))

	doc.add(heading{2, "Results"})
	doc.section(3, "Memory Usage", memory, paragraph("An MB here is 1,048,576 bytes."))
	doc.section(3, "Wake Latency", wake)
	doc.section(3, "vLLM Server Metrics", server)
	doc.section(3, "Checkpoints", checkpointFigures(v)...)
	doc.section(3, "Further Figures",
		sleepTableOf([]variant{v}, meanFirstToken, maxFirstToken, coldStart, sleepingGrowth, weights, hostRAM, engineRequests))
	if cycles := cycleTable([]variant{v}); !empty(cycles) {
		doc.section(2, "Raw Output", preformatted(tableLines(cycles)))
	}
	doc.section(2, "Conclusions", conclusions(v))
}

func noteIf(holds bool, note string) string {
	if holds {
		return note
	}
	return ""
}

func (v variant) freedAny() bool {
	freed := v.sample(memoryFreed)
	return len(freed) > 0 && slices.Min(freed) > 0
}

func freedWithShare(v variant) string {
	text := v.amount(memoryFreed.in(sleepMB))
	if len(v.sample(freedPercent)) > 0 {
		text += parenthesis(v.amount(freedPercent))
	}
	return text
}

// whereWeightsAre describes where the weights are during sleep. It says that they left the GPU only if the
// memory still in use is less than their size.
func whereWeightsAre(v variant) string {
	sleeping, size := v.sample(memorySleeping), v.sample(weights)
	switch {
	case vllm.KeepsWeightsOnGPU(v.fact(versionFact)):
		return "This vLLM release leaves the weights on the GPU"
	case len(sleeping) == 0 || len(size) == 0 || slices.Max(sleeping) >= slices.Min(size):
		return "Asleep at level " + v.fact(levelFact)
	case v.fact(levelFact) == fmt.Sprint(rest.Offloaded.Level()):
		return "Weights offloaded to CPU"
	}
	return "Weights off the GPU"
}

// conclusions restates the measurements as sentences, and adds no claim of its own.
func conclusions(v variant) (items list) {
	if len(v.sample(memoryFreed)) > 0 {
		items = append(items, fmt.Sprintf("A sleep freed %s of the GPU memory in use while awake.", freedWithShare(v)))
	}
	if len(v.sample(meanFirstToken)) > 0 {
		text := fmt.Sprintf("A request to the %s engine had its first token after %s on average.",
			cmp.Or(noteIf(madeCheckpoints(v), "checkpointed"), "sleeping"), v.amount(meanFirstToken))
		if len(v.sample(coldStart)) > 0 {
			text += fmt.Sprintf(" The engine's cold start took %s.", v.amount(coldStart))
		}
		items = append(items, text)
	}
	if v.changedAnswers() > 0 {
		return append(items, "The answer after a wake was not the one from before the sleep.")
	}
	return append(items, "The answer after each wake was the one from before the sleep.")
}
