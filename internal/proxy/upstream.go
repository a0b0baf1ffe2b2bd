package proxy

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	dialTimeout = 3 * time.Second
	// ackTimeout ends a connection to a node that has vanished, which TCP would retry for 15 minutes.
	// A slow engine does not trip it, since a live node's kernel acknowledges data and keep-alive probes.
	ackTimeout = time.Minute
	// maxIdle bounds the connections that a burst leaves behind.
	maxIdle = 512
	// engineWriteBuffer lets a long prompt go to the engine in one write. The kernel doubles it, and by default allows no more.
	engineWriteBuffer = 208 << 10
)

// Upstream is a pool of HTTP/1.1 connections to one server.
//
// It is used in place of http.Transport to save CPU and RAM. A Transport runs two goroutines for each
// connection, and passes every request through them. Here the handler's goroutine does the I/O itself.
type Upstream struct {
	// PodUID shows a pod that a request comes from a gateway.
	PodUID string
	// IsEngine withholds callers' keys, which an engine has no use for and might log.
	IsEngine bool

	name, network, address  string
	idleTimeout, ackTimeout time.Duration
	flow                    atomic.Pointer[flowState]

	mu sync.Mutex
	// aborted ends with the cause that Abort was given. It covers the connections that were dialled until then.
	aborted context.Context
	abort   context.CancelCauseFunc
	// idle is ordered by age, oldest first.
	idle     []*conn
	sweeping bool
}

type conn struct {
	net.Conn
	raw       syscall.RawConn
	reader    *bufio.Reader
	head      headMeter
	idleSince time.Time
	upstream  *Upstream
	// exchange is the one that uses the connection now.
	exchange *Exchange
	// aborted is the upstream's from the time of the dial, and unwatch ends the wait for it.
	aborted context.Context
	unwatch func() bool
}

// NewUpstream returns a pool that closes connections which are unused for idleTimeout. That must
// be shorter than the server's idle timeout. The name appears in errors.
func NewUpstream(name, network, address string, idleTimeout time.Duration) *Upstream {
	u := &Upstream{name: name, network: network, address: address, idleTimeout: idleTimeout, ackTimeout: ackTimeout}
	u.aborted, u.abort = context.WithCancelCause(context.Background())
	u.flow.Store(&flowState{ended: make(chan struct{})})
	return u
}

// Abort breaks every connection, and with forGood all later ones too. The callers are told the
// cause, and if that is an *Error, exactly that.
func (u *Upstream) Abort(cause error, forGood bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.abort(cause); !forGood {
		u.aborted, u.abort = context.WithCancelCause(context.Background())
	}
}

// lost returns the error for an answer that err broke off.
func (c *conn) lost(err error) *Error {
	cause := cmp.Or(context.Cause(c.aborted), PlainCause(err))
	if whole, ok := errors.AsType[*Error](cause); ok {
		return whole
	}
	return connectionLost(c.upstream.name, cause)
}

// Address returns the server's address.
func (u *Upstream) Address() string { return u.address }

func (u *Upstream) get(ctx context.Context) (c *conn, reused bool, err error) {
	for c := u.pop(); c != nil; c = u.pop() {
		if c.usable(u.idleTimeout) {
			return c, true, nil
		}
		c.discard()
	}
	c, err = u.dial(ctx)
	return c, false, err
}

func (u *Upstream) dial(ctx context.Context) (*conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	u.mu.Lock()
	aborted := u.aborted
	u.mu.Unlock()
	for aborted.Err() == nil {
		socket, err := dialer.DialContext(ctx, u.network, u.address)
		// Dialling a Unix socket fails with EAGAIN while its listen queue is full. TCP would wait instead.
		if errors.Is(err, syscall.EAGAIN) && ctx.Err() == nil {
			time.Sleep(5 * time.Millisecond)
			continue
		}
		if err != nil {
			return nil, err
		}
		raw, err := socket.(syscall.Conn).SyscallConn()
		if err != nil {
			return nil, errors.Join(err, socket.Close())
		}
		// On a failure, the kernel's defaults apply.
		switch socket := socket.(type) {
		case *net.TCPConn:
			setAckTimeout(raw, u.ackTimeout)
			_ = socket.SetReadBuffer(podReadBuffer)
		case *net.UnixConn:
			_ = socket.SetWriteBuffer(engineWriteBuffer)
		}
		c := &conn{Conn: socket, raw: raw, upstream: u, aborted: aborted}
		c.reader = bufio.NewReaderSize(c, streamBuffer)
		c.unwatch = context.AfterFunc(aborted, func() { _ = socket.Close() }) // Its reader gets the error.
		return c, nil
	}
	return nil, context.Cause(aborted)
}

func (u *Upstream) pop() *conn {
	u.mu.Lock()
	defer u.mu.Unlock()
	last := len(u.idle) - 1
	if last < 0 {
		return nil
	}
	c := u.idle[last]
	u.idle = slices.Delete(u.idle, last, last+1)
	return c
}

func (u *Upstream) put(c *conn) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.idle) == maxIdle {
		c.discard()
		return
	}
	c.idleSince, c.exchange = time.Now(), nil
	u.idle = append(u.idle, c)
	if !u.sweeping {
		u.sweeping = true
		time.AfterFunc(u.idleTimeout, u.sweep)
	}
}

func (u *Upstream) sweep() {
	u.mu.Lock()
	defer u.mu.Unlock()
	expired := 0
	for ; expired < len(u.idle) && time.Since(u.idle[expired].idleSince) >= u.idleTimeout; expired++ {
		u.idle[expired].discard()
	}
	u.idle = slices.Delete(u.idle, 0, expired)
	if u.sweeping = len(u.idle) > 0; u.sweeping {
		time.AfterFunc(u.idleTimeout, u.sweep)
	}
}

// usable reports whether an idle connection is still open, by asking the kernel. A request that is
// sent on a closed connection is lost, since it is not resent if the server might have read it.
func (c *conn) usable(idleTimeout time.Duration) bool {
	if time.Since(c.idleSince) >= idleTimeout || c.reader.Buffered() > 0 {
		return false
	}
	var quiet bool
	err := c.raw.Read(func(fd uintptr) bool {
		var one [1]byte
		_, err := syscall.Read(int(fd), one[:])
		quiet = errors.Is(err, syscall.EAGAIN)
		return true
	})
	return err == nil && quiet
}

// readWithin reads from the socket, and fails with os.ErrDeadlineExceeded if nothing comes in time.
func (c *conn) readWithin(limit time.Duration, buffer []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(limit)) // On a closed connection the read fails too.
	defer func() { _ = c.SetReadDeadline(time.Time{}) }()
	return c.Conn.Read(buffer)
}

// isSilentFor reports whether the server neither sends nor hangs up for that long. It reads nothing.
func (c *conn) isSilentFor(limit time.Duration) bool {
	_ = c.SetReadDeadline(time.Now().Add(limit)) // On a closed connection the wait fails too.
	defer func() { _ = c.SetReadDeadline(time.Time{}) }()
	return errors.Is(c.raw.Read(isReadable), os.ErrDeadlineExceeded)
}

func (c *conn) discard() {
	c.unwatch()
	_ = c.Close() // The connection is being dropped, so an error changes nothing.
}
