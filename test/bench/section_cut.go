package main

import (
	"context"
	"fmt"
	"strings"

	"catnap.dev/catnap/test/bench/engine/script"
)

const streamCount = 100_000

var cutSection = section{name: "cut", simulated: trivialEngineNote, measure: measureCuts}

func measureCuts(ctx context.Context, r *rig) ([]figure, error) {
	paths, err := r.catnapAndNginx(ctx, "cut")
	if err != nil {
		return nil, err
	}
	whole := strings.Repeat(script.Event, script.Events) + script.LastEvent
	var figures []figure
	for _, p := range paths {
		t, err := p.drive(ctx, load{request: p.chat(script.Stream, kibibyte), want: whole, count: streamCount, duration: sectionTimeout})
		if err != nil {
			return nil, err
		}
		basis := fmt.Sprintf("%d whole", t.whole)
		if t.failed > 0 {
			basis += fmt.Sprintf("; the last failure: %q", t.lastFailure)
		}
		figures = append(figures, figure{
			name:  fmt.Sprintf("Streams cut, of %d: %s", streamCount, p.name),
			value: float64(streamCount - t.whole), format: "%.0f", basis: basis,
		})
	}
	figures[0].limit = new(0.0)
	return figures, nil
}
