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
	"catnap.dev/catnap/internal/instrument"
	"catnap.dev/catnap/internal/units"
)

const (
	roundAttempts = 5
	// settleTime lets the operator hear that the neighbour is idle, before the timed request.
	settleTime = 250 * time.Millisecond
	// restoreTimeout ends the restoring of a cancelled run within the grace period of the runner's pod.
	restoreTimeout = 20 * time.Second
)

// Neighbour is the pool member that the swap suite takes the GPU from.
type Neighbour struct {
	Target
	// Source is its model's id or path.
	Source string
	// Waiter is the name by which an eviction calls the measured model.
	Waiter string
	// MinAwakeTime returns the pool's setting of the moment, or 0 if that is unset.
	MinAwakeTime func() time.Duration
	// WasAwake means that it was awake before the measured model, a temporary copy, started beside it.
	WasAwake bool
}

// member is one of the two models of a swap.
type member struct {
	Target
	// role is what errors call it.
	role   string
	pinger *openai.Pinger
	watch  *watch
	// foundAwake is the state to leave it in.
	foundAwake bool
}

// swapper runs the swap suite, and leaves both of its models as it found them.
type swapper struct {
	*runner
	model, neighbour *member
}

// newSwapper notes which models are awake, so it comes before any request.
func newSwapper(ctx context.Context, r *runner) *swapper {
	find := func(target Target, role string) *member {
		m := &member{Target: target, role: role}
		m.pinger = &openai.Pinger{Client: openai.NewClient(target.BaseURL, target.Model, target.APIKey), Prompt: probePrompt}
		facts := factsIfServing(ctx, target.Engine)
		m.foundAwake = facts != nil && (facts.Report.State == control.Awake || facts.Report.State == control.Waking)
		return m
	}
	s := &swapper{r, find(r.Target, "the model"), find(r.Neighbour.Target, "the neighbour "+r.Spec.Swap.NeighbourRef.Name)}
	if r.Neighbour.WasAwake {
		s.model.foundAwake, s.neighbour.foundAwake = false, true
	}
	return s
}

func (s *swapper) run(ctx context.Context) (*v1alpha1.SwapResult, error) {
	s.begin("warming up for swap", 1)
	// The model has a watch of its own here, since the neighbour's memory is no disturbance to record.
	s.model.watch = &watch{engine: s.Engine, first: s.watch.first}
	if _, err := s.model.ping(ctx); err != nil {
		return nil, err
	}
	// The first round is not timed, since an engine's first sleep pins host RAM and its first wake gets a longer check.
	if _, _, err := s.cleanRound(ctx); err != nil {
		return nil, err
	}
	s.progress.advance()

	s.begin("swap", int(s.Spec.Swap.Iterations))
	var rounds []round
	var discarded []error
	for range s.Spec.Swap.Iterations {
		r, causes, err := s.cleanRound(ctx)
		if err != nil {
			return nil, err
		}
		rounds, discarded = append(rounds, r), append(discarded, causes...)
		s.progress.advance()
	}
	result := swapResult(rounds)
	result.Neighbour.Model, result.DiscardedRounds = s.Neighbour.Source, int32(len(discarded))
	if minAwake := s.Neighbour.MinAwakeTime(); minAwake > 0 {
		result.MinAwakeTime = new(duration(minAwake))
	}
	if len(discarded) > 0 {
		s.warn(fmt.Sprintf("Some swaps were disturbed, and were run again (%d). In the first, %s.", len(discarded), discarded[0]))
	}
	return result, nil
}

// cleanRound runs rounds until one is a swap with the neighbour alone. It also returns what disturbed the others.
func (s *swapper) cleanRound(ctx context.Context) (_ round, discarded []error, _ error) {
	for len(discarded) < roundAttempts {
		r, err := s.runRound(ctx)
		if _, disturbed := errors.AsType[disturbance](err); !disturbed {
			return r, discarded, err
		}
		discarded = append(discarded, err)
	}
	return round{}, nil, fmt.Errorf("%d rounds in a row were disturbed; in the last, %w", roundAttempts, discarded[roundAttempts-1])
}

func (s *swapper) runRound(ctx context.Context) (r round, err error) {
	if err := s.giveNeighbourTheGPU(ctx); err != nil {
		return r, err
	}
	if r.model.before, err = s.model.facts(ctx); err != nil {
		return r, err
	}
	if r.neighbour.before, err = s.neighbour.facts(ctx); err != nil {
		return r, err
	}
	if err := r.checkStart(s.Neighbour.MinAwakeTime()); err != nil {
		return r, err
	}
	if r.ping, err = s.model.ping(ctx); err != nil {
		return r, err
	}
	if r.model.after, _, err = s.model.watch.awaitWake(ctx, lastSeq(r.model.before.Report)); err != nil {
		return r, s.model.wrap(err)
	}
	if r.neighbour.after, err = s.neighbour.facts(ctx); err != nil {
		return r, err
	}
	return r, r.checkSwap(s.Neighbour.Waiter)
}

// giveNeighbourTheGPU returns once the pool's terms no longer protect the neighbour. It puts the model to
// sleep itself, or the neighbour would wait out the model's minAwakeTime, and might evict a third member.
func (s *swapper) giveNeighbourTheGPU(ctx context.Context) (err error) {
	if err := s.model.sleep(ctx); err != nil {
		return err
	}
	if _, err := s.neighbour.ping(ctx); err != nil {
		return err
	}
	if s.neighbour.watch == nil {
		if s.neighbour.watch, err = newWatch(ctx, s.neighbour.Engine, nil); err != nil {
			return s.neighbour.wrap(err)
		}
	}
	facts, err := s.neighbour.facts(ctx)
	if err != nil {
		return err
	}
	return waitFor(ctx, max(s.Neighbour.MinAwakeTime()-facts.Report.StateFor, 0)+settleTime)
}

// restore leaves both models as they were found, even if the run was cancelled. Sleeps come first, to make room.
func (s *swapper) restore(run context.Context) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(run))
	defer cancel()
	defer context.AfterFunc(run, func() { time.AfterFunc(restoreTimeout, cancel) })()
	var err error
	members := []*member{s.model, s.neighbour}
	inUse := false
	for _, m := range members {
		if m.foundAwake {
			continue
		}
		switch serves, idle := m.awaitIdle(ctx); {
		case idle:
			err = cmp.Or(err, m.sleep(ctx))
		case serves:
			inUse = true
		}
	}
	for _, m := range members {
		// A model that has callers by now stays awake for them, and waking the other would evict it.
		if m.foundAwake && !inUse {
			_, failure := m.ping(ctx)
			err = cmp.Or(err, failure)
		}
		m.pinger.Close()
	}
	if err != nil {
		s.warn("The models were not left as they were found: " + units.Clip(err.Error(), maxAnswerBytes) + ".")
	}
}

// awaitIdle reports whether an engine serves, and whether it has no request once the suite's own last has been let go of.
func (m *member) awaitIdle(ctx context.Context) (serves, idle bool) {
	for range roundAttempts {
		facts := factsIfServing(ctx, m.Engine)
		if facts == nil || facts.Report.Requests == 0 {
			return facts != nil, facts != nil
		}
		_ = waitFor(ctx, settleTime) // The next reading fails if ctx has ended.
	}
	return true, false
}

func (m *member) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", m.role, err)
}

func (m *member) facts(ctx context.Context) (instrument.Facts, error) {
	facts, err := m.watch.check(ctx)
	return facts, m.wrap(err)
}

func (m *member) ping(ctx context.Context) (openai.Ping, error) {
	ping, err := m.pinger.Ping(ctx)
	if err != nil {
		return ping, fmt.Errorf("a request to %s failed: %w", m.role, err)
	}
	return ping, nil
}

// sleep puts the engine to sleep, unless it sleeps already.
func (m *member) sleep(ctx context.Context) error {
	if _, err := m.Engine.Sleep(ctx, m.SleepLevel); err != nil {
		if facts := factsIfServing(ctx, m.Engine); facts == nil || facts.Report.State != control.Sleeping {
			return fmt.Errorf("putting %s to sleep: %w", m.role, err)
		}
	}
	return nil
}
