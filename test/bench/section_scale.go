package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"catnap.dev/catnap/internal/units"
	"catnap.dev/catnap/test/bench/crowd"
)

const (
	fewModels, manyModels = 100, 1000
	unrelatedObjects      = 5000
)

var scaleSection = section{
	name: "scale",
	simulated: "The crowd: its pods share one process, in which each is a stand-in for the supervisor behind the real control server. " +
		"The models that are woken have the real supervisor, a simulated GPU and a simulated engine.",
	measure: measureScale,
}

// crowded is what one cluster showed with a crowd of models in it.
type crowded struct {
	node *crowd.Node
	convergence
	wakes wakeTimes
	// operatorPeak and gatewayPeak are the most that any one process has had resident.
	operatorPeak, gatewayPeak int64
	idleSupervisor            int64
	series                    int
}

func measureScale(ctx context.Context, r *rig) ([]figure, error) {
	few, err := r.measureCrowd(ctx, fewModels)
	if err != nil {
		return nil, fmt.Errorf("at %d models: %w", fewModels, err)
	}
	many, err := r.measureCrowd(ctx, manyModels)
	if err != nil {
		return nil, fmt.Errorf("at %d models: %w", manyModels, err)
	}
	rest, err := r.measureRest(ctx)
	if err != nil {
		return nil, err
	}
	restless, err := r.measureRestless(ctx)
	if err != nil {
		return nil, err
	}
	successors, err := r.measureSuccessors(ctx, many.node)
	return slices.Concat(rest, restless, compareCrowds(few, many), successors), err
}

// measureCrowd takes a cluster of its own, whose processes have never held more than they do now.
func (r *rig) measureCrowd(ctx context.Context, size int) (c crowded, err error) {
	log.Printf("Creating %d models in a new cluster", size)
	if err := r.replaceCluster(ctx); err != nil {
		return c, err
	}
	model := r.sleepyModel("wake")
	p, err := r.startCatnap(ctx, model)
	if err != nil {
		return c, err
	}
	if c.node, err = r.startCrowdsNode(ctx, p); err != nil {
		return c, err
	}
	if c.convergence, err = r.converge(ctx, p, size); err != nil {
		return c, err
	}
	log.Printf("They converged in %s; timing wakes", units.RoundDuration(c.took))
	if c.wakes, err = r.timeWakes(ctx, p, model); err != nil {
		return c, err
	}
	if c.series, err = r.scrape(ctx); err != nil {
		return c, err
	}
	if c.operatorPeak, err = r.peakOf(ctx, operatorPods); err != nil {
		return c, err
	}
	if c.gatewayPeak, err = r.peakOf(ctx, gatewayPods); err != nil {
		return c, err
	}
	supervisor, err := p.supervisor().NewStatus()
	c.idleSupervisor = int64(supervisor.VmRSS)
	return c, err
}

func compareCrowds(few, many crowded) []figure {
	times := func(name string, few, many time.Duration, limit *float64) figure {
		return figure{
			name: name + ", at 1,000 models ÷ at 100", value: float64(many) / float64(few), format: "%.2f", limit: limit,
			basis: fmt.Sprintf("%s ÷ %s", units.RoundDuration(many), units.RoundDuration(few)),
		}
	}
	return []figure{
		times("Time to converge", few.took, many.took, new(12.0)),
		times("The operators' CPU meanwhile", few.operators, many.operators, nil),
		times("The gateways' CPU meanwhile", few.gateways, many.gateways, nil),
		times("The control plane's CPU meanwhile", few.controlPlane, many.controlPlane, nil),
		times("A wake's overhead", few.wakes.overhead(), many.wakes.overhead(), new(1.5)),
		{
			name: "Operator memory, at 1,000 models ÷ at 100", value: float64(many.operatorPeak) / float64(few.operatorPeak), format: "%.2f", limit: new(12.0),
			basis: fmt.Sprintf("%s ÷ %s", units.Bytes(many.operatorPeak), units.Bytes(few.operatorPeak)),
		},
		mebibytes("Operator memory at 1,000 models", many.operatorPeak, new(250.0), fmt.Sprintf("peak resident memory, with scrapes of %d series", many.series)),
		mebibytes("Gateway memory at 1,000 models", many.gatewayPeak, nil, "peak resident memory; "+units.Bytes(few.gatewayPeak)+" at 100"),
		mebibytes("An idle supervisor", max(few.idleSupervisor, many.idleSupervisor), new(25.0), fmt.Sprintf("resident memory, after %d wakes", wakeRounds)),
	}
}

func mebibytes(name string, bytes int64, limit *float64, basis string) figure {
	return figure{name: name, value: float64(bytes) / units.MiB, format: "%.0f MiB", limit: limit, basis: basis}
}
