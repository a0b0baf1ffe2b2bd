package engine

import (
	"context"
	"os"
	"time"

	"github.com/go-logr/logr"

	"catnap.dev/catnap/internal/pod/gpu"
	"catnap.dev/catnap/internal/pod/group"
	"catnap.dev/catnap/internal/pod/memory"
	"catnap.dev/catnap/internal/pod/proc"
	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/vllm"
)

// Host is what a pod needs to run engines and to measure them, be it a leader or a follower.
type Host struct {
	Launch vllm.Launch
	Driver *gpu.Driver
	Stdout *SharedOutput

	memoryLimit int64
	log         logr.Logger
	reaper      *proc.Reaper
}

// NewHost makes this process the reaper of its descendants. memoryLimit is the container's, in bytes; 0 is unknown.
func NewHost(launch vllm.Launch, memoryLimit int64, log logr.Logger) (h *Host, err error) {
	h = &Host{Driver: gpu.NewDriver(log), Stdout: &SharedOutput{to: os.Stdout}, memoryLimit: memoryLimit, log: log}
	if h.Launch, err = launch.WithoutUnsupportedSleep().WithExtension(); err != nil {
		return nil, err
	}
	if h.reaper, err = proc.NewReaper(); err != nil {
		return nil, err
	}
	return h, nil
}

// NewEngine returns an engine that has no process yet.
func (h *Host) NewEngine() *Engine {
	e := &Engine{host: h, Client: vllm.NewClient(h.Launch.Socket)}
	e.Upstream = proxy.NewUpstream("the engine", "unix", h.Launch.Socket, vllm.IdleTimeout)
	e.Upstream.IsEngine, e.Tag = true, vllm.NewEngineTag()
	e.Ctx, e.GiveUp = context.WithCancelCause(context.Background())
	return e
}

// ReadGPUs reads the GPUs and the node's RAM, and not the engine. It takes the time first, so that a reading never seems later than a move that it missed.
func (h *Host) ReadGPUs() memory.Reading {
	reading := memory.Reading{At: time.Now(), Node: proc.ReadNodeRAM()}
	reading.Devices, reading.DriverHung = h.Driver.Devices()
	return reading
}

// FindProcesses searches for the engine's processes, which Read then measures. A search is too
// slow for the middle of a swap, when a neighbour's callers wait.
func (e *Engine) FindProcesses() {
	pids, err := proc.Descendants()
	if err != nil {
		e.host.log.Error(err, "The engine's processes are unknown")
	}
	e.pids.Store(&pids)
}

// Read measures the engine in this pod.
func (e *Engine) Read(purpose group.Purpose) memory.Reading {
	switch purpose {
	case group.Totals:
		devices, hung := e.host.Driver.Totals()
		return memory.Reading{Devices: devices, DriverHung: hung}
	case group.Serving:
		e.output.startServing()
	case group.BeforeSleep:
		e.output.forgetSleep()
	}
	reading := e.host.ReadGPUs()
	reading.Tree, reading.Log, reading.MemoryLimit = proc.Among(*e.pids.Load()), e.Log(), e.host.memoryLimit
	return reading
}

// ReadAll measures the engine in every pod of the replica.
func (e *Engine) ReadAll(purpose group.Purpose) memory.Readings {
	return append(memory.Readings{e.Read(purpose)}, e.Followers.Read(purpose)...)
}

// Log returns what the engine has logged so far.
func (e *Engine) Log() vllm.Log { return e.output.read() }
