package proxy

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"catnap.dev/catnap/internal/proxy/proxytest"
	"catnap.dev/catnap/internal/vllm"
)

const (
	chatPath   = "/v1/chat/completions"
	plainBody  = `{"model":"m"}`
	streamBody = `{"model":"m","stream":true}`
	event      = "data: {}\n\n"
	okAnswer   = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
	streamHead = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
	lastChunk  = "0\r\n\r\n"
)

func chunk(text string) string { return fmt.Sprintf("%x\r\n%s\r\n", len(text), text) }

func rawPost(body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: front\r\nContent-Length: %d\r\n\r\n%s", chatPath, len(body), body)
}

// generousLimits has no time limit that a busy machine could reach.
func generousLimits() Limits {
	limits := DefaultLimits()
	limits.SendTimeout, limits.StallTimeout = time.Hour, time.Hour
	return limits
}

// front is a server built as the gateway and the supervisor are.
type front struct {
	address, url string
	reader       *RequestReader
	server       *Server
}

func startFront(t *testing.T, limits Limits, serve func(*Exchange)) *front {
	return startFrontWith(t, NewRequestReader(limits), serve)
}

func startFrontWith(t *testing.T, reader *RequestReader, serve func(*Exchange)) *front {
	server := reader.limits.NewGatewayServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := reader.Begin(w, r)
		defer x.Close()
		err := x.MatchRoute(r.URL.Path)
		if err == nil && x.Route.Kind != vllm.Telemetry {
			err = x.Receive("account")
		}
		if err != nil {
			x.Fail(err)
			return
		}
		serve(x)
	}))
	address := startServer(t, server)
	return &front{address: address, url: "http://" + address + chatPath, reader: reader, server: server}
}

func startServer(t *testing.T, server *Server) (address string) {
	listener := listen(t, "tcp", "127.0.0.1:0")
	go func() { _ = Serve(server, listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String()
}

func (b *budget) used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.all.used
}

func (f *front) heldBytes() int64 { return f.reader.bytes.used() }

// inPhase returns a count of the server's connections in a phase.
func (s *Server) inPhase(p phase) func() int {
	return func() (count int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for c := range s.callers {
			if c.phase == p {
				count++
			}
		}
		return count
	}
}

// forwardTo answers "undelivered" where the gateway would try another pod.
func forwardTo(upstream *Upstream) func(*Exchange) {
	return func(x *Exchange) {
		if err := x.Forward(upstream); err != nil {
			x.Fail(newError(http.StatusServiceUnavailable, "undelivered", 0, "gone=%t: %v", PeerIsGone(err), err))
		}
	}
}

// A peer is an upstream server whose answers the test writes byte by byte.
type peer struct {
	upstream       *Upstream
	calls          chan *call
	dialled, ended atomic.Int32
}

// A call is a request that a peer has read whole.
type call struct {
	*http.Request
	body string
	conn net.Conn
}

// say writes text to the front. It ignores write errors, since tests look at what the caller gets.
func (c *call) say(text string) *call {
	_, _ = io.WriteString(c.conn, text)
	return c
}

func (c *call) hangUp() { _ = c.conn.Close() }

func listen(t *testing.T, network, address string) net.Listener {
	listener, err := new(net.ListenConfig).Listen(t.Context(), network, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func startPeer(t *testing.T) *peer { return startPeerOn(t, listen(t, "tcp", "127.0.0.1:0")) }

func startPeerOn(t *testing.T, listener net.Listener) *peer {
	p := &peer{upstream: NewUpstream("the engine", listener.Addr().Network(), listener.Addr().String(), time.Hour), calls: make(chan *call, 16)}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			p.dialled.Add(1)
			go p.read(conn)
			go func() {
				<-t.Context().Done()
				_ = conn.Close()
			}()
		}
	}()
	return p
}

func (p *peer) read(conn net.Conn) {
	defer p.ended.Add(1)
	for reader := bufio.NewReader(conn); ; {
		request, err := http.ReadRequest(reader)
		if err != nil {
			return
		}
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return
		}
		p.calls <- &call{Request: request, body: string(body), conn: conn}
	}
}

func (p *peer) next(t *testing.T) *call {
	t.Helper()
	return proxytest.Await(t, p.calls)
}

func (p *peer) pooled() int {
	p.upstream.mu.Lock()
	defer p.upstream.mu.Unlock()
	return len(p.upstream.idle)
}

func startPair(t *testing.T) (*front, *peer) {
	p := startPeer(t)
	return startFront(t, generousLimits(), forwardTo(p.upstream)), p
}

// holdThen holds requests as the gateway does, until release is called.
func holdThen(options HoldOptions, next func(*Exchange)) (serve func(*Exchange), release func()) {
	ready := make(chan struct{})
	return func(x *Exchange) {
		switch err := x.Hold(ready, options, HoldCause{}); {
		case err == nil:
			next(x)
		case errors.Is(err, ErrHoldTimeout):
			x.Fail(HoldTimeout(options.Timeout, "it sleeps"))
		}
	}, sync.OnceFunc(func() { close(ready) })
}

func serveHandler(t *testing.T, handler http.HandlerFunc) (address string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}
