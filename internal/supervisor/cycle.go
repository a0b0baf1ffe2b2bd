package supervisor

import (
	"context"
	"time"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/vllm"
)

const queryTimeout = 5 * time.Second

// cycle takes one engine from awake to asleep and back, until it fails or the pod stops.
type cycle struct {
	*supervisor
	engine *engine
	check  wakeCheck

	// level is that of the sleep in progress, from its call until its wake has succeeded.
	level   int
	sleptAt time.Time
	// wakeNeeds is what that sleep freed, by GPU.
	wakeNeeds usage
	// hasHostCopy means that level 1 has taken its host RAM, which it keeps.
	hasHostCopy bool
}

// run returns the journal entry that says how the engine ended.
func (c *cycle) run() control.Entry {
	c.begin()
	for {
		order, err := c.awaitSleepOrder()
		if err != nil {
			return c.ending(control.EngineFailed, err)
		}
		asleep, err := c.sleep(order.Sleep)
		c.handled(order)
		if err != nil && c.level == 0 {
			return c.ending(control.EngineFailed, err)
		}
		if err != nil {
			return c.ending(control.SleepFailed, err)
		}
		if !asleep {
			continue
		}
		if order, err = c.awaitWake(); err != nil {
			return c.ending(control.EngineFailed, err)
		}
		if err := c.wake(); err != nil {
			return c.ending(control.WakeFailed, err)
		}
		c.handled(order)
	}
}

func (c *cycle) ending(kind control.EntryKind, err error) control.Entry {
	c.engine.giveUp(err)
	entry := control.Entry{Kind: kind, Level: c.level, Message: context.Cause(c.engine.ctx).Error()}
	if !c.sleptAt.IsZero() {
		entry.SleptFor = time.Since(c.sleptAt)
	}
	return entry
}

// begin lets requests in first, and measures afterwards.
func (c *cycle) begin() {
	c.dropOrders()
	c.current.Store(c.engine)
	c.gate.refuse(engineFailing, nil)
	c.gate.restartIdleClock()
	c.gate.open(c.engine)
	c.ready.Store(true)

	ctx, cancel := context.WithTimeout(c.engine.ctx, queryTimeout)
	defer cancel()
	version, err := c.engine.client.Version(ctx)
	if err != nil {
		c.log.Error(err, "The engine's version is unknown")
	}
	now := c.takeReading()
	c.engine.output.startServing()
	facts := &control.Engine{
		Version: publishable(version, nil), ReadyAt: time.Now(), ColdStart: c.engine.coldStart,
		Memory:           awakeMemory(now),
		HostRAMShortfall: c.hostRAMShortfall(now),
	}
	c.log.Info("The engine serves", "version", version, "coldStart", facts.ColdStart.String())
	c.record.update(func(r *control.Report) { r.State, r.Failure, r.Engine = control.Awake, "", facts },
		control.Entry{Kind: control.Started, Took: facts.ColdStart})

	var scrapedAt gateCounts
	go c.engine.watchHealth(func() {
		// Scrape only when there is news, so that an idle model costs nothing.
		if counts := c.gate.counts(); counts != scrapedAt {
			scrapedAt = counts
			c.scrape()
		}
	})
}

// scrape publishes the engine's own figures. They are zero if it has none.
func (c *cycle) scrape() vllm.Metrics {
	ctx, cancel := context.WithTimeout(c.engine.ctx, queryTimeout)
	defer cancel()
	metrics, err := c.engine.client.Metrics(ctx)
	if err != nil {
		c.log.V(1).Info("The engine's metrics are unknown", "cause", err.Error())
		return metrics
	}
	if c.engine.ctx.Err() == nil {
		c.record.updateEngine(func(e *control.Engine) { e.TTFT, e.E2E = toLatency(metrics.TTFT), toLatency(metrics.E2E) })
	}
	return metrics
}

func toLatency(l vllm.Latency) control.Latency {
	return control.Latency{Count: l.Count, Total: time.Duration(l.Seconds * float64(time.Second))}
}

// handled notes that a request by hand has been acted on.
func (c *cycle) handled(order control.Command) {
	if order.Sleep != nil && order.Sleep.Request != "" {
		c.record.update(func(r *control.Report) { r.HandledSleep = order.Sleep.Request })
	}
	if order.Wake != nil && order.Wake.Request != "" {
		c.record.update(func(r *control.Report) { r.HandledWake = order.Wake.Request })
	}
}

// isRepeat reports whether an order is a request by hand that has been acted on.
func (c *cycle) isRepeat(order control.Command) bool {
	report := c.record.snapshot()
	return order.Sleep != nil && order.Sleep.Request != "" && order.Sleep.Request == report.HandledSleep ||
		order.Wake != nil && order.Wake.Request != "" && order.Wake.Request == report.HandledWake
}

// dropOrders forgets what was ordered for a state that has passed.
func (c *cycle) dropOrders() {
	for len(c.orders) > 0 {
		<-c.orders
	}
}
