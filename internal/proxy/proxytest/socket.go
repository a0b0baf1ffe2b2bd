package proxytest

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/coder/websocket"
)

// Socket is a caller's WebSocket.
type Socket struct {
	*websocket.Conn
	ctx context.Context
}

// OpenSocket returns a socket that ends with the test, or else the answer to its handshake.
func OpenSocket(t interface {
	Context() context.Context
	Cleanup(func())
}, url string, headers ...string) (*Socket, Answer) {
	ctx, cancel := context.WithTimeout(t.Context(), Timeout)
	t.Cleanup(cancel)
	options := &websocket.DialOptions{HTTPHeader: http.Header{}, CompressionMode: websocket.CompressionContextTakeover}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		options.HTTPHeader.Add(name, value)
	}
	conn, resp, err := websocket.Dial(ctx, url, options)
	switch {
	case resp == nil:
		return nil, Answer{Err: err}
	case err != nil:
		return nil, Read(resp, nil)
	}
	conn.SetReadLimit(-1)
	t.Cleanup(func() { _ = conn.CloseNow() })
	return &Socket{Conn: conn, ctx: ctx}, Answer{Status: resp.StatusCode, Header: resp.Header}
}

// Next returns the next message.
func (s *Socket) Next() (string, error) {
	_, message, err := s.Read(s.ctx)
	return string(message), err
}

// Ask sends a message, and returns the next one.
func (s *Socket) Ask(message string) (string, error) {
	if err := s.Write(s.ctx, websocket.MessageText, []byte(message)); err != nil {
		return "", err
	}
	return s.Next()
}

// End reads to the socket's end, and returns its close. That is zero if there was none.
func (s *Socket) End() websocket.CloseError {
	for {
		if _, err := s.Next(); err != nil {
			closed, _ := errors.AsType[websocket.CloseError](err)
			return closed
		}
	}
}

// Echo is a server's socket that sends each message back. It closes on "close", and hangs up on "crash".
func Echo(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover})
	if err != nil {
		return
	}
	defer conn.CloseNow()
	conn.SetReadLimit(-1)
	for {
		kind, message, err := conn.Read(r.Context())
		if string(message) == "close" {
			err = conn.Close(4000, "as asked")
		}
		if err != nil || string(message) == "crash" || conn.Write(r.Context(), kind, message) != nil {
			return
		}
	}
}
