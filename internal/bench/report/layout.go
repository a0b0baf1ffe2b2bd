package report

import (
	"fmt"
	"slices"

	"catnap.dev/catnap/api/v1alpha1"
)

// standardLayout lays out a report for the terminal and for HTML: the summary first, then each suite in
// detail.
func standardLayout(r *v1alpha1.BenchmarkReport) *document {
	variants := variantsOf(&r.Report)
	doc := opening(r, variants)
	sleepers, phased, servers := thatRan(suiteSleep, variants), thatRan(suitePhases, variants), thatRan(suiteServing, variants)

	doc.section(2, "Sleep", sleepCharts(sleepers), sleepTable(sleepers), cycleTable(sleepers))
	doc.section(2, "Checkpoints", checkpointFigures(sleepers...)...)
	doc.section(2, "Phases", phaseCharts(phased), phasesNote(phased, r.Report.Spec.Phases))
	for _, v := range phased {
		doc.add(phaseTable(v))
	}
	doc.section(2, "Serving", servingCharts(servers),
		servingTable(servers, completed, failed, requestThroughput, outputThroughput, totalThroughput))
	for _, l := range []latency{ttft, tpot, itl, e2e} {
		if l == e2e || slices.ContainsFunc(servers, generates) {
			doc.add(servingTable(servers, l.mean(), l.median(), l.p99()))
		}
	}
	doc.add(furtherServingTables(servers)...)
	doc.section(2, "Swap", swapFigures(variants)...)

	closing(doc, &r.Report, variants)
	return doc
}

// opening starts a document with the alerts, the summary, the missed thresholds and the warnings.
func opening(r *v1alpha1.BenchmarkReport, variants []variant) *document {
	doc := &document{title: "Benchmark report " + nameOf(r)}
	doc.add(heading{1, doc.title})
	doc.add(alerts(&r.Report, "")...)
	doc.section(2, "Summary", overview(&r.Report, variants), headlineTable(&r.Report, variants))
	doc.section(2, "Missed thresholds", list(r.Report.MissedThresholds))
	doc.section(2, "Warnings", warnings(&r.Report, ""))
	return doc
}

func closing(doc *document, report *v1alpha1.Report, variants []variant) {
	if len(variants) > 1 {
		doc.add(heading{2, "Differences between variants"})
		for _, v := range variants[1:] {
			doc.add(differences(variants[0], v, keyMetrics(ratesOf(variants[0], v)))...)
		}
	}
	doc.section(2, "Environment", environmentTable(variants))
	doc.section(2, "Spec", specTable(&report.Spec))
	doc.add(doc.legend())
}

// headlineTable gives the serving figures at the rate where the first run had the most output.
func headlineTable(report *v1alpha1.Report, variants []variant) table {
	metrics := []metric{memoryFreed, freedPercent, meanRestore, meanWake, meanFirstToken, coldStart, swapFirstToken.mean(), meanPrefill, decodeThroughput}
	if rate := canonicalRate(summarize(report.Runs).Rate); rate != "" {
		if !slices.ContainsFunc(variants, generates) {
			metrics = append(metrics, atRate(rate, requestThroughput, totalThroughput, e2e.median())...)
		}
		metrics = append(metrics, atRate(rate, outputThroughput, ttft.median(), tpot.median(), failed)...)
	}
	return metricTable(variants, measured(metrics, variants...))
}

// atRate selects a rate for each metric, and adds the rate to the label, for a table without a column of
// rates.
func atRate(rate string, metrics ...metric) []metric {
	for i, m := range metrics {
		metrics[i] = m.at(rate)
		metrics[i].label += " at rate " + rate
	}
	return metrics
}

// measured keeps the metrics that some variant has a figure for.
func measured(metrics []metric, variants ...variant) []metric {
	return slices.DeleteFunc(slices.Clone(metrics), func(m metric) bool {
		return !slices.ContainsFunc(variants, func(v variant) bool { return len(v.sample(m)) > 0 })
	})
}

// metricTable has a row for each metric, and a column for each variant.
func metricTable(variants []variant, metrics []metric) table {
	t := table{Header: row("Figure", variants, func(v variant) string { return v.label })}
	for _, m := range metrics {
		t.add(row(m.heading(), variants, func(v variant) string { return v.number(m) })...)
	}
	return t
}

// sampleTable has a row for each sample of each repeat. noun is what a sample is called.
func sampleTable(variants []variant, noun string, samples func(run) int, metrics func(index int) []metric) table {
	t := table{Header: row("Sample", metrics(0), metric.heading)}
	for _, v := range variants {
		for _, r := range v.runs {
			name := v.label
			if len(v.runs) > 1 {
				name += fmt.Sprint(", repeat ", r.Repeat)
			}
			for i := range samples(r) {
				t.add(row(fmt.Sprintf("%s, %s %d", name, noun, i+1), metrics(i), func(m metric) string { return m.unit.number(r.sample(m)) })...)
			}
		}
	}
	return t
}

func row[T any](name string, columns []T, cell func(T) string) []string {
	cells := []string{name}
	for _, column := range columns {
		cells = append(cells, cell(column))
	}
	return cells
}

// Plural writes a count with its noun, such as "1 run" or "2 runs".
func Plural[N int | int32 | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
