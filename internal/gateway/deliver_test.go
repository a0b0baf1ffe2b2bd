package gateway

import (
	"io"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/apikey"
	"catnap.dev/catnap/internal/cors"
	"catnap.dev/catnap/internal/proxy"
	pt "catnap.dev/catnap/internal/proxy/proxytest"
)

// holds tells the gateway that the request waits, as a supervisor does, and never answers.
func holds(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Catnap-Progress", "stage=wake")
	w.WriteHeader(http.StatusEarlyHints)
	<-r.Context().Done()
}

func TestAHeldRequestEndsAsANewOneWould(t *testing.T) {
	with := func(change func(*Route)) func(Route, Route) []Route {
		return func(m, _ Route) []Route {
			change(&m)
			return []Route{m}
		}
	}
	otherKey, _ := apikey.NewSet("salt", map[string][]byte{"alice": []byte("another")})
	unauthorized := pt.BeRefused(http.StatusUnauthorized, "invalid_api_key")
	for name, c := range map[string]struct {
		// change gets the held request's model, and another with the name "m" and a pod that serves.
		change func(m, other Route) []Route
		want   OmegaMatcher
	}{
		"deleted, or no longer exposed": {func(_, _ Route) []Route { return nil }, pt.BeRefused(http.StatusNotFound, "model_not_found")},
		"deleted and made again": {func(_, other Route) []Route {
			other.Name = "m"
			return []Route{other}
		}, pt.BeServed("other")},
		"its name has moved": {func(m, other Route) []Route {
			m.Names, m.Owned = []string{"new"}, []string{"new"}
			return []Route{m, other}
		}, pt.BeServed("other")},
		"an older model has taken its name": {func(m, other Route) []Route {
			m.Owned = nil
			return []Route{m, other}
		}, pt.BeServed("other")},
		"its name has moved to another key": {func(m, other Route) []Route {
			m.Owned, other.APIKeys = nil, otherKey
			return []Route{m, other}
		}, unauthorized},
		"its key is rotated": {with(func(m *Route) { m.APIKeys = otherKey }), unauthorized},
		"its key is removed": {with(func(m *Route) { m.APIKeys = new(apikey.Set) }), pt.BeRefused(http.StatusServiceUnavailable, "api_key_unavailable")},
		"kept asleep":        {with(func(m *Route) { m.Refusal = proxy.KeptAsleep() }), pt.BeRefused(http.StatusServiceUnavailable, "model_asleep")},
		"stopped":            {with(func(m *Route) { m.Refusal = proxy.Stopped() }), pt.BeRefused(http.StatusServiceUnavailable, "model_stopped")},
	} {
		for _, holder := range []string{"gateway", "pod"} {
			t.Run(name+", at the "+holder, func(t *testing.T) {
				g := pt.Parallel(t)
				m, other := withKey(t, routeTo("m")), routeTo("other", startPod(t, says("other")))
				other.Names, other.Owned = m.Names, m.Owned
				sleeper := startPod(t, holds)
				if holder == "pod" {
					m.Pods = []Endpoint{sleeper.Endpoint}
				}
				gw := start(t, m)
				answer := gw.begin("m", rightKey)
				g.Eventually(func() int { return gw.heldFor("m")() + sleeper.count() }).Should(Equal(1))
				gw.set(c.change(m, other)...)
				g.Expect(pt.Await(t, answer)).To(c.want)
				g.Expect(gw.ask("m", rightKey)).To(c.want)
			})
		}
	}
}

func TestAKeyThatIsAddedLetsInOnlyTheHeldRequestsThatHaveIt(t *testing.T) {
	g := pt.Parallel(t)
	gw := start(t, onPort(routeTo("m")))
	keyless := []<-chan pt.Answer{gw.begin("m"), pt.Start(t.Context(), gw.portURL(chatPath), "{}")}
	keyed := gw.begin("m", rightKey)
	g.Eventually(gw.heldFor("m")).Should(Equal(3))
	p := startPod(t, says("ok"))
	gw.set(withKey(t, onPort(routeTo("m", p))))
	for _, answer := range keyless {
		g.Expect(pt.Await(t, answer)).To(pt.BeRefused(http.StatusUnauthorized, "invalid_api_key"))
	}
	g.Expect(pt.Await(t, keyed)).To(pt.BeServed("ok"))
	g.Expect(p.count()).To(Equal(1))
}

func TestARequestHeldForAServiceFollowsTheModelsName(t *testing.T) {
	g := pt.Parallel(t)
	gw := start(t, onPort(routeTo("m")))
	answer := pt.Start(t.Context(), gw.portURL(chatPath), "{}")
	g.Eventually(gw.heldFor("m")).Should(Equal(1))
	again := routeTo("m", startPod(t, says("again")))
	again.UID = "another"
	gw.set(again)
	g.Expect(pt.Await(t, answer)).To(pt.BeServed("again"))
}

func TestAHeldRequestEndsWhenItsPageIsNoLongerAllowed(t *testing.T) {
	g := pt.Parallel(t)
	m, other := routeTo("m"), routeTo("other")
	m.CORS = &cors.Policy{Origins: []string{"https://a.example"}}
	gw := start(t, m, other)
	answer := gw.begin("m", "Origin: https://a.example", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Mode: cors")
	g.Eventually(gw.heldFor("m")).Should(Equal(1))
	m.CORS, other.CORS = nil, m.CORS
	gw.set(m, other)
	g.Expect(pt.Await(t, answer)).To(pt.BeRefused(http.StatusForbidden, "origin_not_allowed"))
}

func TestAWaitCountsFromItsArrivalAtAnyModel(t *testing.T) {
	g := pt.Parallel(t)
	m, other := routeTo("m"), routeTo("other")
	m.HoldOptions.KeepAlive = 20 * time.Millisecond
	gw := start(t, m)
	// A comment shows that its interval has passed.
	gw.stream("m").Begin(": waiting")

	other.Names, other.Owned = m.Names, m.Owned
	gw.set(other)
	g.Eventually(gw.held).Should(Equal(map[string]int{"team/other": 1}))
	told := make(chan string, 1)
	other.Pods = []Endpoint{startPod(t, func(_ http.ResponseWriter, r *http.Request) { told <- r.Header.Get("Catnap-Held-Ms") }).Endpoint}
	gw.set(other)
	g.Expect(time.ParseDuration(pt.Await(t, told) + "ms")).To(BeNumerically(">=", 20*time.Millisecond))
}

func TestAShorterTimeoutEndsAHeldRequestAndNamesNoAddress(t *testing.T) {
	g := pt.Parallel(t)
	gw := start(t)
	route := routeTo("m", gw.deadPod())
	gw.set(route)
	answer := gw.begin("m")
	g.Eventually(gw.heldFor("m")).Should(Equal(1))
	route.HoldOptions.Timeout = time.Nanosecond
	gw.set(route)
	refused := pt.Await(t, answer)
	g.Expect(refused).To(pt.BeRefused(http.StatusServiceUnavailable, "wake_timeout", "1ns", "connection refused"))
	g.Expect(refused.Body).NotTo(ContainSubstring(gw.config.BindAddress))
}

func TestARequestThatItsPodHasReleasedIsNotTakenBack(t *testing.T) {
	g, moved := pt.Parallel(t), make(chan struct{})
	first := startPod(t, func(w http.ResponseWriter, _ *http.Request) {
		<-moved
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		// One write, so that the gateway has the release when it reads of the hold.
		_, _ = io.WriteString(conn, "HTTP/1.1 103 Early Hints\r\nCatnap-Progress: stage=wake\r\n\r\n"+
			"HTTP/1.1 103 Early Hints\r\nCatnap-Progress: wake=1\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nfirst")
	})
	m, other := routeTo("m", first), routeTo("other", startPod(t, says("other")))
	gw := start(t, m)
	answer := gw.begin("m")
	g.Eventually(first.count).Should(Equal(1))
	other.Names, other.Owned = m.Names, m.Owned
	gw.set(other)
	close(moved)
	g.Expect(pt.Await(t, answer)).To(pt.BeServed("first"))
}

func TestAModelThatIsKeptAsleepCountsTokensWhileItHasAPod(t *testing.T) {
	g := pt.Parallel(t)
	m := routeTo("m", startPod(t, says("counted")).asleep())
	m.Refusal = proxy.KeptAsleep()
	gw := start(t, m)
	count := func() pt.Answer { return pt.Post(t.Context(), gw.url("/team/v1/messages/count_tokens"), chat("m")) }
	asleep := pt.BeRefused(http.StatusServiceUnavailable, "model_asleep")
	g.Expect(count()).To(pt.BeServed("counted"))
	g.Expect(gw.ask("m")).To(asleep)
	m.Pods = nil
	gw.set(m)
	g.Expect(count()).To(asleep)
}
