package proxy

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/vllm"
)

// headerHeld tells a supervisor how many milliseconds the gateway has held a request, so that
// the time held in both places counts against one timeout.
const headerHeld = "Catnap-Held-Ms"

const keepAliveComment = ": waiting for the model\n\n"

// ErrHoldTimeout means that a request has been held for as long as it may be.
var ErrHoldTimeout = errors.New("held for too long")

// ErrOutdated means that a held request must be judged afresh.
var ErrOutdated = errors.New("the terms of the hold have changed")

// Exchange is one request and its answer.
type Exchange struct {
	Route  vllm.Route
	Fields vllm.Fields
	// Pausable means that the answer follows its upstream's Flow. Any other is never in an engine that pauses.
	Pausable bool
	// KeepAlive is the interval between SSE comments while the answer is paused; 0 sends none. It is only for streams.
	KeepAlive time.Duration
	// OnSent, if set, is called each time that the request has been written to an upstream.
	OnSent func()
	// CountsTokens has the answer searched for its usage.
	CountsTokens bool
	// Labels are filled in as the request's model, key and pod become known.
	Labels Labels
	// Routing is set at a gateway.
	Routing Routing
	// Home is where the stored response that the request needs is, if it needs one.
	Home vllm.Home
	// ResponseID, if set, is added to the body as the id of the response that it asks for.
	ResponseID string
	// UsageComesLater means that the answer goes on in the background, and is counted when it ends.
	UsageComesLater bool
	// FinalStatus is set where the answer may be the stream of a stored response. It returns "" until that response has ended.
	FinalStatus func() string
	// WatchSocket, if set, runs while a WebSocket is open. It returns when ctx ends, or with a *SocketEnd that closes the socket.
	WatchSocket func(ctx context.Context) error

	// id is the value of headerRequestID.
	id    [1]string
	began time.Time
	// provenGateway means that a pod got the request from a gateway that knows the pod's UID.
	provenGateway bool

	reader     *RequestReader
	w          http.ResponseWriter
	r          *http.Request
	controller http.ResponseController
	// caller is nil behind another server than a Server.
	caller *caller
	body   *[]byte
	// bytes pays for the body, and slots for all else that the request keeps.
	bytes, slots  charge
	waitedForRoom time.Duration

	heldSince     time.Time
	lastKeepAlive time.Time
	// committed means that a keep-alive comment has already sent status 200, so an error can only
	// be sent as an event in the stream.
	committed bool
	// isRelaying means that the upstream's answer has begun, and isStream that it is a stream of events.
	isRelaying, isStream bool
	events               eventScanner
	ending               Ending
	waitTaken            bool

	// delivered means that an upstream got the request, and has not declined it.
	delivered bool
	// isTaken means that an engine has read the request, and the body is gone.
	isTaken     bool
	isPassingOn bool
	socket      *socket
	// status is what the caller got, and code is that of this process's error.
	status, upstreamStatus int
	code                   string
	usage                  vllm.UsageScanner

	waits     Waits
	intervals []Interval
	// pod is what the pod of a gateway's current attempt said at podToldAt.
	pod       progress
	podToldAt time.Time
	// pausing is the upstream of a pausable request, which had been paused for pausedBefore when it got the request.
	pausing      *Upstream
	pausedBefore time.Duration
}

// HoldOptions says how a request is held.
type HoldOptions struct {
	Timeout time.Duration
	// KeepAlive is the interval between SSE comments on a held stream; 0 sends none.
	KeepAlive time.Duration
}

// HoldCause says what a request is held for. The zero value is StageQueue, from now on.
type HoldCause struct {
	// Period must have been current at Since, or before.
	Period *Period
	Since  time.Time
	// Outdated ends the hold with ErrOutdated.
	Outdated <-chan struct{}
}

// Hold waits until it can receive from ready. It returns ErrHoldTimeout if the time runs out, ErrOutdated, or
// another error if the caller has left and needs no answer. All holds of an exchange share one timeout.
func (x *Exchange) Hold(ready <-chan struct{}, options HoldOptions, cause HoldCause) error {
	err := x.await(ready, options, cause)
	if err != nil && errors.Is(err, x.r.Context().Err()) {
		x.Fail(callerLeft())
	}
	return err
}

func (x *Exchange) await(ready <-chan struct{}, options HoldOptions, cause HoldCause) error {
	period, since := cmp.Or(cause.Period, &Period{Stage: StageQueue}), cmp.Or(cause.Since, time.Now())
	x.countAsHeldSince(since)
	x.reader.bytes.markStuck(&x.bytes)
	defer func() {
		x.catchUp(period, since)
		x.tellStage(NotHeld)
	}()
	x.tellStage(period.Stage)
	timeout := time.NewTimer(time.Until(x.heldSince.Add(options.Timeout)))
	defer timeout.Stop()
	for {
		var comment <-chan time.Time
		if x.Fields.Stream && options.KeepAlive > 0 {
			comment = time.After(time.Until(x.lastKeepAlive.Add(options.KeepAlive)))
		}
		select {
		case <-ready:
			return nil
		case <-cause.Outdated:
			return ErrOutdated
		case <-timeout.C:
			return ErrHoldTimeout
		case <-x.r.Context().Done():
			return x.r.Context().Err()
		case <-period.ended:
			period, since = x.catchUp(period, since)
			x.tellStage(period.Stage)
		case <-comment:
			if err := x.keepAlive(); err != nil {
				return err
			}
		}
	}
}

// countAsHeldSince records when the request was first held, including any time at a gateway.
// Later calls change nothing.
func (x *Exchange) countAsHeldSince(start time.Time) {
	if x.heldSince.IsZero() {
		before, _ := x.heldBefore()
		x.heldSince = start.Add(-before)
		x.lastKeepAlive = x.heldSince
	}
}

// ReleaseDelay returns how long a released request waits, given its place in the backlog. The
// backlog goes out in batches, so that it does not overflow the engine's listen queue.
func ReleaseDelay(place int) time.Duration {
	const batch, gap = 64, 10 * time.Millisecond
	return time.Duration(place/batch) * gap
}

// Delay waits out a ReleaseDelay, unless the caller leaves.
func (x *Exchange) Delay(delay time.Duration) {
	if delay > 0 {
		began := time.Now()
		select {
		case <-time.After(delay):
		case <-x.r.Context().Done():
		}
		x.noteHeld(StageQueue, began, time.Now())
	}
}

// FromGateway reports whether a pod got the request from a gateway.
func (x *Exchange) FromGateway() bool { return !x.reader.isGateway && x.r.Header[headerGateway] != nil }

// LoggedByGateway reports whether a pod leaves the request's line in the access log to a gateway.
func (x *Exchange) LoggedByGateway() bool { return x.provenGateway }

// Body returns the request's body. It is valid until an engine has read the request.
func (x *Exchange) Body() []byte {
	if x.body == nil {
		return nil
	}
	return *x.body
}

// keepAlive sends a held stream an SSE comment. If the caller is a gateway, a pod sends status 102
// instead and the gateway writes the comment: after status 200, the pod could no longer decline the request.
func (x *Exchange) keepAlive() error {
	x.lastKeepAlive = time.Now()
	if x.FromGateway() {
		x.w.WriteHeader(http.StatusProcessing)
		return nil
	}
	err := x.comment()
	if err != nil {
		x.ending = Ending{Outcome: control.Cancelled}
	}
	return err
}

func (x *Exchange) comment() error {
	if !x.committed {
		x.committed, x.status = true, http.StatusOK
		x.w.Header().Set("Content-Type", eventStream+"; charset=utf-8")
		markUnbuffered(x.w.Header())
	}
	return x.send([]byte(keepAliveComment), true)
}

// Fail ends the exchange with an error.
func (x *Exchange) Fail(err *Error) {
	err = x.inDialect(err)
	x.ending, x.code = err.Ending(), err.Code
	if x.committed {
		// Status 200 has gone out, so the request cannot be declined: this error is final.
		x.ending.Unanswered = false
		x.sendErrorEvent(err.json())
	} else {
		x.status = err.Status
		x.addWaitsToHead()
		err.Write(x.w)
	}
}

func (x *Exchange) sendErrorEvent(body []byte) {
	event := "data: " + string(body) + "\n\n"
	if x.Route.Path == vllm.PathMessages {
		event = "event: error\n" + event
	}
	_ = x.send([]byte(event), true) // The caller may have left.
}

func (x *Exchange) send(data []byte, flush bool) error {
	if _, err := x.w.Write(data); err != nil || !flush {
		return err
	}
	return x.controller.Flush()
}
