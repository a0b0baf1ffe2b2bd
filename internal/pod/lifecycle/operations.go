package lifecycle

import (
	"fmt"
	"time"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/pod/memory"
	"catnap.dev/catnap/internal/rest"
	"catnap.dev/catnap/internal/vllm"
)

// OpKind names a piece of slow work. One runs at a time.
type OpKind string

// The operations, each with the fields of Done that it fills in.
const (
	// CheckRoom reads the GPUs before a start or a wake: Reading, and outside a pool, Shortfall.
	CheckRoom OpKind = "CheckRoom"
	// Gather waits for the replica's other pods. It is the one operation with no deadline: like the wait
	// for a turn, it depends on others, holds nothing, and says in reports what it waits for.
	Gather OpKind = "Gather"
	// Fetch downloads the weights. Its failure ends nothing.
	Fetch OpKind = "Fetch"
	// Launch runs an engine ahead of its turn, until it needs its GPU: Took.
	Launch OpKind = "Launch"
	// Start launches the engine or lets it go on, and waits until it is healthy: Took, and in a pool, Reading and WeightsCopy.
	Start OpKind = "Start"
	// ProvePause tries out a pause in Op.Rest, on a request of the supervisor's own: HasBaseline, Took
	// (that of the wake), and Cause if the engine cannot pause. It fails if the attempt broke the engine.
	ProvePause OpKind = "ProvePause"
	// Describe measures an engine that has just started: Engine, Unsupported and Reading.
	Describe OpKind = "Describe"
	// CheckHostRAM looks for room for a copy of the weights: Shortfall.
	CheckHostRAM OpKind = "CheckHostRAM"
	// Confirm asks the engine's core for a sign of life.
	Confirm OpKind = "Confirm"
	// Settle waits until the engine itself counts no request. It fails if the engine is dead.
	Settle OpKind = "Settle"
	// RecordBaseline asks the engine what later checks compare with: HasBaseline.
	RecordBaseline OpKind = "RecordBaseline"
	// PrepareSleep has the engine begin to pin host RAM for its weights. It cannot fail, since the first sleep does what is left.
	PrepareSleep OpKind = "PrepareSleep"
	// Sleep enters Op.Rest: Took, Memory, Before, Reading, Unsupported and Engine.SleepBackend.
	Sleep OpKind = "Sleep"
	// Checkpoint has the driver move a sleeping engine's contexts to host RAM: Took, Memory, AddedHostRAM, Before and Reading.
	Checkpoint OpKind = "Checkpoint"
	// Restore undoes that: Took.
	Restore OpKind = "Restore"
	// Wake leaves Op.Rest: Took.
	Wake OpKind = "Wake"
	// Check compares the engine's answers with the baseline. With Op.Pause it also waits for the resumed
	// requests' first new tokens, and with Op.Unchecked it does only that.
	Check OpKind = "Check"
	// ReadGPUs takes the reading that ends a pool member's wake: Reading.
	ReadGPUs OpKind = "ReadGPUs"
	// LoadAdapter loads Op.Adapter: Took, and Cause if the engine refuses it. It fails if the attempt broke the engine.
	LoadAdapter OpKind = "LoadAdapter"
	// UnloadAdapter frees the name of Op.Adapter.
	UnloadAdapter OpKind = "UnloadAdapter"
	// Stop ends the engine's processes: Cause, Disturbed and Reading.
	Stop OpKind = "Stop"
)

const (
	// startTimeout applies where no pool sets one. It leaves time for a download that vLLM makes itself.
	startTimeout = 2 * time.Hour
	// readTimeout is for operations that only read. It outlasts the limits of the calls that they make.
	readTimeout = time.Minute
	stopTimeout = 2 * time.Minute
	// firstSleepTimeout is long, because the first level 1 sleep pins host RAM for all the weights.
	firstSleepTimeout = 10 * time.Minute
	baselineTimeout   = 2 * time.Minute
	minWakeTimeout    = 10 * time.Second
)

// Op is one operation.
type Op struct {
	ID   int
	Kind OpKind
	Rest rest.State
	// Limit is how long the machine waits for Done.
	Limit time.Duration
	// Gently has a Stop try SIGTERM first.
	Gently bool
	// Pause means that requests stay in the engine: through a Settle and a Sleep, and ahead of a Check.
	Pause bool
	// Depth is that of a Check.
	Depth     vllm.Depth
	Unchecked bool
	// Adapter is the one to load or unload. Served are those that were loaded in place and are still wanted.
	Adapter control.Adapter
	Served  []control.Adapter
}

// Done is the event for the end of the operation with this ID.
type Done struct {
	ID  int
	Err error

	Took            time.Duration
	Before, Reading memory.Reading
	Memory          control.Memory
	Engine          control.Engine
	Unsupported     map[rest.State]string
	Shortfall       *control.Shortfall
	HasBaseline     bool
	// WeightsCopy is the host RAM that a sleep which keeps the weights adds. HasHostCopy, which every
	// operation fills in, means that the engine holds it.
	WeightsCopy  int64
	HasHostCopy  bool
	AddedHostRAM int64
	// Cause says why the engine ended or, after ProvePause, why it cannot pause. Disturbed means that a neighbour's move spoiled its start.
	Cause     string
	Disturbed bool
}

// runningOp has no Kind while nothing runs. Its ID stays, so that the next one is new.
type runningOp struct {
	Op
	deadline time.Time
}

// wakeTimeout leaves held requests half of their time for a restart, but does not give up on a
// wake before a restart would have been quicker.
func wakeTimeout(holdTimeout, coldStart time.Duration) time.Duration {
	return max(holdTimeout/2, coldStart, minWakeTimeout)
}

// run begins an operation, in place of any that is running.
func (s *step) run(op Op, limit time.Duration) {
	s.cancel()
	op.ID, op.Limit, op.Served = s.op.ID+1, limit, s.servedAdapters()
	if s.op = (runningOp{Op: op}); limit > 0 {
		s.op.deadline = s.now.Add(limit)
	}
	s.emit(Run{Op: op})
}

func (s *step) cancel() {
	if s.isRunning() {
		if s.op.Kind == Fetch {
			s.report.Fetch = nil
		}
		s.op = runningOp{Op: Op{ID: s.op.ID}}
		s.emit(Cancel{})
	}
}

func (s *step) isRunning() bool { return s.op.Kind != "" }

// enforceDeadline makes an operation that is overdue fail. It does not wait for the operation to agree.
func (s *step) enforceDeadline() {
	switch overdue := s.op; {
	case overdue.deadline.IsZero() || s.now.Before(overdue.deadline):
	case overdue.Kind == Stop:
		// No new engine can start beside this one, so the Stop runs on. The neighbours need not wait for it.
		s.op.deadline, s.engine.outlivesKill = time.Time{}, true
		s.withdraw()
	default:
		s.cancel()
		s.finish(overdue, Done{Err: hangError(fmt.Sprintf("%s did not finish within %s", subjectOf(overdue.Kind), overdue.Limit.Round(time.Second)))})
	}
}

// subjectOf names an operation in a message. The message of a failed move has named it already.
func subjectOf(kind OpKind) string {
	switch kind {
	case Sleep, Wake, Check, Checkpoint, Restore, Fetch, LoadAdapter:
		return "it"
	case UnloadAdapter:
		return "unloading an adapter"
	case Launch, Start:
		return "the engine's start"
	case ProvePause:
		return "trying out a pause"
	case RecordBaseline:
		return "the first probe"
	default:
		return "measuring the engine"
	}
}

func (done Done) apply(s *step) {
	if op := s.op; s.isRunning() && done.ID == op.ID {
		s.op = runningOp{Op: Op{ID: op.ID}}
		s.finish(op, done)
	}
}

func (s *step) finish(op runningOp, done Done) {
	if judgesOwnError := op.Kind == RecordBaseline || op.Kind == Confirm || op.Kind == CheckRoom || op.Kind == PrepareSleep || op.Kind == Fetch; done.Err != nil && !judgesOwnError {
		s.giveUp(done.Err)
		return
	}
	switch op.Kind {
	case CheckRoom:
		s.roomChecked(done)
	case Fetch:
		s.fetched(done)
	case Launch:
		s.launched(done)
	case Gather:
		s.run(Op{Kind: Start}, s.turn.moveLimit)
	case Start:
		s.started(op, done)
	case ProvePause:
		s.pauseProved(op, done)
	case Describe:
		s.described(done)
	case CheckHostRAM:
		s.hostRAMChecked(done)
	case Confirm:
		s.confirmed(done)
	case Settle:
		s.engine.isSettled = true
	case RecordBaseline:
		s.baselineRecorded(done)
	case Sleep:
		s.slept(done)
	case PrepareSleep:
	case Checkpoint:
		s.checkpointed(done)
	case Restore:
		s.restored(op, done)
	case Wake:
		s.woke(op, done)
	case Check:
		s.engine.passedFullCheck = s.engine.passedFullCheck || op.Rest.Traits().KeepsWeights && !op.Unchecked
		s.serveAfterWake()
	case ReadGPUs:
		s.wakeMeasured(done)
	case LoadAdapter, UnloadAdapter:
		s.adapterChanged(op, done)
	case Stop:
		s.stopped(done)
	}
}
