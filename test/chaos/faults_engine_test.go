//go:build chaos

package chaos

import (
	"slices"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"catnap.dev/catnap/api/v1alpha1"
	driver "catnap.dev/catnap/internal/pod/gpu"
	"catnap.dev/catnap/test/chaos/check"
	"catnap.dev/catnap/test/chaos/plan"
	"catnap.dev/catnap/test/sim/engine"
	"catnap.dev/catnap/test/sim/gpu"
)

// noticeLimit bounds the wait for a fault to take effect. It outlasts the supervisor's patience with a hung wake.
const noticeLimit = plan.HoldLimit

// engineFaults are those that spoil the sleep or the wake that they are aimed at.
var engineFaults = map[plan.Kind]func(*engine.Behaviour){
	plan.SleepError:     func(b *engine.Behaviour) { b.SleepFault = engine.FaultError },
	plan.SleepHang:      func(b *engine.Behaviour) { b.SleepFault = engine.FaultHang },
	plan.SleepCrash:     func(b *engine.Behaviour) { b.SleepFault = engine.FaultCrash },
	plan.WakeError:      func(b *engine.Behaviour) { b.WakeFault = engine.FaultError },
	plan.WakeHang:       func(b *engine.Behaviour) { b.WakeFault = engine.FaultHang },
	plan.WakeCrash:      func(b *engine.Behaviour) { b.WakeFault = engine.FaultCrash },
	plan.ReloadError:    func(b *engine.Behaviour) { b.ReloadFault = engine.FaultError },
	plan.ReloadHang:     func(b *engine.Behaviour) { b.ReloadFault = engine.FaultHang },
	plan.ReloadCrash:    func(b *engine.Behaviour) { b.ReloadFault = engine.FaultCrash },
	plan.Nonsense:       func(b *engine.Behaviour) { b.NonsenseAfterLevels = []int{1, 2} },
	plan.ResumeCrash:    func(b *engine.Behaviour) { b.CallerResumeFault = engine.FaultCrash },
	plan.ResumeNonsense: func(b *engine.Behaviour) { b.CallerResumeFault = engine.FaultNonsense },
	plan.LoseAdapters:   func(b *engine.Behaviour) { b.LoseAdapters = true },
}

// strikeEngine strikes only an engine that has served. One that never could start is a mistake
// in its spec, which Catnap tells callers of at once.
func (b *blow) strikeEngine() {
	served := b.engines.where(b.Model, func(e *run) bool { return e.hasServed() && (b.Pod == "" || e.Pod == b.Pod) })
	if len(served) == 0 {
		return
	}
	e := &served[b.Pick%len(served)]
	b.Pod = e.Pod
	switch b.Kind {
	case plan.FreezeEngine:
		b.freeze(func(signal syscall.Signal) error { return e.server.Signal(signal) })
	case plan.KillEngine:
		b.strikeNow()
		b.killEngine(e, false)
	case plan.KillEngineCore:
		b.strikeNow()
		b.killEngine(e, true)
	case plan.StuckCore:
		b.stickCore(e)
	case plan.HungDriver:
		b.hangDriver(e)
	case plan.CheckpointError, plan.CheckpointHang, plan.RestoreError, plan.RestoreHang:
		b.spoilDriverCall(e)
	default:
		b.misbehave(e)
	}
}

// killEngine counts an engine as dying until its server has gone, since that answers for a dead core.
func (b *blow) killEngine(e *run, onlyCore bool) {
	since, victim := time.Now(), e.server
	if onlyCore {
		victim = e.core
	}
	_ = victim.Kill() // It may have just ended.
	b.insist("a killed engine to go", e.isGone)
	b.Deaths = append(b.Deaths, e.death(since))
}

// stickCore stops an engine's core for good, while its server goes on answering /health. Only
// the supervisor can end that.
func (b *blow) stickCore(e *run) {
	if e.core.Signal(syscall.SIGSTOP) != nil {
		return
	}
	b.strikeNow()
	b.callers.Go(func() { b.probe(b.Model) })
	// If the engine's last caller left just now, it may be in its first sleep call, which is given 10 minutes.
	isInFirstSleepCall := func() bool {
		return len(b.engines.where(b.Model, func(r *run) bool { return r.PID == e.PID && r.isInFirstSleepCall() })) > 0
	}
	if !within(2*time.Minute, e.isGone) && (isInFirstSleepCall() || b.isDraining(e.Pod)) {
		b.t.Logf("The stuck %s was caught in its first sleep, and is killed", e.Engine)
		b.killEngine(e, false)
	}
	b.insist("a stuck engine to be replaced", e.isGone)
	b.Deaths = append(b.Deaths, e.death(b.Struck))
}

// deviceOf returns an engine's GPU. No model of the cast has two.
func (r *rig) deviceOf(e *run) gpu.Device {
	return gpu.Device{Dir: r.cluster.GPUDir, UUID: e.Events[0].GPUs}
}

func (r *rig) setDriverFaults(e *run, faults ...gpu.Fault) {
	if err := r.deviceOf(e).SetFaultsOf(e.corePID, faults...); err != nil {
		r.t.Error(err)
	}
}

// spoilDriverCall fails the checkpoint or the restore that the aim holds, or else leaves it hanging. The
// engine's end is no Death, since it excuses no failed request.
func (b *blow) spoilDriverCall(e *run) {
	if b.pod == "" {
		return
	}
	b.Struck = time.Now()
	if b.Kind == plan.CheckpointError || b.Kind == plan.RestoreError {
		b.setDriverFaults(e, gpu.CheckpointFails, gpu.RestoreFails)
	}
	b.insist("the supervisor to end an engine after a "+string(b.Kind), e.isGone)
	// The model's next fault replaces the pod only if status shows that it has given up checkpoints.
	within(aimLimit, func() bool {
		return meta.IsStatusConditionTrue(b.live(b.Model).Status.Conditions, v1alpha1.ConditionCheckpointUnavailable)
	})
}

// hangDriver blocks every NVML call on an engine's GPU, for longer than a supervisor waits for one.
func (b *blow) hangDriver(e *run) {
	device := b.deviceOf(e)
	if err := device.SetFaults(gpu.Hang); err != nil {
		b.t.Error(err)
	}
	b.strikeNow()
	time.Sleep(driver.Timeout + 3*time.Second + b.For)
	if err := device.SetFaults(); err != nil {
		b.t.Error(err)
	}
	// Gateways refuse by the status, which follows only once an operator leads.
	b.insist("the driver's recovery to show", func() bool {
		return !slices.ContainsFunc(b.cast, func(m plan.Model) bool {
			hung := meta.FindStatusCondition(b.live(m.Name).Status.Conditions, v1alpha1.ConditionHung)
			return hung != nil && hung.Reason == v1alpha1.ReasonDriverHung
		})
	})
	b.Hung = check.Span{From: b.Struck, To: time.Now().Add(aWhile)}
}

// misbehave turns one of the simulated engine's faults on, for all of the model's replicas, and off again.
func (b *blow) misbehave(e *run) {
	var sound engine.Behaviour
	turnOn := func(fault func(*engine.Behaviour)) {
		b.behave(b.Model, func(current *engine.Behaviour) {
			sound = *current
			sound.HoldAt = nil
			fault(current)
		})
	}
	turnOff := func() { b.behave(b.Model, func(current *engine.Behaviour) { *current = sound }) }
	all := b.engines.where(b.Model, (*run).hasServed)

	switch b.Kind {
	case plan.StartError, plan.StartHang:
		b.spoilRestart(e, turnOn)
		turnOff()
	case plan.StaleGauge, plan.SlowAborts:
		turnOn(func(fault *engine.Behaviour) {
			if fault.StaleRunningGauge = b.Kind == plan.StaleGauge; b.Kind == plan.SlowAborts {
				fault.AbortLag = engine.Delay(2 * time.Second)
			}
		})
		b.strikeNow()
		time.Sleep(b.For)
		turnOff()
	case plan.Unhealthy:
		since := time.Now()
		turnOn(func(fault *engine.Behaviour) { fault.Unhealthy = true })
		b.strikeNow()
		// The supervisor kills such an engine, under whatever it is running.
		for _, sick := range all {
			if within(noticeLimit, sick.isGone) {
				b.Deaths = append(b.Deaths, sick.death(since))
			}
		}
		turnOff()
	case plan.SleepHang:
		turnOn(engineFaults[b.Kind])
		b.strikeNow()
		b.released.Wait()
		time.Sleep(b.For)
		turnOff()
		// The supervisor would wait for 10 minutes, since a first sleep can take several.
		for _, hung := range b.engines.where(b.Model, (*run).hasServed) {
			b.killEngine(&hung, false)
		}
	default:
		turnOn(engineFaults[b.Kind])
		b.strikeNow()
		within(noticeLimit, e.isGone)
		turnOff()
	}
}

// spoilRestart kills an engine, and has the next one fail or hang while it loads. One that fails is
// held at its exit until the fault is off, since after three in a row callers are rightly refused.
func (b *blow) spoilRestart(e *run, turnOn func(func(*engine.Behaviour))) {
	b.Struck = time.Now()
	point, startError := engine.PointStart, ""
	if b.Kind == plan.StartError {
		point, startError = engine.PointExit, "RuntimeError: a simulated fault"
	}
	turnOn(func(fault *engine.Behaviour) {
		fault.HoldAt, fault.StartError = append(fault.HoldAt, point), startError
	})
	b.killEngine(e, false)
	within(noticeLimit, func() bool {
		return len(b.engines.where(b.Model, func(next *run) bool {
			return next.Events[0].Time.After(b.Struck) && slices.ContainsFunc(next.Events, func(event engine.Event) bool { return event.Point == point })
		})) > 0
	})
	time.Sleep(b.For)
}
