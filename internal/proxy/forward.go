package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"syscall"
	"time"
)

const maxErrorBytes = 64 << 10

// Forward sends the request upstream, and relays the answer whatever its status. It returns an
// error only if no engine got the request and the caller is still unanswered, so the request may be
// sent elsewhere. That error is an *Error if the upstream declined the request.
func (x *Exchange) Forward(upstream *Upstream) error {
	if err := x.ensureSlots(); err != nil {
		x.Fail(err)
		return nil
	}
	began := time.Now()
	ctx := x.r.Context()
	sent := false
	if x.Pausable {
		x.pausing, x.pausedBefore = upstream, upstream.pausedSoFar()
	}
	for ctx.Err() == nil {
		c, reused, err := upstream.get(ctx)
		sent = err == nil
		if x.delivered = sent; sent {
			err = x.forwardOn(upstream, c)
		}
		if err == nil {
			return nil
		}
		if _, declined := errors.AsType[*Error](err); ctx.Err() == nil && (declined || !reused) {
			// This attempt counts as time held, since a supervisor may hold a request before declining it.
			x.countAsHeldSince(began)
			x.closeAttempt(began)
			x.delivered = false
			return err
		}
	}
	x.Fail(callerLeft())
	x.ending.Relayed = sent
	return nil
}

// PeerIsGone reports whether an error from Forward means that the server no longer listens. It is
// false for a temporary error, such as a lack of file descriptors.
func PeerIsGone(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOENT)
}

func (x *Exchange) forwardOn(upstream *Upstream, c *conn) error {
	// Closing the connection is how vLLM is told to abort a request.
	stillOpen := context.AfterFunc(x.r.Context(), c.discard)
	reusable := false
	defer func() {
		if stillOpen() && reusable {
			upstream.put(c)
		} else {
			c.discard()
		}
	}()

	c.exchange = x
	sendErr := x.writeRequest(c)
	if x.OnSent != nil {
		x.OnSent()
	}
	if x.isPassingOn {
		// No other pod can answer, so the body is never sent again.
		x.releaseBody()
	} else if sendErr == nil {
		x.awaitTaken(c)
	}
	// A server may refuse a request without reading it all, so look for an answer either way.
	resp, err := x.readAnswer(c) // Closing its body would drain it, so the connection is closed instead.
	switch {
	case x.isTaken && err != nil && x.r.Context().Err() == nil:
		x.Fail(c.lost(err))
		return nil
	case err != nil && sendErr != nil:
		return sendErr
	case errors.Is(err, errUnread), errors.Is(err, ErrRecalled), err != nil && x.r.Context().Err() != nil:
		return err
	case err != nil:
		x.Fail(c.lost(err))
		return nil
	case resp.Header[headerDeclined] != nil && !x.isTaken:
		return readDeclined(resp)
	case resp.StatusCode == http.StatusSwitchingProtocols:
		x.tunnel(resp, c)
		return nil
	}
	x.releaseBody()
	x.upstreamStatus = resp.StatusCode
	// After an exception, vLLM closes the connection without saying so.
	reusable = x.relay(resp, c) && sendErr == nil && !resp.Close && resp.StatusCode < http.StatusInternalServerError
	return nil
}

func readDeclined(resp *http.Response) *Error {
	var reply struct {
		Error struct{ Message, Code string }
	}
	_ = json.NewDecoder(io.LimitReader(resp.Body, maxErrorBytes)).Decode(&reply) // The body only adds detail to headerDeclined.
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))                   // Absent is 0.
	return &Error{Status: resp.StatusCode, Code: reply.Error.Code, Message: reply.Error.Message, RetryAfter: time.Duration(seconds) * time.Second}
}

// PlainCause drops the addresses that Go puts in network errors, which mean nothing to a caller.
func PlainCause(err error) error {
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return opErr.Err
	}
	return err
}
