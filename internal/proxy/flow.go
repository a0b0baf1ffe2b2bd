package proxy

import (
	"errors"
	"net"
	"os"
	"time"
)

// Flow says what becomes of the answers that an upstream is in the middle of.
type Flow int

// The flows.
const (
	// Flowing relays answers as they come.
	Flowing Flow = iota
	// Paused is for an engine that sleeps with its requests. What it wrote before still reaches the
	// callers, and their streams get keep-alive comments.
	Paused
	// Withheld relays nothing more, because the engine has resumed and has not been checked yet.
	Withheld
)

type flowState struct {
	Flow
	since time.Time
	// pausedBefore is the time that the upstream had spent in other flows than Flowing by then.
	pausedBefore time.Duration
	// ended is closed when the flow changes.
	ended chan struct{}
}

// SetFlow changes the flow. Only one goroutine may call it.
func (u *Upstream) SetFlow(flow Flow) {
	now := time.Now()
	next := &flowState{Flow: flow, since: now, pausedBefore: u.flow.Load().pausedUntil(now), ended: make(chan struct{})}
	close(u.flow.Swap(next).ended)
}

func (s *flowState) pausedUntil(now time.Time) time.Duration {
	if s.Flow == Flowing {
		return s.pausedBefore
	}
	return s.pausedBefore + now.Sub(s.since)
}

// pausedSoFar is a clock that runs while the upstream's answers are paused or withheld.
func (u *Upstream) pausedSoFar() time.Duration { return u.flow.Load().pausedUntil(time.Now()) }

// Read reads from the server, below the connection's buffer and any decoding of chunks. There it
// can wait out a pause without the layers above seeing more than a slow read.
func (c *conn) Read(buffer []byte) (int, error) {
	n, err := c.readThroughPause(buffer)
	if !c.head.scan(buffer[:n]) {
		return 0, errHeadTooLarge
	}
	return n, err
}

func (c *conn) readThroughPause(buffer []byte) (n int, err error) {
	if c.exchange.FinalStatus != nil && c.exchange.isStream {
		return c.readStored(buffer)
	}
	if !c.exchange.Pausable {
		return c.Conn.Read(buffer)
	}
	for c.exchange.KeepAlive > 0 {
		if n, err = c.readWithin(c.exchange.KeepAlive, buffer); !errors.Is(err, os.ErrDeadlineExceeded) {
			return c.onceReleased(n, err)
		}
		if c.upstream.flow.Load().Flow != Flowing {
			if err := c.exchange.keepPausedAlive(); err != nil {
				return 0, err
			}
		}
	}
	return c.onceReleased(c.Conn.Read(buffer))
}

// onceReleased returns the result of a read once answers are not withheld. If the request ends first, what was read is dropped.
func (c *conn) onceReleased(n int, err error) (int, error) {
	x := c.exchange
	for state := c.upstream.flow.Load(); state.Flow == Withheld; state = c.upstream.flow.Load() {
		var comment <-chan time.Time
		if x.KeepAlive > 0 {
			comment = time.After(time.Until(x.lastKeepAlive.Add(x.KeepAlive)))
		}
		select {
		case <-state.ended:
		case <-c.aborted.Done():
			// The cause is added later. Here, one that wraps an EOF would pass for the answer's end.
			return 0, net.ErrClosed
		case <-x.r.Context().Done():
			return 0, x.r.Context().Err()
		case <-comment:
			if err := x.keepPausedAlive(); err != nil {
				return 0, err
			}
		}
	}
	return n, err
}

// keepPausedAlive sends a paused stream a comment, unless that would land in the middle of an event.
func (x *Exchange) keepPausedAlive() error {
	if !x.isRelaying {
		return x.keepAlive()
	}
	if x.lastKeepAlive = time.Now(); !x.isStream || !x.events.isBetweenEvents() {
		return nil
	}
	return x.send([]byte(keepAliveComment), true)
}
