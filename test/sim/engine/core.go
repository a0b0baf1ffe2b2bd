package engine

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"catnap.dev/catnap/test/sim/gpu"
)

// coreTitle is the name under which the program starts itself as the engine core.
const coreTitle = "VLLM::EngineCore"

var errEngineDead = raisef("vllm.v1.engine.exceptions.EngineDeadError",
	"EngineCore encountered an issue. See stack trace (above) for the root cause.")

// core is vLLM's engine core. Its logic runs in the server's process. The child
// process is there for what an outsider can see: it owns the GPU memory, it
// outlives a killed server, and its death is the engine's.
type core struct {
	*harness
	opts     options
	version  string
	traits   traits
	log      logger
	devices  []gpu.Device
	metrics  *metrics
	adapters adapterList
	// peers are a leader's followers, or a follower's leader.
	peers []*peer

	process *os.Process
	started time.Time
	stopped atomic.Bool // by a signal
	reaped  chan struct{}
	// exitCode is the child's once it is reaped, and as in Python negative for a signal.
	exitCode int
	// life ends when the core dies or the server is told to stop.
	life context.Context
	end  context.CancelCauseFunc

	// turn is held for a whole sleep, wake or reload: the core does one at a time.
	turn sync.Mutex

	mu      sync.Mutex
	state   state
	jobs    map[*job]struct{}
	changed chan struct{} // closed and replaced on each update
}

// state is what sleeping and waking change.
type state struct {
	// asleep is what vLLM believes to be asleep, and unmapped is what really is.
	// A sleep that fails leaves them at odds.
	asleep, unmapped parts
	level            int
	// sleepCalls counts the sleep calls that have arrived and not yet returned.
	sleepCalls int
	busy       bool
	paused     bool
	// resuming means that kept requests' contexts are being computed again, and sleeps counts the sleeps that would undo that.
	resuming bool
	sleeps   int
	// wakeFailed makes every later wake fail too.
	wakeFailed bool
	// reloadDue is set by a level 2 sleep, even in a version that keeps the weights.
	reloadDue bool
	// selfCheckpointed means that vLLM's checkpoint executor has checkpointed the workers.
	selfCheckpointed bool
	// wakes counts the wakes that were completed.
	wakes int
	// The rest decides what answers are worth.
	weightsLost, spoiled, adaptersLost, hasWoken bool
}

func (s state) fullyAwake() bool {
	return s.sleepCalls == 0 && !s.paused && s.asleep|s.unmapped == 0
}

// runCore is the child process.
func runCore(terminated context.Context, h *harness) {
	const readyPipe = 3
	_ = syscall.Close(readyPipe)
	<-terminated.Done()
	devices, _ := gpu.Visible() // Without them there is no CUDA work to block in.
	// The server may have been signalled too, and the memory must stay while it is held.
	for h.holds(PointExit, Event{}) || isLocked(devices, os.Getpid()) {
		_ = pause(context.Background(), Duration(holdPollInterval))
	}
}

// spawnCore returns once the child handles signals, which it tells by closing a pipe.
func spawnCore() (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	child := &exec.Cmd{Path: self, Args: []string{coreTitle}, Stdout: os.Stdout, Stderr: os.Stderr, ExtraFiles: []*os.File{theirs}}
	err = errors.Join(child.Start(), theirs.Close())
	_, _ = ours.Read(make([]byte, 1))
	return child, errors.Join(err, ours.Close())
}

func startCore(opts options, h *harness) (*core, error) {
	c := &core{
		harness: h, opts: opts, version: h.behaviour().Version, metrics: newMetrics(), started: time.Now(),
		reaped: make(chan struct{}), jobs: map[*job]struct{}{}, changed: make(chan struct{}),
	}
	c.adapters.all = opts.adapters
	var err error
	if c.traits, err = traitsOf(c.version); err != nil {
		return nil, err
	}
	child, err := spawnCore()
	if err != nil {
		return nil, err
	}
	c.process = child.Process
	c.log = logger{process: "EngineCore", pid: c.pid()}
	c.life, c.end = context.WithCancelCause(context.Background())
	go c.watchStops()
	go func() {
		_ = child.Wait()
		c.exitCode = child.ProcessState.ExitCode()
		if status := child.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
			c.exitCode = -int(status.Signal())
		}
		c.end(raisef("RuntimeError", "Engine core proc EngineCore died unexpectedly (%v)", child.ProcessState))
		close(c.reaped)
	}()
	return c, nil
}

func (c *core) pid() int { return c.process.Pid }

// crash kills the core as a GPU fault would.
func (c *core) crash() {
	c.die(raisef("torch.AcceleratorError", "CUDA error: an illegal memory access was encountered"))
}

func (c *core) die(cause error) {
	c.end(cause)
	_ = c.process.Kill() // it may be dead already
}

func (c *core) stop() {
	_ = c.hold(context.Background(), PointExit, Event{})
	if errors.Is(context.Cause(c.life), errTerminated) {
		_ = c.awaitCUDA(context.Background(), "a graceful shutdown") // The context has no end.
	}
	_ = c.process.Kill() // it may be dead already
	<-c.reaped
	for _, device := range c.devices {
		_ = device.Release(c.pid()) // tidiness only: a dead process holds nothing
	}
}

func (c *core) snapshot() state {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state
}

func (c *core) update(change func(*state)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.state)
	close(c.changed)
	c.changed = make(chan struct{})
}

// await returns the first state in which ready holds. It calls ready under the lock.
func (c *core) await(ctx context.Context, ready func(state) bool) (state, error) {
	for {
		c.mu.Lock()
		s, changed := c.state, c.changed
		done := ready(s)
		c.mu.Unlock()
		if done {
			return s, context.Cause(ctx)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return s, context.Cause(ctx)
		}
	}
}

// exclusively runs an operation while the core does nothing else. The operation
// goes on even if its caller hangs up.
func (c *core) exclusively(operation func() error) error {
	c.turn.Lock()
	defer c.turn.Unlock()
	if c.awaitLoop(c.life) != nil || c.life.Err() != nil {
		return errEngineDead
	}
	c.update(func(s *state) { s.busy = true })
	defer c.update(func(s *state) { s.busy = false })
	err := operation()
	if err != nil && c.life.Err() != nil {
		return errEngineDead
	}
	return err
}
