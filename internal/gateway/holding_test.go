package gateway

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/proxy"
	pt "catnap.dev/catnap/internal/proxy/proxytest"
	"catnap.dev/catnap/internal/vllm"
)

func TestABacklogIsServedOnceEachAndPaced(t *testing.T) {
	g := pt.Parallel(t)
	const backlog = 200
	gw := start(t, routeTo("m"))
	var answers []<-chan pt.Answer
	for i := range backlog {
		answers = append(answers, gw.begin("m", "X-Request-Id: "+strconv.Itoa(i)))
	}
	g.Eventually(gw.heldFor("m")).Should(Equal(backlog))

	arrivals := make(chan time.Duration, 2*backlog)
	var inOrder sync.Mutex
	released := time.Now()
	p := startPod(t, func(w http.ResponseWriter, r *http.Request) {
		inOrder.Lock()
		arrivals <- time.Since(released)
		inOrder.Unlock()
		says(r.Header.Get("X-Request-Id"))(w, r)
	})
	gw.set(routeTo("m", p))
	for i, answer := range answers {
		g.Expect(pt.Await(t, answer)).To(pt.BeServed(strconv.Itoa(i)))
	}
	g.Expect(arrivals).To(HaveLen(backlog))
	// However slow the machine, the nth to arrive has waited for its batch.
	for place := range backlog {
		g.Expect(<-arrivals).To(BeNumerically(">=", proxy.ReleaseDelay(place)))
	}
}

func TestAHeldRequestEndsWhenItsAdapterIsRemoved(t *testing.T) {
	g := pt.Parallel(t)
	p := startPod(t, declines)
	gw := start(t, withAdapter(routeTo("m", p)))
	answer := gw.begin("sql")
	g.Eventually(p.count).ShouldNot(BeZero())
	gw.set(routeTo("m", p))
	g.Expect(pt.Await(t, answer)).To(pt.BeRefused(http.StatusNotFound, "model_not_found", `"sql"`))
	g.Expect(gw.heldFor("m")()).To(BeZero())
}

func TestATimeoutSaysWhatWasAwaited(t *testing.T) {
	g := pt.Parallel(t)
	noPod, declined := routeTo("none"), routeTo("declined", startPod(t, declines))
	noPod.HoldOptions.Timeout, declined.HoldOptions.Timeout = 20*time.Millisecond, 20*time.Millisecond
	gw := start(t, noPod, declined)
	g.Expect(gw.ask("none")).To(pt.BeRefused(http.StatusServiceUnavailable, "wake_timeout", "spec.wake.timeout of 20ms", "no ready pod"))
	g.Expect(gw.ask("declined")).To(pt.BeRefused(http.StatusServiceUnavailable, "wake_timeout", "pod is stopping"))
}

func TestThePodIsToldHowLongTheGatewayHeld(t *testing.T) {
	g := pt.Parallel(t)
	route := routeTo("m")
	route.HoldOptions.KeepAlive = 20 * time.Millisecond
	gw := start(t, route)
	// A comment shows that its interval has passed.
	gw.stream("m").Begin(": waiting")

	told := make(chan string, 1)
	gw.set(routeTo("m", startPod(t, func(_ http.ResponseWriter, r *http.Request) { told <- r.Header.Get("Catnap-Held-Ms") })))
	g.Expect(strconv.Atoi(pt.Await(t, told))).To(BeNumerically(">=", 20))
}

func TestAHeldStreamGetsCommentsAndThenItsOutcome(t *testing.T) {
	g := pt.Parallel(t)
	served, stopped := routeTo("served"), routeTo("stopped")
	served.HoldOptions.KeepAlive, stopped.HoldOptions.KeepAlive = time.Millisecond, time.Millisecond
	gw := start(t, served, stopped)
	restOfServed, restOfStopped := gw.stream("served").Begin(": waiting"), gw.stream("stopped").Begin(": waiting")

	stopped.Refusal = proxy.Stopped()
	gw.set(routeTo("served", startPod(t, streams(says("")))), stopped)
	g.Expect(restOfServed()).To(And(HaveField("Err", BeNil()), HaveField("Body", HaveSuffix("\n\n"+event))))
	g.Expect(restOfStopped()).To(pt.BeRefused(http.StatusOK, "model_stopped"))
}

func TestHeldRequestsAreAnsweredWhenWaitingCannotHelp(t *testing.T) {
	asleep, failed := routeTo("m"), routeTo("m")
	asleep.Refusal, failed.Failure = proxy.KeptAsleep(), proxy.ModelFailed("no such image")
	for name, c := range map[string]struct {
		routes []Route
		want   OmegaMatcher
	}{
		"deleted":     {nil, pt.BeRefused(http.StatusNotFound, "model_not_found")},
		"kept asleep": {[]Route{asleep}, pt.BeRefused(http.StatusServiceUnavailable, "model_asleep")},
		"failed":      {[]Route{failed}, pt.BeRefused(http.StatusServiceUnavailable, "model_failed", "no such image")},
	} {
		t.Run(name, func(t *testing.T) {
			g := pt.Parallel(t)
			gw := start(t, routeTo("m"))
			answer := gw.begin("m")
			g.Eventually(gw.heldFor("m")).Should(Equal(1))
			gw.set(c.routes...)
			g.Expect(pt.Await(t, answer)).To(c.want)
			g.Expect(gw.ask("m")).To(c.want)
		})
	}
}

func TestAFailingModelServesWhileAPodDoes(t *testing.T) {
	g := pt.Parallel(t)
	route := routeTo("m", startPod(t, says("ok")))
	route.Failure = proxy.ModelFailed("one replica cannot start")
	g.Expect(start(t, route).ask("m")).To(pt.BeServed("ok"))
}

func TestTheLimitOnHeldRequestsIsEachModelsOwn(t *testing.T) {
	g := pt.Parallel(t)
	flooded, other := routeTo("flooded"), routeTo("other")
	flooded.MaxHeld, other.MaxHeld = 3, 3
	gw := start(t, flooded, other)
	ctx, leave := context.WithCancel(t.Context())
	for range 3 {
		pt.Start(ctx, gw.url("/team"+chatPath), chat("flooded"))
	}
	g.Eventually(gw.heldFor("flooded")).Should(Equal(3))

	refused := gw.ask("flooded")
	g.Expect(refused).To(pt.BeRefused(http.StatusTooManyRequests, "too_many_held_requests", "3 requests", "spec.wake.maxHeld"))
	g.Expect(refused.Header.Get("Retry-After")).To(Equal("1"))
	gw.begin("other")
	g.Eventually(gw.heldFor("other")).Should(Equal(1))

	leave()
	g.Eventually(gw.heldFor("flooded")).Should(BeZero())
	gw.begin("flooded")
	g.Eventually(gw.heldFor("flooded")).Should(Equal(1))
}

func TestOneModelsHeldBytesLeaveRoomForAnothers(t *testing.T) {
	g := pt.Parallel(t)
	const size = 100 << 10
	config := testConfig()
	config.Limits.MaxBodyBytes, config.Limits.MaxHeldBytes = size, 8*size
	gw := launch(t, config)
	served := startPod(t, says("ok"))
	gw.set(routeTo("flooded"), routeTo("other", served))
	gw.synced()
	send := func(model string) <-chan pt.Answer {
		return pt.Start(t.Context(), gw.url("/team"+chatPath), chat(model)+strings.Repeat(" ", size-len(chat(model))))
	}

	// The second round finds all the room that the first one took.
	for range 2 {
		var held []<-chan pt.Answer
		for i := range 4 {
			held = append(held, send("flooded"))
			g.Eventually(gw.heldFor("flooded")).Should(Equal(i + 1))
		}
		g.Expect(pt.Await(t, send("flooded"))).To(pt.BeRefused(http.StatusTooManyRequests, "too_many_held_bytes", "--max-held-bytes"))
		g.Expect(pt.Await(t, send("other"))).To(pt.BeServed("ok"))

		gw.set(routeTo("flooded", served), routeTo("other", served))
		for _, answer := range held {
			g.Expect(pt.Await(t, answer)).To(pt.BeServed("ok"))
		}
		gw.set(routeTo("flooded"), routeTo("other", served))
	}
}

type countingReporter struct{ urgent, leisurely int }

func (c *countingReporter) StateChanged() { c.urgent++ }
func (c *countingReporter) LoadChanged()  { c.leisurely++ }

func TestOnlyTheFirstHeldRequestIsReportedAtOnce(t *testing.T) {
	g := pt.Parallel(t)
	reports := new(countingReporter)
	m := newModel("team/m", reports)
	m.update(routeTo("m"))
	for range 3 {
		m.advance(vllm.Inference, false, nil)
	}
	m.abandon()
	g.Expect(*reports).To(Equal(countingReporter{urgent: 1, leisurely: 3}))
}
