package gateway

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/apikey"
	"catnap.dev/catnap/internal/proxy"
	pt "catnap.dev/catnap/internal/proxy/proxytest"
)

func echoes(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = fmt.Fprintf(w, "%s %s %s", r.RequestURI, r.Header.Get("Content-Type"), body)
}

func TestEveryRouteIsForwardedUnchanged(t *testing.T) {
	g := pt.Parallel(t)
	gw := start(t, routeTo("m", startPod(t, echoes)))
	forwards := func(path, contentType, body string) {
		for _, reader := range []io.Reader{strings.NewReader(body), io.MultiReader(strings.NewReader(body))} {
			answer := pt.PostFrom(t.Context(), gw.url("/team"+path+"?q=1"), reader, "Content-Type: "+contentType)
			g.Expect(answer).To(pt.BeServed(path + "?q=1 " + contentType + " " + body))
		}
	}
	for _, path := range []string{
		"/v1/chat/completions", "/v1/chat/completions/batch", "/v1/chat/completions/render", "/v1/completions", "/v1/completions/render",
		"/v1/responses", "/v1/messages", "/v1/messages/count_tokens", "/v1/embeddings", "/v2/embed", "/pooling", "/classify",
		"/score", "/v1/score", "/rerank", "/v1/rerank", "/v2/rerank", "/generative_scoring", "/inference/v1/generate", "/tokenize", "/detokenize",
	} {
		forwards(path, "application/json", `{"model":"first", "x":{"model":"inner"},  "mod\u0065l":"m", "n":1.50}`)
	}
	const form = "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.wav\"\r\n\r\nRIFF\x00\xff\r\n" +
		"--b\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nm\r\n--b--\r\n"
	for _, path := range []string{"/v1/audio/transcriptions", "/v1/audio/translations"} {
		forwards(path, "multipart/form-data; boundary=b", form)
	}
}

func TestNoOtherPathReachesAPod(t *testing.T) {
	g := pt.Parallel(t)
	p := startPod(t, echoes)
	gw := start(t, routeTo("m", p))
	for _, path := range []string{
		"/", "/team", "/team/", "/team/sleep", "/team/%77ake_up", "/team/invocations", "/team/v1/load_lora_adapter",
		"/team/v1/completions/../../sleep", "/team/v1/completions%3F/../sleep", "/team//v1/completions", "//team/v1/completions",
	} {
		g.Expect(pt.Post(t.Context(), gw.url(path), chat("m"))).To(pt.BeRefused(http.StatusNotFound, "route_not_found"), path)
	}
	g.Expect(pt.Get(t.Context(), gw.url("/team/metrics"))).To(pt.BeRefused(http.StatusNotFound, "route_not_found", "own Service"))
	for _, path := range []string{chatPath, "/v1/models"} {
		g.Expect(pt.Get(t.Context(), gw.url(path))).To(pt.BeRefused(http.StatusNotFound, "route_not_found", "namespace"))
	}
	for _, path := range []string{"/health", "/team/health"} {
		g.Expect(pt.Get(t.Context(), gw.url(path))).To(pt.BeServed(""))
	}
	g.Expect(p.count()).To(BeZero())
}

func withAdapter(route Route) Route {
	route.Bases = []string{route.Name, "alias"}
	route.Names = []string{route.Name, "alias", "sql"}
	route.Owned = route.Names
	return route
}

func TestANameLeadsToItsModelWithinItsNamespace(t *testing.T) {
	g := pt.Parallel(t)
	gw := start(t, withAdapter(routeTo("a", startPod(t, says("a")))), routeTo("b", startPod(t, says("b"))))
	gw.SetRoutes("other", []Route{routeTo("a", startPod(t, says("other")))})

	for name, want := range map[string]string{"a": "a", "alias": "a", "sql": "a", "b": "b"} {
		g.Expect(gw.ask(name)).To(pt.BeServed(want))
	}
	g.Expect(pt.Post(t.Context(), gw.url("/other"+chatPath), chat("a"))).To(pt.BeServed("other"))
	for _, namespace := range []string{"/other", "/none"} {
		g.Expect(pt.Post(t.Context(), gw.url(namespace+chatPath), chat("b"))).To(pt.BeRefused(http.StatusNotFound, "model_not_found", `"b"`))
	}
	g.Expect(gw.ask("")).To(pt.BeRefused(http.StatusBadRequest, "invalid_request", `"model"`))
}

func TestACallersTextStaysText(t *testing.T) {
	g := pt.Parallel(t)
	gw := start(t, routeTo("m"))
	for _, answer := range []pt.Answer{
		gw.ask("\"}\r\nX-Mine: <b>%s" + strings.Repeat("é", 1000)),
		pt.Get(t.Context(), gw.url("/team/%22%7D%0d%0aX-Mine:%20%3Cb%3E%25s%ff")),
	} {
		g.Expect(answer.Status).To(Equal(http.StatusNotFound))
		g.Expect(answer.Message).To(ContainSubstring(`\"}\r\nX-Mine: <b>%s`))
		g.Expect(len(answer.Message)).To(BeNumerically("<", 500))
		g.Expect(answer.Header).NotTo(HaveKey("X-Mine"))
		g.Expect(answer.Header.Get("Content-Type")).To(Equal("application/json"))
		g.Expect(answer.Header.Get("X-Content-Type-Options")).To(Equal("nosniff"))
	}
}

const rightKey = "Authorization: Bearer secret"

func withKey(t *testing.T, route Route) Route {
	var ignored []apikey.Ignored
	if route.APIKeys, ignored = apikey.NewSet("salt", map[string][]byte{"alice": []byte("secret")}); ignored != nil {
		t.Fatal(ignored)
	}
	return route
}

func TestOnlyTheKeyMakesDemand(t *testing.T) {
	g := pt.Parallel(t)
	unread := routeTo("unread")
	unread.APIKeys = new(apikey.Set)
	gw := start(t, withKey(t, routeTo("m")), unread)

	for _, header := range []string{"X-Other: secret", "Authorization: Bearer wrong", "Authorization: Basic secret", "Authorization: Bearer "} {
		answer := gw.ask("m", header)
		g.Expect(answer).To(pt.BeRefused(http.StatusUnauthorized, "invalid_api_key"))
		g.Expect(answer.Header.Get("WWW-Authenticate")).To(Equal("Bearer"))
	}
	g.Expect(gw.ask("unread", rightKey)).To(pt.BeRefused(http.StatusServiceUnavailable, "api_key_unavailable"))
	g.Expect(gw.held()).To(BeEmpty())

	answer := gw.begin("m", rightKey)
	g.Eventually(gw.heldFor("m")).Should(Equal(1))
	gw.set(withKey(t, routeTo("m", startPod(t, func(w http.ResponseWriter, r *http.Request) { says(r.Header.Get("Authorization"))(w, r) }))))
	g.Expect(pt.Await(t, answer)).To(pt.BeServed("Bearer secret"), "the supervisor checks the key again")
}

// listed returns "name" for a model, and "base/name" for an adapter.
func listed(g Gomega, answer pt.Answer) []string {
	var list struct {
		Object string
		Data   []proxy.ListedModel
	}
	g.Expect(json.Unmarshal([]byte(answer.Body), &list)).To(Succeed())
	g.Expect(list.Object).To(Equal("list"))
	g.Expect(list.Data).NotTo(BeNil())
	var names []string
	for _, m := range list.Data {
		if m.Parent != nil {
			m.ID = *m.Parent + "/" + m.ID
		}
		names = append(names, m.ID)
	}
	return names
}

func TestModelsAreListedToThoseWhoMayUseThem(t *testing.T) {
	g := pt.Parallel(t)
	p := startPod(t, echoes)
	outranked := routeTo("young")
	outranked.Names, outranked.Bases = []string{"young", "m"}, []string{"young", "m"}
	gw := start(t, withAdapter(routeTo("m", p.asleep())), outranked, withKey(t, routeTo("closed")))

	g.Expect(listed(g, pt.Get(t.Context(), gw.url("/team/v1/models")))).To(Equal([]string{"alias", "m", "m/sql", "young"}))
	g.Expect(listed(g, pt.Get(t.Context(), gw.url("/team/v1/models"), rightKey))).To(Equal([]string{"alias", "closed", "m", "m/sql", "young"}))
	g.Expect(listed(g, pt.Get(t.Context(), gw.url("/none/v1/models")))).To(BeEmpty())
	g.Expect(p.count()).To(BeZero())

	gw.set(withKey(t, routeTo("closed")))
	g.Expect(pt.Get(t.Context(), gw.url("/team/v1/models"))).To(pt.BeRefused(http.StatusUnauthorized, "invalid_api_key"))
}

func TestARefusedListHasOneCause(t *testing.T) {
	g := pt.Parallel(t)
	closed, faulty, unread := withKey(t, routeTo("closed")), withKey(t, routeTo("faulty")), routeTo("unread")
	faulty.APIKeys.Faults, unread.APIKeys = []apikey.Fault{apikey.LineBreak}, new(apikey.Set)
	gw := start(t, closed, faulty, unread)
	gw.SetRoutes("other", []Route{closed, faulty})
	// Each request meets the models in another order.
	for range 32 {
		g.Expect(pt.Get(t.Context(), gw.url("/team/v1/models"))).To(pt.BeRefused(http.StatusServiceUnavailable, "api_key_unavailable"))
		g.Expect(pt.Get(t.Context(), gw.url("/other/v1/models"))).To(pt.BeRefused(http.StatusUnauthorized, "invalid_api_key", "a line break"))
	}
	g.Expect(listed(g, pt.Get(t.Context(), gw.url("/team/v1/models"), rightKey))).To(Equal([]string{"closed", "faulty"}))
}

// A path that was cleaned on the way could mean one namespace to an ingress, and another here.
func FuzzNamespacedPath(f *testing.F) {
	for _, path := range []string{"team" + chatPath, "team", "/team/", "team/../other" + chatPath} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		g := NewWithT(t)
		namespace, route, found := cutNamespace("/" + path)
		g.Expect(found).To(Equal(strings.Contains(path, "/")))
		if found {
			g.Expect(namespace).NotTo(ContainSubstring("/"))
			g.Expect(route).To(HavePrefix("/"))
			g.Expect(namespace + route).To(Equal(path))
		}
	})
}
