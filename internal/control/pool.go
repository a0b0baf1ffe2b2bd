package control

import "time"

// Share is a pool member's part of its report. It holds all that a new leader needs to carry on.
type Share struct {
	// GPUs is empty without NVML.
	GPUs []GPU `json:"gpus,omitempty"`
	// ReadAt can be compared between the pods of one node.
	ReadAt time.Time `json:"readAt"`
	Turn   *Turn     `json:"turn,omitempty"`
	// Eviction lasts from its order until it is called off, or the engine comes back.
	Eviction *Eviction `json:"eviction,omitempty"`
	Verdict  Verdict   `json:"verdict,omitzero"`
}

// GPU is a reading of one GPU, in bytes. They are all absent where memory cannot be measured.
type GPU struct {
	UUID  string `json:"uuid"`
	Name  string `json:"name,omitempty"`
	Total int64  `json:"total,omitempty"`
	Used  int64  `json:"used,omitempty"`
	Free  int64  `json:"free,omitempty"`
	// Held is the engine's own use. Awake is the most that it has held, or with no engine what
	// a start may take. Asleep is what its last sleep left.
	Held   int64 `json:"held,omitempty"`
	Awake  int64 `json:"awake,omitempty"`
	Asleep int64 `json:"asleep,omitempty"`
}

// Move is a step that takes or frees GPU memory.
type Move string

// The moves.
const (
	MoveStart Move = "Start"
	MoveWake  Move = "Wake"
	MoveSleep Move = "Sleep"
	MoveStop  Move = "Stop"
)

// TakesMemory reports whether a move needs room.
func (m Move) TakesMemory() bool { return m == MoveStart || m == MoveWake }

// Turn asks for a pod's GPUs to stand still during a move. It is over once a report lacks it.
type Turn struct {
	// ID is never used again, so neither is a grant.
	ID        string        `json:"id"`
	Move      Move          `json:"move"`
	WaitedFor time.Duration `json:"waitedFor"`
	Granted   bool          `json:"granted,omitempty"`
}

// Eviction makes a Sleep one that requests do not call off.
type Eviction struct {
	// Turn and Model say who needs the room.
	Turn  string `json:"turn"`
	Model string `json:"model"`
	// Stop ends the engine, awake or asleep, in place of the sleep.
	Stop bool `json:"stop,omitempty"`
	// IfIdle has the supervisor ignore it if a request is running.
	IfIdle bool `json:"ifIdle,omitempty"`
}

// NeverFits comes before the message of a final verdict.
const NeverFits = "it can never fit on its GPU: "

// Verdict says why no eviction would make room for a member.
type Verdict struct {
	// Final means that waiting will not help, so requests are refused.
	Final   bool   `json:"final,omitempty"`
	Message string `json:"message,omitempty"`
}

// PoolCommand is a message to a pool's member. It sets one field.
type PoolCommand struct {
	// Grant is the ID of a turn.
	Grant   string     `json:"grant,omitempty"`
	Dismiss *Dismissal `json:"dismiss,omitempty"`
	Verdict *Verdict   `json:"verdict,omitempty"`
	// ReportIdle asks for one report, as soon as there is no request.
	ReportIdle bool `json:"reportIdle,omitempty"`
}

// Dismissal fails the requests that wait for a turn.
type Dismissal struct {
	Turn    string `json:"turn"`
	Message string `json:"message"`
}

// Verdict returns what keeps a pool's member from its GPU, if anything does.
func (r Report) Verdict() Verdict {
	if r.Share == nil {
		return Verdict{}
	}
	return r.Share.Verdict
}

// AwaitsTurn reports whether a pool's member is waiting to start or wake.
func (r Report) AwaitsTurn() bool {
	return r.Share != nil && r.Share.Turn != nil && !r.Share.Turn.Granted && r.Share.Turn.Move.TakesMemory()
}
