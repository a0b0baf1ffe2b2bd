package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"catnap.dev/catnap/internal/stats"
	"catnap.dev/catnap/test/bench/engine/script"
)

const (
	cpuRounds = 7
	// /proc counts CPU time in steps of 10 ms, which a turn must dwarf.
	cpuTurn        = 1500 * time.Millisecond
	cpuWarmUp      = 300 * time.Millisecond
	cpuTurnAtMost  = 500_000
	microsInSecond = 1e6
)

var cpuSection = section{name: "cpu", simulated: trivialEngineNote, measure: measureCPU}

func measureCPU(ctx context.Context, r *rig) ([]figure, error) {
	paths, err := r.catnapAndNginx(ctx, "cpu")
	if err != nil {
		return nil, err
	}
	for _, start := range []func(context.Context) (path, error){r.startLogged, r.startTraced} {
		p, err := start(ctx)
		if err != nil {
			return nil, err
		}
		paths = append(paths, p)
	}
	bare, err := r.startBareProxy(ctx)
	if err != nil {
		return nil, err
	}
	var figures []figure
	for _, size := range []int{kibibyte, 256 * kibibyte} {
		costs, err := takeTurns(ctx, append([]path{bare}, paths...), size)
		if err != nil {
			return nil, err
		}
		first := len(figures)
		for _, p := range paths {
			figures = append(figures, cpuFigure(p.name, size, costs[p.name], costs[bare.name]))
		}
		figures[first].limit = new(1.5)
	}
	for _, p := range paths {
		if p.confirm != nil {
			err = errors.Join(err, p.confirm())
		}
	}
	return figures, err
}

// cpuFigure compares within each round, so that a change in the machine's load meets both sides.
func cpuFigure(name string, size int, costs, bare []float64) figure {
	ratios := make([]float64, len(costs))
	for round := range ratios {
		ratios[round] = costs[round] / bare[round]
	}
	return figure{
		name:  fmt.Sprintf("CPU per request ÷ the bare proxy's, %d KiB body: %s", size/kibibyte, name),
		value: stats.Percentile(ratios, 50), format: "%.2f",
		basis: fmt.Sprintf("%.0fµs ÷ %.0fµs; rounds from %.2f to %.2f",
			stats.Percentile(costs, 50), stats.Percentile(bare, 50), stats.Percentile(ratios, 0), stats.Percentile(ratios, 100)),
	}
}

// takeTurns returns each path's microseconds of CPU per request, by round.
func takeTurns(ctx context.Context, paths []path, size int) (map[string][]float64, error) {
	for _, p := range paths {
		if _, err := p.cpuPerRequest(ctx, size, cpuWarmUp); err != nil {
			return nil, err
		}
	}
	costs := map[string][]float64{}
	for round := range cpuRounds {
		for turn := range paths {
			p := paths[(round+turn)%len(paths)]
			cost, err := p.cpuPerRequest(ctx, size, cpuTurn)
			if err != nil {
				return nil, err
			}
			costs[p.name] = append(costs[p.name], cost)
		}
	}
	return costs, nil
}

func (p path) cpuPerRequest(ctx context.Context, size int, duration time.Duration) (microseconds float64, err error) {
	before, err := p.usage()
	if err != nil {
		return 0, err
	}
	t, err := p.drive(ctx, load{request: p.chat(script.Plain, size), want: script.Completion, count: cpuTurnAtMost, duration: duration})
	if err != nil {
		return 0, err
	}
	if t.failed > 0 {
		return 0, fmt.Errorf("%s failed %d requests, the last with: %w", p.name, t.failed, t.lastFailure)
	}
	after, err := p.usage()
	return (after.cpuSeconds - before.cpuSeconds) * microsInSecond / float64(t.whole), err
}
