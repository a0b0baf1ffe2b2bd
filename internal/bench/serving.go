package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/openai"
	"catnap.dev/catnap/internal/units"
)

const (
	// Limits on the requests in flight. Without them, a long run at rate inf would use up all RAM and sockets.
	maxInFlight      = 4096
	maxInFlightBytes = 256 << 20
	spareFiles       = 64

	// maxLowRate is the highest rate at which GOMAXPROCS is lowered. Above it, sending alone may need several
	// processors.
	maxLowRate = 100

	// The run gets a warning if the 99th percentile of lateness is above both a fixed time and a share of the
	// mean gap.
	lateAfter      = 10 * time.Millisecond
	lateShareOfGap = 0.05
)

func (r *runner) servingSuite(ctx context.Context) error {
	r.begin("warming up for serving", 1)
	work, err := r.loadWorkload(ctx)
	if err != nil {
		return err
	}
	// The warm-up's error is ignored. The same failure will show in the first rate's result, with a count and
	// a cause.
	_, _ = r.client.Complete(ctx, work.pass()(0))
	r.progress.advance()
	for _, rate := range r.Spec.Serving.Rates {
		if err := r.serveAt(ctx, rate.String(), work); err != nil {
			return err
		}
	}
	return nil
}

func (r *runner) serveAt(ctx context.Context, name string, work workload) error {
	suite, label := r.Spec.Serving, name+"/s"
	if name == "inf" {
		label = name
	}
	r.begin("serving at "+label, int(suite.Requests))
	rate, rateErr := ParseRate(name)
	burstiness, burstinessErr := ParseRate(suite.Burstiness.String())
	if err := errors.Join(rateErr, burstinessErr); err != nil {
		return err
	}
	t := &tally{goodput: suite.Goodput, embeds: work.features.route == v1alpha1.RouteEmbeddings}
	g := generator{client: r.client, request: work.pass(), tally: t, onSend: func(int) {}, onEnd: r.progress.advance}
	g.slots, g.capped = slotsFor(suite.MaxConcurrency, work.requestBytes, openFileLimit())
	if rate <= maxLowRate {
		limited := limitProcessors()
		defer limited.restore()
		g.onSend = limited.fit
	}
	took, err := g.run(ctx, arrivals(r.Seed, int(suite.Requests), rate, burstiness))
	if err != nil {
		return err
	}
	result := t.result(name, took)
	if result.Completed == 0 {
		r.result.Serving = append(r.result.Serving, result)
		return fmt.Errorf("every request failed: %s", result.Failures[0].Cause)
	}
	if _, err := r.watch.check(ctx); err != nil {
		return err
	}
	r.result.Serving = append(r.result.Serving, result)

	late := result.Lateness.P99.Duration
	switch {
	case g.waited && !g.capped:
		r.warn(fmt.Sprintf("At %s the generator reached its own limit of %d requests in flight. The rest waited, which is in lateness and in no latency.", label, g.slots))
	case !math.IsInf(rate, 1) && late > lateAfter && late.Seconds() > lateShareOfGap/rate:
		r.warn(fmt.Sprintf("At %s the generator fell behind its schedule, by %s at the 99th percentile. Give it more CPU.", label, units.RoundDuration(late)))
	}
	if t.input.got.unknown || t.output.got.unknown {
		r.warn("The server did not give every answer's usage, so the figures that need it are absent.")
	}
	r.warn(t.warnings(label, work.exact, work.features.templateTokens)...)
	return nil
}

// slotsFor returns how many requests may be in flight, and whether that is the user's own cap.
func slotsFor(maxConcurrency *int32, requestBytes, openFiles int) (slots int, capped bool) {
	// A new connection may be dialled just as an old one comes free, so each slot can hold two.
	room := max(min(maxInFlightBytes/max(requestBytes, 1), (openFiles-spareFiles)/2), 1)
	if maxConcurrency == nil {
		return min(maxInFlight, room), false
	}
	return min(int(*maxConcurrency), room), int(*maxConcurrency) <= room
}

func openFileLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// completer sends one request, and times its answer.
type completer interface {
	Complete(context.Context, openai.Request) (openai.Completion, error)
}

// generator sends each request when it is due, without waiting for earlier answers.
type generator struct {
	client  completer
	request func(i int) openai.Request
	tally   *tally
	onSend  func(inFlight int)
	onEnd   func()
	slots   int
	// capped means that slots is the user's maxConcurrency, so a wait for a slot does not count as lateness.
	capped bool
	// waited is set once a request has had to wait for a slot.
	waited bool
}

// run sends a request at each offset. It returns the time from the start until the end of the last answer.
func (g *generator) run(ctx context.Context, offsets []time.Duration) (time.Duration, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var (
		inFlight  sync.WaitGroup
		silent    atomic.Bool
		slotFreed time.Time
	)
	slots := make(chan struct{}, g.slots)
	start := time.Now()
	for i, offset := range offsets {
		due := start.Add(offset)
		if waitFor(ctx, time.Until(due)) != nil {
			break
		}
		full := len(slots) == cap(slots)
		slots <- struct{}{}
		if g.waited = g.waited || full; full && g.capped {
			slotFreed = time.Now()
		}
		if due.Before(slotFreed) {
			due = slotFreed
		}
		// Stop once a request has timed out on a silent server, since every further request would wait as
		// long.
		if silent.Load() {
			cancel(openai.ErrSilent)
			break
		}
		g.onSend(len(slots))
		inFlight.Go(func() {
			defer func() { <-slots }()
			request := g.request(i)
			completion, err := g.client.Complete(ctx, request)
			if ctx.Err() != nil {
				return
			}
			if errors.Is(err, openai.ErrSilent) {
				silent.Store(true)
			}
			g.tally.add(request, completion, completion.Sent.Sub(due), err)
			g.onEnd()
		})
	}
	inFlight.Wait()
	return g.tally.lastEnd.Sub(start), context.Cause(ctx)
}
