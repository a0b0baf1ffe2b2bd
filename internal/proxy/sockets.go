package proxy

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/vllm"
)

// socketSlots is what an open WebSocket is charged, for its buffers and goroutines.
const socketSlots = 2

// SocketEnd is Catnap's reason to close a WebSocket.
type SocketEnd struct {
	status        uint16
	code, message string
	outcome       control.Outcome
}

func (e *SocketEnd) Error() string { return e.code + ": " + e.message }

// The reasons that do not depend on the socket.
var (
	ErrPodStopping     = &SocketEnd{closeGoingAway, "pod_stopping", "The model's pod is stopping; connect again.", control.Errored}
	ErrGatewayStopping = &SocketEnd{closeGoingAway, "gateway_stopping", "The gateway is stopping; connect again.", control.Errored}
	ErrDrainTimeout    = &SocketEnd{closeTryLater, "drain_timeout", "The model must give up its GPU, and can wait no longer for this socket.", control.Errored}
	ErrKeyRemoved      = &SocketEnd{closeRefused, "invalid_api_key", "The model no longer takes this socket's API key.", control.Refused}
	errSocketIdle      = &SocketEnd{closeGoingAway, "socket_idle", "Neither side has sent a message for too long.", control.Cancelled}
)

// Sockets are a process's open WebSockets. A Server forgets a connection once it is one.
type Sockets struct {
	mu   sync.Mutex
	open map[*socket]bool
}

type socket struct {
	end context.CancelCauseFunc
	// gone is closed once the socket's exchange is.
	gone chan struct{}
}

// Count returns how many are open.
func (s *Sockets) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.open)
}

// Close closes those that are open now, and waits until their exchanges have ended.
func (s *Sockets) Close(reason *SocketEnd) {
	s.mu.Lock()
	open := slices.Collect(maps.Keys(s.open))
	s.mu.Unlock()
	for _, socket := range open {
		socket.end(reason)
	}
	for _, socket := range open {
		<-socket.gone
	}
}

func (s *Sockets) add(end context.CancelCauseFunc) *socket {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = map[*socket]bool{}
	}
	added := &socket{end: end, gone: make(chan struct{})}
	s.open[added] = true
	return added
}

func (s *Sockets) remove(socket *socket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, socket)
	close(socket.gone)
}

// IsCall reports whether a request is a caller's use of a model, which is counted and logged. A probe, a scrape or a poll is none.
func IsCall(r *http.Request) bool { return r.Method == http.MethodPost || asksForSocket(r) }

func asksForSocket(r *http.Request) bool {
	upgrade := r.Header["Upgrade"]
	return upgrade != nil && strings.EqualFold(upgrade[0], "websocket")
}

// checkHandshake keeps a request that cannot become a WebSocket from waking a model.
func (x *Exchange) checkHandshake() *Error {
	if x.Route.Kind != vllm.Socket || asksForSocket(x.r) && x.r.ProtoAtLeast(1, 1) && x.r.ContentLength == 0 && x.r.Header.Get("Sec-WebSocket-Key") != "" {
		return nil
	}
	return newError(http.StatusUpgradeRequired, "websocket_required", 0,
		"%s is a WebSocket, and this request is no handshake for one. A proxy on the way may have dropped its Upgrade header.", x.Route.Pattern)
}
