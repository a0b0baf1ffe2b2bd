package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/openai"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/rest"
	"catnap.dev/catnap/internal/vllm"
)

const (
	// probePrompt is shorter than one KV block, so its answer never comes from the prefix cache.
	probePrompt       = "The capital of France is"
	probeAlternatives = 5

	cycleAttempts  = 3
	cleanUpTimeout = 10 * time.Second
)

// cycle is one sleep and wake.
type cycle struct {
	slept, woke control.Entry
	// checkpointed is nil in a cycle without a checkpoint. calledOff means that another's request was the cause of that.
	checkpointed *control.Entry
	calledOff    bool
	firstToken   time.Duration
	// changed says how the answer after this wake differs from the answer before the first sleep.
	changed error
}

// wokenByOthers reports whether another request started the wake before the timed request was sent.
func (c cycle) wokenByOthers() bool {
	return c.calledOff || c.firstToken < c.woke.RestoreTook+c.woke.Took
}

func (r *runner) sleepSuite(ctx context.Context) (*v1alpha1.SleepResult, error) {
	r.begin("warming up for sleep", 1)
	if report := r.watch.first.Report; r.Spec.Sleep.Checkpoint && !report.CanRest(rest.Checkpointed) {
		return nil, fmt.Errorf("the engine cannot be checkpointed: %s", cmp.Or(report.Unsupported[rest.Checkpointed], "its pod's supervisor predates checkpoints"))
	}
	probe, answer, err := r.findProbe(ctx)
	if err != nil {
		return nil, err
	}
	// The first cycle is not timed, since an engine's first sleep pins host RAM and its first wake gets a
	// longer check.
	warmUp, err := r.runCycle(ctx, probe, answer)
	if err != nil {
		return nil, err
	}
	r.progress.advance()
	found := sleepFindings{changed: warmUp.changed}
	if found.before, err = r.watch.check(ctx); err != nil {
		return nil, err
	}

	r.begin("sleep", int(r.Spec.Sleep.Iterations))
	for range r.Spec.Sleep.Iterations {
		var c cycle
		for attempt := 0; attempt == 0 || attempt < cycleAttempts && c.wokenByOthers(); attempt++ {
			if c, err = r.runCycle(ctx, probe, answer); err != nil {
				return nil, err
			}
			found.changed = cmp.Or(found.changed, c.changed)
		}
		found.cycles = append(found.cycles, c)
		r.progress.advance()
	}
	if found.after, err = r.watch.check(ctx); err != nil {
		return nil, err
	}
	r.warn(found.warnings()...)
	return found.result(), nil
}

// findProbe returns a request whose answer depends only on the weights, and that answer.
func (r *runner) findProbe(ctx context.Context) (openai.Request, vllm.Answer, error) {
	probe := r.features.request(probePrompt, warmUpTokens, true)
	probe.KeepAnswer, probe.Logprobs = true, probeAlternatives
	completion, err := r.client.Complete(ctx, probe)
	if openai.Refused(err) { // as with --max-logprobs=0
		probe.Logprobs = 0
		completion, err = r.client.Complete(ctx, probe)
	}
	if err != nil {
		return probe, vllm.Answer{}, fmt.Errorf("asking for a completion: %w", err)
	}
	return probe, completion.Answer, nil
}

func (r *runner) runCycle(ctx context.Context, probe openai.Request, before vllm.Answer) (cycle, error) {
	defer r.wakeIfCancelled(ctx, probe)
	slept, err := r.Engine.Sleep(ctx, r.SleepLevel)
	if err != nil {
		return cycle{}, fmt.Errorf("putting the engine to sleep: %w", err)
	}
	c := cycle{slept: slept}
	if r.Spec.Sleep.Checkpoint {
		if c.checkpointed, c.calledOff, err = r.checkpoint(ctx); err != nil {
			return cycle{}, fmt.Errorf("checkpointing the engine: %w", err)
		}
	}
	completion, err := r.client.Complete(ctx, probe)
	if err != nil {
		return cycle{}, fmt.Errorf("waking the engine: %w", err)
	}
	c.firstToken, c.changed = completion.TTFT(), vllm.Compare(before, completion.Answer)
	_, c.woke, err = r.watch.awaitWake(ctx, slept.Seq)
	return c, err
}

// checkpoint checkpoints the sleeping engine. It is no error if another's request wakes the engine first.
func (r *runner) checkpoint(ctx context.Context) (_ *control.Entry, calledOff bool, _ error) {
	entry, err := r.Engine.Checkpoint(ctx)
	if err == nil {
		return &entry, false, nil
	}
	facts, gone := r.watch.check(ctx)
	if report := facts.Report; gone == nil && report.CanRest(rest.Checkpointed) && (report.State != control.Sleeping || report.Requests > 0) {
		return nil, true, nil
	}
	return nil, false, err
}

// wakeIfCancelled wakes the engine if the run was cancelled, so that the benchmark does not leave the model
// asleep.
func (r *runner) wakeIfCancelled(ctx context.Context, probe openai.Request) {
	if ctx.Err() == nil || errors.Is(context.Cause(ctx), errReplaced) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	_, _ = r.client.Complete(ctx, probe) // A wake that has begun goes on without its caller.
}
