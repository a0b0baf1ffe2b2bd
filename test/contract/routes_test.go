package contract

import (
	"encoding/json"
	"net/http"
	"regexp"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/vllm"
)

func listsAsCatnapDoes(s *session, adapters ...vllm.Adapter) {
	card, err := s.client().Card(s.t.Context())
	s.Expect(err).NotTo(HaveOccurred())
	names := []string{servedName, alias}
	listing := proxy.Listing{Bases: names, Card: control.Card(card), AdapterPaths: map[string]string{}}
	for _, adapter := range adapters {
		names, listing.AdapterPaths[adapter.Name] = append(names, adapter.Name), adapter.Path
	}
	catnaps, err := json.Marshal(map[string]any{"object": "list", "data": listing.Entries(names)})
	s.Expect(err).NotTo(HaveOccurred())
	// vLLM makes these up for each request.
	madeUp := regexp.MustCompile(`"created":\d+|"id":"modelperm-[^"]*"`)
	s.Expect(madeUp.ReplaceAllString(string(catnaps), `"":0`)).To(MatchJSON(madeUp.ReplaceAllString(s.get(vllm.PathModels), `"":0`)))
}

func countsTokensWhileAsleep(s *session) {
	const messages = `{"model":"smol","max_tokens":8,"messages":[{"role":"user","content":"hello"}]}`
	s.post("/sleep", "")
	for path, body := range map[string]string{
		"/v1/messages/count_tokens": messages, "/v1/messages/render": messages, "/v1/chat/completions/render": messages,
		"/v1/completions/render": greedy, "/v1/responses/render": `{"model":"smol","input":"hello"}`,
	} {
		s.Expect(vllm.LookupRoute(http.MethodPost, path).Kind).To(Equal(vllm.FrontEnd))
		s.Expect(s.post(path, body)).To(MatchRegexp(`"input_tokens":[1-9]|"token_ids":\[\d`))
	}
	s.get("/load")
	s.Expect(s.isSleeping()).To(BeTrue())
	s.post("/wake_up", "")
}

func lacksWhatCatnapFinds(s *session) {
	optional, err := s.client().OptionalRoutes(s.t.Context(), vllm.Launch{}, "0.35.0")
	s.Expect(optional, err).To(ContainElements(chat, completions, "/v1/responses", vllm.PathMessages, "/v1/messages/count_tokens"))
	for _, path := range []string{"/inference/v1/generate", "/v1/messages/render", "/v1/embeddings", "/cohere/v2/chat", "/tokenizer_info", "/v1/audio/speech"} {
		route := vllm.RoutesAt(path)[0]
		s.Expect(route.IsMissingFrom(optional)).To(BeTrue(), path)
		s.do(route.Method, path, "{}", route.StatusWhenOff())
	}
}

func marksAnAllowedOrigin(s *session) {
	client := http.Client{Timeout: timeout, Transport: &http.Transport{DialContext: s.dial, DisableKeepAlives: true}}
	for origin, want := range map[string]string{"https://a.example": "https://a.example", "https://b.example": ""} {
		request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, "http://engine"+vllm.PathModels, nil)
		s.Expect(err).NotTo(HaveOccurred())
		request.Header.Set("Origin", origin)
		response, err := client.Do(request)
		s.Expect(err).NotTo(HaveOccurred())
		s.Expect(response.Body.Close()).To(Succeed())
		s.Expect([]string{response.Header.Get("Access-Control-Allow-Origin"), response.Header.Get("Vary")}).To(Equal([]string{want, "Origin"}))
	}
}
