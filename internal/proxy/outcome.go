package proxy

import (
	"net/http"
	"strconv"
	"time"

	"catnap.dev/catnap/internal/control"
)

// headerGateway tells a supervisor that its caller is a gateway. Its value is the pod's UID, which a caller
// does not know. The supervisor leaves logging and timing to the gateway only if that value is right.
const headerGateway = "Catnap-Gateway"

// Ending is how a request ended. When a request passes through both a gateway and a pod,
// Ending decides which of them counts it.
type Ending struct {
	Outcome control.Outcome
	// Relayed means that the upstream got the request and saw the same outcome, so the upstream counts it.
	Relayed bool
	// Unanswered means that the caller got no final answer: the request was declined, or its answer was cut.
	Unanswered bool
}

// CountsAtGateway reports whether a gateway counts the request. It counts those that no pod counts.
func (e Ending) CountsAtGateway() bool { return !e.Relayed }

// CountsAtPod reports whether a pod counts the request. A pod leaves an unanswered request to the
// gateway that sent it, which may still get an answer from another pod.
func (e Ending) CountsAtPod(r *http.Request) bool {
	return !e.Unanswered || r.Header[headerGateway] == nil
}

// Ending returns the Ending of a request that is answered with this error.
func (e *Error) Ending() Ending {
	ending := Ending{Outcome: outcomeOf(e.Status), Unanswered: e.Declined}
	switch e.Code {
	case codeWakeTimeout:
		ending.Outcome = control.TimedOut
	case codeAsleep, codeStopped, codeRedirect:
		ending.Outcome = control.Refused
	}
	return ending
}

func outcomeOf(status int) control.Outcome {
	switch {
	case status < http.StatusBadRequest:
		return control.Answered
	case status == statusCallerLeft:
		return control.Cancelled
	case status == http.StatusTooManyRequests:
		return control.Overloaded
	case status < http.StatusInternalServerError, status == http.StatusNotImplemented:
		return control.Refused
	}
	return control.Errored
}

// Ending returns how the exchange ended. It is also valid after Forward has panicked to cut an answer.
func (x *Exchange) Ending() Ending { return x.ending }

// TakeWait returns how long the request has been held, here and at a gateway. It reports false if
// the request was not held, or if an earlier call returned the wait, so that no wait counts twice.
func (x *Exchange) TakeWait() (wait time.Duration, ok bool) {
	if x.waitTaken {
		return 0, false
	}
	before, wasHeld := x.heldBefore()
	if !x.heldSince.IsZero() {
		wait, x.waitTaken = time.Since(x.heldSince)-before, true
	}
	// Any other caller may have made up its wait.
	if x.provenGateway && wasHeld {
		wait, x.waitTaken = wait+before, true
	}
	return wait, x.waitTaken
}

// heldBefore returns how long a gateway says that it held the request.
func (x *Exchange) heldBefore() (time.Duration, bool) {
	values := x.r.Header[headerHeld]
	if values == nil || x.reader.isGateway {
		return 0, false
	}
	milliseconds, err := strconv.ParseUint(values[0], 10, 32)
	if err != nil {
		return 0, false
	}
	return time.Duration(milliseconds) * time.Millisecond, true
}
