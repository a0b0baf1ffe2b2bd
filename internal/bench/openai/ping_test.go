package openai

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestAPingFindsAPoolingModelsRouteAndKeepsToIt(t *testing.T) {
	g, paths := NewWithT(t), make(chan string, 8)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if paths <- r.URL.Path; r.URL.Path != "/v1/embeddings" {
			http.NotFound(w, r)
			return
		}
		w.Header().Add("Server-Timing", "mesh;dur=3")
		w.Header().Add("Server-Timing", "catnap-queue;dur=812.4, catnap-check;dur=0.001")
	}))
	defer server.Close()
	pinger := &Pinger{Client: NewClient(server.URL+"/v1", "m", ""), Prompt: "a"}
	defer pinger.Close()
	for range 2 {
		g.Expect(pinger.Ping(t.Context())).To(HaveField("Held", map[string]time.Duration{"queue": 812400 * time.Microsecond, "check": time.Microsecond}))
	}
	g.Expect([]string{<-paths, <-paths, <-paths}).To(HaveExactElements("/v1/completions", "/v1/embeddings", "/v1/embeddings"))
}

func TestAFailedPingHasTheServersReason(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "the wake failed", http.StatusServiceUnavailable)
	}))
	defer server.Close()
	_, err := (&Pinger{Client: NewClient(server.URL+"/v1", "m", ""), Prompt: "a"}).Ping(t.Context())
	NewWithT(t).Expect(err).To(MatchError("HTTP 503 (the wake failed)"))
}

func FuzzHeldStages(f *testing.F) {
	f.Add("catnap-queue;dur=812.4, catnap-wake;dur=1630.2")
	f.Add("catnap-wake;dur=-1,catnap-check;dur=,catnap-;dur=1e99")
	f.Fuzz(func(t *testing.T, header string) {
		for stage, took := range heldStages([]string{header}) {
			g := NewWithT(t)
			g.Expect(took).To(BeNumerically(">", 0))
			g.Expect(header).To(ContainSubstring("catnap-" + stage + ";dur="))
		}
	})
}
