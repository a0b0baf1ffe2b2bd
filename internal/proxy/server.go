package proxy

import (
	"context"
	"errors"
	"log"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// IdleTimeout is how long a caller's idle connection is kept. It is longer than the timeouts of
// common load balancers, so that they close first and never send on a connection that is closing.
const IdleTimeout = 620 * time.Second

// acceptRetry is the wait after a failed accept, as for a lack of file descriptors.
const acceptRetry = 50 * time.Millisecond

// Server serves HTTP/1, with no limit on how long an answer takes. net/http parses its requests.
//
// It is used in place of http.Server, which cannot bound its connections or the number of headers,
// and keeps 10 KiB of buffers for as long as a stream is open.
type Server struct {
	// BaseContext, if set, gives the context of a listener's requests.
	BaseContext func(net.Listener) context.Context

	handler   http.Handler
	limits    Limits
	headLimit headSize
	isPod     bool
	stopping  atomic.Bool

	mu        sync.Mutex
	listeners map[net.Listener]bool
	callers   map[*caller]bool
	// keyed and keyless are the two sides of the lobby.
	keyed, keyless side
	lobbyFree      int
	// emptied is closed once a stopping server has no caller.
	emptied chan struct{}
}

// NewServer returns a server for probes, scrapes and the operator.
func (l Limits) NewServer(handler http.Handler) *Server {
	return &Server{
		handler: handler, limits: l, headLimit: maxHead, lobbyFree: smallLobbyBytes,
		listeners: map[net.Listener]bool{}, callers: map[*caller]bool{}, emptied: make(chan struct{}),
	}
}

// NewGatewayServer returns a server for a gateway's callers.
func (l Limits) NewGatewayServer(handler http.Handler) *Server {
	s := l.NewServer(handler)
	s.lobbyFree = LobbyBytes
	return s
}

// NewPodServer returns a server for a pod's callers. When it ends an idle connection, it declines whatever request
// may be on its way. A gateway can then try another replica, where a bare close would leave open whether the
// engine had got the request.
func (l Limits) NewPodServer(handler http.Handler) *Server {
	s := l.NewGatewayServer(handler)
	s.isPod, s.headLimit = true, maxForwardedHead
	return s
}

// Serve runs a server on a listener. It returns nil once the server has been stopped, or the listener closed.
func Serve(s *Server, listener net.Listener) error {
	defer s.forget(listener)
	if !s.remember(listener) {
		return nil
	}
	hangUps, err := processHangUps()
	if err != nil {
		return err
	}
	ctx := context.Background()
	if s.BaseContext != nil {
		ctx = s.BaseContext(listener)
	}
	for isFailing := false; ; isFailing = err != nil {
		var socket net.Conn
		socket, err = listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil
		case err != nil:
			if !isFailing {
				log.Printf("Callers must wait, since no connection can be accepted: %v", err)
			}
			time.Sleep(acceptRetry)
		default:
			tcp, isTCP := socket.(*net.TCPConn)
			if !isTCP {
				return errors.Join(errors.New("the server needs a TCP listener"), socket.Close())
			}
			if c := s.newCaller(ctx, tcp); c.enter(idle, 0) {
				go c.serve(hangUps)
			}
		}
	}
}

func (s *Server) remember(listener net.Listener) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners[listener] = true
	return !s.stopping.Load()
}

func (s *Server) forget(listener net.Listener) {
	_ = listener.Close() // It has most often been closed already.
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.listeners, listener)
}

// Shutdown ends the connections that have no request, and waits for the answers on the others. It ends
// lingering within a send timeout, since a caller who has sent much has earned minutes of it.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stop(phase.isIdle)
	for {
		select {
		case <-s.emptied:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(s.limits.SendTimeout):
			s.stop(func(p phase) bool { return p == lingering })
		}
	}
}

// Close ends every connection that has not been hijacked. It never fails.
func (s *Server) Close() error {
	s.stop(func(phase) bool { return true })
	return nil
}

func (s *Server) stop(ends func(phase) bool) {
	s.mu.Lock()
	s.stopping.Store(true)
	listeners := slices.Collect(maps.Keys(s.listeners))
	var ended []dismissal
	for c := range s.callers {
		if ends(c.phase) {
			ended = append(ended, s.dismiss(c, PodStopping))
		}
	}
	s.tellIfEmptied()
	s.mu.Unlock()

	for _, listener := range listeners {
		s.forget(listener)
	}
	carryOut(ended)
}

func (s *Server) tellIfEmptied() {
	if !s.stopping.Load() || len(s.callers) > 0 {
		return
	}
	select {
	case <-s.emptied:
	default:
		close(s.emptied)
	}
}
