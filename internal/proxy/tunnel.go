package proxy

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"catnap.dev/catnap/internal/control"
)

const (
	// socketIdleTimeout ends a socket that carries only pings, which would keep its model awake for ever.
	socketIdleTimeout = 10 * time.Minute
	// closeGrace is the time for a frame on its way to arrive, and then for a caller to answer a close.
	closeGrace  = time.Second
	frameBuffer = 8 << 10
)

var errCallerClosed = errors.New("the caller closed the socket")

// A pipe carries frames in one direction of a WebSocket.
type pipe struct {
	from *bufio.Reader
	to   net.Conn
	// stall bounds a write. It is 0 towards a caller, whose connection does that itself.
	stall time.Duration
	// onMessage is called for each frame that is part of a message.
	onMessage func()
	// allowMore, if set, is called once if the time to read runs out inside a frame.
	allowMore func()
	// isMidFrame means that only part of a frame has been sent, and hasClosed that a close has been.
	isMidFrame, hasClosed bool
	writeErr              error
}

// run copies frames until ctx ends or either side fails, and returns why.
func (p *pipe) run(ctx context.Context) error {
	buffer := getBuffer(frameBuffer)
	defer putBuffer(buffer)
	for ctx.Err() == nil {
		f, err := peekFrame(p.from)
		if err != nil {
			return err
		}
		if f.isMessage() {
			p.onMessage()
		}
		for left := f.size; left > 0; {
			chunk := (*buffer)[:min(left, frameBuffer)]
			n, err := p.from.Read(chunk)
			if errors.Is(err, os.ErrDeadlineExceeded) && p.allowMore != nil {
				p.allowMore()
				p.allowMore = nil
				continue
			}
			if err != nil {
				return err
			}
			if p.isMidFrame = true; p.write(chunk[:n]) != nil {
				return p.writeErr
			}
			left -= int64(n)
		}
		p.isMidFrame, p.hasClosed = false, p.hasClosed || f.opcode == opcodeClose
	}
	return ctx.Err()
}

func (p *pipe) write(data []byte) error {
	if p.stall > 0 {
		_ = p.to.SetWriteDeadline(time.Now().Add(p.stall)) // On a closed connection the write fails too.
	}
	_, p.writeErr = p.to.Write(data)
	return p.writeErr
}

// tunnel relays a WebSocket that the upstream has accepted, until it ends. If neither side has closed it by
// then, the caller gets a close with the reason. Only a socket that breaks inside a frame ends without one.
func (x *Exchange) tunnel(resp *http.Response, c *conn) {
	ctx, end := context.WithCancelCause(context.Background())
	defer end(nil)
	// This comes first, so that a server which is shutting down finds either the request or the socket.
	x.socket = x.reader.Sockets.add(end)
	x.ending = Ending{Outcome: control.Cancelled, Relayed: true}
	x.w.Header().Set("Connection", "Upgrade")
	x.w.Header().Set("Upgrade", "websocket")
	x.relayHeader(resp, false)
	caller, buffered, err := x.controller.Hijack()
	if err != nil {
		return
	}
	defer caller.Close()

	if watch := x.WatchSocket; watch != nil {
		go func() { end(watch(ctx)) }()
	}
	idle := time.AfterFunc(x.reader.socketIdleTimeout, func() { end(errSocketIdle) })
	defer idle.Stop()
	onMessage := func() { idle.Reset(x.reader.socketIdleTimeout) }
	up := &pipe{from: buffered.Reader, to: c.Conn, stall: x.reader.limits.StallTimeout, onMessage: onMessage}
	down := &pipe{from: c.reader, to: caller, onMessage: onMessage}
	down.allowMore = func() { _ = c.SetReadDeadline(time.Now().Add(closeGrace)) }
	context.AfterFunc(ctx, func() { _ = c.SetReadDeadline(time.Now()) })
	callerGone := make(chan struct{})
	go func() {
		defer close(callerGone)
		// An upstream that has hung up may have said why, which the other direction has yet to relay.
		if err := up.run(ctx); errors.Is(err, errBadFrame) || errors.Is(err, os.ErrDeadlineExceeded) {
			end(err)
		}
		// Closing a connection with unread data resets it, and the caller would lose the reason.
		_, _ = io.Copy(io.Discard, up.from)
		end(errCallerClosed)
		c.discard()
	}()

	end(down.run(ctx))
	c.discard()
	x.closeSocket(down, c, context.Cause(ctx))
	if halves, ok := caller.(interface{ CloseWrite() error }); ok {
		_ = halves.CloseWrite() // The caller may have left.
	}
	select {
	case <-callerGone:
	case <-time.After(closeGrace):
		_ = caller.Close() // It is being dropped.
		<-callerGone
	}
}

// closeSocket records how a socket ended, and tells the caller what it has not been told.
func (x *Exchange) closeSocket(down *pipe, c *conn, cause error) {
	reason, isOwn := errors.AsType[*SocketEnd](cause)
	switch {
	case down.hasClosed:
		x.ending.Outcome = control.Answered
		return
	case down.writeErr != nil, errors.Is(cause, errCallerClosed), x.r.Context().Err() != nil:
		return
	case !isOwn:
		lost := c.lost(cause)
		reason, x.ending.Relayed = &SocketEnd{closeFailed, lost.Code, lost.Message, control.Errored}, false
	}
	x.code, x.ending.Outcome = reason.code, reason.outcome
	if !down.isMidFrame {
		_ = down.write(closeFrame(reason.status, reason.Error())) // The caller may have left.
	}
}
