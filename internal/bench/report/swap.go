package report

import (
	"fmt"
	"slices"
	"strconv"

	"catnap.dev/catnap/api/v1alpha1"
)

const swapNote = "The first token is timed by the runner. The hold and the check are from the answer's Server-Timing, " +
	"and the other calls from the two pods' journals. The handover is the rest of the hold. " +
	"The neighbour was idle, and past the pool's minAwakeTime, so no figure has a wait for the pool's terms."

// swapPart is a time that a round of the swap suite may have.
type swapPart struct{ name, label, short string }

var (
	swapFirstToken = swapPart{"first_token", "first token in a swap", "First token"}
	swapHeld       = swapPart{"held", "hold in a swap", "Held"}
	// holdParts add up to swapHeld.
	holdParts = []swapPart{
		{"sleep", "sleep of the neighbour", "Sleep"}, {"checkpoint", "checkpoint of the neighbour", "Checkpoint"},
		{"restore", "restore in a swap", "Restore"}, {"wake", "wake in a swap", "Wake"}, {"check", "check in a swap", "Check"},
		{"handover", "handover", "Handover"},
	}
	swapParts = append([]swapPart{swapFirstToken, swapHeld}, holdParts...)

	discardedRounds = metric{key{suite: suiteSwap, name: "discarded_rounds"}, "Rounds run again", count}
)

func (p swapPart) metric(name, label string) metric {
	return metric{key{suite: suiteSwap, name: name}, label, milliseconds}
}

func (p swapPart) mean() metric { return p.metric(p.name+"_mean", "Mean "+p.label) }
func (p swapPart) max() metric  { return p.metric(p.name+"_max", "Max "+p.label) }

func (p swapPart) inRound(index int) metric { return p.metric(roundFigure(index, p.name), p.short) }

func roundFigure(index int, name string) string { return "round_" + strconv.Itoa(index+1) + "_" + name }

func means(parts []swapPart) (metrics []metric) {
	for _, p := range parts {
		metrics = append(metrics, p.mean())
	}
	return metrics
}

func (c *collector) swap(s *v1alpha1.SwapResult) {
	c.suite, c.rate = suiteSwap, ""
	c.distribution("first_token", &s.FirstToken)
	c.distribution("held", &s.Held)
	c.distribution("sleep", &s.Sleep)
	c.distribution("checkpoint", s.Checkpoint)
	c.distribution("restore", s.Restore)
	c.distribution("wake", &s.Wake)
	c.distribution("check", s.Check)
	c.distribution("handover", &s.Handover)
	c.time("min_awake_time", s.MinAwakeTime)
	c.add(discardedRounds.name, float64(s.DiscardedRounds), "rounds")
	for i, round := range s.Rounds {
		c.time(roundFigure(i, "first_token"), &round.FirstToken)
		c.time(roundFigure(i, "held"), &round.Held)
		c.time(roundFigure(i, "sleep"), &round.Sleep)
		c.time(roundFigure(i, "checkpoint"), round.Checkpoint)
		c.time(roundFigure(i, "restore"), round.Restore)
		c.time(roundFigure(i, "wake"), &round.Wake)
		c.time(roundFigure(i, "check"), round.Check)
		c.time(roundFigure(i, "handover"), &round.Handover)
	}
}

func swapFact(label string, of func(*v1alpha1.SwapResult) string) fact {
	return fact{label, func(r run) string {
		if r.Swap == nil {
			return ""
		}
		return of(r.Swap)
	}}
}

func sleepsAt(level int32, backend string) string {
	return fmt.Sprint("level ", level, parenthesis(backend))
}

var swapFacts = []fact{
	swapFact("Neighbour's model", func(s *v1alpha1.SwapResult) string { return s.Neighbour.Model }),
	swapFact("Neighbour slept at", func(s *v1alpha1.SwapResult) string { return sleepsAt(s.Neighbour.Level, s.Neighbour.Backend) }),
	swapFact("Model woke from", func(s *v1alpha1.SwapResult) string { return sleepsAt(s.Level, s.Backend) }),
}

// swapFigures is empty for variants that ran no swap suite.
func swapFigures(variants []variant) []block {
	if variants = thatRan(suiteSwap, variants); len(variants) == 0 {
		return nil
	}
	// A check that was not made is shown as absent. A checkpoint and a restore are left out, since most pools make none.
	parts := slices.DeleteFunc(slices.Clone(swapParts), func(p swapPart) bool {
		return p.name != "check" && len(measured([]metric{p.mean()}, variants...)) == 0
	})
	summary := metricTable(variants, append(means(parts), swapFirstToken.max(), discardedRounds))
	for _, f := range swapFacts {
		summary.add(row(f.label, variants, func(v variant) string { return v.fact(f) })...)
	}
	rounds := sampleTable(variants, "round", func(r run) int {
		if r.Swap == nil {
			return 0
		}
		return len(r.Swap.Rounds)
	}, func(index int) (metrics []metric) {
		for _, p := range parts {
			metrics = append(metrics, p.inRound(index))
		}
		return metrics
	})
	return []block{swapCharts(variants), summary, rounds, paragraph(swapNote)}
}

func swapCharts(variants []variant) charts {
	var parts, rounds []metric
	for _, p := range holdParts {
		parts = append(parts, p.mean().labelled(p.name))
	}
	for i := 0; len(measured([]metric{swapFirstToken.inRound(i)}, variants...)) > 0; i++ {
		rounds = append(rounds, swapFirstToken.inRound(i).labelled(fmt.Sprint(i+1)))
	}
	return drawable(variants,
		chart{title: "Parts of a swap", metrics: measured(parts, variants...)},
		chart{title: "First token in a swap", axis: "round", joined: true, metrics: rounds},
	)
}
