package engine

import (
	"errors"
	"fmt"
	"time"

	"catnap.dev/catnap/test/sim/gpu"
)

const defaultAwakeSize = 7202 * gpu.MiB

// parts is a set of the parts of memory that sleep manages, which vLLM calls tags.
type parts uint8

const (
	weights parts = 1 << iota
	kvCache
	everything = weights | kvCache
)

var partByTag = map[string]parts{"weights": weights, "kv_cache": kvCache}

func (c *core) weightsSize() int64 { return int64(*c.behaviour().WeightsMiB) * gpu.MiB }

// footprint is what the engine holds on a GPU of the given size with some parts unmapped.
func (c *core) footprint(total int64, unmapped parts) int64 {
	b := c.behaviour()
	size := defaultAwakeSize
	if b.AwakeMiB != nil {
		size = int64(*b.AwakeMiB) * gpu.MiB
	} else if c.opts.utilization > 0 && total > 0 {
		size = int64(float64(total/gpu.MiB)*c.opts.utilization) * gpu.MiB
	}
	if !c.opts.sleepMode {
		return size
	}
	pool := max(size-int64(*b.AsleepMiB)*gpu.MiB, 0)
	pooledWeights := min(c.weightsSize(), pool)
	if unmapped&weights != 0 && !c.traits.keepsWeights {
		size -= pooledWeights
	}
	if unmapped&kvCache != 0 {
		size -= pool - pooledWeights
	}
	return size
}

// remap books the footprint that goes with the unmapped parts. Nothing is rolled back on failure.
func (c *core) remap(unmapped parts) error {
	for _, device := range c.devices {
		m, err := device.Memory()
		if err == nil {
			size := c.footprint(m.Total, unmapped)
			if unmapped == 0 {
				size -= int64(c.behaviour().ActivationMiB) * gpu.MiB
			}
			err = device.Book(c.pid(), size)
		}
		if errors.Is(err, gpu.ErrOutOfMemory) {
			return fmt.Errorf("%w (%w)", raisef("RuntimeError", "CUDA Error: out of memory"), err)
		} else if err != nil {
			return err
		}
	}
	c.update(func(s *state) { s.unmapped = unmapped })
	return nil
}

// allocateActivations grows the engine to its whole footprint, or kills its core.
func (c *core) allocateActivations() {
	for _, device := range c.devices {
		m, err := device.Memory()
		if err == nil {
			err = device.Book(c.pid(), c.footprint(m.Total, 0))
		}
		if err != nil {
			c.die(raisef("torch.OutOfMemoryError", "CUDA out of memory. %v", err))
		}
	}
}

// readGPUs reads each worker's whole GPU. Without GPUs, it is as if each worker had one to itself.
func (c *core) readGPUs() ([]gpu.Memory, error) {
	readings := make([]gpu.Memory, c.opts.workers())
	for rank := range readings {
		if len(c.devices) == 0 {
			readings[rank].Used = c.footprint(0, c.snapshot().unmapped)
			continue
		}
		var err error
		if readings[rank], err = c.devices[rank].Memory(); err != nil {
			return nil, err
		}
	}
	return readings, nil
}

func (c *core) logMemoryf(rank int, format string, args ...any) {
	if c.behaviour().NoMemoryLogs {
		return
	}
	worker := c.log
	if c.opts.workers() > 1 {
		worker.process = fmt.Sprintf("Worker_TP%d", rank)
	}
	worker.infof(format, args...)
}

// load starts the model on its GPUs.
func (c *core) load() error {
	began := time.Now()
	c.loadExtension()
	if err := c.hold(c.life, PointStart, Event{}); err != nil {
		return err
	}
	if err := c.meetPeers(); err != nil {
		return err
	}
	before, err := c.claimGPUs()
	if err != nil {
		return err
	}
	if err := pause(c.life, *c.behaviour().StartDelay); err != nil {
		return err
	}
	if text := c.behaviour().StartError; text != "" {
		return parseException(text)
	}
	if text := c.behaviour().FollowerStartError; text != "" && c.opts.nodeRank > 0 {
		return parseException(text)
	}
	if text := c.behaviour().LeaderStartError; text != "" && c.opts.nodeRank == 0 {
		return parseException(text)
	}
	for rank := range c.opts.workers() {
		c.logMemoryf(rank, "Model loading took %s GiB memory and %.6f seconds", gib(c.weightsSize()), time.Since(began).Seconds())
	}
	if err := c.awaitPeers(); err != nil {
		return err
	}
	for rank, device := range c.devices {
		after, err := device.Memory()
		if err != nil {
			return err
		}
		if after.Free() > before[rank].Free() {
			return raisef("AssertionError", "Error in memory profiling. Initial free memory %s GiB, current free memory %s GiB.",
				gib(before[rank].Free()), gib(after.Free()))
		}
	}
	if err := c.remap(0); err != nil {
		return err
	}
	if peak := gib(int64(c.behaviour().ActivationMiB) * gpu.MiB); c.behaviour().ActivationMiB > 0 {
		c.logMemoryf(0, "Memory after warmup: %s GiB kept for transient activations (%s GiB allocated at peak, 0.0 GiB of torch reservation growth)", peak, peak)
	}
	return c.callFollowers(c.life, call{Method: methodStep})
}

// claimGPUs picks a GPU for each worker, checks that it has room, and returns its reading.
func (c *core) claimGPUs() ([]gpu.Memory, error) {
	visible, err := gpu.Visible()
	if err != nil || len(visible) == 0 {
		return nil, err
	}
	if len(visible) < c.opts.workers() {
		return nil, raisef("ValueError", "World size (%d) is larger than the number of available GPUs (%d) in this node.",
			c.opts.workers(), len(visible))
	}
	c.devices = visible[:c.opts.workers()]
	if err := c.meetDriver(); err != nil {
		return nil, err
	}
	readings, err := c.readGPUs()
	for rank, m := range readings {
		wanted := max(c.footprint(m.Total, 0), int64(float64(m.Total)*c.opts.utilization))
		if m.Free() < wanted {
			return nil, raisef("ValueError", "Free memory on device cuda:%d (%s/%s GiB) on startup is less than desired GPU memory utilization (%.2g, %s GiB). "+
				"Decrease GPU memory utilization or reduce GPU memory used by other processes.",
				rank, gib(m.Free()), gib(m.Total), float64(wanted)/float64(m.Total), gib(wanted))
		}
	}
	return readings, err
}
