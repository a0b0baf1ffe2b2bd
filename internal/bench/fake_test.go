package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/intstr"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/instrument"
)

type sentRequest struct {
	Path                string
	Prompt, Input       any
	Messages            []struct{ Role, Content string }
	MaxTokens           int `json:"max_tokens"`
	MaxCompletionTokens int `json:"max_completion_tokens"`
	Temperature         *float64
	RepetitionPenalty   *float64 `json:"repetition_penalty"`
	IgnoreEOS           bool     `json:"ignore_eos"`
	StreamOptions       any      `json:"stream_options"`
}

// fakeServer keeps the requests that it is sent, other than the probe. It is behind a prefix,
// as the gateway is, and a word is a token.
type fakeServer struct {
	// only is the one route that it has, or "" for all.
	only v1alpha1.Route
	// bare has no /tokenize, and refuses all that OpenAI's first API did not have.
	bare bool
	// failAfter is the number of requests after which all fail, or 0.
	failAfter int
	// terse ends each answer after a token, unless ignore_eos is set. deaf ignores that field.
	terse, deaf bool
	// context is the length at which it cuts a prompt, or 0.
	context int

	mu   sync.Mutex
	sent []sentRequest
}

func (f *fakeServer) start(t *testing.T) Target {
	routes := http.NewServeMux()
	for _, route := range []v1alpha1.Route{v1alpha1.RouteCompletions, v1alpha1.RouteChat, v1alpha1.RouteEmbeddings} {
		if f.only == "" || f.only == route {
			routes.HandleFunc("POST /team"+route.Path(), f.complete)
		}
	}
	if !f.bare {
		routes.HandleFunc("POST /team/tokenize", tokenizeWords)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(instrument.HeaderOwnRequest) == "" || r.Header.Get("Authorization") != "Bearer key" {
			t.Errorf("%s lacks a header: %v", r.URL, r.Header)
		}
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return Target{BaseURL: server.URL + "/team/v1", Model: "m", APIKey: "key"}
}

func tokenizeWords(w http.ResponseWriter, r *http.Request) {
	var request struct{ Prompt string }
	_ = json.NewDecoder(r.Body).Decode(&request)
	ids := []int{}
	for i := range strings.Fields(request.Prompt) {
		ids = append(ids, 100*(i+1))
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"count": len(ids), "tokens": ids})
}

func (f *fakeServer) complete(w http.ResponseWriter, r *http.Request) {
	request := sentRequest{Path: strings.TrimPrefix(r.URL.Path, "/team")}
	if json.NewDecoder(r.Body).Decode(&request) != nil ||
		f.bare && (request.IgnoreEOS || request.StreamOptions != nil || request.RepetitionPenalty != nil || request.MaxCompletionTokens > 0) {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	prompt := request.Prompt
	if request.Input != nil {
		prompt = request.Input
	} else if request.Messages != nil {
		prompt = request.Messages[0].Content
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if prompt != probePrompt {
		f.sent = append(f.sent, request)
	}
	if f.failAfter > 0 && len(f.sent) > f.failAfter {
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = fmt.Fprintf(w, `{"error":{"message":"the queue has %d requests"}}`, len(f.sent))
		return
	}
	input, output := len(strings.Fields(fmt.Sprint(prompt))), cmp.Or(request.MaxCompletionTokens, request.MaxTokens)
	input = min(input, cmp.Or(f.context, input))
	if f.terse && (f.deaf || !request.IgnoreEOS) {
		output = 1
	}
	if request.Input != nil {
		_, _ = fmt.Fprintf(w, `{"data":[{"embedding":[0.5]}],"usage":{"prompt_tokens":%d}}`, input)
		return
	}
	_, _ = fmt.Fprint(w, `data: {"choices":[{"text":"a","delta":{"content":"a"}}]}`+"\n\n"+`data: {"choices":[{"finish_reason":"stop"}]}`+"\n\n")
	if request.StreamOptions != nil {
		_, _ = fmt.Fprintf(w, `data: {"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`+"\n\n", input, output)
	}
}

// take returns the requests since its last call.
func (f *fakeServer) take() (sent []sentRequest) {
	f.mu.Lock()
	defer f.mu.Unlock()
	sent, f.sent = f.sent, nil
	return sent
}

var randomDataset = v1alpha1.Dataset{Random: &v1alpha1.RandomDataset{InputTokens: 40, OutputTokens: 8, RangePercent: 50}}

// servingPlan has two rates of six requests, which are sent in order.
func servingPlan(t *testing.T, dataset v1alpha1.Dataset, file string) Plan {
	path := filepath.Join(t.TempDir(), "dataset")
	NewWithT(t).Expect(os.WriteFile(path, []byte(file), 0o600)).To(Succeed())
	return Plan{Seed: 7, DatasetPath: path, DatasetName: "set", Spec: &v1alpha1.ModelBenchmarkSpec{Serving: &v1alpha1.ServingSuite{
		Requests: 6, Rates: []intstr.IntOrString{intstr.FromInt(500), intstr.FromString("inf")}, Burstiness: new(intstr.FromInt(1)),
		MaxConcurrency: new(int32(1)), Dataset: dataset,
	}}}
}
