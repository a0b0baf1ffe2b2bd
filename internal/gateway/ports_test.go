package gateway

import (
	"net/http"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/proxy"
	pt "catnap.dev/catnap/internal/proxy/proxytest"
)

const modelPort = 9001

func onPort(route Route) Route {
	route.Port = modelPort
	return route
}

func (r *running) portURL(path string) string { return "http://" + r.address(modelPort) + path }

func TestAModelsPortAnswersAsItsPodWould(t *testing.T) {
	g := pt.Parallel(t)
	ctx := t.Context()
	route := withKey(t, withAdapter(onPort(routeTo("m"))))
	gw := start(t, route, routeTo("neighbour", startPod(t, says("neighbour"))))

	g.Expect(pt.Get(ctx, gw.portURL("/health"))).To(pt.BeServed(""))
	g.Expect(pt.Get(ctx, gw.portURL("/metrics"))).To(pt.BeRefused(http.StatusServiceUnavailable, "engine_unavailable", "no ready pod"))
	g.Expect(listed(g, pt.Get(ctx, gw.portURL("/v1/models"), rightKey))).To(Equal([]string{"m", "alias", "m/sql"}))
	g.Expect(pt.Get(ctx, gw.portURL("/v1/models"))).To(pt.BeRefused(http.StatusUnauthorized, "invalid_api_key"))
	g.Expect(pt.Post(ctx, gw.portURL(chatPath), "{}")).To(pt.BeRefused(http.StatusUnauthorized, "invalid_api_key"))
	g.Expect(pt.Post(ctx, gw.portURL(chatPath), chat("neighbour"), rightKey)).To(pt.BeRefused(http.StatusNotFound, "model_not_found"))
	g.Expect(pt.Post(ctx, gw.portURL("/team"+chatPath), chat("neighbour"), rightKey)).To(pt.BeRefused(http.StatusNotFound, "route_not_found"))
	g.Expect(gw.held()).To(BeEmpty())

	unnamed := pt.Start(ctx, gw.portURL(chatPath), "{}", rightKey)
	g.Eventually(gw.heldFor("m")).Should(Equal(1))
	route.Pods = []Endpoint{startPod(t, says("ok")).Endpoint}
	gw.set(route)
	g.Expect(pt.Await(t, unnamed)).To(pt.BeServed("ok"))

	route.Refusal = proxy.Stopped()
	gw.set(route)
	g.Expect(pt.Get(ctx, gw.portURL("/health"))).To(pt.BeRefused(http.StatusServiceUnavailable, "model_stopped"))

	gw.set()
	g.Expect(pt.Get(ctx, gw.portURL("/health")).Err).To(MatchError(syscall.ECONNREFUSED))
}

func TestAModelsPortSendsCallersBackToTheService(t *testing.T) {
	g := pt.Parallel(t)
	gw := start(t, onPort(routeTo("m")))
	const request = "GET /health HTTP/1.1\r\nHost: m\r\n\r\n"
	caller := pt.Dial(t, gw.address(modelPort))
	g.Expect(caller.Send(request).Answer()).To(pt.BeServed(""))
	g.Expect(caller.Send(request).Answer()).To(pt.BeCut())
}

func TestAPortPassesToAModelThatAskedBeforeItWasFree(t *testing.T) {
	g := pt.Parallel(t)
	gw := start(t, onPort(routeTo("old", startPod(t, says("old")))))
	gw.SetRoutes("other", []Route{onPort(routeTo("new", startPod(t, says("new"))))})
	g.Expect(pt.Post(t.Context(), gw.portURL(chatPath), "{}")).To(pt.BeServed("old"))
	gw.set()
	g.Expect(pt.Post(t.Context(), gw.portURL(chatPath), "{}")).To(pt.BeServed("new"))
}
