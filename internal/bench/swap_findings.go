package bench

import (
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/openai"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/instrument"
	"catnap.dev/catnap/internal/units"
)

// notableMove is the least change in others' GPU memory that disturbs a round. A CUDA context alone is larger.
const notableMove = 256 * units.MiB

var errFitsBeside = errors.New("the model woke beside its neighbour, so there is no swap to measure; the sleep suite measures such a wake")

// disturbance is why a round was not a swap with the neighbour alone. Another round may be one.
type disturbance string

func (d disturbance) Error() string { return string(d) }

// round is what was seen of one timed request.
type round struct {
	model, neighbour change
	ping             openai.Ping
}

// change holds an engine's facts from before a request and after its answer.
type change struct{ before, after instrument.Facts }

// entries returns the journal's new entries.
func (c change) entries() []control.Entry {
	known := lastSeq(c.before.Report)
	return slices.DeleteFunc(slices.Clone(c.after.Report.Journal), func(e control.Entry) bool { return e.Seq <= known })
}

// did reports whether the journal's new entries are exactly of these kinds.
func (c change) did(kinds ...control.EntryKind) bool {
	return slices.EqualFunc(c.entries(), kinds, func(e control.Entry, kind control.EntryKind) bool { return e.Kind == kind })
}

// entry returns the first new entry of a kind, or an empty one.
func (c change) entry(kind control.EntryKind) control.Entry {
	for _, e := range c.entries() {
		if e.Kind == kind {
			return e
		}
	}
	return control.Entry{}
}

func isStill(r control.Report, state control.State) bool {
	return r.State == state && r.Requests == 0 && r.Pool != nil && r.Pool.Turn == nil
}

// checkStart returns nil if a request would now wait for a swap and nothing else.
func (r round) checkStart(minAwakeTime time.Duration) error {
	switch neighbour := r.neighbour.before.Report; {
	case !isStill(r.model.before.Report, control.Sleeping):
		return disturbance("the model did not stay asleep until the request")
	case neighbour.Requests > 0:
		return disturbance("the neighbour was busy with others' requests")
	case !isStill(neighbour, control.Awake) || neighbour.StateFor < minAwakeTime:
		return disturbance("the neighbour did not stay awake until the request")
	}
	return nil
}

// checkSwap returns nil if the request, and it alone, took the GPU from the neighbour, and from it alone.
// waiter is the model's name in an eviction.
func (r round) checkSwap(waiter string) error {
	const evicted, slept = control.Evicted, control.Slept
	model, neighbour := r.model, r.neighbour
	pool := neighbour.after.Report.Pool
	switch {
	case model.after.OtherRequests != model.before.OtherRequests:
		return disturbance("the model had others' requests")
	case neighbour.after.OtherRequests != neighbour.before.OtherRequests:
		return disturbance("the neighbour had others' requests")
	case !model.did(control.Woke):
		return disturbance("the model did more than wake")
	case neighbour.did() && neighbour.after.Report.State == control.Awake:
		return errFitsBeside
	case !neighbour.did(evicted, slept) && !neighbour.did(evicted, slept, evicted, control.Checkpointed),
		pool == nil || pool.Eviction == nil || pool.Eviction.Model != waiter:
		return disturbance("the neighbour did not go to sleep for the model, or not only for it")
	case r.othersMoved() >= notableMove:
		return disturbance(fmt.Sprintf("something else took or freed %s of the GPU's memory", units.Bytes(r.othersMoved())))
	case len(r.ping.Held) == 0:
		return errors.New("the answer has no Server-Timing, so the model's pod is from an earlier release; replace it with kubectl catnap restart")
	case r.result().Handover.Duration < 0:
		return disturbance("the swap had begun before the request")
	}
	return nil
}

// othersMoved returns how much the GPU memory that is neither the model's nor the neighbour's has changed, or 0 if
// that is unknown. Each time it is what the awake engine sees of others, less the sleeper's leftovers.
func (r round) othersMoved() int64 {
	others := func(awake, asleep instrument.Facts) *int64 {
		sleeper := asleep.Report.Engine
		switch {
		case awake.OtherGPUBytes == nil || awake.GPUs != asleep.GPUs:
			return nil
		case sleeper.Checkpointed:
			return awake.OtherGPUBytes
		case sleeper.Memory.Sleeping == nil || sleeper.Memory.Source != control.SourceNVMLProcess:
			return nil
		}
		return new(*awake.OtherGPUBytes - *sleeper.Memory.Sleeping)
	}
	before, after := others(r.neighbour.before, r.model.before), others(r.model.after, r.neighbour.after)
	if before == nil || after == nil {
		return 0
	}
	return max(*after-*before, *before-*after)
}

func (r round) result() v1alpha1.SwapRound {
	var held time.Duration
	for _, stage := range r.ping.Held {
		held += stage
	}
	woke, check := r.model.entry(control.Woke), r.ping.Held["check"]
	sleep, checkpoint := r.neighbour.entry(control.Slept).Took, r.neighbour.entry(control.Checkpointed).Took
	return v1alpha1.SwapRound{
		FirstToken: duration(r.ping.Took), Held: duration(held), Sleep: duration(sleep), Wake: duration(woke.Took),
		Checkpoint: ifTaken(checkpoint), Restore: ifTaken(woke.RestoreTook), Check: ifTaken(check),
		Handover: duration(held - sleep - checkpoint - woke.RestoreTook - woke.Took - check),
	}
}

func ifTaken(d time.Duration) *metav1.Duration {
	if d == 0 {
		return nil
	}
	return new(duration(d))
}

// swapResult sums up one round or more, all of which passed checkSwap.
func swapResult(rounds []round) *v1alpha1.SwapResult {
	backend := func(c change) string { return units.Clip(c.after.Report.Engine.SleepBackend.Name, maxNameBytes) }
	model, neighbour := rounds[0].model, rounds[0].neighbour
	result := &v1alpha1.SwapResult{
		Level: int32(model.entry(control.Woke).Level), Backend: backend(model),
		Neighbour: v1alpha1.SwapNeighbour{Level: int32(neighbour.entry(control.Slept).Level), Backend: backend(neighbour)},
	}
	for _, r := range rounds {
		result.Rounds = append(result.Rounds, r.result())
	}
	of := func(part func(v1alpha1.SwapRound) *metav1.Duration) *v1alpha1.Distribution {
		var samples []time.Duration
		for _, r := range result.Rounds {
			if took := part(r); took != nil {
				samples = append(samples, took.Duration)
			}
		}
		if len(samples) == 0 {
			return nil
		}
		return new(sampleDistribution(samples...))
	}
	result.FirstToken = *of(func(r v1alpha1.SwapRound) *metav1.Duration { return &r.FirstToken })
	result.Held = *of(func(r v1alpha1.SwapRound) *metav1.Duration { return &r.Held })
	result.Sleep = *of(func(r v1alpha1.SwapRound) *metav1.Duration { return &r.Sleep })
	result.Checkpoint = of(func(r v1alpha1.SwapRound) *metav1.Duration { return r.Checkpoint })
	result.Restore = of(func(r v1alpha1.SwapRound) *metav1.Duration { return r.Restore })
	result.Wake = *of(func(r v1alpha1.SwapRound) *metav1.Duration { return &r.Wake })
	result.Check = of(func(r v1alpha1.SwapRound) *metav1.Duration { return r.Check })
	result.Handover = *of(func(r v1alpha1.SwapRound) *metav1.Duration { return &r.Handover })
	return result
}
