// Package group joins the supervisors of a replica that spans several pods. Once started, vLLM's nodes do not
// notice each other's death, and one that has restarted cannot rejoin. So each follower dials its
// leader, and runs an engine for exactly as long as that connection lasts.
//
// The pods of a group are made together from one image, so the protocol needs no version.
package group

import "catnap.dev/catnap/internal/pod/memory"

// Purpose says what a reading is for.
type Purpose string

// The purposes.
const (
	// Whole reads the GPUs, the processes and the log.
	Whole Purpose = "Whole"
	// Serving is a whole reading that also tells the follower that the start is over.
	Serving Purpose = "Serving"
	// BeforeSleep is a whole reading that also clears the last sleep from the follower's log.
	BeforeSleep Purpose = "BeforeSleep"
	// Totals reads only the devices' totals, since a caller waits for it.
	Totals Purpose = "Totals"
)

// Request is a message from the leader. The first starts the engine, and each later one asks for a reading.
type Request struct {
	Seq     int64   `json:"seq,omitempty"`
	Purpose Purpose `json:"purpose,omitempty"`
}

// Update is a message from a follower.
type Update struct {
	// Reading answers the request with this Seq.
	Seq     int64           `json:"seq,omitempty"`
	Reading *memory.Reading `json:"reading,omitempty"`
	// Ended is the reason that the follower's engine exited.
	Ended string `json:"ended,omitempty"`
	// Leaving means that the follower's pod is stopping. Its engine runs on until the leader closes the connection.
	Leaving bool `json:"leaving,omitempty"`
}
