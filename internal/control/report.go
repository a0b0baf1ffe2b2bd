package control

import (
	"fmt"
	"slices"
	"time"

	"catnap.dev/catnap/internal/rest"
	"catnap.dev/catnap/internal/units"
)

// State is where an engine is in its life.
type State string

// The states.
const (
	Starting State = "Starting"
	Awake    State = "Awake"
	// Draining lasts from the closing of the gate until the sleep call returns.
	Draining State = "Draining"
	Sleeping State = "Sleeping"
	Waking   State = "Waking"
	// Unloaded is a pool's member with no engine: that was stopped to make room, or its start is put off. Its next request starts one.
	Unloaded State = "Unloaded"
	// Failed means that starts keep failing. The supervisor still tries.
	Failed State = "Failed"
)

// Report is a supervisor's state. Decisions use its durations, which need no shared clock.
type Report struct {
	// ID is new for each supervisor process.
	ID             string `json:"id"`
	SettingsSerial int64  `json:"settingsSerial"`

	State    State         `json:"state"`
	Since    time.Time     `json:"since"`
	StateFor time.Duration `json:"stateFor"`

	// Requests are running or held. While there are any, IdleFor is 0.
	Requests int           `json:"requests"`
	IdleFor  time.Duration `json:"idleFor"`

	Traffic Traffic `json:"traffic"`

	Restarts int `json:"restarts,omitempty"`
	// Failure says why the last engine ended, until the next one serves.
	Failure string `json:"failure,omitempty"`
	// Engine is nil while no engine serves, as each start is measured afresh.
	Engine *Engine `json:"engine,omitempty"`

	// API is nil from a supervisor that does not report one.
	API *API `json:"api,omitempty"`

	// Fetch is set while weights are fetched, and after a fetch that failed, until its start has ended.
	Fetch *Fetch `json:"fetch,omitempty"`
	// Launching means that a pool member's engine runs ahead of its turn, and does not need its GPU yet.
	Launching bool `json:"launching,omitempty"`

	// MissingFollowers counts the pods that a group's leader waits for, before it starts the engine.
	MissingFollowers int `json:"missingFollowers,omitempty"`

	// Supports lists the rest states that the engine can enter. Read it through CanRest.
	Supports []rest.State `json:"supports,omitempty"`
	// Unsupported gives the reason for each rest state that the engine's flags, its node or a failed checkpoint rule out.
	Unsupported map[rest.State]string `json:"unsupported,omitempty"`

	// CheckpointFailed means that a checkpoint or a restore went wrong in this pod, which is why Unsupported lists rest.Checkpointed.
	CheckpointFailed bool `json:"checkpointFailed,omitempty"`

	// Hang is set from the moment that something stops answering, until it answers again or a new engine serves.
	Hang *Hang `json:"hang,omitempty"`

	// Adapters are those of the settings. It is empty if the engine has its adapters on its command line.
	Adapters []AdapterReport `json:"adapters,omitempty"`

	// StoresResponses means that the pod needs Settings.Siblings. Only the pod can see all of its environment.
	StoresResponses bool `json:"storesResponses,omitempty"`

	// Pool is nil outside a pool.
	Pool *PoolReport `json:"share,omitempty"`

	HandledSleep string `json:"handledSleep,omitempty"`
	HandledWake  string `json:"handledWake,omitempty"`

	// Journal holds the latest entries, oldest first.
	Journal []Entry `json:"journal,omitempty"`
}

// Engine is what is known of one run of vLLM.
type Engine struct {
	Version   string        `json:"version,omitempty"`
	ReadyAt   time.Time     `json:"readyAt"`
	ColdStart time.Duration `json:"coldStart"`
	Memory    Memory        `json:"memory"`
	TTFT      Latency       `json:"ttft,omitzero"`
	E2E       Latency       `json:"e2e,omitzero"`

	SleepBackend SleepBackend `json:"sleepBackend,omitzero"`
	// Checkpointed lasts from the end of a checkpoint to the end of its restore. The state is Sleeping, or Waking.
	Checkpointed bool `json:"checkpointed,omitempty"`

	// HostRAMShortfall rules out level 1.
	HostRAMShortfall *Shortfall `json:"hostRAMShortfall,omitempty"`
	// GPUShortfall holds up a wake.
	GPUShortfall *Shortfall `json:"gpuShortfall,omitempty"`
	// Unchecked says why wakes cannot be checked.
	Unchecked string `json:"unchecked,omitempty"`
}

// SleepBackend is the code inside vLLM that carries out its sleeps.
type SleepBackend struct {
	// Name is one of vllm's Backend constants. It is empty for an engine without sleep mode.
	Name string `json:"name,omitempty"`
	// Obstacle says why that is not Catnap's backend, although the spec asks for it.
	Obstacle string `json:"obstacle,omitempty"`
}

// Hang is a part of a pod that has stopped answering.
type Hang struct {
	Part Part `json:"part"`
	// Message is a clause such as "the GPU's driver has not answered for 30s". It does not name the node.
	Message string `json:"message"`
}

// Part is something that can hang.
type Part string

// The parts.
const (
	// PartEngine is vLLM. The supervisor replaces it.
	PartEngine Part = "Engine"
	// PartDriver is the GPU's driver, which only the node's owner can mend. A process that outlives SIGKILL counts as this.
	PartDriver Part = "Driver"
)

// Latency sums up a number of requests.
type Latency struct {
	Count int64         `json:"count"`
	Total time.Duration `json:"total"`
}

// Shortfall is a lack of memory, in bytes.
type Shortfall struct {
	Needed    int64 `json:"needed"`
	Available int64 `json:"available"`
}

// Source says how GPU memory was measured.
type Source string

// The sources, as the API defines them.
const (
	SourceNVMLProcess Source = "NVMLProcess"
	SourceNVMLDevice  Source = "NVMLDevice"
	SourceEngineLog   Source = "EngineLog"
)

// Memory is in bytes, summed over the replica's pods and GPUs. What is unknown is nil.
type Memory struct {
	MeasuredAt time.Time `json:"measuredAt"`
	GPU        string    `json:"gpu,omitempty"`
	Source     Source    `json:"source,omitempty"`
	Total      *int64    `json:"total,omitempty"`
	Awake      *int64    `json:"awake,omitempty"`
	Sleeping   *int64    `json:"sleeping,omitempty"`
	Weights    *int64    `json:"weights,omitempty"`
	HostRAM    *int64    `json:"hostRAM,omitempty"`
}

// Freed returns what the last sleep freed, or nil.
func (m Memory) Freed() *int64 {
	if m.Awake == nil || m.Sleeping == nil {
		return nil
	}
	return new(max(*m.Awake-*m.Sleeping, 0))
}

// EntryKind says what happened.
type EntryKind string

// The kinds of entry.
const (
	Started EntryKind = "Started"
	Slept   EntryKind = "Slept"
	Woke    EntryKind = "Woke"
	// Checkpointed has the time that the checkpoint took, and the memory after it.
	Checkpointed EntryKind = "Checkpointed"
	// SleepFailed and WakeFailed end the engine, and count against their level.
	SleepFailed  EntryKind = "SleepFailed"
	WakeFailed   EntryKind = "WakeFailed"
	EngineFailed EntryKind = "EngineFailed"
	Stopped      EntryKind = "Stopped"
	// Evicted comes before the sleep, the checkpoint or the stop that makes room for a neighbour.
	Evicted EntryKind = "Evicted"
)

// Entry is something that happened once, which the operator counts once.
type Entry struct {
	// Seq counts from 1 within a Report.ID.
	Seq   int64     `json:"seq"`
	Kind  EntryKind `json:"kind"`
	Level int       `json:"level,omitempty"`
	// Took is the length of the start, the sleep call, the checkpoint or the wake calls.
	Took time.Duration `json:"took,omitempty"`
	// RestoreTook is set on a wake that began with a restore. Took leaves it out.
	RestoreTook time.Duration `json:"restoreTook,omitempty"`
	// AddedHostRAM is what a checkpoint was measured to add to the engine's resident memory; 0 is unknown.
	AddedHostRAM int64 `json:"addedHostRAM,omitempty"`
	// SleptFor is set on the entry that ends a sleep.
	SleptFor time.Duration `json:"sleptFor,omitempty"`
	// CallerWait is how long the first caller of a wake was held.
	CallerWait time.Duration `json:"callerWait,omitempty"`
	Memory     *Memory       `json:"memory,omitempty"`
	Message    string        `json:"message,omitempty"`
}

// Aged returns the report as it stands a while after it was made.
func (r Report) Aged(by time.Duration) Report {
	r.StateFor += by
	if r.Requests == 0 {
		r.IdleFor += by
	}
	if r.Traffic.OldestFor > 0 {
		r.Traffic.OldestFor += by
	}
	if r.Pool != nil && r.Pool.Turn != nil {
		pool, turn := *r.Pool, *r.Pool.Turn
		turn.WaitedFor += by
		r.Pool, pool.Turn = &pool, &turn
	}
	return r
}

// CanRest reports whether the engine can enter a rest state. A report that lists none means levels
// 1 and 2 and a stop, so a state that is added later is never asked of a pod that predates it.
func (r Report) CanRest(state rest.State) bool {
	if len(r.Supports) == 0 {
		return state == rest.Offloaded || state == rest.Discarded || state == rest.Stopped
	}
	return slices.Contains(r.Supports, state)
}

// DriverHung reports whether the GPU's driver does not answer.
func (r Report) DriverHung() bool { return r.Hang != nil && r.Hang.Part == PartDriver }

// Explain says what a request to this pod would be waiting for.
func (r Report) Explain() string {
	switch {
	case r.DriverHung():
		return r.Hang.Message
	case r.Blocked().Final:
		return NeverFits + r.Blocked().Message
	case r.State == Failed:
		return r.Failure
	case r.Fetch.Left() > 0 || r.Fetch != nil && r.Fetch.Problem == "" && r.Failure == "":
		return r.Fetch.Explain()
	case r.Blocked().PutOff:
		return "its start is put off, and a request starts it: " + r.Blocked().Message
	case r.Blocked().Message != "":
		return "it waits for memory: " + r.Blocked().Message
	case r.Failure != "":
		return "the engine is restarting, because " + r.Failure
	case r.MissingFollowers > 0:
		return fmt.Sprintf("it waits for %d of its followers to run and to reach its port %d", r.MissingFollowers, Port)
	case r.Fetch != nil && !r.AwaitsTurn():
		return r.Fetch.Explain() + ", so the engine is starting and tries by itself"
	case r.Launching:
		return "the engine is starting, and needs no GPU yet"
	case r.AwaitsTurn():
		return "it waits for its turn on a shared GPU"
	case r.Pool != nil && r.Pool.Turn != nil && r.Pool.Turn.Move == rest.MoveCheckpoint:
		return "the engine is being checkpointed, and wakes after that"
	case r.State == Unloaded && r.Pool != nil && r.Pool.StartPutOff:
		return "its start is put off, and a request starts it"
	case r.State == Unloaded:
		return "its engine was stopped to make room on a shared GPU, and the next request starts it"
	case r.State == Starting:
		return "the engine is starting"
	case r.Engine != nil && r.Engine.GPUShortfall != nil:
		short := r.Engine.GPUShortfall
		return fmt.Sprintf("waking needs %s of GPU memory, and %s is free", units.Bytes(short.Needed), units.Bytes(short.Available))
	case r.Pool != nil && r.Pool.Pause.Resuming:
		return "the engine is waking, and computes its paused requests' contexts again"
	case r.State == Waking && r.Engine != nil && r.Engine.Checkpointed:
		return "the GPU's driver is restoring the engine from its checkpoint"
	case r.State == Draining:
		return "the engine is finishing its requests and falling asleep"
	case r.State == Awake:
		return "the engine has only just stopped or woken"
	}
	return "the engine is waking"
}
