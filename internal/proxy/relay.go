package proxy

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/units"
)

const eventStream = "text/event-stream"

// A stream gets small buffers, since it keeps them for minutes and its events are small.
const streamBuffer, answerBuffer = 1 << 10, 16 << 10

// These bound what a gateway's kernel holds of an answer that its caller leaves unread, which would otherwise grow to
// many MiB and count against the gateway's memory limit. A pod has no such bound, so that a slow caller seldom delays a sleep.
const (
	maxUnsent = 64 << 10
	// podReadBuffer is doubled by the kernel.
	podReadBuffer = 128 << 10
)

// relay passes an answer on as it arrives, and reports whether it read the whole answer. It panics with
// http.ErrAbortHandler if either side breaks off midway.
func (x *Exchange) relay(resp *http.Response, c *conn) bool {
	isStream := isEventStream(resp)
	x.ending = Ending{Outcome: outcomeOf(resp.StatusCode), Relayed: true}
	if x.committed && (!isStream || resp.StatusCode != http.StatusOK) {
		if x.ending.Outcome == control.Answered {
			x.ending.Outcome = control.Errored
		}
		x.sendErrorEvent(asErrorEvent(resp))
		return false
	}
	if !x.committed {
		x.relayHeader(resp, isStream)
	}

	size := answerBuffer
	if isStream {
		size = streamBuffer
		if c.reader.Buffered() == 0 {
			x.sendOrAbort(nil, true)
		}
	}
	buffer := getBuffer(size)
	defer putBuffer(buffer)
	chunk, isScanned := (*buffer)[:size], x.beginScan(resp, isStream)
	x.isRelaying, x.isStream = true, isStream
	for {
		n, err := resp.Body.Read(chunk)
		if isStream {
			x.events.scan(chunk[:n])
		}
		if isScanned {
			x.usage.Scan(chunk[:n])
		}
		// The last chunk is not flushed, since the server writes it with the answer's end when the handler returns.
		x.sendOrAbort(chunk[:n], err == nil && (isStream || resp.ContentLength < 0))
		if err == io.EOF { // A wrapped EOF is an answer that ends too soon.
			x.takeProgress(resp.Trailer)
			x.addWaitsToTrailer()
			return true
		}
		if err != nil {
			cause := c.lost(err)
			if cause.Code != codeResponseEnded || !x.events.isBetweenEvents() {
				x.abort(cause)
			}
			// Nothing was cut, so the stream ends cleanly.
			x.committed = true
			x.Fail(cause)
			return false
		}
	}
}

func (x *Exchange) relayHeader(resp *http.Response, isStream bool) {
	header := x.w.Header()
	connection := resp.Header["Connection"]
	for name, values := range resp.Header {
		if !isHopHeader(name, connection) {
			header[name] = values
		}
	}
	if isStream {
		// With a Content-Length, an error event might not fit, or might pad a cut stream to its full length.
		delete(header, "Content-Length")
		markUnbuffered(header)
	}
	x.status = resp.StatusCode
	x.addWaitsToHead()
	x.w.WriteHeader(resp.StatusCode)
}

// markUnbuffered tells proxies such as nginx not to buffer a stream.
func markUnbuffered(header http.Header) {
	header.Set("X-Accel-Buffering", "no")
	header.Set("Cache-Control", "no-cache")
}

func (x *Exchange) sendOrAbort(data []byte, flush bool) {
	if x.send(data, flush) != nil {
		x.ending.Outcome = control.Cancelled
		panic(http.ErrAbortHandler)
	}
}

// abort breaks the caller's connection, so that a cut answer cannot look whole. A stream first
// gets an error event with the cause, unless it has had the engine's or the pod's. abort panics, and does not return.
func (x *Exchange) abort(cause *Error) {
	if x.r.Context().Err() != nil {
		// The read failed because the caller left, and forwardOn then closed the upstream connection.
		x.ending.Outcome = control.Cancelled
	} else {
		x.ending, x.code = Ending{Outcome: control.Errored, Unanswered: true}, cause.Code
	}
	if x.isStream && !x.events.hadError && (x.events.isBetweenEvents() || x.send([]byte("\n\n"), false) == nil) {
		x.sendErrorEvent(x.inDialect(cause).json())
	}
	// A client may repeat a request that got no byte of an answer. A gateway never does, and makes an error of it.
	if x.isStream || !x.FromGateway() {
		_ = x.controller.Flush() // The caller may have left.
	}
	panic(http.ErrAbortHandler)
}

// asErrorEvent turns an answer that is not a stream into the data of an error event. It is for a
// caller that has already been sent status 200.
func asErrorEvent(resp *http.Response) []byte {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes)) // What did arrive is still worth showing.
	var reply struct{ Error map[string]any }
	var oneLine bytes.Buffer
	if json.Unmarshal(body, &reply) == nil && reply.Error != nil && json.Compact(&oneLine, body) == nil {
		return oneLine.Bytes()
	}
	return newError(http.StatusBadGateway, "engine_error", 0, "The engine answered %d in place of a stream: %s", resp.StatusCode, units.Clip(string(body), 1024)).json()
}
