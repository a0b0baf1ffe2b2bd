package main

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"catnap.dev/catnap/internal/units"
	"catnap.dev/catnap/test/bench/engine/script"
)

var memorySection = section{name: "memory", simulated: trivialEngineNote, measure: measureMemory}

func measureMemory(ctx context.Context, r *rig) ([]figure, error) {
	// A process that has served before has memory to spare, which would hide what streams take.
	if err := r.replaceGateways(ctx); err != nil {
		return nil, err
	}
	paths, err := r.catnapAndNginx(ctx, "memory")
	if err != nil {
		return nil, err
	}
	var figures []figure
	for _, p := range paths {
		measured, err := p.memoryPerStream(ctx, 500, 5000)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.name, err)
		}
		figures = append(figures, measured...)
	}
	// Catnap's figures come first.
	figures[0].limit, figures[1].limit = new(40.0), new(40.0)
	return figures, nil
}

func (p path) memoryPerStream(ctx context.Context, counts ...int) ([]figure, error) {
	ctx, hangUpAll := context.WithCancel(ctx)
	defer hangUpAll()
	// The first stream pages in code, which is no cost of the others.
	if err := p.openStreams(ctx, 1); err != nil {
		return nil, err
	}
	idle, err := p.usage()
	if err != nil {
		return nil, err
	}
	var figures []figure
	open := 0
	for _, count := range counts {
		if err := p.openStreams(ctx, count-open); err != nil {
			return nil, err
		}
		open = count
		now, err := p.usage()
		if err != nil {
			return nil, err
		}
		figures = append(figures, figure{
			name:  fmt.Sprintf("Memory per open stream, at %d: %s", count, p.name),
			value: float64(now.residentBytes-idle.residentBytes) / float64(count) / kibibyte, format: "%.0f KiB",
			basis: fmt.Sprintf("resident memory from %s to %s", units.Bytes(int64(idle.residentBytes)), units.Bytes(int64(now.residentBytes))),
		})
	}
	return figures, nil
}

// openStreams reads each stream's events, and leaves it open until ctx ends.
func (p path) openStreams(ctx context.Context, count int) error {
	request := p.chat(script.EndlessStream, kibibyte)
	for range count {
		c, err := p.dial(ctx)
		if err != nil {
			return err
		}
		resp, err := c.begin(request) //nolint:bodyclose // Closing would wait for its end.
		if err != nil {
			return err
		}
		if resp.StatusCode != http.StatusOK {
			return fmt.Errorf("a stream was refused with status %d", resp.StatusCode)
		}
		if _, err := io.CopyN(io.Discard, resp.Body, int64(script.Events*len(script.Event))); err != nil {
			return err
		}
	}
	return nil
}
