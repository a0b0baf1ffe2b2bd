package engine

import (
	"fmt"
	"slices"
	"time"
)

// Behaviour is how an engine acts. Its zero value is a sound engine of the
// newest version. Sizes and delays are pointers so that zero can be asked for.
type Behaviour struct {
	// Version is the vLLM release to imitate, read at start. The default is [DefaultVersion].
	Version string `json:"version,omitempty"`

	// AwakeMiB is what the engine holds on each GPU when awake. The default is
	// the share that --gpu-memory-utilization names, or else 7202.
	AwakeMiB *int `json:"awakeMiB,omitempty"`
	// ActivationMiB is the part of that which the engine takes only for a request with an X-Request-Id, and
	// then keeps until it sleeps. The engine dies if there is no room for it.
	ActivationMiB int `json:"activationMiB,omitempty"`
	// AsleepMiB is what a sleeper keeps on each GPU. The default is 1930.
	AsleepMiB *int `json:"asleepMiB,omitempty"`
	// WeightsMiB is the size of the weights on each GPU. The default is 940.
	WeightsMiB *int `json:"weightsMiB,omitempty"`

	StartDelay      *Duration `json:"startDelay,omitempty"`      // default 200ms
	SleepDelay      *Duration `json:"sleepDelay,omitempty"`      // default 100ms
	WakeDelay       *Duration `json:"wakeDelay,omitempty"`       // default 100ms, half for each tag
	ReloadDelay     *Duration `json:"reloadDelay,omitempty"`     // default 100ms
	FirstTokenDelay *Duration `json:"firstTokenDelay,omitempty"` // default 20ms
	TokenDelay      *Duration `json:"tokenDelay,omitempty"`      // default 2ms
	// PromptTokenDelay is the prefill's time for each token of a prompt, before FirstTokenDelay.
	// A long prompt then yields no token for a while, though the engine is at work.
	PromptTokenDelay *Duration `json:"promptTokenDelay,omitempty"`
	// ResumeDelay is how long a wake's kept requests take to compute their contexts again. Later requests wait for that too.
	ResumeDelay *Duration `json:"resumeDelay,omitempty"` // default 20ms
	// AbortLag is how long a request runs on after its client has left.
	AbortLag *Duration `json:"abortLag,omitempty"`

	// LeaderStartError is StartError for the node of rank 0, and FollowerStartError for the others.
	LeaderStartError   string `json:"leaderStartError,omitempty"`
	FollowerStartError string `json:"followerStartError,omitempty"`
	// StartError fails the start with this root cause, such as "ValueError: no such model".
	StartError  string `json:"startError,omitempty"`
	SleepFault  Fault  `json:"sleepFault,omitempty"`
	WakeFault   Fault  `json:"wakeFault,omitempty"`
	ReloadFault Fault  `json:"reloadFault,omitempty"`
	// ResumeFault hits each wake that resumes requests, the trial's too. FaultError ends those requests with an error.
	ResumeFault Fault `json:"resumeFault,omitempty"`
	// CallerResumeFault is a ResumeFault that spares the trial.
	CallerResumeFault Fault `json:"callerResumeFault,omitempty"`
	// InTrial lets a start's trial of a pause meet the other faults, HoldAt and the delays of
	// tokens, and makes its wake count as one.
	InTrial bool `json:"inTrial,omitempty"`
	// NonsenseAfterLevels lists the sleep levels from which even a correct wake
	// spoils every answer and embedding, until the engine is restarted.
	NonsenseAfterLevels []int `json:"nonsenseAfterLevels,omitempty"`
	// NonsenseFromWake spoils every answer and embedding from that wake of an engine on, at any
	// level. The first wake is 1.
	NonsenseFromWake int `json:"nonsenseFromWake,omitempty"`
	// LoseAdapters makes adapters answer as the base model once the engine has woken.
	LoseAdapters bool `json:"loseAdapters,omitempty"`
	// AdaptersOnDisk makes a load read the adapter's folder, which WriteAdapter fills. The adapter then answers with that folder's name.
	AdaptersOnDisk bool `json:"adaptersOnDisk,omitempty"`
	// FatalAdapter names an adapter whose load kills the engine core.
	FatalAdapter string `json:"fatalAdapter,omitempty"`
	// Noise is the most that chance adds to or takes from each log probability
	// and each component of an embedding. A GPU's is about 0.001.
	Noise float64 `json:"noise,omitempty"`
	// NearTie gives the third token a close rival, which wins once the engine
	// has woken. The answer then goes another way, and is as good.
	NearTie bool `json:"nearTie,omitempty"`
	// StaleRunningGauge makes the metrics show one running request too many.
	StaleRunningGauge bool `json:"staleRunningGauge,omitempty"`
	// NoMemoryLogs leaves out the log lines that give sizes.
	NoMemoryLogs bool `json:"noMemoryLogs,omitempty"`
	// StuckCore stops the core's loop in each engine that started before this time, so time.Now()
	// hits the running engine and spares the next. /health answers 200, the metrics stand still,
	// requests, sleeps and wakes hang, and /health_generate times out. SIGSTOP to the core does the same.
	StuckCore time.Time `json:"stuckCore,omitzero"`
	// DieAfterWake kills the core of an engine that has woken, on the first request that has an
	// X-Request-Id or a prompt of more than 16 tokens. A wake check has neither.
	DieAfterWake bool `json:"dieAfterWake,omitempty"`
	// Unhealthy makes /health answer 503 while the process lives on.
	Unhealthy bool `json:"unhealthy,omitempty"`

	// HoldAt blocks the engine at each of these points for as long as it is listed.
	HoldAt []Point `json:"holdAt,omitempty"`
	// HoldOnlyWithRequestID lets requests without an X-Request-Id pass the token points.
	HoldOnlyWithRequestID bool `json:"holdOnlyWithRequestID,omitempty"`
}

// DefaultVersion is the version that an engine reports unless told otherwise.
const DefaultVersion = "0.35.0+simulated"

// Fault is a way in which a sleep, wake or reload goes wrong.
type Fault string

const (
	// FaultError answers 500 and stays healthy. A failed sleep has freed the
	// memory without recording it; a failed wake keeps what it took, for good.
	FaultError Fault = "error"
	// FaultHang never answers, and stays healthy.
	FaultHang Fault = "hang"
	// FaultCrash kills the engine core. A sleep answers 200 first.
	FaultCrash Fault = "crash"
	// FaultNonsense is for resuming only. It spoils every answer from then on, until the engine is restarted.
	FaultNonsense Fault = "nonsense"
)

// Point is a place where an engine can be held.
type Point string

// Each point comes before the work that it names. A wake call passes PointWake,
// and then the point of each part that it wakes.
const (
	PointStart       Point = "start"
	PointSleep       Point = "sleep"
	PointWake        Point = "wake"
	PointWakeWeights Point = "wake-weights"
	PointReload      Point = "reload"
	PointWakeKVCache Point = "wake-kv-cache"
	PointResume      Point = "resume"
	PointFirstToken  Point = "first-token"
	PointSecondToken Point = "second-token"
	PointLoadAdapter Point = "load-adapter"
	PointExit        Point = "exit"
)

var points = []Point{
	PointStart, PointSleep, PointWake, PointWakeWeights, PointReload,
	PointWakeKVCache, PointResume, PointFirstToken, PointSecondToken, PointLoadAdapter, PointExit,
}

// Duration is a [time.Duration] that JSON spells as "100ms".
type Duration time.Duration

// Delay returns d in the form that [Behaviour] takes.
func Delay(d time.Duration) *Duration { return new(Duration(d)) }

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// defaults leaves only AwakeMiB unset, since that depends on the command line.
func defaults() *Behaviour {
	return &Behaviour{
		Version:         DefaultVersion,
		AsleepMiB:       new(1930),
		WeightsMiB:      new(940),
		StartDelay:      Delay(200 * time.Millisecond),
		SleepDelay:      Delay(100 * time.Millisecond),
		WakeDelay:       Delay(100 * time.Millisecond),
		ReloadDelay:     Delay(100 * time.Millisecond),
		FirstTokenDelay: Delay(20 * time.Millisecond),
		TokenDelay:      Delay(2 * time.Millisecond),
		ResumeDelay:     Delay(20 * time.Millisecond),
		AbortLag:        Delay(0),
	}
}

// validate refuses misspellings, which would let a test pass without its fault.
func (b *Behaviour) validate() error {
	for _, fault := range []Fault{b.SleepFault, b.WakeFault, b.ReloadFault} {
		if !slices.Contains([]Fault{"", FaultError, FaultHang, FaultCrash}, fault) {
			return fmt.Errorf("unknown fault %q", fault)
		}
	}
	for _, fault := range []Fault{b.ResumeFault, b.CallerResumeFault} {
		if !slices.Contains([]Fault{"", FaultError, FaultHang, FaultCrash, FaultNonsense}, fault) {
			return fmt.Errorf("unknown fault %q", fault)
		}
	}
	for _, point := range b.HoldAt {
		if !slices.Contains(points, point) {
			return fmt.Errorf("unknown point %q, want one of %v", point, points)
		}
	}
	if b.Version == "" {
		return nil
	}
	_, err := traitsOf(b.Version)
	return err
}
