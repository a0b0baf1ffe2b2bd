package contract

import (
	"net/http"
	"strings"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/vllm"
)

type storedResponse struct{ ID, Status string }

// respond asks for a response as a supervisor does, and returns its id and the answer.
func (s *session) respond(members string) (id, answer string) {
	s.t.Helper()
	id = vllm.Home{Pod: vllm.PodTag("uid"), Engine: vllm.NewEngineTag()}.NewResponseID()
	kept, added := vllm.WithResponseID([]byte(`{"input":"Hello","request_id":"mine","ignore_eos":true,`+members+"}\n"), id)
	return id, s.post(vllm.PathResponses, string(kept)+added)
}

func (s *session) expectNoResponse(id string) {
	s.t.Helper()
	want := MatchJSON(vllm.ResponseNotFound(id))
	s.Expect(s.do(http.MethodGet, vllm.PathResponses+"/"+id, "", http.StatusNotFound).Body).To(want)
	s.Expect(s.do(http.MethodPost, vllm.PathResponses+"/"+id+"/cancel", "", http.StatusNotFound).Body).To(want)
	s.Expect(s.client().Response(s.t.Context(), id)).Error().To(MatchError(vllm.ErrNoResponse))
}

func storesResponses(s *session) {
	id, answer := s.respond(`"max_output_tokens":2`)
	s.Expect(decode[storedResponse](s, answer).ID).To(Equal(id))
	s.expectNoResponse("mine")

	s.post("/sleep?level=1", "")
	s.Expect(s.client().Response(s.t.Context(), id)).To(And(HaveField("HasEnded", true), HaveField("Tokens.Completion", int64(2))))
	s.post("/wake_up", "")
	s.respond(`"max_output_tokens":1,"previous_response_id":"` + id + `"`)
}

func respondsInTheBackground(s *session) {
	ctx, client := s.t.Context(), s.client()
	id, events := s.respond(`"max_output_tokens":2,"background":true,"stream":true`)
	s.Expect(events).To(And(HavePrefix("event: response.created\n"), ContainSubstring("event: response.incomplete\n"), ContainSubstring(id)))
	_, afterFirst, _ := strings.Cut(events, "\n\n")
	s.Expect(s.get(vllm.PathResponses + "/" + id + "?stream=true&starting_after=0")).To(Equal(afterFirst))
	s.Expect(client.Response(ctx, id)).To(HaveField("HasEnded", true))

	id, answer := s.respond(`"max_output_tokens":1900,"background":true`)
	s.Expect(decode[storedResponse](s, answer)).To(Equal(storedResponse{id, "queued"}))
	s.Eventually(s.load).Should(BeEquivalentTo(1), "it runs on without its caller")
	s.Expect(client.Response(ctx, id)).To(HaveField("HasEnded", false))
	s.Expect(client.CancelResponse(ctx, id)).To(Succeed())
	s.Expect(client.Response(ctx, id)).To(HaveField("HasEnded", true))
	s.Eventually(s.load).Should(BeZero())
}

func storesNoResponse(s *session) {
	id, _ := s.respond(`"max_output_tokens":1`)
	s.expectNoResponse(id)
	refusal := s.do(http.MethodPost, vllm.PathResponses, `{"input":"Hello","background":true}`, http.StatusBadRequest)
	s.Expect(refusal.Body).To(ContainSubstring("VLLM_ENABLE_RESPONSES_API_STORE"))
}
