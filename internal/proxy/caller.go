package proxy

import (
	"bufio"
	"container/list"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A caller is one connection to a Server. It has buffers only while it uses them.
type caller struct {
	// Conn is the socket, without the methods by which io.Copy would bypass Read and Write.
	net.Conn
	socket *net.TCPConn
	server *Server
	// ctx ends when the caller has hung up.
	ctx          context.Context
	cancel       context.CancelFunc
	stopWatching func()
	// isDirect means that the last request came from another client than a gateway, which expects no answer before it asks.
	isDirect atomic.Bool

	// The server's lock guards these.
	phase  phase
	place  *list.Element
	weight int
	// hasKey means that some request on the connection had a valid key. Only the connection's goroutine sets it.
	hasKey bool

	reader *bufio.Reader
	writer *bufio.Writer
	head   headMeter
	// readErr is the first error of the socket within a request.
	readErr error
	// sendBy is the deadline of the request that is being read, or zero. unpaced bytes have not extended it yet.
	sendBy  time.Time
	unpaced int
	writeBy time.Time
}

type callerKey struct{}

// mayBeGateway reports whether the connection may be a gateway's to a pod, which a stopping pod ends with a decline.
func (c *caller) mayBeGateway() bool { return c.server.isPod && !c.isDirect.Load() }

func (s *Server) newCaller(ctx context.Context, socket *net.TCPConn) *caller {
	if !s.isPod {
		limitUnsent(socket, maxUnsent)
	}
	c := &caller{Conn: socket, socket: socket, server: s}
	c.ctx, c.cancel = context.WithCancel(context.WithValue(ctx, callerKey{}, c))
	return c
}

var (
	readers = sync.Pool{New: func() any { return bufio.NewReader(nil) }}
	writers = sync.Pool{New: func() any { return bufio.NewWriter(nil) }}
)

func (c *caller) in() *bufio.Reader {
	if c.reader == nil {
		c.reader = readers.Get().(*bufio.Reader)
		c.reader.Reset(c)
	}
	return c.reader
}

func (c *caller) out() *bufio.Writer {
	if c.writer == nil {
		c.writer = writers.Get().(*bufio.Writer)
		c.writer.Reset(c)
	}
	return c.writer
}

// flush sends what has been written. A writer that has failed is kept, so that it goes on failing.
func (c *caller) flush() error {
	if c.writer == nil {
		return nil
	}
	if err := c.writer.Flush(); err != nil {
		return err
	}
	c.writer.Reset(nil)
	writers.Put(c.writer)
	c.writer = nil
	return nil
}

// endReading is for a request that has been read whole.
func (c *caller) endReading() {
	if c.sendBy = (time.Time{}); c.reader.Buffered() == 0 {
		c.reader.Reset(nil)
		readers.Put(c.reader)
		c.reader = nil
	}
}

// Read measures a head, and gives a body more time as its bytes arrive.
func (c *caller) Read(into []byte) (int, error) {
	n, err := c.readSocket(into)
	if c.readErr == nil {
		c.readErr = err
	}
	if c.head.isReading {
		if !c.head.scan(into[:n]) {
			return 0, errHeadTooLarge
		}
		if c.head.isReading {
			// The parser holds an unfinished line twice.
			c.keep(c.head.kept() + c.head.bytes)
		}
	}
	if c.unpaced += n; c.unpaced >= sendRate {
		c.allow(time.Duration(c.unpaced/sendRate) * time.Second)
		c.unpaced %= sendRate
	}
	return n, err
}

// readSocket returns bytes which have already arrived, even after the deadline. Deadlines run on while a process
// is frozen, so without this a request that was sent in time would be dropped as too slow when the process resumes.
func (c *caller) readSocket(into []byte) (int, error) {
	n, err := c.socket.Read(into)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		if waiting := c.readWaiting(into); waiting > 0 {
			return waiting, nil
		}
	}
	return n, err
}

// readWaiting reads the bytes that wait in the kernel, without blocking and whatever the deadline.
// It returns 0 or less if there are none, or on an error.
func (c *caller) readWaiting(into []byte) (n int) {
	if raw, err := c.socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), into) })
	}
	return n
}

func (c *caller) setSendBy(deadline time.Time) {
	c.sendBy = deadline
	_ = c.SetReadDeadline(deadline) // On a closed connection the read fails too.
}

// allow gives the request that is being read more time.
func (c *caller) allow(more time.Duration) {
	if !c.sendBy.IsZero() {
		c.setSendBy(c.sendBy.Add(more))
	}
}

// stallSteps is the number of times within the stall timeout that a blocked write is tried again. The kernel wakes
// a writer only once a third of its buffer is free, which may take a slow but steady reader longer than the timeout.
const stallSteps = 8

// Write fails if the caller reads nothing of its answer for the stall timeout.
func (c *caller) Write(data []byte) (sent int, err error) {
	step := c.server.limits.StallTimeout / stallSteps
	for quietSteps := 0; quietSteps <= stallSteps; quietSteps++ {
		// A deadline serves many writes, because setting it costs more than reading the clock.
		if time.Until(c.writeBy) < step/2 {
			c.writeBy = time.Now().Add(step)
			_ = c.SetWriteDeadline(c.writeBy) // On a closed connection the write fails too.
		}
		var n int
		n, err = c.socket.Write(data[sent:])
		if sent += n; !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if n > 0 {
			quietSteps = 0
		}
	}
	return sent, err
}

// CloseWrite lets a hijacker pass on the end of one direction.
func (c *caller) CloseWrite() error { return c.socket.CloseWrite() }

// maxLinger bounds what is discarded of a refused request.
const maxLinger = 1 << 30

// linger discards the rest of a request that has been answered. Many clients read no answer until they
// have sent all, and a close would fail their sending with a broken pipe.
func (c *caller) linger() {
	c.reader, c.head = nil, headMeter{}
	if c.enter(lingering, 8<<10) && c.CloseWrite() == nil {
		c.setSendBy(time.Now().Add(c.server.limits.SendTimeout))
		_, _ = io.CopyN(io.Discard, c, maxLinger) // However it ends, the connection is closed next.
	}
}
