package proxy

import (
	"context"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"catnap.dev/catnap/internal/apikey"
	pt "catnap.dev/catnap/internal/proxy/proxytest"
)

func TestARequestThatWasReadIsNeverSentAgain(t *testing.T) {
	g := pt.Parallel(t)
	f, p := startPair(t)
	// A failure on a kept connection is the one that tempts clients to retry.
	answer := pt.Start(t.Context(), f.url, plainBody)
	p.next(t).say(okAnswer)
	g.Expect(pt.Await(t, answer)).To(pt.BeServed("ok"))
	g.Eventually(p.pooled).Should(Equal(1))

	answer = pt.Start(t.Context(), f.url, plainBody)
	p.next(t).hangUp()
	g.Expect(pt.Await(t, answer)).To(pt.BeRefused(http.StatusBadGateway, "connection_lost", "the engine"))
	g.Expect(p.dialled.Load()).To(BeEquivalentTo(1))
}

func TestARequestToAServerThatHasVanishedEnds(t *testing.T) {
	g := pt.Parallel(t)
	p := startPeer(t)
	p.upstream.ackTimeout = time.Second
	f := startFront(t, generousLimits(), forwardTo(p.upstream))
	answer := pt.Start(t.Context(), f.url, plainBody)
	first := p.next(t).say(okAnswer)
	g.Expect(pt.Await(t, answer)).To(pt.BeServed("ok"))
	g.Eventually(p.pooled).Should(Equal(1))

	// From here on the server's end of the connection drops every packet, since none has so high a TTL.
	socket, err := first.conn.(*net.TCPConn).SyscallConn()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(socket.Control(func(fd uintptr) {
		g.Expect(unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_MINTTL, 255)).To(Succeed())
	})).To(Succeed())

	g.Expect(pt.Post(t.Context(), f.url, plainBody)).To(pt.BeRefused(http.StatusBadGateway, "connection_lost", "timed out"))
}

func TestAConnectionThatTheServerClosedIsNotUsed(t *testing.T) {
	g := pt.Parallel(t)
	f, p := startPair(t)
	answer := pt.Start(t.Context(), f.url, plainBody)
	first := p.next(t).say(okAnswer)
	g.Expect(pt.Await(t, answer)).To(pt.BeServed("ok"))
	g.Eventually(p.pooled).Should(Equal(1))
	kept := p.upstream.pop()
	first.hangUp()
	g.Eventually(kept.usable).WithArguments(time.Hour).Should(BeFalse())
	p.upstream.put(kept)

	answer = pt.Start(t.Context(), f.url, plainBody)
	p.next(t).say(okAnswer)
	g.Expect(pt.Await(t, answer)).To(pt.BeServed("ok"))
}

func TestAnUnusedPoolEmptiesItself(t *testing.T) {
	g := pt.Parallel(t)
	p := startPeer(t)
	p.upstream.idleTimeout = 10 * time.Millisecond
	f := startFront(t, generousLimits(), forwardTo(p.upstream))
	for round := range 2 {
		answer := pt.Start(t.Context(), f.url, plainBody)
		p.next(t).say(okAnswer)
		g.Expect(pt.Await(t, answer)).To(pt.BeServed("ok"))
		g.Eventually(p.ended.Load).Should(BeEquivalentTo(round + 1))
	}
}

func TestARequestThatNoServerReadMayGoElsewhere(t *testing.T) {
	g := pt.Parallel(t)
	socket := filepath.Join(t.TempDir(), "s")
	f := startFront(t, generousLimits(), forwardTo(NewUpstream("the engine", "unix", socket, time.Hour)))
	g.Expect(pt.Post(t.Context(), f.url, plainBody)).To(pt.BeRefused(http.StatusServiceUnavailable, "undelivered", "gone=true"))

	listener := listen(t, "unix", socket)
	// The first fits in the socket's buffer, so sending it succeeds.
	for _, size := range []int{0, 4 << 20} {
		answer := pt.Start(t.Context(), f.url, plainBody+strings.Repeat(" ", size))
		conn, err := listener.Accept()
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(conn.Read(make([]byte, 1))).To(Equal(1))
		g.Expect(conn.Close()).To(Succeed())
		g.Expect(pt.Await(t, answer)).To(pt.BeRefused(http.StatusServiceUnavailable, "undelivered", "gone=false"))
	}
}

func TestADeclineKeepsItsCause(t *testing.T) {
	g := pt.Parallel(t)
	upstream := NewUpstream("the pod", "tcp", serveHandler(t, func(w http.ResponseWriter, _ *http.Request) { PodStopping().Decline().Write(w) }), time.Hour)
	errs := make(chan error, 1)
	f := startFront(t, generousLimits(), func(x *Exchange) { errs <- x.Forward(upstream) })
	pt.Start(t.Context(), f.url, plainBody)
	g.Expect(pt.Await(t, errs)).To(Equal(PodStopping()))
}

func TestADeclineNeedsNoBody(t *testing.T) {
	g := pt.Parallel(t)
	f, p := startPair(t)
	answer := pt.Start(t.Context(), f.url, plainBody)
	p.next(t).say("HTTP/1.1 503 Service Unavailable\r\n" + headerDeclined + ": true\r\nContent-Length: 50\r\n\r\n").hangUp()
	g.Expect(pt.Await(t, answer)).To(pt.BeRefused(http.StatusServiceUnavailable, "undelivered"))
}

func TestARefusalBeforeTheBodyWasReadIsRelayed(t *testing.T) {
	g := pt.Parallel(t)
	upstream := NewUpstream("the pod", "tcp", serveHandler(t, func(w http.ResponseWriter, r *http.Request) {
		_, refusal := Authorize(&apikey.Set{Keys: []apikey.Key{{}}}, r.Header)
		refusal.Write(w)
	}), time.Hour)
	f := startFront(t, generousLimits(), forwardTo(upstream))
	g.Expect(pt.Post(t.Context(), f.url, plainBody+strings.Repeat(" ", 16<<20))).To(pt.BeRefused(http.StatusUnauthorized, "invalid_api_key"))
}

func TestACallerWhoLeavesAbortsTheRequest(t *testing.T) {
	for name, sent := range map[string]string{"before the answer": "", "within it": streamHead + chunk(event)} {
		t.Run(name, func(t *testing.T) {
			g := pt.Parallel(t)
			f, p := startPair(t)
			ctx, leave := context.WithCancel(t.Context())
			pt.Start(ctx, f.url, streamBody+strings.Repeat(" ", 2*smallBody))
			p.next(t).say(sent)
			leave()
			g.Eventually(p.ended.Load).Should(BeEquivalentTo(1))
			g.Eventually(f.heldBytes).Should(BeZero())
			g.Expect(p.dialled.Load()).To(BeEquivalentTo(1))
		})
	}
}

func TestACallerWhoOnlyStopsSendingIsToldOfTheCancellation(t *testing.T) {
	g := pt.Parallel(t)
	forwarding, p := startPair(t)
	caller := pt.Dial(t, forwarding.address).Send(rawPost(plainBody))
	p.next(t)
	g.Expect(caller.CloseWrite()).To(Succeed())
	g.Expect(caller.Answer()).To(pt.BeRefused(statusCallerLeft, "request_cancelled"))

	hold, _ := holdThen(HoldOptions{Timeout: time.Hour}, nil)
	caller = pt.Dial(t, startFront(t, generousLimits(), hold).address).Send(rawPost(plainBody))
	g.Expect(caller.CloseWrite()).To(Succeed())
	g.Expect(caller.Answer()).To(pt.BeRefused(statusCallerLeft, "request_cancelled"))
}
