package proxy

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	pt "catnap.dev/catnap/internal/proxy/proxytest"
)

func TestAStreamIsPassedOnAsItComes(t *testing.T) {
	g := pt.Parallel(t)
	f, p := startPair(t)

	caller := pt.Dial(t, f.address).Send(rawPost(streamBody))
	engine := p.next(t).say(streamHead)
	rest := caller.Begin("")
	engine.say(chunk(event) + lastChunk)
	answer := rest()
	g.Expect(answer).To(pt.BeServed(event))
	g.Expect(answer.Header.Get("X-Accel-Buffering")).To(Equal("no"))

	caller.Send(rawPost(streamBody))
	engine = p.next(t).say(streamHead + chunk(event))
	rest = caller.Begin(event)
	g.Expect(f.heldBytes()).To(BeZero())
	engine.say(chunk("data: [DONE]\n\n") + lastChunk)
	g.Expect(rest()).To(pt.BeServed("data: [DONE]\n\n"))
}

func TestACutAnswerNeverEndsCleanly(t *testing.T) {
	const ok, stream = "HTTP/1.1 200 OK\r\n", "Content-Type: text/event-stream\r\n"
	for name, c := range map[string]struct{ sent, code string }{
		"short of its length":     {ok + "Content-Length: 99\r\n\r\n{", ""},
		"long, short of a length": {ok + "Content-Length: 99999\r\n\r\n" + strings.Repeat("x", 50000), ""},
		"with no last chunk":      {ok + "Transfer-Encoding: chunked\r\n\r\n" + chunk("{}"), ""},
		"JSON, by closing":        {ok + "\r\n{\"choices\":[", ""},
		"between events":          {streamHead + chunk(event), "connection_lost"},
		"within an event":         {streamHead + chunk("data: {"), "connection_lost"},
		"a stream with a length":  {ok + stream + "Content-Length: 20\r\n\r\n" + event, "connection_lost"},
		"after a quoted [DONE]":   {ok + stream + "\r\n" + `data: {"text":"data: [DONE]`, "connection_lost"},
		"valid JSON, by closing":  {ok + "\r\n{}", ""},
		"[DONE], by closing":      {ok + stream + "\r\n" + event + "data: [DONE]\n\n", "connection_lost"},
		"a stream, by closing":    {ok + stream + "\r\n" + event, "connection_lost"},
	} {
		t.Run(name, func(t *testing.T) {
			g := pt.Parallel(t)
			f, p := startPair(t)
			answer := pt.Start(t.Context(), f.url, plainBody)
			p.next(t).say(c.sent).hangUp()
			g.Expect(pt.Await(t, answer)).To(And(pt.BeCut(), HaveField("Code", c.code)))
		})
	}
}

func TestAnHTTP10CallerCanTellACutFromAnEnd(t *testing.T) {
	g := pt.Parallel(t)
	f, p := startPair(t)
	request := strings.Replace(rawPost(streamBody), "HTTP/1.1", "HTTP/1.0", 1)

	caller := pt.Dial(t, f.address).Send(request)
	p.next(t).say(streamHead + chunk(event) + lastChunk)
	g.Expect(caller.Answer()).To(pt.BeServed(event))

	caller = pt.Dial(t, f.address).Send(request)
	engine := p.next(t).say(streamHead + chunk(event))
	rest := caller.Begin(event)
	engine.hangUp()
	g.Expect(rest()).To(pt.BeCut())
}

func TestAStalledReaderIsDroppedAndItsRequestAborted(t *testing.T) {
	g := pt.Parallel(t)
	limits := generousLimits()
	limits.StallTimeout = 50 * time.Millisecond
	p := startPeer(t)
	f := startFront(t, limits, forwardTo(p.upstream))

	caller := pt.Dial(t, f.address).Send(rawPost(streamBody))
	engine := p.next(t).say(streamHead)
	g.Expect(engine.conn.SetDeadline(time.Now().Add(pt.Timeout))).To(Succeed())
	var err error
	for events := chunk(strings.Repeat(event, 10000)); err == nil; {
		_, err = io.WriteString(engine.conn, events)
	}
	g.Expect(err).NotTo(MatchError(ContainSubstring("timeout")), "the engine's connection must be closed")
	g.Expect(caller.Answer()).To(pt.BeCut())
}

// The reader takes less in a timeout than the kernel wants free before it wakes the pod's write.
func TestASlowButSteadyReaderIsNotDropped(t *testing.T) {
	g := pt.Parallel(t)
	const size = 16 << 20
	limits := generousLimits()
	limits.StallTimeout = time.Second
	url := "http://" + startServer(t, limits.NewPodServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, size)) })))
	// A busy machine can itself outlast so short a limit, hence more than one try.
	g.Eventually(func(g Gomega) {
		resp, err := pt.Open(t.Context(), http.MethodGet, url, nil)
		g.Expect(err).NotTo(HaveOccurred())
		defer resp.Body.Close()
		for range 100 {
			g.Expect(io.CopyN(io.Discard, resp.Body, 16<<10)).Error().NotTo(HaveOccurred())
			time.Sleep(limits.StallTimeout / 40)
		}
		g.Expect(io.Copy(io.Discard, resp.Body)).To(BeEquivalentTo(size - 100*16<<10))
	}).Should(Succeed())
}

// curl, among others, repeats a request on a kept connection if that closes with no byte of an answer.
func TestABreakEarlyInAnAnswerIsNeverABareClose(t *testing.T) {
	const head = "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n"
	g := pt.Parallel(t)
	engine := startPeer(t)
	gateway, pod := startChain(t, generousLimits(), engine.upstream)
	lost := pt.BeRefused(http.StatusBadGateway, "connection_lost")
	for _, c := range []struct {
		front *front
		sent  string
		want  OmegaMatcher
	}{
		{pod, head, lost}, {gateway, head, lost}, {gateway, head + "{", lost},
		{pod, head + "{", And(pt.BeCut(), HaveField("Status", http.StatusOK))},
	} {
		answer := pt.Start(t.Context(), c.front.url, plainBody)
		engine.next(t).say(c.sent).hangUp()
		g.Expect(pt.Await(t, answer)).To(c.want, "%q", c.sent)
	}
}

func TestAnUnreadAnswerTakesLittleOfAGatewaysKernel(t *testing.T) {
	g := pt.Parallel(t)
	limits := generousLimits()
	limits.StallTimeout = 250 * time.Millisecond
	p := startPeer(t)
	f := startFront(t, limits, forwardTo(p.upstream))

	caller := pt.Dial(t, f.address).Send(rawPost(plainBody))
	pod := p.next(t).say("HTTP/1.1 200 OK\r\nContent-Length: 1000000000\r\n\r\n").conn.(*net.TCPConn)
	// The two ends get small buffers, so that the rest is the gateway's.
	limitUnsent(pod, 64<<10)
	g.Expect(errors.Join(caller.SetReadBuffer(64<<10), pod.SetDeadline(time.Now().Add(pt.Timeout)))).To(Succeed())
	sent := make(chan int64, 1)
	go func() {
		n, _ := io.Copy(pod, rand.NewChaCha8([32]byte{}))
		sent <- n
	}()
	// A fast start lets the kernel's buffers grow.
	read, _ := io.CopyN(io.Discard, caller, 16<<20)
	g.Expect(pt.Await(t, sent) - read).To(BeNumerically("<", 1<<20))
}

func TestAnEngineThatPausesIsNoStalledReader(t *testing.T) {
	g := pt.Parallel(t)
	limits := generousLimits()
	limits.StallTimeout = 100 * time.Millisecond
	upstream := NewUpstream("the engine", "tcp", serveHandler(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, event)
		w.(http.Flusher).Flush()
		time.Sleep(2 * limits.StallTimeout)
	}), time.Hour)
	f := startFront(t, limits, forwardTo(upstream))
	// A busy machine can itself outlast so short a limit, hence more than one try.
	g.Eventually(func() pt.Answer { return pt.Post(t.Context(), f.url, streamBody) }).Should(pt.BeServed(event))
}

func TestADyingEnginesStreamGetsOneErrorEvent(t *testing.T) {
	const own = `data: {"error": {"message": "EngineCore encountered an issue", "code": 500}}` + "\n\n"
	for name, c := range map[string]struct{ sent, mention string }{
		"in silence":                {chunk(event), "the engine"},
		"within an event":           {chunk("data: {"), "the engine"},
		"after a quoted error":      {chunk(`data: {"text":"\n\ndata: {\"error\""}` + "\n\n"), "the engine"},
		"after its own":             {chunk(event) + chunk(own[:9]) + chunk(own[9:]), "EngineCore"},
		"after its own and end":     {chunk(own) + chunk("data: [DONE]\n\n"), "EngineCore"},
		"after its own, in a chunk": {chunk(own) + chunk("data: [DONE]\n\n")[:8], "EngineCore"},
		"after Anthropic's":         {chunk("event: error\n" + `data: {"type":"error","error":{"message":"EngineCore"}}` + "\n\n"), "EngineCore"},
	} {
		t.Run(name, func(t *testing.T) {
			g := pt.Parallel(t)
			engine := startPeer(t)
			gateway, pod := startChain(t, generousLimits(), engine.upstream)
			for _, f := range []*front{pod, gateway} {
				answer := pt.Start(t.Context(), f.url, streamBody)
				engine.next(t).say(streamHead + c.sent).hangUp()
				got := pt.Await(t, answer)
				g.Expect(got).To(And(pt.BeCut(), HaveField("Body", ContainSubstring(c.mention))))
				g.Expect(strings.Count(got.Body, `"error":`)).To(Equal(1), got.Body)
			}
		})
	}
}
