package lifecycle

import (
	"time"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/rest"
)

// hostRAMPollInterval is how often a shortfall of host RAM is measured again. The operator sends
// no sleep while one is reported, so nothing else would clear it.
const hostRAMPollInterval = 10 * time.Second

// target returns the rest state that the pending sleep leads to.
func (m *Machine) target() rest.State {
	if m.sleep.Eviction != nil && m.sleep.Eviction.Stop {
		return rest.Stopped
	}
	return rest.ForLevel(m.sleep.Level)
}

// considerSleep takes up the pending sleep. A rest state that needs host RAM looks for it first.
func (s *step) considerSleep() {
	switch {
	case s.isRunning():
	case s.sleep == nil:
		if s.report.Engine.HostRAMShortfall != nil && s.reached(s.notBefore) {
			s.run(Op{Kind: CheckHostRAM}, readTimeout)
		}
	case s.target().Traits().KeepsWeights && s.report.CanRest(s.target()):
		s.run(Op{Kind: CheckHostRAM}, readTimeout)
	default:
		s.closeGate()
	}
}

func (s *step) hostRAMChecked(done Done) {
	s.notBefore = s.now.Add(hostRAMPollInterval)
	if differs(s.report.Engine.HostRAMShortfall, done.Shortfall) {
		s.editEngine().HostRAMShortfall = done.Shortfall
	}
	if s.sleep != nil {
		s.closeGate()
	}
}

// closeGate refuses a sleep that is not possible. An eviction goes ahead anyway, by stopping the engine.
func (s *step) closeGate() {
	target := s.target()
	lacksRAM := target.Traits().KeepsWeights && s.report.Engine.HostRAMShortfall != nil
	possible := target.IsSleep() && s.report.CanRest(target) && !lacksRAM
	switch eviction := s.sleep.Eviction; {
	case s.driverFault() != "":
		// The sleep is not acknowledged, so the operator asks again.
		s.sleep = nil
	case s.terminating, eviction == nil && !possible, eviction != nil && !s.config.Pooled:
		s.endSleepCommand()
	case eviction == nil:
		s.phase = closing
		s.emit(CloseGate{IfIdle: s.sleep.IfIdleFor > 0, IdleFor: s.sleep.IfIdleFor})
	default:
		s.sleep = new(*s.sleep)
		s.sleep.Eviction = new(*eviction)
		s.phase, s.sleep.Eviction.Stop = closing, !possible
		s.emit(CloseGate{IfIdle: eviction.IfIdle})
	}
}

// apply begins the drain. If the gate stayed open, it sends a report, which the operator waits for before it tries again.
func (e GateClosed) apply(s *step) {
	e.Load.apply(s)
	switch {
	case e.Closed:
		s.phase, s.engine.isSettled, s.engine.awakeSince = draining, false, s.report.Since
		// Each drain tries again for a baseline that is missing or outdated.
		s.engine.triedBaseline = s.engine.hasBaseline && !s.engine.adapters.changed
		s.pool.eviction = s.sleep.Eviction
		s.enter(control.Draining)
		return
	case s.sleep.Eviction != nil:
		s.emit(SendReport{When: Now})
	default:
		s.emit(SendReport{When: Soon})
	}
	s.phase, s.sleep = awake, nil
}

// drain empties the engine, gives the wake check something to compare with, and then takes a turn.
func (s *step) drain() {
	switch {
	case s.op.Kind == RecordBaseline:
	case s.isCalledOff():
		s.callOff()
	case s.mustDrain() > 0 || s.isRunning():
	case !s.engine.isSettled:
		s.engine.pause.isMeant = s.load.Running > 0
		s.run(Op{Kind: Settle, Pause: s.engine.pause.isMeant}, readTimeout)
	case s.target().IsSleep() && s.seemsStalled():
		// The last requests made no progress. A stuck core would hang the sleep, and keep the turn meanwhile.
		s.engine.isSettled = false
		s.confirm()
	case s.target().IsSleep() && !s.engine.triedBaseline && s.settings.Check != control.CheckNever && !s.engine.pause.isMeant:
		// Behind the closed gate, no other request disturbs the numbers.
		s.run(Op{Kind: RecordBaseline}, baselineTimeout)
	case s.ask(s.target().Traits().Enter, s.now):
		s.beginRest()
	}
}

// isCalledOff reports whether a drain should give way: to a wake, to SIGTERM, to the lack of an
// operator to give it a turn, to a hung driver or, if it is for idleness, to a request.
func (s *step) isCalledOff() bool {
	return s.wake.asked || s.terminating || s.operatorLost() || s.driverFault() != "" || s.sleep.IfIdleFor > 0 && s.load.Held > 0
}

// callOff returns to Awake as if the drain had never begun.
func (s *step) callOff() {
	if s.op.Kind == Settle {
		s.cancel()
	}
	s.withdraw()
	s.emit(OpenGate{})
	s.stayAwake()
	s.engine.pause.isMeant = false
	s.phase, s.pool.eviction = awake, nil
	s.report.State, s.report.Since = control.Awake, s.engine.awakeSince
}

// baselineRecorded has the engine settle again, since a probe that was given up on is aborted like any
// other request. An engine that cannot be checked is still worth putting to sleep.
func (s *step) baselineRecorded(done Done) {
	s.engine.triedBaseline, s.engine.isSettled = true, false
	// Without a new baseline, an earlier one stays in use.
	if done.HasBaseline {
		s.engine.hasBaseline, s.engine.adapters.changed = true, false
	}
	s.editEngine().Unchecked = ""
	if done.Err != nil {
		s.report.Engine.Unchecked = done.Err.Error()
	}
}

// sleepTimeout bounds the pending sleep. A stuck core hangs it while the neighbours wait, so a sleep that the
// engine has been through before gets only the time of a stall, and that of a cold start for moving the weights.
// The stall's share is at least readTimeout, since a sleep also reads the GPU and a slow driver is not the engine's fault.
func (m *Machine) sleepTimeout() time.Duration {
	isRepeated := m.target() == m.engine.wokeFrom || m.target() == m.engine.pause.provedIn
	if !isRepeated || m.settings.StallTimeout == 0 {
		return firstSleepTimeout
	}
	return min(max(m.settings.StallTimeout, readTimeout)+m.engine.coldStart, firstSleepTimeout)
}

func (s *step) beginRest() {
	if s.sleep.Eviction != nil {
		s.recordEviction(s.sleep.Eviction)
	}
	if !s.target().IsSleep() {
		s.giveUp(errEvicted)
		return
	}
	s.phase, s.engine.rest, s.engine.checkpoint = fallingAsleep, s.target(), checkpointState{}
	if s.engine.pause.isMeant {
		s.engine.pause.since = s.now
		s.emit(SetFlow{Flow: proxy.Paused})
	}
	s.run(Op{Kind: Sleep, Rest: s.engine.rest, Pause: s.engine.pause.isMeant}, s.turn.moveLimit)
}

func (s *step) slept(done Done) {
	s.phase, s.engine.sleptAt, s.editEngine().Memory = resting, s.now, done.Memory
	s.report.Engine.SleepBackend = done.Engine.SleepBackend
	s.ruleOut(done.Unsupported)
	if s.engine.hasSlept {
		s.pool.costs.Sleep = done.Took
	}
	s.engine.hasSlept, s.pool.hostRAM.HasCopy = true, done.HasHostCopy
	// A wake that came during the sleep call has had no chance yet.
	s.wake.at, s.notBefore = s.now, time.Time{}
	s.endSleepCommand()
	s.enter(control.Sleeping)
	s.record(control.Entry{Kind: control.Slept, Level: s.engine.rest.Level(), Took: done.Took, Memory: &done.Memory})
	s.observe(done.Before)
	s.endTurn(rest.MoveSleep, done.Reading)
}
