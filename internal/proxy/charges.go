package proxy

import (
	"net/http"
	"time"

	"catnap.dev/catnap/internal/units"
	"catnap.dev/catnap/internal/vllm"
)

// slotHeadBytes is how much of a parsed head one slot pays for. A request with more takes further slots.
const slotHeadBytes = 8 << 10

// ChargeTo moves the request's charges to a model's account. It returns an error if that account is full.
func (x *Exchange) ChargeTo(name string) *Error {
	var size int
	if x.body != nil {
		size = cap(*x.body)
	}
	return x.take(charge{account: account{name: name, hasKey: x.Labels.Key != ""}, amount: int64(size)})
}

// ensureSlots is for a request that is forwarded with no model's account, as a scrape is.
func (x *Exchange) ensureSlots() *Error {
	if x.slots.amount > 0 {
		return nil
	}
	return x.ChargeTo("")
}

// take pays for the request and for its body's buffer.
func (x *Exchange) take(buffer charge) *Error {
	if err := x.takeSlots(buffer.account); err != nil {
		return err
	}
	// A body at the limit must fit, though its buffer may be a little larger.
	buffer.amount = min(buffer.amount, x.reader.limits.MaxBodyBytes)
	return x.takeBytes(buffer)
}

// takeSlots pays for the connection, the head and the answer's buffers, until the exchange is closed.
func (x *Exchange) takeSlots(to account) *Error {
	if x.slots.amount > 0 && x.slots.account == to {
		return nil
	}
	next := charge{account: to, amount: 1}
	if x.Route.Kind == vllm.Socket {
		next.amount = socketSlots
	}
	if x.caller != nil {
		next.amount += int64(x.caller.head.kept() / slotHeadBytes)
	}
	if fits, _ := x.reader.slots.replace(&x.slots, next); !fits {
		return newError(http.StatusTooManyRequests, "too_many_open_requests", retrySoon,
			"Requests like this one already fill their share of the %d that may be open (--max-open-requests).", x.reader.limits.MaxOpenRequests)
	}
	if x.caller != nil {
		x.caller.leaveLobby()
	}
	if to.hasKey {
		NoteKey(x.r)
	}
	return nil
}

// takeBytes waits for room as long as bodies that are on their way to an engine would make it, up to the send timeout.
func (x *Exchange) takeBytes(next charge) *Error {
	const firstRetry, lastRetry = time.Millisecond, 200 * time.Millisecond
	limits := x.reader.limits
	for retry := firstRetry; ; retry = min(2*retry, lastRetry) {
		fits, fitsSoon := x.reader.bytes.replace(&x.bytes, next)
		switch {
		case fits:
			return nil
		case x.r.Context().Err() != nil:
			return callerLeft()
		case !fitsSoon || x.waitedForRoom >= limits.SendTimeout:
			return newError(http.StatusTooManyRequests, "too_many_held_bytes", retrySoon,
				"Requests like this one already fill their share of the %s that may be held in memory (--max-held-bytes).", units.Bytes(limits.MaxHeldBytes))
		}
		began := time.Now()
		time.Sleep(retry)
		waited := time.Since(began)
		if x.waitedForRoom += waited; x.caller != nil {
			x.caller.allow(waited)
		}
	}
}

// releaseBody frees a body that will not be sent again.
func (x *Exchange) releaseBody() {
	if x.body != nil {
		putBuffer(x.body)
		x.body = nil
	}
	x.reader.bytes.release(&x.bytes)
}

// Close frees the request's body and its charges. It is safe to call more than once.
func (x *Exchange) Close() {
	if x.socket != nil {
		x.reader.Sockets.remove(x.socket)
		x.socket = nil
	}
	x.releaseBody()
	x.reader.slots.release(&x.slots)
}
