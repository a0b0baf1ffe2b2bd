package proxy

import (
	"errors"
	"net/http"
	"os"
	"time"

	"catnap.dev/catnap/internal/units"
	"catnap.dev/catnap/internal/vllm"
)

// headerPassedOn marks a request that one pod has passed to another, so that it is not passed on again.
const headerPassedOn = "Catnap-Passed-On"

// The causes of a lost response.
const (
	ReplicaGone     = "the replica that stored it has gone, or is another model's"
	EngineRestarted = "the engine that stored it has restarted or stopped"
)

// ResponseLost refuses a request for a stored response that no longer exists.
func ResponseLost(cause string) *Error {
	return newError(http.StatusNotFound, "response_lost", 0, "The response is lost, because %s. vLLM keeps responses only in one engine's RAM.", cause)
}

// findHome sets Home for a request that needs a stored response. It answers for vLLM if the path has an id
// that no engine can have, so no other text of a caller gets into a forwarded path.
func (x *Exchange) findHome() *Error {
	switch {
	case x.Route.Kind == vllm.Stored:
		// The id alone leads to the model.
		if x.Home, x.Fields.Model = vllm.HomeOf(x.Route.ID), ""; !x.HasHome() {
			refusal := newError(http.StatusNotFound, "response_not_found", 0, "No response has this id.")
			refusal.verbatim = vllm.ResponseNotFound(units.Clip(x.Route.ID, maxEchoed))
			return refusal
		}
	case x.Route.Path == vllm.PathResponses:
		x.Home = vllm.HomeOf(x.Fields.PreviousResponse)
	}
	return nil
}

// HasHome reports whether only one engine can answer the request.
func (x *Exchange) HasHome() bool { return x.Home.Pod != "" }

// HomeRefusal returns the answer to a request that Forward could not send to the only pod that can answer it.
func HomeRefusal(err error) *Error {
	if declined, ok := errors.AsType[*Error](err); ok {
		return declined
	}
	if PeerIsGone(err) {
		return ResponseLost(ReplicaGone)
	}
	return Unavailable("the replica that stored the response cannot be reached: " + PlainCause(err).Error())
}

// PassOn has a pod send the request to another of its model's pods, which checks its key and counts it.
// It returns the error of Forward.
func (x *Exchange) PassOn(address string) error {
	if x.r.Header[headerPassedOn] != nil {
		return ResponseLost(ReplicaGone)
	}
	x.r.Header.Set(headerPassedOn, "true")
	// Connection could name that header, and so have it dropped.
	x.r.Header.Del("Connection")
	x.isPassingOn = true
	// The connection is not kept, since the address may soon be another pod's.
	return x.Forward(NewUpstream("the replica that stored the response", "tcp", address, time.Millisecond))
}

// WasPassedOn reports whether another pod got the request.
func (x *Exchange) WasPassedOn() bool { return x.isPassingOn && x.delivered }

// quietTime is how long the stream of a stored response is silent before the response's status is read.
const quietTime = time.Second

const codeResponseEnded = "response_ended"

// readStored reads the stream of a stored response. vLLM ends one only after the event of a whole answer, so that of a
// cancelled or failed response would stay open for ever. The last events may follow the status, so they get another wait.
func (c *conn) readStored(buffer []byte) (int, error) {
	for status := ""; ; status = c.exchange.FinalStatus() {
		if n, err := c.readWithin(quietTime, buffer); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if status != "" {
			return 0, responseEnded(status)
		}
	}
}

// responseEnded is only ever an event in a stream. Its status decides how the request is counted.
func responseEnded(status string) *Error {
	countsAs := statusCallerLeft
	if status == "failed" {
		countsAs = http.StatusBadGateway
	}
	return newError(countsAs, codeResponseEnded, 0, "The response has the status %q, and no more events.", status)
}
