// Package gate admits requests to an awake engine, and holds them in order otherwise.
package gate

import (
	"container/list"
	"context"
	"sync"
	"time"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/proxy"
)

// Cause is a reason to refuse requests in place of holding them. Where several apply, the lowest wins.
type Cause int

// The causes.
const (
	KeptAsleep Cause = iota
	PodStopping
	DriverHung
	NeverFits
	EngineFailing
	causes
)

// Target is an engine, as requests see it.
type Target struct {
	Upstream *proxy.Upstream
	// Tag is in the ids of the responses that the engine stores.
	Tag string
	// Ctx ends when the engine is given up on, which closes the gate to it.
	Ctx    context.Context
	GiveUp context.CancelCauseFunc
}

// Gate counts a request as running from the moment that it admits it, under the same lock that
// closes the gate. So once a closed gate counts no running request, the engine has none.
type Gate struct {
	// Changed is raised when the held requests change, and when a closed gate has no running request left, or none that must be drained.
	Changed     control.Signal
	loadChanged func()

	mu sync.Mutex
	// openTo is nil while the gate is closed.
	openTo  *Target
	running int
	// Of the running requests, some would not survive a pause, and some have not reached the engine yet.
	unpausable, unsent int
	lastSentAt         time.Time
	held               list.List
	refusals           [causes]*proxy.Error
	idleSince          time.Time
	admitted           int64
	// byAge has the running requests, oldest first.
	byAge list.List
	// abandonedAt is when a running request last lost its caller.
	abandonedAt time.Time
	// onIdle is called once, when the last request leaves.
	onIdle func()
}

// Request is what the gate must know of a request.
type Request struct {
	// Pausable means that its answer would survive a pause.
	Pausable bool
	// FromGateway means that its caller can take it to another replica.
	FromGateway bool
}

// Ticket is one request's place at the gate.
type Ticket struct {
	// Decided is nil if the request never waited. Once it is closed, Target or Refusal is set.
	Decided chan struct{}
	// HeldAt is when it began to wait.
	HeldAt  time.Time
	Target  *Target
	Refusal *proxy.Error
	// Delay paces the release of a backlog.
	Delay time.Duration

	request    Request
	isSent     bool
	admittedAt time.Time
	// place is in held, and then in byAge.
	place *list.Element
}

// Load counts the requests at the gate.
type Load struct {
	Running, Held int
	// Unpausable counts the running requests that would not survive a pause.
	Unpausable int
	// Admitted counts all requests that were ever let in.
	Admitted int64
}

// New returns a closed gate, which calls loadChanged whenever a request comes or goes.
func New(loadChanged func()) *Gate {
	return &Gate{Changed: control.NewSignal(), loadChanged: loadChanged, idleSince: time.Now()}
}

// Enter admits, holds or refuses a request. The ticket must be given back to Leave.
func (g *Gate) Enter(request Request, maxHeld int) *Ticket {
	g.mu.Lock()
	defer g.mu.Unlock()
	t := &Ticket{request: request, Refusal: g.refusal()}
	switch {
	case t.Refusal != nil:
		return t
	case g.openTo != nil && g.openTo.Ctx.Err() == nil:
		g.admit(t)
	case g.held.Len() >= maxHeld:
		t.Refusal = proxy.TooManyHeld(maxHeld)
		return t
	default:
		t.Decided, t.HeldAt, t.place = make(chan struct{}), time.Now(), g.held.PushBack(t)
		g.Changed.Raise()
	}
	g.loadChanged()
	return t
}

// Leave ends a request's stay.
func (g *Gate) Leave(t *Ticket, callerLeft bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case t.Target != nil:
		if callerLeft {
			g.abandonedAt = time.Now()
		}
		g.countRunning(t, -1)
		g.byAge.Remove(t.place)
		if g.openTo == nil && (g.running == 0 || !t.request.Pausable && g.unpausable == 0) {
			g.Changed.Raise()
		}
	case t.Refusal != nil:
		return
	default:
		g.held.Remove(t.place)
		g.Changed.Raise()
	}
	g.idleSince = time.Now()
	g.loadChanged()
	g.tellIfIdle()
}

// NoteSent records that an admitted request has been written to the engine.
func (g *Gate) NoteSent(t *Ticket) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !t.isSent {
		g.unsent--
	}
	t.isSent, g.lastSentAt = true, time.Now()
}

// Sent reports whether every running request has been written to the engine, and how long ago the last was.
func (g *Gate) Sent() (all bool, ago time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.unsent == 0, time.Since(g.lastSentAt)
}

// WhenIdle calls tell once there is no request. It replaces an earlier tell.
func (g *Gate) WhenIdle(tell func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.onIdle = tell
	g.tellIfIdle()
}

func (g *Gate) tellIfIdle() {
	if g.onIdle != nil && g.running+g.held.Len() == 0 {
		g.onIdle()
		g.onIdle = nil
	}
}

// Open admits the held requests and those to come, unless the engine has been given up on.
func (g *Gate) Open(to *Target) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if to.Ctx.Err() != nil {
		return
	}
	g.openTo = to
	g.decideHeld(func(place int, t *Ticket) {
		t.Delay = proxy.ReleaseDelay(place)
		g.admit(t)
	})
}

// Close holds new requests. Running ones go on.
func (g *Gate) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.openTo = nil
}

// CloseIfIdle closes the gate if no request has been in it for d, and reports whether it did.
func (g *Gate) CloseIfIdle(d time.Duration) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	idle := g.running == 0 && time.Since(g.idleSince) >= d
	if idle {
		g.openTo = nil
	}
	return idle
}

// RestartIdleClock gives an engine that has just come up a whole idle period.
func (g *Gate) RestartIdleClock() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.idleSince = time.Now()
}

// Refuse turns away held and new requests, until it is called for the same cause with nil.
func (g *Gate) Refuse(cause Cause, refusal *proxy.Error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.refusals[cause] = refusal; refusal != nil {
		g.failHeld(refusal)
	}
}

// FailHeld turns away the requests that are held now, and no later ones.
func (g *Gate) FailHeld(refusal *proxy.Error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.failHeld(refusal)
}

// HandBack turns away the held requests that came from a gateway.
func (g *Gate) HandBack(refusal *proxy.Error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := g.held.Len()
	for place := g.held.Front(); place != nil; {
		t, next := place.Value.(*Ticket), place.Next()
		if t.request.FromGateway {
			g.held.Remove(place)
			t.Refusal = refusal
			close(t.Decided)
		}
		place = next
	}
	if g.held.Len() < before {
		g.Changed.Raise()
		g.loadChanged()
	}
}

func (g *Gate) failHeld(refusal *proxy.Error) {
	if g.held.Len() > 0 {
		g.decideHeld(func(_ int, t *Ticket) { t.Refusal = refusal })
		g.idleSince = time.Now()
		g.loadChanged()
	}
}

// Load returns the counts, and when the first of the held requests came. That is zero if none is held.
func (g *Gate) Load() (_ Load, heldSince time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if first := g.held.Front(); first != nil {
		heldSince = first.Value.(*Ticket).HeldAt
	}
	return Load{Running: g.running, Held: g.held.Len(), Unpausable: g.unpausable, Admitted: g.admitted}, heldSince
}

// Requests returns the number that are running or held, and if that is 0, for how long it has been.
func (g *Gate) Requests() (requests int, idleFor time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if requests = g.running + g.held.Len(); requests > 0 {
		return requests, 0
	}
	return 0, time.Since(g.idleSince)
}

// OldestFor returns the age of the request that has run longest. It is 0 only if none runs.
func (g *Gate) OldestFor() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if oldest := g.byAge.Front(); oldest != nil {
		return max(time.Since(oldest.Value.(*Ticket).admittedAt), 1)
	}
	return 0
}

// NoteAbandoned counts a request of the supervisor's own, which it has given up on, like one that lost its caller.
func (g *Gate) NoteAbandoned() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.abandonedAt = time.Now()
}

// AbandonedWithin reports whether a running request lost its caller within the last d. The
// engine may still be working on such a request.
func (g *Gate) AbandonedWithin(d time.Duration) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return time.Since(g.abandonedAt) < d
}

func (g *Gate) admit(t *Ticket) {
	t.Target, t.admittedAt, t.place = g.openTo, time.Now(), g.byAge.PushBack(t)
	g.countRunning(t, +1)
	g.admitted++
}

func (g *Gate) countRunning(t *Ticket, change int) {
	g.running += change
	if !t.request.Pausable {
		g.unpausable += change
	}
	if !t.isSent {
		g.unsent += change
	}
}

func (g *Gate) decideHeld(decide func(place int, t *Ticket)) {
	for place := 0; g.held.Len() > 0; place++ {
		t := g.held.Remove(g.held.Front()).(*Ticket)
		decide(place, t)
		close(t.Decided)
		g.Changed.Raise()
	}
}

func (g *Gate) refusal() *proxy.Error {
	for _, refusal := range g.refusals {
		if refusal != nil {
			return refusal
		}
	}
	return nil
}
