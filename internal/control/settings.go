package control

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"catnap.dev/catnap/internal/apikey"
	"catnap.dev/catnap/internal/rest"
)

// Settings are what a supervisor can change without a restart. They reach it as a mounted
// file, which needs no operator, and over the stream, which is quicker.
type Settings struct {
	// Serial rises with each change, so the later of the two copies wins.
	Serial int64 `json:"serial"`
	// OperatorKeys verify the operator's tokens.
	OperatorKeys []ed25519.PublicKey `json:"operatorKeys"`
	// APIKeys and APIKey are nil for an open model. Read them through Keys.
	APIKeys *apikey.Set `json:"apiKeys,omitempty"`
	// APIKey is one of APIKeys, or empty if there is none. A supervisor that knows no other field would be open without it.
	APIKey *apikey.Digest `json:"apiKey,omitempty"`
	// GroupKey lets a leader recognise its followers. It is empty until a replica spans several pods.
	GroupKey string `json:"groupKey,omitempty"`
	// AccessLog has the pod log the requests that no gateway logs.
	AccessLog bool `json:"accessLog,omitempty"`
	// StayAsleep refuses requests.
	StayAsleep        bool          `json:"stayAsleep,omitempty"`
	HoldTimeout       time.Duration `json:"holdTimeout"`
	MaxHeld           int           `json:"maxHeld"`
	KeepAliveInterval time.Duration `json:"keepAliveInterval,omitempty"`
	Check             Check         `json:"check"`
	// StallTimeout is how long requests may run with no progress before the engine is replaced; 0 is for ever.
	StallTimeout time.Duration `json:"stallTimeout,omitempty"`
	// StartTimeout is the longest that a start may take; 0 leaves that to the supervisor.
	StartTimeout time.Duration `json:"startTimeout,omitempty"`
	// PauseIn is the rest state in which each start tries out a pause. It is empty if the pool only drains.
	PauseIn rest.State `json:"pauseIn,omitempty"`
	// SleepIn is the rest state that the engine should get ready for. It is empty if the engine is not expected to sleep.
	SleepIn rest.State `json:"sleepIn,omitempty"`
	// Card is what an engine of the wanted revision has said, for a pod whose own has yet to start.
	Card Card `json:"card,omitzero"`
	// Adapters are those to load in place, by the revision of the pods that they are for.
	Adapters map[string][]Adapter `json:"adapters,omitempty"`
	// DrainTimeout is the pool's, or 0 outside one.
	DrainTimeout time.Duration `json:"drainTimeout,omitempty"`
	// Siblings are the IPs of the model's pods, by vllm.PodTag. It is empty unless they store responses.
	Siblings map[string]string `json:"siblings,omitempty"`
}

// Keys returns the keys that callers must send, or nil for an open model.
func (s *Settings) Keys() *apikey.Set {
	// After a rollback of the operator, settings have only APIKey.
	if s.APIKeys == nil && s.APIKey != nil {
		return s.APIKey.Set()
	}
	return s.APIKeys
}

// ReadSettings reads the mounted file.
func ReadSettings(path string) (*Settings, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the settings: %w", err)
	}
	settings := new(Settings)
	if err := json.Unmarshal(text, settings); err != nil {
		return nil, fmt.Errorf("reading the settings in %s: %w", path, err)
	}
	return settings, nil
}

// Check says which wakes are checked.
type Check string

// The checks, as the API defines them.
const (
	CheckAuto   Check = "Auto"
	CheckAlways Check = "Always"
	CheckNever  Check = "Never"
)
