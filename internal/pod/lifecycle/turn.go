package lifecycle

import (
	"cmp"
	"strconv"
	"time"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/pod/gate"
	"catnap.dev/catnap/internal/pod/memory"
	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/rest"
)

// operatorTimeout is how long a pool member waits for an operator before it stops counting on
// one. It outlasts an election.
const operatorTimeout = 30 * time.Second

// turn is the right to move GPU memory, or the request for it. It has no move while there is neither.
type turn struct {
	// number is never used again, so neither is a grant.
	number  int
	move    rest.Move
	since   time.Time
	granted bool
	// moveLimit is the longest that the move may take.
	moveLimit time.Duration
	// awaitsHostRAMUntil is set while a start waits to hear whether its trial of a pause may copy the weights.
	awaitsHostRAMUntil time.Time
}

// limit adds to the move's own limit all else that can happen in its turn: a reading before it,
// a reading after it, and the stop of an engine that failed.
func (t turn) limit() time.Duration { return t.moveLimit + 2*readTimeout + stopTimeout }

// poolState is what a pool member reports besides its turn.
type poolState struct {
	footprint memory.Footprint
	readAt    time.Time
	// unmeasured is a move that ended while the driver hung, and pids the engine's processes after it.
	unmeasured rest.Move
	pids       []int
	eviction   *control.Eviction
	costs      control.Costs
	hostRAM    control.HostRAM
	// pauseFailure says how a pause went wrong. No later engine of this pod tries again.
	pauseFailure string
	blocked      control.Blocked
}

// ask asks for a turn, unless it has already, and reports whether the turn is granted. A granted
// turn also covers the stop that follows a failed move.
func (s *step) ask(move rest.Move, since time.Time) bool {
	if covered := s.turn.move == move || s.turn.granted && move == rest.MoveStop; !covered {
		s.turn = turn{number: s.turn.number, move: move, since: since, moveLimit: s.limitOf(move)}
		s.askAgain()
	}
	return s.turn.granted
}

// askAgain replaces the turn with a new request for the same move. A pod's own GPU grants it at once.
func (s *step) askAgain() {
	s.turn.number++
	s.turn.granted = !s.config.Pooled
}

func (s *step) limitOf(move rest.Move) time.Duration {
	switch move {
	case rest.MoveSleep:
		return s.sleepTimeout()
	case rest.MoveCheckpoint:
		return s.checkpointTimeout()
	case rest.MoveWake:
		limit := wakeTimeout(s.settings.HoldTimeout, s.engine.coldStart)
		if s.engine.checkpoint.isLocked {
			limit += s.checkpointTimeout()
		}
		return limit
	case rest.MoveStart:
		return cmp.Or(s.settings.StartTimeout, startTimeout)
	default:
		return 0
	}
}

// withdraw gives up a turn in which nothing has moved.
func (s *step) withdraw() { s.turn = turn{number: s.turn.number} }

// endTurn gives the turn back, with a reading from after its move.
func (s *step) endTurn(move rest.Move, after memory.Reading) {
	s.withdraw()
	s.pool.unmeasured, s.pool.pids = move, after.Tree.PIDs
	s.observe(after)
}

// observe takes a reading into the footprint. Outside a pool that stays empty, and so always has room.
func (s *step) observe(reading memory.Reading) {
	switch {
	case reading.DriverHung || !s.config.Pooled:
		return
	case s.pool.unmeasured != "":
		s.pool.footprint.Moved(s.pool.unmeasured, reading.Devices, s.pool.pids)
	default:
		s.pool.footprint.Observe(reading.Devices)
	}
	s.pool.readAt, s.pool.unmeasured = reading.At, ""
	s.observeNode(reading)
}

// apply takes in what others have done to the GPUs. A reading from during the pod's own move means nothing.
func (e GPUsRead) apply(s *step) {
	next := s.pool.footprint
	next.Observe(e.Devices)
	isNews := s.pool.unmeasured != "" || !next.Resembles(s.pool.footprint) || s.nodeHasChanged(e.Node)
	if isNews && !s.turn.granted && e.At.After(s.pool.readAt) {
		s.observe(memory.Reading(e))
	}
}

func (m *Machine) turnID() string { return m.config.ID + "-" + strconv.Itoa(m.turn.number) }

func (s *step) isAsking(id string) bool {
	return s.turn.move != "" && !s.turn.granted && s.turnID() == id
}

// operatorLost reports whether a pool member has been without an operator for too long to wait for a turn.
func (s *step) operatorLost() bool {
	return s.config.Pooled && !s.operatorLeftAt.IsZero() && s.reached(s.operatorLeftAt.Add(operatorTimeout))
}

func (s *step) obeyPool(command *control.PoolCommand) {
	switch {
	case !s.config.Pooled:
	case s.isAsking(command.Grant):
		s.turn.granted = true
	case command.GrantHostRAM == s.turnID() || command.RefuseHostRAM == s.turnID():
		s.answerHostRAM(command.RefuseHostRAM == "")
	case command.GrantHostRAM == s.hostRAMRequestID() || command.RefuseHostRAM == s.hostRAMRequestID():
		s.answerPreparation(command.RefuseHostRAM == "")
	case command.ReportIdle:
		s.emit(SendReport{When: OnceIdle})
	case command.FailWait != nil && s.isAsking(command.FailWait.Turn):
		s.emit(FailHeld{Error: proxy.Unavailable(command.FailWait.Message)})
		s.turn.since, s.demand = s.now, demand{}
		s.askAgain()
	case command.Blocked != nil:
		refusal := Refuse{Cause: gate.NeverFits}
		if s.pool.blocked = *command.Blocked; command.Blocked.Final {
			refusal.Error = proxy.ModelFailed(control.NeverFits + command.Blocked.Message).Decline()
		}
		s.emit(refusal)
		if command.Blocked.PutOff && s.phase == resting && !s.turn.granted {
			s.putOffStart()
		}
	}
}

// recordEviction puts an eviction in the journal, once it can no longer be cancelled.
func (s *step) recordEviction(eviction *control.Eviction) {
	s.pool.eviction = eviction
	how := "sleeps"
	switch {
	case s.phase == starting:
		how = "gives up its start"
	case s.phase == checkpointing:
		how = "is checkpointed"
	case eviction.Stop:
		how = "stops its engine"
	case s.engine.pause.isMeant:
		how = "pauses its answers and sleeps"
	}
	s.record(control.Entry{Kind: control.Evicted, Message: how + " to make room for the model " + eviction.Model})
}
