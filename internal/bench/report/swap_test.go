package report

import (
	"testing"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/api/v1alpha1"
)

// swapRun has only a swap suite, whose wake is multiplied by slowness.
func swapRun(variant string, slowness float64) v1alpha1.Run {
	wake := 500 * slowness
	round := v1alpha1.SwapRound{FirstToken: *ms(wake + 390), Held: *ms(wake + 365), Sleep: *ms(300), Wake: *ms(wake), Check: ms(40), Handover: *ms(25)}
	return v1alpha1.Run{Variant: variant, Repeat: 1, Environment: runOf("", 1, 1).Environment, Swap: &v1alpha1.SwapResult{
		Level: 1, Backend: "Stock", Neighbour: v1alpha1.SwapNeighbour{Model: "=acme/lion-8b", Level: 2}, MinAwakeTime: ms(10_000),
		FirstToken: *distributionOf(1, wake+390), Held: *distributionOf(1, wake+365), Sleep: *distributionOf(1, 300),
		Wake: *distributionOf(1, wake), Check: distributionOf(1, 40), Handover: *distributionOf(1, 25), Rounds: []v1alpha1.SwapRound{round},
	}}
}

func TestEveryFormatShowsASwap(t *testing.T) {
	g, r := NewWithT(t), reportOf("swaps", swapRun("", 1))
	g.Expect(r.Report.Summary.MeanSwap).To(Equal(ms(890)))
	rows := []string{
		`Mean first token in a swap \(ms\)\D+890`, `Mean sleep of the neighbour \(ms\)\D+300`, `Mean wake in a swap \(ms\)\D+500`, `Mean check in a swap \(ms\)\D+40`,
		`round 1\D+890\D+865\D+300\D+500\D+40.0\D+25.0`, "acme/lion-8b", `level 1 \(Stock\)`, "Server-Timing",
	}
	for format, wants := range map[string][]string{
		FormatTable: rows, FormatMarkdown: rows, FormatHTML: append([]string{"Parts of a swap"}, rows...),
		FormatCSV:  {",swap,,check_mean,0.04,s", ",round_1_sleep,0.3,s", ",min_awake_time,10,s", ",neighbour_model,,,'=acme/lion-8b", ",neighbour_level,2,"},
		FormatJSON: {`"handover": "25ms"`},
	} {
		text := render(g, format, r)
		for _, want := range wants {
			g.Expect(text).To(MatchRegexp(want), format)
		}
		g.Expect(text).NotTo(MatchRegexp("(?i)checkpoint|restore|no suite finished"), format)
		g.Expect(render(g, format, plainReport())).NotTo(MatchRegexp("(?i)swap|neighbour"), format)
	}
}

func TestSwapsAreCompared(t *testing.T) {
	g, slower := NewWithT(t), swapRun("", 1.2)
	slower.Swap.Neighbour.Level, slower.Swap.Check, slower.Swap.Rounds[0].Check = 1, nil, nil
	g.Expect(render(g, FormatTable, reportOf("a", swapRun("", 1)), reportOf("b", slower))).To(And(
		MatchRegexp(`Mean wake in a swap \(ms\) +500 +600 +\+20.0%`), MatchRegexp(`Neighbour slept at +level 2 +level 1`), MatchRegexp(`check in a swap \(ms\) +40.0 +n/a`)))
	g.Expect(render(g, FormatTable, reportOf("b", slower))).To(MatchRegexp(`check in a swap \(ms\) +n/a`))
}

func TestOnlyTheVariantsThatMissedAreNamed(t *testing.T) {
	g, r := NewWithT(t), reportOf("swaps", swapRun("slow", 1.2), swapRun("quick", 1), swapRun("slowest", 2))
	r.Report.Spec.Thresholds = &v1alpha1.Thresholds{MaxFirstTokenInSwap: ms(900)}
	Finish(&r.Report)
	g.Expect(r.Report.MissedThresholds).To(ConsistOf("maxFirstTokenInSwap is 900ms, but the slowest first token in a swap was 990ms (variant slow) and 1.39s (variant slowest)"))
	g.Expect(VariantsThatMissed(&r.Report)).To(HaveExactElements("slow", "slowest"))
}
