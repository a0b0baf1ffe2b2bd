package proxy

import (
	"bytes"
	"container/list"
	"io"
	"net/http"
	"syscall"

	"catnap.dev/catnap/internal/units"
)

// A server's lobby has the connections that no account pays for: those that are idle, are sending a head or a
// small body, or have been refused. Anybody can open these, so a full lobby refuses no newcomer. It drops
// those that have been in it longest, and a real request passes through in a moment.
const (
	// LobbyBytes is the RAM that the lobby of a gateway's or a pod's callers may take.
	LobbyBytes = 128 * units.MiB
	// smallLobbyBytes is that of the other ports.
	smallLobbyBytes = 16 * units.MiB
	// connectionBytes is what a connection takes by itself, in stacks and buffers.
	connectionBytes = 20 << 10
)

// A side is the connections in a lobby that have shown a key, or else the others, oldest first.
// A full lobby drops from the heavier side, so neither can push the other out of its half.
type side struct {
	callers list.List
	weight  int
}

func (c *caller) side() *side {
	if c.hasKey {
		return &c.server.keyed
	}
	return &c.server.keyless
}

// NoteKey records that a request has a valid key, so that callers without one cannot crowd out its connection.
// It is for the handler's goroutine.
func NoteKey(r *http.Request) {
	c, _ := r.Context().Value(callerKey{}).(*caller)
	if c == nil || c.hasKey {
		return
	}
	s := c.server
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.hasKey = true; c.place != nil {
		c.place = s.keyed.callers.PushBack(s.keyless.callers.Remove(c.place))
		s.keyless.weight -= c.weight
		s.keyed.weight += c.weight
	}
}

// A phase says how far a connection's request has come.
type phase int

const (
	// idle lasts until a whole head has arrived.
	idle phase = iota
	received
	answering
	// lingering discards the rest of a request that has been answered.
	lingering
	// gone means that the server is done with the connection.
	gone
)

func (p phase) isIdle() bool { return p == idle }

// enter puts the connection at the back of the lobby, with the bytes that its request keeps. It returns
// false if the connection has been ended.
func (c *caller) enter(next phase, kept int) bool {
	s := c.server
	s.mu.Lock()
	if c.phase == gone {
		s.mu.Unlock()
		return false
	}
	c.phase, s.callers[c] = next, true
	if c.place == nil {
		c.place = c.side().callers.PushBack(c)
	}
	c.side().callers.MoveToBack(c.place)
	ended := s.weigh(c, connectionBytes+kept)
	if c.phase.isIdle() && s.stopping.Load() {
		ended = append(ended, s.dismiss(c, PodStopping))
	}
	stays := c.phase != gone
	s.mu.Unlock()
	carryOut(ended)
	return stays
}

// keep sets the bytes that the connection's request keeps, if it is in the lobby.
func (c *caller) keep(kept int) {
	var ended []dismissal
	c.server.mu.Lock()
	if c.place != nil {
		ended = c.server.weigh(c, connectionBytes+kept)
	}
	c.server.mu.Unlock()
	carryOut(ended)
}

// leaveLobby is for a request that an account pays for.
func (c *caller) leaveLobby() {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.server.takeOut(c)
}

// beginAnswer keeps a dismissal from writing into the answer. It returns false if the connection has been ended.
func (c *caller) beginAnswer() bool {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.phase = max(c.phase, answering)
	return c.phase != gone
}

// leave takes the connection off the server's books, and reports whether it was still on them.
func (c *caller) leave() bool {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	wasThere := c.phase != gone
	c.server.drop(c)
	return wasThere
}

func (s *Server) weigh(c *caller, weight int) (ended []dismissal) {
	s.lobbyFree += c.weight - weight
	c.side().weight += weight - c.weight
	for c.weight = weight; s.lobbyFree < 0; {
		heavier := &s.keyless
		if s.keyed.weight > s.keyless.weight {
			heavier = &s.keyed
		}
		ended = append(ended, s.dismiss(heavier.callers.Front().Value.(*caller), crowdedOut))
	}
	return ended
}

func (s *Server) takeOut(c *caller) {
	if c.place != nil {
		c.side().callers.Remove(c.place)
		c.side().weight -= c.weight
		s.lobbyFree += c.weight
		c.place, c.weight = nil, 0
	}
}

func (s *Server) drop(c *caller) {
	s.takeOut(c)
	delete(s.callers, c)
	s.tellIfEmptied()
	c.phase = gone
}

// A dismissal is the end of a connection, which is carried out once the server's lock is free.
type dismissal struct {
	*caller
	// farewell is nil if the caller expects no answer, or if an engine may have its request.
	farewell *Error
}

func (s *Server) dismiss(c *caller, cause func() *Error) dismissal {
	d := dismissal{caller: c}
	switch {
	case c.place == nil || c.phase > received:
	case c.mayBeGateway():
		d.farewell = cause().Decline()
	case c.phase == received && !s.stopping.Load():
		d.farewell = cause()
	}
	s.drop(c)
	c.cancel()
	return d
}

func carryOut(dismissals []dismissal) {
	for _, d := range dismissals {
		if raw, err := d.socket.SyscallConn(); err == nil && d.farewell != nil {
			// One write, since a request that meets the close resets the connection. It does not wait for a peer that has stopped reading.
			_ = raw.Control(func(fd uintptr) { _, _ = syscall.Write(int(fd), d.farewell.lastAnswer()) })
		}
		_ = d.Close() // The connection is being dropped, so an error changes nothing.
	}
}

// lastAnswer returns the error as a whole HTTP message, after which the connection closes.
func (e *Error) lastAnswer() []byte {
	body := e.json()
	answer := http.Response{
		ProtoMajor: 1, ProtoMinor: 1, StatusCode: e.Status, Close: true, Header: http.Header{},
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}
	e.describe(answer.Header)
	var text bytes.Buffer
	_ = answer.Write(&text) // A buffer takes every write.
	return text.Bytes()
}

func crowdedOut() *Error {
	return newError(http.StatusTooManyRequests, "too_many_connections", retrySoon,
		"Too many connections are open that have not sent a whole request, and this one had taken longest.")
}
