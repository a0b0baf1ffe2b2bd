package supervisor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/vllm"
)

const (
	// vLLM aborts a request some time after its caller has left, and its gauges can be stale
	// for good, so the wait for them to reach zero is bounded.
	settleTimeout      = 5 * time.Second
	settlePollInterval = 25 * time.Millisecond
	// The first level 1 sleep pins host RAM for all the weights, which can take minutes.
	sleepTimeout = 10 * time.Minute
	// The log's lines are written before the sleep call returns, and only need reading.
	logTimeout = 250 * time.Millisecond
)

var errCalledOff = errors.New("the sleep was called off")

// awaitSleepOrder returns once it has closed the gate for a sleep.
func (c *cycle) awaitSleepOrder() (control.Command, error) {
	for {
		select {
		case <-c.engine.ctx.Done():
			return control.Command{}, context.Cause(c.engine.ctx)
		case order := <-c.orders:
			switch {
			case c.isRepeat(order):
			case order.Sleep == nil:
				if order.Wake != nil && order.Wake.Request != "" {
					c.gate.restartIdleClock()
				}
				c.handled(order)
			case !c.maySleep(order.Sleep.Level):
				c.handled(order)
			case order.Sleep.IfIdleFor == 0:
				c.gate.close(c.engine)
				return order, nil
			case c.gate.closeIfIdle(order.Sleep.IfIdleFor):
				return order, nil
			}
		}
	}
}

func (c *cycle) maySleep(level int) bool {
	// Any other level drops the weights for good on some releases.
	if !c.Launch.SleepMode || c.isStopping() || level != 1 && level != 2 {
		return false
	}
	if level == 1 {
		shortfall := c.hostRAMShortfall(c.takeReading())
		c.record.updateEngine(func(e *control.Engine) { e.HostRAMShortfall = shortfall })
		return shortfall == nil
	}
	return true
}

// hostRAMShortfall looks ahead, because the kernel's answer to too little memory would be to
// kill the whole container.
func (c *cycle) hostRAMShortfall(now reading) *control.Shortfall {
	needed := now.tree.ResidentBytes + vllm.HostRAMForLevel1(now.log.WeightBytes)
	if c.hasHostCopy || c.MemoryLimit == 0 || needed <= c.MemoryLimit {
		return nil
	}
	return &control.Shortfall{Needed: needed, Available: c.MemoryLimit}
}

// sleep runs behind a closed gate. If the sleep is called off, it opens the gate again.
func (c *cycle) sleep(order *control.Sleep) (asleep bool, err error) {
	awakeSince := c.record.snapshot().Since
	c.record.enter(control.Draining)
	if err := c.prepare(order); errors.Is(err, errCalledOff) {
		c.gate.open(c.engine)
		c.record.resume(awakeSince)
		return false, nil
	} else if err != nil {
		return false, err
	}

	c.engine.output.forgetSleep()
	before := c.takeReading()
	c.level = order.Level
	began := time.Now()
	err = c.within(sleepTimeout, func(ctx context.Context) error { return c.engine.client.Sleep(ctx, c.level) })
	if err != nil {
		return false, fmt.Errorf("the sleep at level %d failed: %w", c.level, err)
	}
	c.sleptAt = time.Now()
	c.hasHostCopy = c.hasHostCopy || c.level == 1

	memory := c.measureSleep(before)
	entry := control.Entry{Kind: control.Slept, Level: c.level, Took: c.sleptAt.Sub(began), Memory: &memory}
	c.log.Info("The engine sleeps", "sleepLevel", c.level, "took", entry.Took.String())
	c.dropOrders()
	c.record.update(func(r *control.Report) { r.State, r.Engine.Memory = control.Sleeping, memory }, entry)
	return true, nil
}

// prepare leaves the engine with no request, and the check with something to compare.
func (c *cycle) prepare(order *control.Sleep) error {
	if err := c.drain(); err != nil {
		return err
	}
	if err := c.settle(order); err != nil {
		return err
	}
	if err := c.recordAnswers(); err != nil {
		return err
	}
	if c.isWanted(order) {
		return errCalledOff
	}
	return nil
}

// isWanted reports whether a request has come that a sleep for idleness should give way to.
func (c *cycle) isWanted(order *control.Sleep) bool {
	return order.IfIdleFor > 0 && c.gate.counts().held > 0
}

func (c *cycle) drain() error {
	for c.gate.counts().running > 0 {
		select {
		case <-c.engine.ctx.Done():
			return context.Cause(c.engine.ctx)
		case <-c.stopping:
			return errCalledOff
		case order := <-c.orders:
			if order.Wake != nil && !c.isRepeat(order) {
				return errCalledOff
			}
		case <-c.gate.changed:
		}
	}
	return nil
}

func (c *cycle) settle(order *control.Sleep) error {
	for deadline := time.Now().Add(settleTimeout); c.scrape().Unfinished > 0; {
		if c.isWanted(order) {
			return errCalledOff
		}
		if time.Now().After(deadline) {
			c.log.Info("The engine still counts requests that have ended; taking its gauges for stale")
			break
		}
		if !pause(c.engine.ctx, settlePollInterval) {
			return context.Cause(c.engine.ctx)
		}
	}
	return nil
}

func (c *cycle) measureSleep(before reading) control.Memory {
	after := c.takeReading()
	memory, needs := sleepMemory(before, after)
	for deadline := time.Now().Add(logTimeout); needs == nil && !after.logIsWhole() && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
		after.log = c.engine.output.read()
		memory, needs = sleepMemory(before, after)
	}
	c.wakeNeeds = needs
	return memory
}

// within bounds calls that can hang while the engine reports health.
func (c *cycle) within(limit time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(c.engine.ctx, limit)
	defer cancel()
	err := call(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("it did not finish within %s", limit.Round(time.Second))
	}
	return err
}
