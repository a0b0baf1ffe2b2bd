package proxy

import (
	"crypto/sha256"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	pt "catnap.dev/catnap/internal/proxy/proxytest"
)

func TestBodiesArriveByteForByte(t *testing.T) {
	// These lie around the sizes at which a buffer grows, or a write is split.
	for _, size := range []int{0, 3900, 4096, 64 << 10, 1<<20 - 60, 1 << 20, 3 << 20} {
		g := NewWithT(t)
		f, p := startPair(t)
		body := "\ufeff { \"model\":\"\\u006d\",\r\n\"x\":\"\xff\x00" + strings.Repeat("0123456789abcdefg", size/17) + "\"}\n"
		for _, reader := range []io.Reader{strings.NewReader(body), io.MultiReader(strings.NewReader(body))} {
			answer := make(chan pt.Answer, 1)
			go func() { answer <- pt.PostFrom(t.Context(), f.url, reader) }()
			got := p.next(t).say(okAnswer)
			g.Expect(sha256.Sum256([]byte(got.body))).To(Equal(sha256.Sum256([]byte(body))), "a body of %d bytes from a %T changed", len(body), reader)
			g.Expect(got.ContentLength).To(BeEquivalentTo(len(body)))
			g.Expect(pt.Await(t, answer)).To(pt.BeServed("ok"))
		}
	}
}

func TestOnlyEndToEndHeadersPass(t *testing.T) {
	g := pt.Parallel(t)
	f, p := startPair(t)
	caller := pt.Dial(t, f.address).Send("POST /v1/chat/%63ompletions?a=%0d%0a HTTP/1.1\r\nHost: front\r\n" +
		"Connection: x-first ,Upgrade\r\nConnection: X-Second\r\nX-First: 1\r\nX-Second: 2\r\nUpgrade: h2c\r\nTe: trailers\r\n" +
		"Catnap-Held-Ms: 5\r\nCatnap-Declined: true\r\nX-Request-Id: 7\r\nX-Kept: a\r\nX-Kept: b\r\n c\r\n" +
		"Content-Length: 3\r\nTransfer-Encoding: chunked\r\nTrailer: X-Late\r\n\r\n" + chunk(plainBody) + "0\r\nX-Late: 1\r\n\r\n")

	got := p.next(t).say("HTTP/1.1 201 Created\r\nConnection: X-Private\r\nX-Private: 1\r\nKeep-Alive: timeout=5\r\nX-Request-Id: 7\r\nContent-Length: 6\r\n\r\n<html>")
	g.Expect(got.RequestURI).To(Equal(chatPath + "?a=%0d%0a"))
	g.Expect(got.Header).To(Equal(http.Header{"Content-Length": {"13"}, "X-Kept": {"a", "b c"}, "X-Request-Id": {"7"}}))
	g.Expect(got.body).To(Equal(plainBody))

	answer := caller.Answer()
	answer.Header.Del("Date")
	g.Expect(answer.Status).To(Equal(http.StatusCreated))
	g.Expect(answer.Header).To(Equal(http.Header{"Content-Length": {"6"}, "X-Request-Id": {"7"}}), "no type may be guessed")
}

func TestExpectContinueIsAnsweredHere(t *testing.T) {
	g := pt.Parallel(t)
	f, p := startPair(t)
	caller := pt.Dial(t, f.address).Send("POST " + chatPath + " HTTP/1.1\r\nHost: front\r\nExpect: 100-continue\r\nContent-Length: 13\r\n\r\n")
	g.Expect(caller.Answer().Status).To(Equal(http.StatusContinue))
	caller.Send(plainBody)
	g.Expect(p.next(t).say(okAnswer).Header).NotTo(HaveKey("Expect"))
	g.Expect(caller.Answer()).To(pt.BeServed("ok"))
}

func TestTheBodyOfAGetIsDropped(t *testing.T) {
	g := pt.Parallel(t)
	f, p := startPair(t)
	const inner = "POST /sleep HTTP/1.1\r\nHost: x\r\n\r\n"
	caller := pt.Dial(t, f.address).Send("GET /metrics HTTP/1.1\r\nHost: front\r\nContent-Length: " + strconv.Itoa(len(inner)) + "\r\n\r\n" + inner)
	g.Expect(p.next(t).say(okAnswer).body).To(BeEmpty())
	g.Expect(caller.Answer()).To(pt.BeServed("ok"))

	caller.Send(rawPost(plainBody))
	g.Expect(p.next(t).say(okAnswer).RequestURI).To(Equal(chatPath))
}

func TestEachAnswerLeavesTheConnectionFitForTheNext(t *testing.T) {
	for name, c := range map[string]struct {
		method, answer, body string
		connections          int
	}{
		"interim answers":  {http.MethodGet, "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </>\r\n\r\n" + okAnswer, "ok", 1},
		"trailers":         {http.MethodGet, streamHead + chunk(event) + "0\r\nX-Late: 1\r\n\r\n", event, 1},
		"no content":       {http.MethodGet, "HTTP/1.1 204 No Content\r\n\r\n", "", 1},
		"HEAD":             {http.MethodHead, "HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n", "", 1},
		"HEAD, no length":  {http.MethodHead, "HTTP/1.1 200 OK\r\n\r\n", "", 2},
		"a second answer":  {http.MethodGet, okAnswer + "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray", "ok", 2},
		"announced close":  {http.MethodGet, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok", "ok", 2},
		"a server's error": {http.MethodGet, "HTTP/1.1 500 Oops\r\nContent-Length: 2\r\n\r\nno", "no", 2},
	} {
		t.Run(name, func(t *testing.T) {
			g := pt.Parallel(t)
			p := startPeer(t)
			ended := make(chan struct{}, 2)
			f := startFront(t, generousLimits(), func(x *Exchange) {
				forwardTo(p.upstream)(x)
				ended <- struct{}{}
			})
			first := make(chan pt.Answer, 1)
			go func() { first <- pt.Read(pt.Open(t.Context(), c.method, "http://"+f.address+"/metrics", nil)) }() //nolint:bodyclose // Read closes it.
			p.next(t).say(c.answer)
			g.Expect(pt.Await(t, first)).To(And(HaveField("Err", BeNil()), HaveField("Body", c.body)))
			pt.Await(t, ended)

			second := pt.Start(t.Context(), f.url, plainBody)
			p.next(t).say("HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nmine")
			g.Expect(pt.Await(t, second)).To(pt.BeServed("mine"))
			g.Expect(p.dialled.Load()).To(BeNumerically("<=", c.connections))
		})
	}
}

func TestWhatIsNoFinalAnswerIsAnError(t *testing.T) {
	for name, answer := range map[string]string{
		"an upgrade":      "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n",
		"endless interim": strings.Repeat("HTTP/1.1 102 Processing\r\n\r\n", maxInterimAnswers+1),
		"endless headers": "HTTP/1.1 200 OK\r\n" + strings.Repeat("A: b\r\n", maxForwardedHead.headers+1),
		"not HTTP":        "Traceback (most recent call last):\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			g := pt.Parallel(t)
			f, p := startPair(t)
			got := pt.Start(t.Context(), f.url, plainBody)
			p.next(t).say(answer)
			g.Expect(pt.Await(t, got)).To(pt.BeRefused(http.StatusBadGateway, "connection_lost", "the engine"))
			g.Eventually(p.ended.Load).Should(BeEquivalentTo(1))
		})
	}
}
