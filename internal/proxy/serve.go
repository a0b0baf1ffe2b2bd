package proxy

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"runtime/debug"
	"strings"
	"time"
)

// serve answers a connection's requests, one after the other.
func (c *caller) serve(hangUps *hangUps) {
	defer func() {
		cause := recover()
		if err, _ := cause.(error); cause != nil && !errors.Is(err, http.ErrAbortHandler) {
			log.Printf("A request's handler panicked: %v\n%s", cause, debug.Stack())
		}
		if c.cancel(); c.leave() {
			_ = c.Close() // What was not flushed is a cut answer.
		}
	}()
	var err error
	if c.stopWatching, err = hangUps.watch(c.socket, c.cancel); err != nil {
		return
	}
	defer c.stopWatching()
	for wait := c.server.limits.SendTimeout; c.awaitRequest(wait); wait = IdleTimeout {
		switch c.serveRequest() {
		case keepOpen:
			if !c.enter(idle, 0) {
				return
			}
		case lingerFirst:
			c.linger()
			return
		case closeNow:
			return
		}
	}
}

// sequel is what becomes of a connection after a request.
type sequel int

const (
	keepOpen sequel = iota
	lingerFirst
	closeNow
)

// awaitRequest waits for the first byte of a request. It skips the line break that some clients add to a body.
func (c *caller) awaitRequest(limit time.Duration) bool {
	c.head, c.readErr = headMeter{}, nil
	_ = c.SetReadDeadline(time.Now().Add(limit)) // On a closed connection the read fails too.
	for range len("\r\n\r\nP") {
		first, err := c.in().Peek(1)
		if err != nil {
			return false
		}
		if first[0] != '\r' && first[0] != '\n' {
			return true
		}
		_, _ = c.reader.Discard(1) // It is in the buffer.
	}
	return false
}

func (c *caller) serveRequest() sequel {
	r, refusal := c.readHead()
	switch {
	case refusal != nil:
		if c.beginAnswer() {
			_, _ = c.Write(refusal.lastAnswer()) // The caller may have left.
		}
		return lingerFirst
	case r == nil:
		return closeNow
	}
	if c.isDirect.Store(r.Header[headerGateway] == nil); !c.enter(received, c.head.kept()) {
		return closeNow
	}
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	w := newResponse(ctx, c, r)
	if !r.ProtoAtLeast(1, 1) {
		// In HTTP/1.0, which nginx speaks by default, a normal close marks the end of a stream. So until
		// the answer is whole, a close must be a reset, even if this process is killed.
		_ = c.socket.SetLinger(0) // It fails only on a closed connection.
	}
	c.server.handler.ServeHTTP(w, r)
	if !c.enter(answering, c.head.kept()) {
		return closeNow
	}
	return w.finish()
}

// readHead returns neither a request nor a refusal if the caller has left, or is too slow.
func (c *caller) readHead() (*http.Request, *Error) {
	c.setSendBy(time.Now().Add(c.server.limits.SendTimeout))
	if !c.head.begin(c.reader, c.server.headLimit) {
		return nil, headTooLarge()
	}
	r, err := http.ReadRequest(c.reader)
	switch {
	case !c.head.fits():
		return nil, headTooLarge()
	case c.readErr != nil:
		// The parser takes a line that an error broke off for a whole one.
		return nil, nil //nolint:nilerr // Nobody is there to be told.
	case err != nil || r.ProtoMajor != 1:
		return nil, InvalidRequest("it is not well-formed HTTP/1.1 or HTTP/1.0")
	case r.Host == "" && r.ProtoAtLeast(1, 1):
		return nil, InvalidRequest("it has no Host header")
	}
	for name := range r.Header {
		// The parser passes this one fault, by which two servers could disagree on where a request ends.
		if strings.Contains(name, " ") {
			return nil, InvalidRequest("the name of a header has a space")
		}
	}
	// A proxy in front may have gone by the length, and so disagree on where the next request begins.
	r.Close = r.Close || r.TransferEncoding != nil && c.head.hasLength
	return r, nil
}

// A requestBody is a request's Body. It asks for the bytes if the caller waits for that.
type requestBody struct {
	w *response
	// rest is nil once the body has ended.
	rest io.Reader
	// awaitsContinue means that the caller sends no body until it gets status 100.
	awaitsContinue bool
	hasFailed      bool
}

func (b *requestBody) Read(into []byte) (int, error) {
	if b.rest == nil {
		return 0, io.EOF
	}
	if b.awaitsContinue {
		b.awaitsContinue = false
		b.w.askForBody()
	}
	n, err := b.rest.Read(into)
	if errors.Is(err, io.EOF) {
		// Trailers are not forwarded, so nothing pays for keeping them.
		b.rest, b.w.request.Trailer = nil, nil
		b.w.caller.endReading()
	} else if err != nil {
		b.hasFailed = true
	}
	return n, err
}

func (b *requestBody) Close() error { return nil }

// costsConnection reports whether the rest of the body is too much or too uncertain to be read past.
func (b *requestBody) costsConnection() bool {
	length := b.w.request.ContentLength
	return b.rest != nil && (b.hasFailed || b.awaitsContinue || length < 0 || length > smallBody)
}
