package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/instrument"
	"catnap.dev/catnap/internal/units"
)

const (
	// Each look costs the engine a scrape, so looks are rare.
	watchInterval = 5 * time.Second
	maxNameBytes  = 128
)

var errReplaced = errors.New("the engine was replaced during the run")

// watch makes sure that a run measures one engine, and notes what else goes on. A nil watch
// stands for a server without a supervisor, of which nothing is known.
type watch struct {
	engine instrument.Engine
	first  instrument.Facts

	mu            sync.Mutex
	otherRequests int64
	otherGPUBytes *int64
	replaced      error
}

// glance returns nil where no engine serves yet, which the warm-up may change.
func glance(ctx context.Context, engine instrument.Engine) *instrument.Facts {
	if engine != nil {
		if facts, err := engine.Facts(ctx); err == nil {
			return &facts
		}
	}
	return nil
}

// newWatch counts others' requests from before the warm-up if it can, as they may outlast it.
func newWatch(ctx context.Context, engine instrument.Engine, cold *instrument.Facts) (*watch, error) {
	if engine == nil {
		return nil, nil
	}
	first, err := readFacts(ctx, engine)
	if err != nil {
		return nil, err
	}
	if first.Report.Engine == nil {
		return nil, errors.New(first.Report.Explain())
	}
	w := &watch{engine: engine, first: first, otherGPUBytes: first.OtherGPUBytes}
	if cold != nil && cold.Report.ID == first.Report.ID {
		w.first.OtherRequests, w.otherRequests = cold.OtherRequests, first.OtherRequests-cold.OtherRequests
	}
	return w, nil
}

func readFacts(ctx context.Context, engine instrument.Engine) (instrument.Facts, error) {
	facts, err := engine.Facts(ctx)
	if err != nil {
		return facts, fmt.Errorf("reading the engine: %w", err)
	}
	return facts, nil
}

// look returns fresh facts, if they are still of the first engine.
func (w *watch) look(ctx context.Context) (instrument.Facts, error) {
	if w == nil {
		return instrument.Facts{}, nil
	}
	facts, err := readFacts(ctx, w.engine)
	if err != nil {
		return facts, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.replaced == nil {
		w.replaced = replacement(w.first.Report, facts.Report)
	}
	if w.replaced != nil {
		return facts, w.replaced
	}
	w.otherRequests = max(w.otherRequests, facts.OtherRequests-w.first.OtherRequests)
	if now := facts.OtherGPUBytes; now != nil && (w.otherGPUBytes == nil || *now > *w.otherGPUBytes) {
		w.otherGPUBytes = now
	}
	return facts, nil
}

// replacement says why now is not a report of the first engine, or returns nil.
func replacement(first, now control.Report) error {
	if now.ID != first.ID {
		return fmt.Errorf("%w: its container restarted", errReplaced)
	}
	if now.Restarts == first.Restarts && now.Engine != nil {
		return nil
	}
	var known int64
	for _, entry := range first.Journal {
		known = entry.Seq
	}
	endings := []control.EntryKind{control.SleepFailed, control.WakeFailed, control.EngineFailed}
	for _, entry := range now.Journal {
		if entry.Seq > known && slices.Contains(endings, entry.Kind) && entry.Message != "" {
			return fmt.Errorf("%w: %s", errReplaced, entry.Message)
		}
	}
	return errReplaced
}

// during returns a context that ends when the engine is replaced.
func (w *watch) during(ctx context.Context) (_ context.Context, stop func()) {
	if w == nil {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var looking sync.WaitGroup
	looking.Go(func() {
		for waitFor(ctx, watchInterval) == nil {
			// Any other error may pass, and the end of each step looks again.
			if _, err := w.look(ctx); errors.Is(err, errReplaced) {
				cancel(err)
			}
		}
	})
	return ctx, func() {
		cancel(nil)
		looking.Wait()
	}
}

// explain returns what became of the engine, where that is behind an error.
func (w *watch) explain(ctx context.Context, err error) error {
	if w == nil {
		return err
	}
	_, gone := w.look(ctx)
	switch {
	case w.replaced != nil:
		return w.replaced
	case gone != nil && gone.Error() != err.Error():
		return fmt.Errorf("%w; %w", err, gone)
	}
	return err
}

func (w *watch) environment() v1alpha1.Environment {
	w.mu.Lock()
	defer w.mu.Unlock()
	engine := w.first.Report.Engine
	return v1alpha1.Environment{
		VLLMVersion: units.Clip(engine.Version, maxNameBytes), GPU: units.Clip(engine.Memory.GPU, maxNameBytes), GPUs: int32(w.first.GPUs),
		OtherRequests: new(w.otherRequests), OtherGPUMemory: quantity(w.otherGPUBytes),
	}
}

func waitFor(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return context.Cause(ctx)
}
