package vllm

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestLookupRoute(t *testing.T) {
	for kind, requests := range map[RouteKind][]string{
		Inference: {
			"POST /v1/chat/completions", "POST /v1/responses", "POST /v1/embeddings", "POST /v1/decisions", "POST /v1/audio/translations",
			"POST /v1/audio/speech", "POST /v1/videos/sync",
		},
		FrontEnd:    {"POST /tokenize", "POST /detokenize", "POST /v1/messages/count_tokens", "POST /v1/responses/render", "GET /v1/audio/voices"},
		Socket:      {"GET /v1/realtime", "GET /v1/realtime/video"},
		Stored:      {"GET /v1/responses/resp_1", "POST /v1/responses/resp_1/cancel"},
		Health:      {"GET /health", "HEAD /health", "POST /ping", "GET /health_generate"},
		Models:      {"GET /v1/models", "HEAD /v1/models", "GET /v1/models/org/name"},
		Withheld:    {"POST /sleep", "GET /sleep", "POST /collective_rpc", "POST /v1/load_lora_adapter", "DELETE /adapters/a"},
		Unsupported: {"POST /v1/videos", "GET /v1/videos/v1/content", "POST /v1/audio/voices", "POST /v1/realtime/sessions/s/step"},
		Unknown: {
			"POST ", "GET /v1/completions", "HEAD /v1/realtime", "POST /v1/completions/", "POST //v1/completions", "POST /V1/completions",
			"POST /v1/completions/../../sleep", "POST /v1/completions?x", "GET /v1/responses/../../sleep", "GET /v1/responses/..",
			"GET /v1/responses/", "POST /v1/responses/cancel", "POST /v1/responses//cancel", "GET /v1/models/",
		},
	} {
		for _, request := range requests {
			method, path, _ := strings.Cut(request, " ")
			NewWithT(t).Expect(LookupRoute(method, path).Kind).To(Equal(kind), request)
		}
	}
}

func TestAParameterIsForwardedEscaped(t *testing.T) {
	g, route := NewWithT(t), LookupRoute(http.MethodPost, "/v1/responses/a b?\r\n%2F/cancel")
	g.Expect(route.ID).To(Equal("a b?\r\n%2F"))
	g.Expect(route.Path).To(Equal("/v1/responses/a%20b%3F%0D%0A%252F/cancel"))
	g.Expect(route.WithID("resp_1").Path).To(Equal("/v1/responses/resp_1/cancel"))
}

func TestEveryRowCanBeReached(t *testing.T) {
	for _, row := range routes {
		g, path := NewWithT(t), row.Pattern
		if strings.Contains(path, "{") {
			row = row.WithID("x")
			path = row.Path
		}
		g.Expect(LookupRoute(row.Method, path)).To(Equal(row))
		isRefused := row.Kind == Withheld || row.Kind == Unsupported
		hasReason := row.Reason != ""
		g.Expect(hasReason).To(Equal(isRefused), path)
	}
}

// The list is of the decorators in vLLM-Omni's entrypoints/openai/api_server.py. test/contract asks vLLM itself for its routes.
func TestEveryRouteOfOmniIsDecided(t *testing.T) {
	g := NewWithT(t)
	list, err := os.ReadFile("testdata/omni-0.30.0-routes.txt")
	g.Expect(list, err).NotTo(BeEmpty())
	for line := range strings.Lines(string(list)) {
		request := strings.Fields(line)
		g.Expect(LookupRoute(request[0], request[1]).Kind).NotTo(Equal(Unknown), line)
	}
}

func TestNoRouteThatCountsTokensWakes(t *testing.T) {
	for _, row := range routes {
		if regexp.MustCompile(`token|render`).MatchString(row.Pattern) {
			NewWithT(t).Expect(row.Kind).To(Equal(FrontEnd), row.Pattern)
		}
	}
}
