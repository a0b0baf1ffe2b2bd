// Package bench runs a benchmark's suites against one engine.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/dataset"
	"catnap.dev/catnap/internal/bench/openai"
	"catnap.dev/catnap/internal/instrument"
	"catnap.dev/catnap/internal/units"
)

const (
	maxWarnings      = 32
	progressInterval = 100 * time.Millisecond
)

// Target is the server to measure.
type Target struct {
	// BaseURL ends in /v1.
	BaseURL string
	Model   string
	APIKey  string
	// Engine is nil without a supervisor.
	Engine     instrument.Engine
	SleepLevel int
	// Neighbour is nil without a swap suite.
	Neighbour *Neighbour
}

// Plan says what to measure.
type Plan struct {
	// Spec has its defaults applied.
	Spec *v1alpha1.ModelBenchmarkSpec
	Seed int32
	// DatasetPath is the path of the prompt file. It is empty for synthetic prompts.
	DatasetPath string
	// DatasetName is what errors call that file. Default: its path.
	DatasetName string
}

// Progress says how far a run has got.
type Progress struct {
	// Step names the current step, such as "serving at 4/s".
	Step        string
	Done, Total int
	// Finished has the results of the suites and rates that have finished. It is a copy, which the caller may
	// keep.
	Finished v1alpha1.Run
}

func (p Progress) String() string { return fmt.Sprintf("%s: %d of %d", p.Step, p.Done, p.Total) }

// CheckDataset reads the plan's prompt file, if there is one, to find errors before an engine is started.
func CheckDataset(ctx context.Context, plan Plan) error {
	_, err := sampleFile(ctx, plan)
	return err
}

// Run wakes the engine, runs each of the plan's suites once, and leaves the engine awake, or with a swap
// suite as it was found. With an error, the result keeps what had finished. It leaves Variant, Repeat and the
// environment's Model, Image and Node to the caller.
//
// report is called at the start of each step, and up to ten times a second during a step. Calls never overlap,
// and must return quickly. While it sends at a low rate, Run lowers GOMAXPROCS.
func Run(ctx context.Context, target Target, plan Plan, report func(Progress)) (v1alpha1.Run, error) {
	if plan.Spec.Sleep != nil && target.Engine == nil {
		return v1alpha1.Run{}, errors.New("the sleep suite needs an engine under Catnap's supervisor")
	}
	if plan.Spec.Swap != nil && target.Neighbour == nil {
		return v1alpha1.Run{}, errors.New("the swap suite needs two members of a pool")
	}
	r := &runner{
		Target: target, Plan: plan, progress: progress{report: report},
		client: openai.NewClient(target.BaseURL, target.Model, target.APIKey),
	}
	defer r.client.Close()
	err := r.run(ctx)
	return r.snapshot(), err
}

// runner holds the state of one call of Run.
type runner struct {
	Target
	Plan
	client   *openai.Client
	features features
	prompts  dataset.Sample
	watch    *watch
	progress progress
	result   v1alpha1.Run
}

func (r *runner) run(ctx context.Context) error {
	var err error
	if r.DatasetPath != "" {
		r.begin("reading the dataset", 1)
	}
	if r.prompts, err = sampleFile(ctx, r.Plan); err != nil {
		return err
	}
	r.begin("warming up", 1)
	var swap *swapper
	if r.Spec.Swap != nil {
		swap = newSwapper(ctx, r)
		defer swap.restore(ctx)
	}
	beforeWarmUp := factsIfServing(ctx, r.Engine)
	if swap != nil && r.Spec.Sleep == nil && r.Spec.Phases == nil && r.Spec.Serving == nil {
		// The swap suite finds its own route, which a pooling model has too.
		_, err = swap.model.ping(ctx)
	} else {
		r.features, err = detectFeatures(ctx, r.client, r.firstRoute())
	}
	if err != nil {
		return fmt.Errorf("warming up: %w", err)
	}
	if r.watch, err = newWatch(ctx, r.Engine, beforeWarmUp); err != nil {
		return fmt.Errorf("warming up: %w", err)
	}
	if r.Engine == nil {
		r.result.Environment.VLLMVersion = units.Clip(r.client.Version(ctx), maxNameBytes)
	}
	r.progress.advance()

	watched, stop := r.watch.during(ctx)
	err = r.runSuites(watched)
	stop()
	if err == nil && swap != nil {
		r.result.Swap, err = swap.run(ctx)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", r.progress.now.Step, cmp.Or(context.Cause(ctx), r.watch.explain(ctx, err)))
	}
	return nil
}

func (r *runner) runSuites(ctx context.Context) (err error) {
	if r.Spec.Sleep != nil {
		if r.result.Sleep, err = r.sleepSuite(ctx); err != nil {
			return err
		}
	}
	if r.Spec.Phases != nil {
		if r.result.Phases, err = r.phasesSuite(ctx); err != nil {
			return err
		}
	}
	if r.Spec.Serving != nil {
		return r.servingSuite(ctx)
	}
	return nil
}

func (r *runner) warn(warnings ...string) {
	for _, warning := range warnings {
		if !slices.Contains(r.result.Warnings, warning) {
			r.result.Warnings = append(r.result.Warnings, warning)
		}
	}
}

// snapshot returns what has finished, and shares no memory with the runner.
func (r *runner) snapshot() v1alpha1.Run {
	run := *r.result.DeepCopy()
	if r.watch != nil {
		run.Environment = r.watch.environment()
	}
	if others := run.Environment.OtherRequests; others != nil && *others > 0 {
		warning := fmt.Sprintf("Requests from others reached the engine during the run (%d), and may have changed any figure.", *others)
		run.Warnings = slices.Insert(run.Warnings, 0, warning)
	}
	run.Warnings = run.Warnings[:min(len(run.Warnings), maxWarnings)]
	return run
}

func (r *runner) begin(step string, total int) {
	r.progress.set(Progress{Step: step, Total: total, Finished: r.snapshot()})
}

// progress counts a step's work, and reports the count at a limited rate.
type progress struct {
	report func(Progress)

	mu       sync.Mutex
	now      Progress
	reported time.Time
}

func (p *progress) set(now Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.now = now
	p.publish()
}

func (p *progress) advance() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.now.Done++; p.now.Done == p.now.Total || time.Since(p.reported) >= progressInterval {
		p.publish()
	}
}

func (p *progress) publish() {
	if p.report != nil {
		p.report(p.now)
	}
	p.reported = time.Now()
}
