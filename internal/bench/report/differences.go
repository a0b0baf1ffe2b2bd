package report

import (
	"math"
	"strings"
)

// keyMetrics are the metrics that a comparison shows.
func keyMetrics(rates []string) []metric {
	metrics := []metric{
		memorySleeping, memoryFreed, memoryCheckpointed, checkpointHostRAM, meanCheckpoint, meanRestore, meanWake, meanFirstToken, coldStart,
		loadTime, meanPrefill, meanPerToken, decodeThroughput,
	}
	metrics = append(metrics, means(swapParts)...)
	for _, rate := range rates {
		metrics = append(metrics, atRate(rate, requestThroughput, outputThroughput, goodput, ttft.median(), ttft.p99(), tpot.median(), e2e.p99(), failed)...)
	}
	return metrics
}

const (
	withinSpread = "within spread"
	beyondSpread = "beyond spread"
	noSpread     = "no spread"
)

// compareToSpread says whether two means differ by more than the sum of their spreads.
func compareToSpread(a, b sample) string {
	if len(a) == 0 || len(b) == 0 {
		return ""
	}
	spreadA, hasA := a.spread()
	spreadB, hasB := b.spread()
	switch {
	case (hasA || hasB) && math.Abs(b.mean()-a.mean()) <= spreadA+spreadB:
		return withinSpread
	case hasA && hasB:
		return beyondSpread
	}
	return noSpread
}

// change formats the change from a to b as a percentage, or as an absolute amount if a is 0.
func change(u unit, a, b sample) string {
	switch {
	case len(a) == 0 || len(b) == 0:
		return absent
	case a.mean() == b.mean():
		return "same"
	}
	difference := b.mean() - a.mean()
	text := fixed(1)(100*math.Abs(difference/a.mean())) + "%"
	if a.mean() == 0 {
		text = u.format(math.Abs(difference) / u.size)
	}
	if difference < 0 {
		return "-" + text
	}
	return "+" + text
}

// differences compares variant b with variant a, and says whether each difference is within the repeats'
// spread.
func differences(a, b variant, metrics []metric) []block {
	t := table{Header: []string{"Figure", a.label, b.label, "Change", "Judged"}, prose: []int{4}}
	comparisons := map[string]bool{}
	for _, m := range measured(metrics, a, b) {
		before, after := a.sample(m), b.sample(m)
		comparison := compareToSpread(before, after)
		comparisons[comparison] = true
		t.add(m.heading(), a.number(m), b.number(m), change(m.unit, before, after), comparison)
	}
	var notes []string
	if comparisons[withinSpread] || comparisons[beyondSpread] {
		notes = append(notes, "A difference is within the spread if it is no more than the two spreads together. Such a difference may be noise.")
	}
	if comparisons[noSpread] {
		notes = append(notes, "One run gives no spread to judge by, nor does one start of the engine, so those differences may be noise.")
	}
	return []block{t, paragraph(strings.Join(notes, " "))}
}
