package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/instrument"
	"catnap.dev/catnap/internal/pod/engine"
	"catnap.dev/catnap/internal/pod/group"
	"catnap.dev/catnap/internal/pod/lifecycle"
	"catnap.dev/catnap/internal/pod/memory"
	"catnap.dev/catnap/internal/rest"
	"catnap.dev/catnap/internal/vllm"
)

const (
	queryTimeout        = 5 * time.Second
	startSampleInterval = 200 * time.Millisecond
	// logTimeout bounds the wait for the workers' lines about a sleep. Ray passes them on some time after they are written.
	logTimeout      = 250 * time.Millisecond
	logPollInterval = 10 * time.Millisecond
)

// executor carries out the life cycle's operations on one engine. They run one at a time, so its fields need no lock.
type executor struct {
	*supervisor
	engine *engine.Engine
	number int

	// isLaunched means that the engine was launched before its turn.
	isLaunched bool
	version    string
	// ruledOut is what unsupported gave after the start.
	ruledOut map[rest.State]string
	// weights is what a level 1 sleep copies to host RAM, by pod. It is nil if the workers cannot say.
	weights    []int64
	startPeaks instrument.Peaks
	baseline   vllm.Baseline
	// wakeNeeds is what the last sleep freed, by pod and GPU. It is nil once the engine has stopped.
	wakeNeeds []memory.Usage
	// sleptWith has the last sleep's figures.
	sleptWith control.Memory
	// hasHostCopy means that a sleep or its preparation has taken host RAM for the weights, which the engine keeps.
	hasHostCopy bool
	// unloaded are the names that adapters have given up.
	unloaded []string

	// lastEmpty is written by the goroutine that watches the engine's health.
	lastEmpty atomic.Pointer[emptyReading]
}

func newExecutor(s *supervisor, number int) *executor {
	e := &executor{supervisor: s, engine: s.host.NewEngine(), number: number}
	context.AfterFunc(e.engine.Ctx, func() {
		s.loop.post(lifecycle.EngineLost{Engine: number, Cause: context.Cause(e.engine.Ctx)})
	})
	return e
}

func (e *executor) do(ctx context.Context, op lifecycle.Op) (done lifecycle.Done) {
	switch op.Kind {
	case lifecycle.CheckRoom:
		if e.Pooled || e.wakeNeeds == nil {
			done.Reading = e.host.ReadGPUs()
		} else {
			all := e.engine.ReadAll(group.Totals)
			done.Reading, done.Shortfall = all[0], all.GPUShortfall(e.wakeNeeds)
		}
	case lifecycle.Gather:
		e.engine.Followers, done.Err = e.lobby.Gather(ctx, func(missing int) { e.loop.post(lifecycle.FollowersMissing(missing)) })
	case lifecycle.Fetch:
		done.Err = e.host.Fetch(ctx, func(fetch control.Fetch) { e.loop.post(lifecycle.Fetching(fetch)) })
	case lifecycle.Launch:
		began := time.Now()
		done.Err = e.engine.LaunchBeforeTurn(ctx)
		done.Took, e.isLaunched = time.Since(began), true
	case lifecycle.Start:
		if done.Took, done.Err = e.start(ctx); done.Err == nil && e.Pooled {
			done.Reading = e.readAfresh()[0]
			done.WeightsCopy = done.Reading.WeightsCopy(e.version, cmp.Or(e.weights...))
		}
	case lifecycle.ProvePause:
		done = e.provePause(ctx, op.Rest, e.launchWith(op.Served))
	case lifecycle.Describe:
		done = e.describe()
		go e.watch()
	case lifecycle.CheckHostRAM:
		if !e.hasHostCopy {
			done.Shortfall = e.engine.ReadAll(group.Whole).HostRAMShortfall(e.version, e.weights)
		}
	case lifecycle.Confirm:
		done.Err = e.confirm(ctx, op.Limit)
	case lifecycle.Settle:
		if op.Pause {
			done.Err = e.settle(ctx, e.hasEveryRequest)
		} else {
			done.Err = e.settle(ctx, e.isEmpty)
		}
	case lifecycle.RecordBaseline:
		baseline, err := e.engine.Client.RecordBaseline(ctx, e.launchWith(op.Served))
		if err != nil {
			e.log.Error(err, "Wakes cannot be fully checked")
			done.Err = errors.New(engine.Publishable(err.Error()))
		}
		if done.HasBaseline = !baseline.IsEmpty(); done.HasBaseline {
			e.baseline = baseline
		}
	case lifecycle.Sleep:
		done = e.sleep(ctx, op)
	case lifecycle.PrepareSleep:
		e.prepareSleep(ctx)
	case lifecycle.Checkpoint:
		done = e.checkpoint(ctx)
	case lifecycle.Restore:
		began := time.Now()
		done.Err = e.engine.Restore(ctx)
		done.Took = time.Since(began)
	case lifecycle.Wake:
		began := time.Now()
		done.Err = e.engine.Client.Wake(ctx, op.Rest)
		done.Took = time.Since(began)
	case lifecycle.Check:
		done.Err = e.check(ctx, op)
	case lifecycle.ReadGPUs:
		done.Reading = e.readSharedGPUs()
	case lifecycle.LoadAdapter:
		done = e.loadAdapter(ctx, op.Adapter)
	case lifecycle.UnloadAdapter:
		done.Err = e.unloadAdapter(ctx, op)
	case lifecycle.Stop:
		e.engine.Stop(op.Gently)
		log := e.engine.Log()
		done.Cause, done.Disturbed, done.Reading, e.wakeNeeds = e.engine.Explain(), log.StartWasDisturbed(), e.readSharedGPUs(), nil
	default:
		done.Err = fmt.Errorf("the operation %s is unknown", op.Kind)
	}
	done.HasHostCopy = e.hasHostCopy
	if sendsRequest := op.Kind == lifecycle.Confirm || op.Kind == lifecycle.RecordBaseline; sendsRequest && ctx.Err() != nil {
		e.gate.NoteAbandoned()
	}
	return done
}

// readSharedGPUs reads nothing outside a pool, where no arbiter needs the figures.
func (s *supervisor) readSharedGPUs() memory.Reading {
	if !s.Pooled {
		return memory.Reading{}
	}
	return s.host.ReadGPUs()
}

func (e *executor) start(ctx context.Context) (time.Duration, error) {
	began, begin := time.Now(), e.engine.Launch
	if e.isLaunched {
		begin = e.host.Launch.GrantTurn
	}
	if err := begin(); err != nil {
		return 0, err
	}
	sampler := memory.StartSampler(ctx, startSampleInterval, e.readAfresh)
	err := e.engine.AwaitHealth(ctx)
	took, peaks := time.Since(began), sampler.Stop()
	if err != nil {
		return 0, err
	}
	if e.startPeaks, err = e.withTorchPeaks(peaks); err != nil {
		e.log.Error(err, "PyTorch's peaks during the start are unknown")
	}
	ctx, cancel := context.WithTimeout(ctx, 2*queryTimeout)
	defer cancel()
	if e.version, err = e.engine.Client.Version(ctx); err != nil {
		e.log.Error(err, "The engine's version is unknown")
	}
	// The workers are asked before any request is let in, since they answer only between two steps.
	if e.host.Launch.SleepMode && e.engine.Log().HasExtension {
		if e.weights, err = e.engine.Client.WeightBytes(ctx, e.host.Launch); err != nil {
			e.log.Error(err, "The workers did not give the size of the weights")
		}
	}
	e.learnAPI(ctx)
	return took, nil
}

func (e *executor) describe() (done lifecycle.Done) {
	e.engine.FindProcesses()
	all := e.engine.ReadAll(group.Serving)
	done.Engine = control.Engine{Version: engine.Publishable(e.version), Memory: all.Awake(), SleepBackend: e.sleepBackend(all)}
	if !e.hasHostCopy {
		done.Engine.HostRAMShortfall = all.HostRAMShortfall(e.version, e.weights)
	}
	e.ruledOut = e.unsupported(e.version)
	done.Reading, done.Unsupported = all[0], e.ruledOut
	return done
}

func (e *executor) sleepBackend(all memory.Readings) control.SleepBackend {
	logs := make([]vllm.Log, len(all))
	for pod, reading := range all {
		logs[pod] = reading.Log
	}
	name, obstacle := e.host.Launch.BackendOf(logs...)
	return control.SleepBackend{Name: name, Obstacle: engine.Publishable(obstacle)}
}

// prepareSleep counts the RAM as taken even after an error, since a call that timed out may still be carried out.
func (e *executor) prepareSleep(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	e.hasHostCopy = true
	if err := e.engine.Client.PrepareSleep(ctx); err != nil {
		e.log.Error(err, "The first sleep may have to pin its host RAM")
	}
}

func (e *executor) sleep(ctx context.Context, op lifecycle.Op) (done lifecycle.Done) {
	state, sleep := op.Rest, e.engine.Client.Sleep
	if op.Pause {
		sleep = e.engine.Client.Pause
	}
	before, began := e.engine.ReadAll(group.BeforeSleep), time.Now()
	if done.Err = sleep(ctx, state); done.Err != nil {
		return done
	}
	done.Took = time.Since(began)
	e.hasHostCopy = state.Traits().KeepsWeights || e.hasHostCopy && !vllm.FreesHostCopy(e.version)

	after := e.engine.ReadAll(group.Whole)
	done.Before, done.Reading = before[0], after[0]
	// Where NVML did not see the sleep, the log is the only source.
	for deadline := time.Now().Add(logTimeout); ; after[0].Log = e.engine.Log() {
		done.Memory, e.wakeNeeds = after.Asleep(before)
		if e.wakeNeeds[0] != nil || after[0].LogIsWhole() || time.Now().After(deadline) || !engine.Wait(ctx, logPollInterval) {
			break
		}
	}
	e.sleptWith, done.Engine.SleepBackend = done.Memory, e.sleepBackend(after)
	done.Unsupported = withCheckpointShortfall(e.ruledOut, after[0].CheckpointShortfall(done.Memory))
	return done
}

// readAfresh also searches for new processes.
func (e *executor) readAfresh() memory.Readings {
	e.engine.FindProcesses()
	return e.engine.ReadAll(group.Whole)
}
