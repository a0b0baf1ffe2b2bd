package proxy

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	pt "catnap.dev/catnap/internal/proxy/proxytest"
)

func TestAStoppingPodDeclinesWhatAGatewayMayBeSending(t *testing.T) {
	const fromGateway = headerGateway + ": uid\r\n"
	for name, test := range map[string]struct {
		// header is that of the connection's last request, and unfinished the part of the next that has been sent.
		header, unfinished string
		isAnswering        bool
		isDeclined         bool
	}{
		"on an idle connection":       {header: fromGateway, isDeclined: true},
		"in the middle of its head":   {header: fromGateway, unfinished: "GET / HT", isDeclined: true},
		"after an answer in progress": {header: fromGateway, isAnswering: true, isDeclined: true},
		"but not to another client":   {},
	} {
		t.Run(name, func(t *testing.T) {
			g := pt.Parallel(t)
			finish := make(chan struct{})
			server := generousLimits().NewPodServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_ = http.NewResponseController(w).Flush()
				<-finish
				_, _ = io.WriteString(w, "whole")
			}))
			conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", startServer(t, server))
			g.Expect(err).NotTo(HaveOccurred())
			defer conn.Close()
			g.Expect(io.WriteString(conn, "GET / HTTP/1.1\r\nHost: pod\r\n"+test.header+"\r\n"+test.unfinished)).Error().NotTo(HaveOccurred())
			reader := bufio.NewReader(conn)
			answer, err := http.ReadResponse(reader, nil)
			g.Expect(err).NotTo(HaveOccurred())
			defer answer.Body.Close()
			if test.isAnswering {
				server.stop(phase.isIdle)
			}
			close(finish)
			g.Expect(io.ReadAll(answer.Body)).To(BeEquivalentTo("whole"))
			if !test.isAnswering {
				g.Eventually(server.inPhase(idle)).Should(Equal(1))
				g.Expect(server.Shutdown(t.Context())).To(Succeed())
			}

			if test.isDeclined {
				last, err := http.ReadResponse(reader, nil)
				g.Expect(err).NotTo(HaveOccurred())
				defer last.Body.Close()
				g.Expect(last.Header).To(HaveKey(headerDeclined))
				g.Expect(readDeclined(last)).To(HaveField("Code", PodStopping().Code))
			}
			g.Expect(io.ReadAll(reader)).To(BeEmpty())
		})
	}
}

func headWith(headers string) string {
	return "GET /metrics HTTP/1.1\r\nHost: front\r\n" + headers + "\r\n"
}

func TestTheLimitsOnAHeadAreExactAndPassThroughAGateway(t *testing.T) {
	g := pt.Parallel(t)
	pod := startServer(t, generousLimits().NewPodServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") })))
	f := startFrontWith(t, NewGatewayRequestReader(generousLimits()), forwardTo(NewUpstream("the pod", "tcp", pod, time.Hour)))
	many := func(count int) string { return headWith(strings.Repeat("A:\r\n", count-1)) }
	long := func(size int) string {
		return headWith("A:" + strings.Repeat("a", size-len(headWith("A:\r\n"))) + "\r\n")
	}
	for _, head := range []string{many(100), long(64 << 10)} {
		g.Expect(pt.Dial(t, f.address).Send(head).Answer()).To(pt.BeServed("ok"))
	}
	for _, head := range []string{many(101), many(1 << 20), long(64<<10 + 1), "GET /" + strings.Repeat("a", 1<<20)} {
		g.Expect(pt.Dial(t, f.address).Send(head).Answer()).To(pt.BeRefused(http.StatusRequestHeaderFieldsTooLarge, "headers_too_large", "100 headers", "64 KiB"))
	}
	g.Expect(pt.Post(t.Context(), f.url, "{"+strings.Repeat("\n", 1000)+"}")).To(pt.BeServed("ok"), "a body's lines are no headers")
}

func TestWhatIsNotHTTPOrHasNoClearEndIsRefused(t *testing.T) {
	g := pt.Parallel(t)
	f := startFront(t, generousLimits(), serveOK)
	for _, request := range []string{
		"hello\r\n\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "GET /metrics HTTP/1.1\r\n\r\n", "GET /metrics?\x01 HTTP/1.1\r\nHost: a\r\n\r\n",
		headWith("Host: other\r\n"), headWith("Content-Length : 5\r\n"), headWith("Content-Length: 1\r\nContent-Length: 2\r\n"),
		headWith("Content-Length: -1\r\n"), headWith("Transfer-Encoding: gzip\r\n"), headWith("A: b\rc\r\n"), headWith("A\x00: b\r\n"), headWith(": b\r\n"),
	} {
		caller := pt.Dial(t, f.address).Send(request + headWith(""))
		g.Expect(caller.Answer()).To(pt.BeRefused(http.StatusBadRequest, "invalid_request"), "%q", request)
		g.Expect(caller.Answer()).To(pt.BeCut(), "nothing may be answered after %q", request)
	}
}

func TestOneConnectionCarriesRequestAfterRequest(t *testing.T) {
	g := pt.Parallel(t)
	f := startFront(t, generousLimits(), func(x *Exchange) { _, _ = x.w.Write(x.Body()) })
	refused := strings.Replace(rawPost(plainBody), chatPath, "/nowhere", 1)
	requests := []string{rawPost(plainBody) + "\r\n", refused, rawPost(padded(5000)), headWith(""), rawPost(streamBody)}
	answers := []OmegaMatcher{pt.BeServed(plainBody), pt.BeRefused(http.StatusNotFound, "route_not_found"), pt.BeServed(padded(5000)), pt.BeServed(""), pt.BeServed(streamBody)}

	caller := pt.Dial(t, f.address)
	for i, request := range requests {
		g.Expect(caller.Send(request).Answer()).To(answers[i])
	}
	caller.Send(strings.Join(requests, ""))
	for _, answer := range answers {
		g.Expect(caller.Answer()).To(answer, "when all are sent at once")
	}
	g.Expect(caller.Close()).To(Succeed())
	g.Eventually(f.server.inPhase(idle)).Should(BeZero())
}

// Python's clients read nothing until they have sent all.
func TestACallerWhoSendsAllFirstGetsAnEarlyRefusal(t *testing.T) {
	g := pt.Parallel(t)
	limits := generousLimits()
	limits.MaxBodyBytes = 1 << 20
	f := startFront(t, limits, serveOK)
	body := padded(24 << 20)
	chunked := "POST " + chatPath + " HTTP/1.1\r\nHost: front\r\nTransfer-Encoding: chunked\r\n\r\n"
	for _, c := range []struct {
		request string
		status  int
	}{
		{rawPost(body), http.StatusRequestEntityTooLarge},
		{chunked + chunk(body) + lastChunk, http.StatusRequestEntityTooLarge},
		{strings.Replace(rawPost(body), chatPath, "/nowhere", 1), http.StatusNotFound},
	} {
		caller := pt.Dial(t, f.address)
		g.Expect(io.WriteString(caller, c.request)).To(Equal(len(c.request)))
		g.Expect(caller.Answer()).To(And(HaveField("Status", c.status), HaveField("Err", BeNil())))
		g.Expect(f.heldBytes()).To(BeZero())
	}

	waiting := pt.Dial(t, f.address).Send(strings.Replace(announce(len(body)), "Host:", "Expect: 100-continue\r\nHost:", 1))
	g.Expect(waiting.Answer().Status).To(Equal(http.StatusRequestEntityTooLarge), "it must not be asked for the body")
}

func TestAFullLobbyDropsItsOldestAndNoRequestThatIsPaidFor(t *testing.T) {
	g := pt.Parallel(t)
	f, p := startPair(t)
	f.server.mu.Lock()
	f.server.lobbyFree = 4 * connectionBytes
	f.server.mu.Unlock()
	running := pt.Dial(t, f.address).Send(rawPost(plainBody))
	engine := p.next(t)
	stalled := pt.Dial(t, f.address).Send(announce(100))
	g.Eventually(f.server.inPhase(received)).Should(Equal(2))

	var silent []*pt.Conn
	for range 10 {
		silent = append(silent, pt.Dial(t, f.address))
	}
	g.Expect(stalled.Answer()).To(pt.BeRefused(http.StatusTooManyRequests, "too_many_connections"))
	for _, dropped := range silent[:6] {
		g.Expect(io.ReadAll(dropped)).To(BeEmpty())
	}

	newcomer := pt.Start(t.Context(), f.url, plainBody)
	p.next(t).say(okAnswer)
	g.Expect(pt.Await(t, newcomer)).To(pt.BeServed("ok"))
	engine.say(okAnswer)
	g.Expect(running.Answer()).To(pt.BeServed("ok"))
}

func TestAnUnfinishedHeadWeighsInTheLobby(t *testing.T) {
	g := pt.Parallel(t)
	server := generousLimits().NewServer(nil)
	server.lobbyFree = 4 * connectionBytes
	caller := pt.Dial(t, startServer(t, server)).Send("GET / HTTP/1.1\r\nA: " + strings.Repeat("a", 60<<10))
	g.Expect(caller.Answer().Err).To(And(HaveOccurred(), Not(MatchError(ContainSubstring("timeout")))))
}

func TestALargeAnswerThatNoAccountPaysForWeighsInTheLobby(t *testing.T) {
	g := pt.Parallel(t)
	server := generousLimits().NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 1<<20)) }))
	server.lobbyFree = 1 << 20
	g.Expect(pt.Dial(t, startServer(t, server)).Send(headWith("")).Answer()).To(pt.BeCut())
}

// A close with unread bytes is a reset, which drops what the kernel has yet to send.
func TestBytesBehindTheLastRequestDoNotCutItsAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		header string
		stops  bool
	}{"when the caller closes": {header: "Connection: close\r\n"}, "when the server stops": {stops: true}} {
		t.Run(name, func(t *testing.T) {
			g := pt.Parallel(t)
			const size = 4 << 20
			sent := make(chan struct{})
			server := generousLimits().NewGatewayServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(http.StatusOK)
				<-sent
				_, _ = w.Write(make([]byte, size))
			}))
			caller := pt.Dial(t, startServer(t, server)).Send(headWith(c.header))
			g.Eventually(server.inPhase(answering)).Should(Equal(1))
			if caller.Send("\r\n"); c.stops {
				server.stop(phase.isIdle)
			}
			close(sent)
			answer := caller.Answer()
			g.Expect(answer.Err).NotTo(HaveOccurred())
			g.Expect(answer.Body).To(HaveLen(size))
			g.Expect(io.ReadAll(caller)).To(BeEmpty())
			g.Expect(server.inPhase(lingering)()).To(Equal(1))
		})
	}
}

func TestAnEarlyRefusalOutlastsAShutdown(t *testing.T) {
	g := pt.Parallel(t)
	limits := generousLimits()
	limits.MaxBodyBytes = 1 << 20
	f := startFront(t, limits, serveOK)
	begun := requestFor("POST "+chatPath, inChunks, "")
	refused, notYet := pt.Dial(t, f.address).Send(begun+chunk(padded(2<<20))), pt.Dial(t, f.address).Send(begun)
	g.Eventually(f.server.inPhase(lingering)).Should(Equal(1))
	g.Eventually(f.server.inPhase(received)).Should(Equal(1))
	f.server.stop(phase.isIdle)
	for _, caller := range []*pt.Conn{refused, notYet} {
		g.Expect(io.WriteString(caller, chunk(padded(24<<20))+lastChunk)).Error().NotTo(HaveOccurred())
		g.Expect(caller.Answer().Status).To(Equal(http.StatusRequestEntityTooLarge))
		g.Expect(caller.Close()).To(Succeed())
	}
	g.Expect(f.server.Shutdown(t.Context())).To(Succeed())
}

func TestARefusedCallerDoesNotHoldUpAShutdown(t *testing.T) {
	g := pt.Parallel(t)
	limits := generousLimits()
	limits.MaxBodyBytes, limits.SendTimeout = 1<<20, 5*time.Second
	f := startFront(t, limits, serveOK)
	// These bytes earn it more than eight minutes.
	request := rawPost(padded(32 << 20))
	g.Expect(pt.Dial(t, f.address).Send(request).Answer().Status).To(Equal(http.StatusRequestEntityTooLarge))
	stopped := make(chan error, 1)
	go func() { stopped <- f.server.Shutdown(t.Context()) }()
	g.Expect(pt.Await(t, stopped)).To(Succeed())
}

func TestAStoppingPodDeclinesARequestThatFollowsAnAnswerAtOnce(t *testing.T) {
	g := pt.Parallel(t)
	sent := make(chan struct{})
	server := generousLimits().NewPodServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "0")
		_ = http.NewResponseController(w).Flush()
		<-sent
	}))
	request := headWith(headerGateway + ": uid\r\n")
	gateway := pt.Dial(t, startServer(t, server)).Send(request)
	g.Expect(gateway.Answer()).To(pt.BeServed(""))
	server.stop(phase.isIdle)
	gateway.Send(request)
	close(sent)
	g.Expect(gateway.Answer().Header).To(HaveKey(headerDeclined))
}

// A shortListener is out of file descriptors for its first calls.
type shortListener struct {
	net.Listener
	failures int
}

func (l *shortListener) Accept() (net.Conn, error) {
	if l.failures--; l.failures >= 0 {
		return nil, syscall.EMFILE
	}
	return l.Listener.Accept()
}

func TestAServerOutlastsALackOfDescriptors(t *testing.T) {
	g := pt.Parallel(t)
	server, listener := generousLimits().NewServer(http.HandlerFunc(answerByPath)), listen(t, "tcp", "127.0.0.1:0")
	served := make(chan error, 1)
	go func() { served <- Serve(server, &shortListener{Listener: listener, failures: 2}) }()
	g.Expect(pt.Get(t.Context(), "http://"+listener.Addr().String())).To(pt.BeServed("end"))
	g.Expect(server.Shutdown(t.Context())).To(Succeed())
	g.Expect(pt.Await(t, served)).To(Succeed())
}

func TestNeitherSideOfTheLobbyCrowdsOutTheOther(t *testing.T) {
	for _, floodHasKey := range []bool{false, true} {
		g := NewWithT(t)
		server := generousLimits().NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Key") == "true" {
				NoteKey(r)
			}
			answerByPath(w, r)
		}))
		const size = 8 * connectionBytes
		server.lobbyFree = size
		address := startServer(t, server)
		ask := func(hasKey bool) string {
			return requestFor("POST /", twoBytes+"Expect: 100-continue\r\nKey: "+strconv.FormatBool(hasKey)+"\r\n", "")
		}
		begin := func(hasKey bool) *pt.Conn {
			caller := pt.Dial(t, address).Send(ask(hasKey))
			g.Expect(caller.Answer().Status).To(Equal(http.StatusContinue))
			return caller
		}
		sending, kept := begin(!floodHasKey), begin(!floodHasKey)
		g.Expect(kept.Send("ab").Answer()).To(pt.BeServed("abend"))
		oldest := begin(floodHasKey)
		for range 20 {
			begin(floodHasKey)
		}
		g.Expect(oldest.Answer()).To(pt.BeRefused(http.StatusTooManyRequests, "too_many_connections"))
		g.Expect(sending.Send("ab").Answer()).To(pt.BeServed("abend"))
		g.Expect(kept.Send(headWith("")).Answer()).To(pt.BeServed("end"))

		g.Expect(server.Close()).To(Succeed())
		g.Expect([]int{server.keyed.weight, server.keyless.weight, server.lobbyFree}).To(Equal([]int{0, 0, size}))
	}
}
