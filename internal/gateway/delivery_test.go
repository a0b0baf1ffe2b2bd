package gateway

import (
	"context"
	"net/http"
	"testing"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/proxy"
	pt "catnap.dev/catnap/internal/proxy/proxytest"
)

func TestTheLeastBusyAwakePodIsChosen(t *testing.T) {
	g := pt.Parallel(t)
	aMayEnd := make(chan struct{})
	sleeper := startPod(t, says("sleeper")).asleep()
	a, b := startPod(t, after(aMayEnd, says("a"))), startPod(t, after(nil, nil))
	gw := start(t, routeTo("m", sleeper, a, b))

	for range 6 {
		gw.begin("m")
	}
	g.Eventually(func() []int { return []int{a.count(), b.count()} }).Should(Equal([]int{3, 3}))

	close(aMayEnd)
	for range 4 {
		g.Eventually(gw.busy).Should(Equal(3))
		g.Expect(gw.ask("m")).To(pt.BeServed("a"))
	}
	g.Expect(sleeper.count()).To(BeZero())
}

func TestAllGatewaysWakeOneSleeper(t *testing.T) {
	g := pt.Parallel(t)
	first, second := startPod(t, after(nil, nil)).asleep(), startPod(t, says("second")).asleep()
	for _, gw := range []*running{start(t, routeTo("m", first, second)), start(t, routeTo("m", first, second))} {
		for range 5 {
			gw.begin("m")
		}
	}
	g.Eventually(first.count).Should(Equal(10))
}

func TestARequestThatNoEngineGotGoesToAnotherPod(t *testing.T) {
	g := pt.Parallel(t)
	gw := start(t)
	declining, sleeper := startPod(t, declines), startPod(t, echoes).asleep()
	gw.set(routeTo("m", gw.deadPod(), declining, sleeper))

	answer := gw.ask("m")
	g.Expect(answer).To(pt.BeServed(chatPath + "  " + chat("m")))
	g.Expect(answer.Header).NotTo(HaveKey("Retry-After"))
	g.Expect([]int{declining.count(), sleeper.count()}).To(Equal([]int{1, 1}))
	g.Eventually(gw.busy).Should(BeZero())
}

func TestARequestThatAnEngineMayHaveGotGoesNowhereElse(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    OmegaMatcher
	}{
		"no answer":    {crashes, pt.BeRefused(http.StatusBadGateway, "connection_lost", "the model's pod")},
		"a cut stream": {streams(crashes), And(pt.BeCut(), HaveField("Body", HavePrefix(event)), HaveField("Code", "connection_lost"))},
		"an error": {
			func(w http.ResponseWriter, _ *http.Request) { proxy.Unavailable("it is dead").Write(w) },
			pt.BeRefused(http.StatusServiceUnavailable, "engine_unavailable", "it is dead"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := pt.Parallel(t)
			first, second := startPod(t, c.handler), startPod(t, says("second"))
			gw := start(t, routeTo("m", first, second))
			g.Expect(gw.ask("m")).To(c.want)
			g.Eventually(gw.busy).Should(BeZero())
			g.Expect([]int{first.count(), second.count()}).To(Equal([]int{1, 0}))
		})
	}
}

func TestAPodThatDeclinedIsAskedAgain(t *testing.T) {
	g := pt.Parallel(t)
	turns := make(chan http.HandlerFunc, 3)
	turns <- declines
	turns <- declines
	turns <- says("ok")
	gw := start(t, routeTo("m", startPod(t, func(w http.ResponseWriter, r *http.Request) { (<-turns)(w, r) })))
	g.Expect(gw.ask("m")).To(pt.BeServed("ok"))
}

func TestAStreamOutlivesItsRoute(t *testing.T) {
	g := pt.Parallel(t)
	mayEnd := make(chan struct{})
	gw := start(t, routeTo("m", startPod(t, streams(after(mayEnd, says("data: [DONE]\n\n"))))))
	rest := gw.stream("m").Begin(event)
	gw.set()
	close(mayEnd)
	answer := rest()
	g.Expect(answer).To(pt.BeServed("data: [DONE]\n\n"))
	g.Expect(answer.Header.Get("X-Accel-Buffering")).To(Equal("no"))
}

func TestCancellationReachesThePod(t *testing.T) {
	g := pt.Parallel(t)
	aborted := make(chan struct{})
	first := startPod(t, func(_ http.ResponseWriter, r *http.Request) {
		<-r.Context().Done()
		close(aborted)
	})
	second := startPod(t, says("second"))
	gw := start(t, routeTo("m", first, second))

	ctx, leave := context.WithCancel(t.Context())
	pt.Start(ctx, gw.url("/team"+chatPath), chat("m"))
	g.Eventually(first.count).Should(Equal(1))
	leave()
	pt.Await(t, aborted)
	g.Eventually(gw.busy).Should(BeZero())
	g.Expect(second.count()).To(BeZero())
}
