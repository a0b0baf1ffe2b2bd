package proxy

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A response is a Server's http.ResponseWriter. It guesses no Content-Type, since a caller can influence
// a body. It sends chunks unless the handler has set a Content-Length, or writes no body.
//
// It ignores the errors of its buffered writer, which returns the first again from every later call.
type response struct {
	caller  *caller
	request *http.Request
	body    requestBody
	header  http.Header

	hasHead, hasBody, isChunked, closes bool
	// unwritten is what is left of the Content-Length, or -1.
	unwritten int64
}

// newResponse also gives the request its context and its body.
func newResponse(ctx context.Context, c *caller, r *http.Request) *response {
	w := &response{caller: c, request: r, header: http.Header{}}
	w.body.w = w
	if r.Body == http.NoBody {
		c.endReading()
	} else {
		w.body.rest, w.body.awaitsContinue = r.Body, r.ProtoAtLeast(1, 1) && strings.EqualFold(r.Header.Get("Expect"), "100-continue")
	}
	*r = *r.WithContext(ctx)
	r.Body, r.Trailer = &w.body, nil
	return w
}

func (w *response) Header() http.Header { return w.header }

func (w *response) WriteHeader(status int) {
	r := w.request
	switch {
	case w.hasHead:
		return
	case status < http.StatusOK && status != http.StatusSwitchingProtocols:
		if r.ProtoAtLeast(1, 1) {
			_, _ = w.writeHead(status).WriteString("\r\n")
			_ = w.caller.flush()
		}
		return
	}
	if w.hasHead, w.unwritten = true, -1; !w.caller.beginAnswer() {
		return
	}
	w.hasBody = r.Method != http.MethodHead && status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified
	if values := w.header["Content-Length"]; len(values) > 0 && w.hasBody {
		length, _ := strconv.ParseUint(values[0], 10, 63) // With 0 for a malformed one, every write fails.
		w.unwritten = int64(length)
	}
	w.isChunked = w.hasBody && w.unwritten < 0 && r.ProtoAtLeast(1, 1)
	w.closes = r.Close || !r.ProtoAtLeast(1, 1) || w.header.Get("Connection") == "close" || w.body.costsConnection() || w.caller.server.stopping.Load()
	if w.closes && status != http.StatusSwitchingProtocols {
		w.header.Set("Connection", "close")
	}

	out := w.writeHead(status)
	if w.header["Date"] == nil {
		_, _ = out.Write(append(time.Now().UTC().AppendFormat(append(out.AvailableBuffer(), "Date: "...), http.TimeFormat), "\r\n"...))
	}
	if w.isChunked {
		_, _ = out.WriteString("Transfer-Encoding: chunked\r\n")
	}
	_, _ = out.WriteString("\r\n")
}

// askForBody sends status 100, without the headers that the handler has set for its answer.
func (w *response) askForBody() {
	if !w.hasHead {
		_, _ = w.caller.out().WriteString("HTTP/1.1 100 Continue\r\n\r\n")
		_ = w.caller.flush()
	}
}

func (w *response) writeHead(status int) *bufio.Writer {
	out := w.caller.out()
	line := strconv.AppendInt(append(out.AvailableBuffer(), "HTTP/1.1 "...), int64(status), 10)
	_, _ = out.Write(appendAll(line, " ", http.StatusText(status), "\r\n"))
	_ = w.header.Write(out)
	return out
}

func (w *response) Write(data []byte) (int, error) {
	if w.WriteHeader(http.StatusOK); !w.hasBody || len(data) == 0 {
		return len(data), nil
	}
	if w.unwritten >= 0 {
		if int64(len(data)) > w.unwritten {
			return 0, http.ErrContentLength
		}
		w.unwritten -= int64(len(data))
	}
	if len(data) > answerBuffer {
		// A caller who reads nothing has the handler keep its answer, and what it was made from.
		w.caller.keep(w.caller.head.kept() + min(2*len(data), smallLobbyBytes/2))
	}
	out := w.caller.out()
	if !w.isChunked {
		return out.Write(data)
	}
	_, _ = out.Write(append(strconv.AppendInt(out.AvailableBuffer(), int64(len(data)), 16), "\r\n"...))
	n, _ := out.Write(data)
	_, err := out.WriteString("\r\n")
	return n, err
}

// FlushError is what http.ResponseController calls.
func (w *response) FlushError() error {
	w.WriteHeader(http.StatusOK)
	return w.caller.flush()
}

func (w *response) Flush() { _ = w.FlushError() }

// Hijack hands the connection over, with no deadline but the stall timeout on its writes.
func (w *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	c := w.caller
	if err := c.flush(); err != nil {
		return nil, nil, err
	}
	if !c.leave() {
		return nil, nil, net.ErrClosed
	}
	// The new owner must get to read what came before a hang-up.
	c.stopWatching()
	c.setSendBy(time.Time{})
	w.hasHead, w.hasBody = true, false
	return c, bufio.NewReadWriter(c.in(), bufio.NewWriter(c)), nil
}

// finish ends the answer of a handler that has returned.
func (w *response) finish() sequel {
	c := w.caller
	if !w.hasHead && w.header["Content-Length"] == nil {
		w.header.Set("Content-Length", "0")
	}
	if w.WriteHeader(http.StatusOK); w.isChunked {
		w.writeLastChunk()
	}
	if c.server.stopping.Load() && !c.mayBeGateway() && unreadBytes(c.socket) > 0 {
		w.closes = true // As an idle connection, it would be closed with no lingering.
	}
	if c.flush() != nil || w.unwritten > 0 {
		return closeNow
	}
	if !w.request.ProtoAtLeast(1, 1) {
		_ = c.socket.SetLinger(-1) // It fails only on a closed connection.
	}
	switch {
	case w.closes && (w.body.rest != nil || unreadBytes(c.socket) > 0):
		// A close with unread bytes is a reset, which may cut the answer.
		return lingerFirst
	case w.closes:
		return closeNow
	case w.body.rest == nil:
		return keepOpen
	}
	if _, err := io.Copy(io.Discard, &w.body); err != nil {
		return closeNow
	}
	return keepOpen
}

func (w *response) writeLastChunk() {
	out := w.caller.out()
	_, _ = out.WriteString("0\r\n")
	for name, values := range w.header {
		if name, isTrailer := strings.CutPrefix(name, http.TrailerPrefix); isTrailer {
			_ = http.Header{name: values}.Write(out)
		}
	}
	_, _ = out.WriteString("\r\n")
}
