package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"catnap.dev/catnap/api/v1alpha1"
)

// pair holds a variant of each report, labelled A and B.
type pair struct {
	title string
	a, b  variant
}

func comparisonLayout(a, b *v1alpha1.BenchmarkReport) *document {
	doc := &document{title: "Comparison of " + nameOf(a) + " (A) and " + nameOf(b) + " (B)"}
	doc.add(heading{1, doc.title})
	doc.add(alerts(&a.Report, "A: ")...)
	doc.add(alerts(&b.Report, "B: ")...)

	variantsA, variantsB := variantsOf(&a.Report), variantsOf(&b.Report)
	summary := sideBySide("Report")
	overviewB := overview(&b.Report, variantsB)
	for i, cells := range overview(&a.Report, variantsA).Rows {
		summary.add(append(cells, overviewB.Rows[i][1])...)
	}
	doc.section(2, "Summary", summary)

	pairs, unpaired := pairUp(variantsA, variantsB)
	doc.add(requestsAlert(pairs)...)
	settingsDiff := settingsDiffTable(&a.Report, &b.Report, pairs)
	doc.add(paragraph(noteIf(empty(settingsDiff) && len(pairs) > 0, "The specs and the environments are the same.")))
	doc.section(2, "What differs besides the figures", settingsDiff)
	doc.section(2, "Not compared", unpaired)
	doc.section(2, "Missed thresholds", list(append(Prefixed("A: ", a.Report.MissedThresholds), Prefixed("B: ", b.Report.MissedThresholds)...)))
	doc.section(2, "Warnings", append(warnings(&a.Report, "A: "), warnings(&b.Report, "B: ")...))

	for _, p := range pairs {
		both := []variant{p.a, p.b}
		plots := slices.Concat(sleepCharts(both), phaseCharts(both), servingCharts(both), swapCharts(both))
		doc.section(2, p.title, append([]block{plots}, differences(p.a, p.b, keyMetrics(ratesOf(both...)))...)...)
	}
	doc.add(doc.legend())
	return doc
}

func sideBySide(name string) table {
	return table{Header: []string{name, "A", "B"}, prose: []int{1, 2}}
}

// pairUp matches the variants of two reports by name. If each report has one variant, they match whatever
// their names.
func pairUp(as, bs []variant) (pairs []pair, unpaired list) {
	alike := func(a, b variant) bool { return a.name == b.name || len(as) == 1 && len(bs) == 1 }
	for _, a := range as {
		at := slices.IndexFunc(bs, func(b variant) bool { return alike(a, b) })
		if at < 0 {
			unpaired = append(unpaired, "Only A has "+a.description()+".")
			continue
		}
		b, title := bs[at], "Figures of "+a.description()
		if a.name != b.name {
			title += " (A) and " + b.description() + " (B)"
		}
		a.label, b.label = "A", "B"
		pairs = append(pairs, pair{title, a, b})
	}
	for _, b := range bs {
		if !slices.ContainsFunc(as, func(a variant) bool { return alike(a, b) }) {
			unpaired = append(unpaired, "Only B has "+b.description()+".")
		}
	}
	return pairs, unpaired
}

func (v variant) description() string {
	if v.name == "" {
		return "the model itself"
	}
	return "variant " + v.name
}

// settingsDiffTable lists the settings that differ between two reports, since they may explain a difference in
// the figures.
func settingsDiffTable(a, b *v1alpha1.Report, pairs []pair) table {
	t := sideBySide("Setting")
	add := func(name, inA, inB string) {
		if inA != inB {
			t.add(name, cmp.Or(inA, "unset"), cmp.Or(inB, "unset"))
		}
	}
	fieldsA, fieldsB := specFields(&a.Spec), specFields(&b.Spec)
	paths := maps.Clone(fieldsA)
	maps.Copy(paths, fieldsB)
	delete(paths, "seed")
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		add("spec."+path, fieldsA[path], fieldsB[path])
	}
	add("Seed", fmt.Sprint(a.Seed), fmt.Sprint(b.Seed))
	for _, p := range pairs {
		var where string
		if len(pairs) > 1 {
			where = parenthesis(p.a.name)
		}
		for _, f := range slices.Concat(environmentFacts, []fact{levelFact, backendFact, sourceFact, routeFact, samplingFact}, swapFacts) {
			add(f.label+where, p.a.fact(f), p.b.fact(f))
		}
		add("Other traffic"+where, otherTraffic(p.a), otherTraffic(p.b))
		if p.a.ran(suiteSleep) && p.b.ran(suiteSleep) {
			add("Same answer after waking"+where, sameAnswer(p.a), sameAnswer(p.b))
		}
	}
	return t
}
