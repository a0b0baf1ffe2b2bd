package proxy

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"catnap.dev/catnap/internal/units"
)

const eventStream = "text/event-stream"

// relay passes an answer on as it comes, and reports whether it read all of it.
func (x *Exchange) relay(peer string, resp *http.Response, c *conn) bool {
	isStream := strings.HasPrefix(resp.Header.Get("Content-Type"), eventStream)
	if x.committed && (!isStream || resp.StatusCode != http.StatusOK) {
		x.sendErrorEvent(asErrorEvent(resp))
		return false
	}
	if !x.committed {
		x.relayHeader(resp, isStream)
	}

	// An open stream keeps its buffer for minutes, and its events are small.
	size := 32 << 10
	if isStream {
		size = 2 << 10
		if c.reader.Buffered() == 0 && x.send(nil, true) != nil {
			return false
		}
	}
	buffer := getBuffer(size)
	defer putBuffer(buffer)
	chunk := (*buffer)[:size]
	betweenEvents := true
	for {
		n, err := resp.Body.Read(chunk)
		if n > 0 {
			betweenEvents = bytes.HasSuffix(chunk[:n], []byte("\n\n"))
			// At the end, returning flushes the rest in one write.
			if x.send(chunk[:n], resp.ContentLength < 0 && err == nil) != nil {
				return false
			}
		}
		if errors.Is(err, io.EOF) {
			return true
		}
		if err != nil {
			x.abort(connectionLost(peer, plainCause(err)), isStream, betweenEvents)
		}
	}
}

func (x *Exchange) relayHeader(resp *http.Response, isStream bool) {
	header := x.w.Header()
	for name, values := range resp.Header {
		if !hopHeaders[name] {
			header[name] = values
		}
	}
	if isStream {
		markUnbuffered(header)
	}
	x.w.WriteHeader(resp.StatusCode)
}

// markUnbuffered keeps nginx and its kin from gathering a stream into lumps.
func markUnbuffered(header http.Header) {
	header.Set("X-Accel-Buffering", "no")
	header.Set("Cache-Control", "no-cache")
}

// abort breaks the caller's connection, so that a cut answer cannot pass for a whole one. A
// stream is told why first. It does not return.
func (x *Exchange) abort(cause *Error, isStream, betweenEvents bool) {
	if isStream && (betweenEvents || x.send([]byte("\n\n"), false) == nil) {
		x.sendErrorEvent(cause.json())
	}
	panic(http.ErrAbortHandler)
}

// asErrorEvent fits a refusal into a stream whose status has already gone out.
func asErrorEvent(resp *http.Response) []byte {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes)) // What did arrive is still worth showing.
	var reply struct{ Error map[string]any }
	var oneLine bytes.Buffer
	if json.Unmarshal(body, &reply) == nil && reply.Error != nil && json.Compact(&oneLine, body) == nil {
		return oneLine.Bytes()
	}
	return newError(http.StatusBadGateway, "engine_error", 0, "The engine answered %d in place of a stream: %s", resp.StatusCode, units.Clip(string(body), 1024)).json()
}
