package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/instrument"
	"catnap.dev/catnap/internal/units"
)

const (
	// watchInterval is long, since each check scrapes the engine's metrics.
	watchInterval = 5 * time.Second
	maxNameBytes  = 128

	journalTimeout = time.Minute
	journalPoll    = 10 * time.Millisecond
)

var errReplaced = errors.New("the engine was replaced during the run")

// watch checks that the engine is not replaced during a run, and records others' requests and GPU memory. It
// is nil for a server without a supervisor, and check, during and explain allow for that.
type watch struct {
	engine instrument.Engine
	first  instrument.Facts

	mu            sync.Mutex
	otherRequests int64
	otherGPUBytes *int64
	replaced      error
}

// factsIfServing returns the engine's facts, or nil if no engine serves yet. The warm-up may start one.
func factsIfServing(ctx context.Context, engine instrument.Engine) *instrument.Facts {
	if engine != nil {
		if facts, err := engine.Facts(ctx); err == nil {
			return &facts
		}
	}
	return nil
}

// newWatch starts to watch an engine. If there are facts from before the warm-up, it counts others' requests
// from then, since those requests may still be running.
func newWatch(ctx context.Context, engine instrument.Engine, beforeWarmUp *instrument.Facts) (*watch, error) {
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
	if beforeWarmUp != nil && beforeWarmUp.Report.ID == first.Report.ID {
		w.first.OtherRequests, w.otherRequests = beforeWarmUp.OtherRequests, first.OtherRequests-beforeWarmUp.OtherRequests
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

// check reads the engine's facts. It returns errReplaced if the engine is not the one that the run began with.
func (w *watch) check(ctx context.Context) (instrument.Facts, error) {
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

// replacement compares two reports, and says why the engine was replaced between them. It is nil for the same
// engine.
func replacement(first, now control.Report) error {
	if now.ID != first.ID {
		return fmt.Errorf("%w: its container restarted", errReplaced)
	}
	if now.Restarts == first.Restarts && now.Engine != nil {
		return nil
	}
	known := lastSeq(first)
	endings := []control.EntryKind{control.SleepFailed, control.WakeFailed, control.EngineFailed, control.Stopped}
	for _, entry := range now.Journal {
		if entry.Seq > known && slices.Contains(endings, entry.Kind) && entry.Message != "" {
			return fmt.Errorf("%w: %s", errReplaced, entry.Message)
		}
	}
	return errReplaced
}

// lastSeq returns the number of a journal's last entry, or 0.
func lastSeq(report control.Report) int64 {
	if len(report.Journal) == 0 {
		return 0
	}
	return report.Journal[len(report.Journal)-1].Seq
}

// awaitWake returns the first wake in the journal after an entry, and the facts that have it. The journal may lag
// the answer a little.
func (w *watch) awaitWake(ctx context.Context, after int64) (instrument.Facts, control.Entry, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, journalTimeout, errors.New("the engine answered, but its supervisor recorded no wake"))
	defer cancel()
	for {
		facts, err := w.check(ctx)
		if err != nil {
			return facts, control.Entry{}, cmp.Or(context.Cause(ctx), err)
		}
		for _, entry := range facts.Report.Journal {
			if entry.Seq > after && entry.Kind == control.Woke {
				return facts, entry, nil
			}
		}
		if err := waitFor(ctx, journalPoll); err != nil {
			return facts, control.Entry{}, err
		}
	}
}

// during returns a context that ends when the engine is replaced.
func (w *watch) during(ctx context.Context) (_ context.Context, stop func()) {
	if w == nil {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var checking sync.WaitGroup
	checking.Go(func() {
		for waitFor(ctx, watchInterval) == nil {
			// Other errors are ignored: they may be brief, and each step checks again at its end.
			if _, err := w.check(ctx); errors.Is(err, errReplaced) {
				cancel(err)
			}
		}
	})
	return ctx, func() {
		cancel(nil)
		checking.Wait()
	}
}

// explain improves a run's error with what happened to the engine, if it was replaced or cannot be reached.
func (w *watch) explain(ctx context.Context, err error) error {
	if w == nil {
		return err
	}
	_, gone := w.check(ctx)
	switch {
	case w.replaced != nil:
		return w.replaced
	case gone != nil && !strings.HasSuffix(err.Error(), gone.Error()):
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
