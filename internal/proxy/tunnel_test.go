package proxy

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/coder/websocket"
	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/control"
	pt "catnap.dev/catnap/internal/proxy/proxytest"
)

// startTunnel returns a front before an upstream, and the endings of its exchanges.
func startTunnel(t *testing.T, reader *RequestReader, upstream http.HandlerFunc) (url string, endings <-chan Ending) {
	to, ended := NewUpstream("the engine", "tcp", serveHandler(t, upstream), time.Hour), make(chan Ending, 16)
	f := startFrontWith(t, reader, func(x *Exchange) {
		if err := x.ChargeTo("account"); err != nil {
			x.Fail(err)
			return
		}
		forwardTo(to)(x)
		ended <- x.Ending()
	})
	return "http://" + f.address + "/v1/realtime", ended
}

func TestATunnelCarriesMessagesOfEverySizeAndTheirClose(t *testing.T) {
	g := pt.Parallel(t)
	reader := NewRequestReader(generousLimits())
	url, endings := startTunnel(t, reader, pt.Echo)
	socket, handshake := pt.OpenSocket(t, url, "X-Request-Id: mine")
	g.Expect(handshake.Status).To(Equal(http.StatusSwitchingProtocols))
	g.Expect(handshake.Header.Get("X-Request-Id")).To(Equal("mine"))
	g.Expect(handshake.Header.Get("Sec-WebSocket-Extensions")).To(ContainSubstring("permessage-deflate"))
	for _, size := range []int{0, 1, 62, 63, 300, 1 << 15, 1 << 19} {
		random := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(random)
		g.Expect(socket.Ask(hex.EncodeToString(random))).To(Equal(hex.EncodeToString(random)))
	}
	g.Expect(socket.Write(t.Context(), websocket.MessageText, []byte("close"))).To(Succeed())
	g.Expect(socket.End()).To(Equal(websocket.CloseError{Code: 4000, Reason: "as asked"}))
	g.Expect(pt.Await(t, endings).Outcome).To(Equal(control.Answered))
	g.Eventually(reader.Sockets.Count).Should(BeZero())
}

func TestASocketIsToldWhyItEnds(t *testing.T) {
	for name, c := range map[string]struct {
		idleTimeout time.Duration
		act         func(*RequestReader, *pt.Socket)
		status      websocket.StatusCode
		reason      string
		outcome     control.Outcome
	}{
		"its engine dies": {time.Hour, func(_ *RequestReader, s *pt.Socket) {
			_ = s.Write(t.Context(), websocket.MessageText, []byte("crash"))
		}, websocket.StatusInternalError, "connection_lost: The connection to the engine broke", control.Errored},
		"its pod stops while it talks": {time.Hour, func(rr *RequestReader, s *pt.Socket) {
			go func() {
				for s.Write(t.Context(), websocket.MessageText, []byte("audio")) == nil {
					time.Sleep(time.Millisecond)
				}
			}()
			go rr.Sockets.Close(ErrPodStopping)
		}, websocket.StatusGoingAway, "pod_stopping: ", control.Errored},
		"it is idle": {time.Millisecond, func(*RequestReader, *pt.Socket) {}, websocket.StatusGoingAway, "socket_idle: ", control.Cancelled},
	} {
		t.Run(name, func(t *testing.T) {
			g := pt.Parallel(t)
			reader := NewRequestReader(generousLimits())
			reader.socketIdleTimeout = c.idleTimeout
			url, endings := startTunnel(t, reader, pt.Echo)
			socket, _ := pt.OpenSocket(t, url)
			c.act(reader, socket)
			g.Expect(socket.End()).To(And(HaveField("Code", c.status), HaveField("Reason", HavePrefix(c.reason))))
			g.Expect(pt.Await(t, endings).Outcome).To(Equal(c.outcome))
		})
	}
}

func TestOpenSocketsAreChargedUntilTheirCallersLeave(t *testing.T) {
	g := pt.Parallel(t)
	limits := generousLimits()
	limits.MaxOpenRequests = 3 * socketSlots
	reader := NewRequestReader(limits)
	url, endings := startTunnel(t, reader, pt.Echo)
	first, _ := pt.OpenSocket(t, url)
	g.Expect(first.Ask("hello")).To(Equal("hello"))
	_, refused := pt.OpenSocket(t, url)
	g.Expect(refused).To(pt.BeRefused(http.StatusTooManyRequests, "too_many_open_requests"))

	g.Expect(first.CloseNow()).To(Succeed())
	g.Expect(pt.Await(t, endings).Outcome).To(Equal(control.Cancelled))
	g.Eventually(func() int {
		_, handshake := pt.OpenSocket(t, url)
		return handshake.Status
	}).Should(Equal(http.StatusSwitchingProtocols))
}

func TestAHandshakeThatFailsGetsAnOrdinaryAnswer(t *testing.T) {
	g := pt.Parallel(t)
	url, _ := startTunnel(t, NewRequestReader(generousLimits()), func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	_, refused := pt.OpenSocket(t, url)
	g.Expect(refused.Status).To(Equal(http.StatusForbidden))
	g.Expect(pt.Get(t.Context(), url)).To(pt.BeRefused(http.StatusUpgradeRequired, "websocket_required", "Upgrade"))
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x82\xff\xff\xff\xff\xff\xff\xff\xff\xff"), strings.Repeat("é", 70))
	f.Add([]byte("\x81\xfe\x01\x00"), "")
	f.Fuzz(func(t *testing.T, data []byte, reason string) {
		if got, err := peekFrame(bufio.NewReader(bytes.NewReader(data))); err == nil && got.size < 2 {
			t.Errorf("%q has the size %d", data, got.size)
		}
		closing := closeFrame(closeFailed, reason)
		got, err := peekFrame(bufio.NewReader(bytes.NewReader(closing)))
		if err != nil || got != (frame{opcodeClose, int64(len(closing))}) || len(closing) > 2+125 || !utf8.Valid(closing[4:]) {
			t.Errorf("the close %q reads as %+v, %v", closing, got, err)
		}
	})
}
