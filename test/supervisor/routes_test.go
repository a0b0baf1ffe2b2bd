package supervisor_test

import (
	"net/http"
	"testing"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/test/sim/engine"
)

func (p *pod) post(path, body string) outcome {
	return p.call(p.t.Context(), http.MethodPost, control.ServingPort, path, body, "")
}

func (p *pod) get(path string) outcome {
	return p.call(p.t.Context(), http.MethodGet, control.ServingPort, path, "", "")
}

func beOff(status int, needs string) OmegaMatcher {
	return And(HaveField("Status", status), HaveField("Code", "route_off"), HaveField("Cause", ContainSubstring(needs)))
}

func TestARouteThatIsOffWakesNothing(t *testing.T) {
	p := startPod(t, engine.Behaviour{})
	p.Expect(p.events(engine.KindStart)[0].Argv).To(ContainElement("--no-log-error-stack"))
	p.Expect(p.post("/inference/v1/generate", "{}")).To(beOff(http.StatusForbidden, "--enable-scale-out"), "although development mode has turned it on")
	p.sleep(1)
	p.Expect(p.post("/v1/completions/render", "{}")).To(beOff(http.StatusForbidden, "--enable-scale-out"))
	for path, needs := range map[string]string{"/v1/embeddings": "pooling", "/cohere/v2/chat": "VLLM_ENABLE_COHERE_API", "/v1/audio/speech": "Omni"} {
		p.Expect(p.post(path, "{}")).To(beOff(http.StatusNotFound, needs))
	}
	p.Expect(p.get("/tokenizer_info")).To(beOff(http.StatusNotFound, "--enable-tokenizer-info-endpoint"))
	p.Expect(p.events(engine.KindWakeBegin)).To(BeEmpty())
}

func TestARouteThatTheUserTurnsOnIsServed(t *testing.T) {
	p := podWithAdapters(t, engine.Behaviour{})
	p.command, p.env = append(p.command, "--enable-scale-out", "--enable-tokenizer-info-endpoint"), []string{"VLLM_ENABLE_COHERE_API=1"}
	p.start()
	p.sleep(1)
	for _, path := range []string{"/v1/messages/count_tokens", "/v1/messages/render", "/v1/chat/completions/render", "/v1/completions/derender", "/ping"} {
		p.Expect(p.post(path, "{}").Status).To(Equal(http.StatusOK), path)
	}
	for _, path := range []string{"/tokenizer_info", "/load", "/health_generate", "/v1/models/" + modelName} {
		p.Expect(p.get(path).Status).To(Equal(http.StatusOK), path)
	}
	p.want(p.adapter("sql", "first", 8))
	p.Eventually(p.post).WithArguments("/tokenize", `{"model":"sql","prompt":"hello"}`).Should(HaveField("Cause", ContainSubstring("at its next wake")))
	p.Expect(p.get("/v1/models/sql").Body).To(ContainSubstring(p.path("first")))
	p.Expect(p.events(engine.KindWakeBegin)).To(BeEmpty())

	for _, path := range []string{"/inference/v1/generate", "/cohere/v2/chat", "/v1/decisions"} {
		p.Expect(p.post(path, "{}").Status).To(Equal(http.StatusOK), path)
	}
}

func TestAStartingPodHasTheCardOfAnEarlierEngine(t *testing.T) {
	p := newPod(t, engine.Behaviour{HoldAt: []engine.Point{engine.PointStart}})
	p.settings.Card = control.Card{MaxModelLen: 77}
	p.launch()
	p.connect()
	p.awaitHeldAt(engine.PointStart)
	p.Expect(p.get("/v1/models").Body).To(ContainSubstring(`"max_model_len":77`))
	p.Expect(p.post("/inference/v1/generate", "{}")).To(beOff(http.StatusForbidden, "--enable-scale-out"))
	p.release()
	p.awaitState(control.Awake)
	p.Expect(p.get("/v1/models/" + modelName).Body).To(ContainSubstring(`"max_model_len":32768`))
}
