package gateway

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/cors"
	pt "catnap.dev/catnap/internal/proxy/proxytest"
)

const pageA, pageB = "https://a.example", "https://b.example"

func allowing(origin string, route Route) Route {
	route.CORS = &cors.Policy{Origins: []string{origin}, Methods: []string{"*"}, Headers: []string{"*"}}
	return route
}

func readableBy(origins ...string) OmegaMatcher {
	return WithTransform(func(a pt.Answer) []string { return a.Header.Values("Access-Control-Allow-Origin") }, HaveExactElements(origins))
}

func TestAPreflightPassesIfAnyModelAllowsIt(t *testing.T) {
	g := pt.Parallel(t)
	gw := start(t, withKey(t, onPort(allowing(pageA, routeTo("a")))), allowing(pageB, routeTo("b")), routeTo("closed"))
	preflight := func(url, origin string) pt.Answer {
		return pt.Read(pt.Open(t.Context(), http.MethodOptions, url, nil, "Origin: "+origin, "Access-Control-Request-Method: POST")) //nolint:bodyclose // Read closes it.
	}
	refused := And(HaveField("Status", http.StatusBadRequest), readableBy())
	for _, origin := range []string{pageA, pageB} {
		g.Expect(preflight(gw.url("/team"+chatPath), origin)).To(And(pt.BeServed("OK"), readableBy(origin)))
	}
	g.Expect(preflight(gw.url("/team"+chatPath), "https://c.example")).To(refused)
	g.Expect(preflight(gw.url("/other"+chatPath), pageA)).To(refused)
	g.Expect(preflight(gw.portURL(chatPath), pageA)).To(And(pt.BeServed("OK"), readableBy(pageA)))
	g.Expect(preflight(gw.portURL(chatPath), pageB)).To(refused)
	g.Expect(gw.held()).To(BeEmpty())
}

func TestAnAnswerHasItsOwnModelsCORS(t *testing.T) {
	const origin = "Origin: " + pageA
	g, closed := pt.Parallel(t), startPod(t, says("closed"))
	marks := startPod(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Access-Control-Allow-Origin", pageA) })
	gw := start(t, withKey(t, allowing(pageA, routeTo("a", marks))), routeTo("closed", closed))
	g.Expect(gw.ask("a", origin, rightKey)).To(And(pt.BeServed(""), readableBy(pageA)))
	g.Expect(gw.ask("a", origin)).To(And(pt.BeRefused(http.StatusUnauthorized, "invalid_api_key"), readableBy(pageA)))
	g.Expect(gw.ask("unknown", origin)).To(And(pt.BeRefused(http.StatusNotFound, "model_not_found"), readableBy(pageA)))
	g.Expect(gw.ask("closed", origin, "Sec-Fetch-Site: same-origin", "Sec-Fetch-Mode: cors")).To(And(pt.BeServed("closed"), readableBy()))
	g.Expect(gw.ask("closed", origin)).To(pt.BeRefused(http.StatusForbidden, "origin_not_allowed"), "over plain HTTP, a browser sends only the origin")

	fromAScript := []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Mode: cors"}
	g.Expect(gw.ask("closed", append(fromAScript, origin)...)).To(And(pt.BeRefused(http.StatusForbidden, "origin_not_allowed", pageA), readableBy()))
	g.Expect(closed.count()).To(Equal(1))
	g.Expect(gw.ask("closed", append(fromAScript, "Origin: "+pageB)...)).To(pt.BeServed("closed"), "something in front has answered its preflight")

	models := gw.url("/team/v1/models")
	g.Expect(listed(g, pt.Get(t.Context(), models, origin, rightKey))).To(ConsistOf("a"), "the page can read the list")
	g.Expect(listed(g, pt.Get(t.Context(), models, "Origin: "+pageB, rightKey))).To(ConsistOf("a", "closed"))
	g.Expect(pt.Get(t.Context(), models+"/closed", origin)).To(readableBy())
}

func TestOnlyAPageOfAnotherOriginIsRefused(t *testing.T) {
	g := pt.Parallel(t)
	gw := start(t, allowing("*", routeTo("open")), routeTo("closed", startPod(t, says("closed"))))
	for _, origin := range []string{gw.url(""), "chrome-extension://abc"} {
		g.Expect(gw.ask("closed", "Origin: "+origin)).To(pt.BeServed("closed"), origin)
	}
}

func TestATrailingSlashLeadsToTheRoute(t *testing.T) {
	g := pt.Parallel(t)
	gw := start(t, onPort(routeTo("m", startPod(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.URL.Path) }))))
	for _, base := range []string{gw.url("/team"), gw.portURL("")} {
		g.Expect(pt.Post(t.Context(), base+chatPath+"/", chat("m"))).To(pt.BeServed(chatPath))
		g.Expect(pt.Get(t.Context(), base+"/tokenizer_info/?model=m")).To(pt.BeServed("/tokenizer_info"))
		g.Expect(listed(g, pt.Get(t.Context(), base+"/v1/models/"))).To(ConsistOf("m"))
		g.Expect(pt.Post(t.Context(), base+"/sleep/", "")).To(pt.BeRefused(http.StatusNotFound, "route_not_found"))
	}
}

func TestAnthropicsHeaderIsAKey(t *testing.T) {
	g := pt.Parallel(t)
	gw := start(t, withKey(t, onPort(routeTo("m", startPod(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Authorization")+"|"+r.Header.Get("X-Api-Key"))
	})))))
	g.Expect(gw.ask("m", "x-api-key: secret")).To(pt.BeServed("Bearer secret|"), "a pod of an earlier release knows no other header")
	g.Expect(gw.ask("m", "x-api-key: secret", "Authorization: Basic b3RoZXI=").Status).To(Equal(http.StatusOK))
	g.Expect(gw.ask("m", "x-api-key: other", rightKey).Status).To(Equal(http.StatusOK))
	for _, url := range []string{gw.url("/team/v1/models"), gw.url("/team/v1/models/m"), gw.portURL("/v1/models")} {
		g.Expect(pt.Get(t.Context(), url, "x-api-key: secret").Status).To(Equal(http.StatusOK))
		g.Expect(pt.Get(t.Context(), url, "x-api-key: wrong")).To(pt.BeRefused(http.StatusUnauthorized, "invalid_api_key", "x-api-key"))
	}
}

func TestAModelsEntryHasItsEnginesCard(t *testing.T) {
	g, route := pt.Parallel(t), withAdapter(onPort(routeTo("org/m")))
	route.Card, route.AdapterPaths = control.Card{Root: "/weights", OwnedBy: "someone", MaxModelLen: 2048}, map[string]string{"sql": "/sql"}
	gw := start(t, route, routeTo("new"))
	entry := func(url string) (fields map[string]any) {
		g.Expect(json.Unmarshal([]byte(pt.Get(t.Context(), url).Body), &fields)).To(Succeed())
		return fields
	}
	has := func(id string, root, parent, length any) OmegaMatcher {
		return And(HaveKeyWithValue("id", id), HaveKeyWithValue("root", root), HaveKeyWithValue("parent", parent), HaveKeyWithValue("max_model_len", length))
	}
	for _, models := range []string{gw.url("/team/v1/models"), gw.portURL("/v1/models")} {
		for _, name := range []string{"org/m", "org%2Fm"} {
			g.Expect(entry(models + "/" + name)).To(And(has("org/m", "/weights", BeNil(), 2048.0), HaveKeyWithValue("owned_by", "someone")))
		}
		g.Expect(entry(models + "/sql")).To(has("sql", "/sql", "org/m", BeNil()))
		g.Expect(entry(models)["data"]).To(ContainElements(entry(models+"/alias"), entry(models+"/sql")))
		g.Expect(pt.Get(t.Context(), models+"/other")).To(pt.BeRefused(http.StatusNotFound, "model_not_found"))
	}
	g.Expect(entry(gw.url("/team/v1/models/new"))).To(has("new", BeNil(), BeNil(), BeNil()))
}

func TestOnlyARouteThatTheEngineHasStartsAPod(t *testing.T) {
	const count = "/v1/messages/count_tokens"
	g, route := pt.Parallel(t), onPort(routeTo("m"))
	route.OptionalRoutes = []string{chatPath, count, "/tokenizer_info"}
	gw := start(t, route)
	for _, base := range []string{gw.url("/team"), gw.portURL("")} {
		for path, want := range map[string]OmegaMatcher{
			"/v1/embeddings":         pt.BeRefused(http.StatusNotFound, "route_off", "pooling model"),
			"/inference/v1/generate": pt.BeRefused(http.StatusForbidden, "route_off", "--enable-scale-out"),
		} {
			g.Expect(pt.Post(t.Context(), base+path, chat("m"))).To(want, path)
		}
	}
	g.Expect(pt.Get(t.Context(), gw.url("/team/tokenizer_info"))).To(pt.BeRefused(http.StatusBadRequest, "invalid_request", "?model=NAME"))

	answers := []<-chan pt.Answer{pt.Start(t.Context(), gw.url("/team"+count), chat("m")), pt.Start(t.Context(), gw.portURL("/tokenize"), chat("m"))}
	g.Eventually(gw.heldFor("m")).Should(Equal(2))
	gw.set(routeTo("m", startPod(t, says("ok"))))
	for _, answer := range answers {
		g.Expect(pt.Await(t, answer)).To(pt.BeServed("ok"))
	}
}

func TestARouteTakesWhatPodsHaveReportedOverTheSpec(t *testing.T) {
	g, model := NewWithT(t), declared("m", 1)
	route := func() Route { return Routes([]v1alpha1.ModelDeployment{model}, nil, nil)[0] }
	model.Spec.Args = strings.Fields(`--allowed-origins ["` + pageA + `"]`)
	model.Spec.Adapters = []v1alpha1.Adapter{{Name: "sql", Path: "/sql"}, {Name: "other", Path: "$(DIR)/other"}}
	g.Expect(route().CORS.Origins).To(ConsistOf(pageA))
	g.Expect(route().AdapterPaths).To(Equal(map[string]string{"sql": "/sql"}))

	model.Status.Revision = "r"
	model.Status.API = &v1alpha1.ServedAPI{Revision: "r", MaxModelLen: 8, Routes: []string{chatPath}, CORS: &v1alpha1.CORS{Origins: []string{pageB}}}
	g.Expect(route()).To(And(
		HaveField("CORS.Origins", ConsistOf(pageB)), HaveField("Card.MaxModelLen", int64(8)), HaveField("OptionalRoutes", HaveLen(1))))
	model.Generation++
	g.Expect(route().OptionalRoutes).To(BeEmpty(), "the new spec may have more")
}
