package supervisor

import (
	"context"
	"errors"
	"time"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/pod/engine"
	"catnap.dev/catnap/internal/pod/gate"
	"catnap.dev/catnap/internal/pod/lifecycle"
	"catnap.dev/catnap/internal/vllm"
)

const (
	// settleTimeout bounds the wait for vLLM's gauges to reach zero, since they can be absent, or stale for good.
	settleTimeout      = 5 * time.Second
	settlePollInterval = 25 * time.Millisecond
	// gaugeLag is how long the gauges can miss a request that vLLM is still reading or tokenizing.
	gaugeLag = 500 * time.Millisecond
)

// emptyReading is a scrape that showed no request in the engine, with the gate's count of admitted requests before it.
type emptyReading struct {
	admitted int64
	at       time.Time
}

// watch checks the engine's health until its end. It scrapes only during and after traffic, so that an idle model costs nothing.
func (e *executor) watch() {
	var scrapedAt gate.Load
	e.engine.WatchHealth(func() {
		load, _ := e.gate.Load()
		if load != scrapedAt || load.Running > 0 {
			at := time.Now()
			unfinished := e.scrape(e.engine.Ctx).Unfinished
			switch e.lacksGauges.Store(unfinished == nil); {
			case unfinished == nil:
			case *unfinished > 0:
				e.engineBusyAt.Store(at.UnixNano())
			case load.Running == 0:
				e.lastEmpty.Store(&emptyReading{admitted: load.Admitted, at: at})
			}
		}
		if load != scrapedAt {
			e.engine.FindProcesses()
		}
		scrapedAt = load
	})
}

// confirm asks an engine that seems to have stalled for a sign of life.
func (e *executor) confirm(ctx context.Context, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := e.engine.Client.ConfirmWorking(ctx, e.host.Launch.Names[0])
	// An engine that can be asked nothing gets the same time to make progress, which cancels this. An open WebSocket may ask for none.
	for errors.Is(err, vllm.ErrNoProbe) && engine.Wait(ctx, settlePollInterval) {
		if load, _ := e.gate.Load(); load.Running <= e.reader.Sockets.Count() {
			return nil
		}
	}
	if err == nil {
		return nil
	}
	e.log.Info("The engine gave no sign of life", "cause", err.Error())
	return err
}

// settle waits until vLLM's requests are those that the gate counts. It aborts a request some time
// after its caller has left, and takes one in some time after it was sent.
func (e *executor) settle(ctx context.Context, isSettled func(context.Context) bool) error {
	for deadline := time.Now().Add(settleTimeout); !isSettled(ctx) && engine.Wait(ctx, settlePollInterval); {
		// Stale gauges can be overruled, but a request that is still being sent would meet a sleeping engine.
		if sent, _ := e.gate.Sent(); sent && time.Now().After(deadline) {
			e.log.Info("The engine's gauges do not show the requests that they should; sleeping anyway")
			break
		}
	}
	// An engine that is dead already must not count against the sleep level.
	return e.engine.ConfirmAlive(ctx)
}

// isEmpty reports whether the engine has no request left.
func (e *executor) isEmpty(ctx context.Context) bool {
	// The clock comes first, because gauges that were read within the lag prove nothing.
	if e.gate.AbandonedWithin(gaugeLag) {
		return false
	}
	// A scrape is the dearest of Catnap's own steps in a swap, and an idle engine's last one still holds.
	load, _ := e.gate.Load()
	if last := e.lastEmpty.Load(); last != nil && last.admitted == load.Admitted && !e.gate.AbandonedWithin(time.Since(last.at)+gaugeLag) {
		return true
	}
	if unfinished := e.scrape(ctx).Unfinished; unfinished != nil {
		return *unfinished == 0
	}
	return !e.gate.AbandonedWithin(settleTimeout)
}

// scrape reads the engine's metrics, and passes them on to the life cycle. They are zero if it has none.
func (e *executor) scrape(ctx context.Context) vllm.Metrics {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	metrics, err := e.engine.Client.Metrics(ctx)
	if err != nil {
		e.log.V(1).Info("The engine's metrics are unknown", "cause", err.Error())
	}
	progress := lifecycle.Progress{Answers: e.answers.Load()}
	if metrics.Progress != nil {
		// An engine that has done nothing yet has 0, which here would mean unknown.
		progress.Tokens = *metrics.Progress + 1
	}
	e.loop.post(lifecycle.Scraped{Engine: e.number, Progress: progress, TTFT: toLatency(metrics.TTFT), E2E: toLatency(metrics.E2E)})
	return metrics
}

func toLatency(l vllm.Latency) control.Latency {
	return control.Latency{Count: l.Count, Total: time.Duration(l.Seconds * float64(time.Second))}
}
