package contract

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/rest"
	"catnap.dev/catnap/internal/vllm"
)

// writeAdapter writes an adapter for one layer of the model. Its weights follow from its folder's name.
func (s *session) writeAdapter(name, folder string, rank int) vllm.Adapter {
	s.t.Helper()
	const width, layer = 576, "base_model.model.model.layers.29.self_attn.o_proj"
	size := 4 * rank * width
	header, err := json.Marshal(map[string]any{
		layer + ".lora_A.weight": map[string]any{"dtype": "F32", "shape": []int{rank, width}, "data_offsets": []int{0, size}},
		layer + ".lora_B.weight": map[string]any{"dtype": "F32", "shape": []int{width, rank}, "data_offsets": []int{size, 2 * size}},
	})
	s.Expect(err).NotTo(HaveOccurred())
	var seed [32]byte
	copy(seed[:], folder)
	random := rand.New(rand.NewChaCha8(seed))
	weights := append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)
	for range 2 * rank * width {
		weights = binary.LittleEndian.AppendUint32(weights, math.Float32bits(float32(random.NormFloat64())))
	}
	dir := filepath.Join(filepath.Dir(s.socket), folder)
	config := fmt.Appendf(nil, `{"r":%d,"lora_alpha":%[1]d,"target_modules":["o_proj"]}`, rank)
	s.Expect(os.MkdirAll(dir, 0o755)).To(Succeed())
	s.Expect(os.WriteFile(filepath.Join(dir, "adapter_config.json"), config, 0o644)).To(Succeed())
	s.Expect(os.WriteFile(filepath.Join(dir, "adapter_model.safetensors"), weights, 0o644)).To(Succeed())
	return vllm.Adapter{Name: name, Path: dir}
}

func greedyFor(name string) string { return strings.Replace(greedy, servedName, name, 1) }

func (s *session) greedyTextOf(name string) string {
	s.t.Helper()
	return s.complete(completions, greedyFor(name)).Choices[0].Text
}

func loadsAndUnloadsAdapters(s *session) {
	ctx, client, base := s.t.Context(), s.client(), s.greedyText()
	first, second := s.writeAdapter("sql", "first", 4), s.writeAdapter("sql", "second", 4)
	s.do(http.MethodPost, completions, greedyFor("sql"), http.StatusNotFound)
	chunks := s.during(strings.Replace(endless, "2000", "40", 1), func() { s.Expect(client.LoadAdapter(ctx, first)).To(Succeed()) })
	s.Expect(chunks[len(chunks)-1].Choices[0].FinishReason).To(Equal("length"), "the base model's stream goes on")
	listsAsCatnapDoes(s, first)
	ofFirst := s.greedyTextOf("sql")
	s.Expect(ofFirst).NotTo(Equal(base))
	s.Expect(client.LoadAdapter(ctx, second)).To(MatchError(ContainSubstring("already been loaded")))

	s.Expect(client.UnloadAdapter(ctx, "sql")).To(Succeed())
	s.do(http.MethodPost, completions, greedyFor("sql"), http.StatusNotFound)
	s.Expect(client.UnloadAdapter(ctx, "sql")).To(Succeed(), "a name that is free already")
	s.Expect(client.ResetPrefixCache(ctx)).To(Succeed())
	s.Expect(client.LoadAdapter(ctx, second)).To(Succeed())
	s.Expect(s.greedyTextOf("sql")).NotTo(BeElementOf(base, ofFirst))
	s.Expect(s.greedyText()).To(Equal(base))
	s.Expect(client.UnloadAdapter(ctx, "sql")).To(Succeed())
}

func finishesRequestsOnAnUnloadedAdapter(s *session) {
	const tokens = 40
	ctx, client := s.t.Context(), s.client()
	first, second := s.writeAdapter("sql", "first", 4), s.writeAdapter("sql", "second", 4)
	body := fmt.Sprintf(`{"model":"sql","prompt":"Once upon a time","max_tokens":%d,"ignore_eos":true,"temperature":0,"stream":true}`, tokens)
	text := func(chunks []completion) (all string) {
		for _, chunk := range chunks {
			all += chunk.Choices[0].Text
		}
		return all
	}
	s.Expect(client.LoadAdapter(ctx, first)).To(Succeed())
	undisturbed := text(s.during(body, func() {}))
	s.Expect(text(s.during(body, func() {
		s.Expect(client.UnloadAdapter(ctx, "sql")).To(Succeed())
		s.Expect(client.LoadAdapter(ctx, second)).To(Succeed())
	}))).To(Equal(undisturbed))
	s.Expect(client.UnloadAdapter(ctx, "sql")).To(Succeed())
}

func survivesABadAdapter(s *session) {
	ctx, client, base := s.t.Context(), s.client(), s.greedyText()
	for cause, bad := range map[string]vllm.Adapter{
		"No adapter found for /no/such/folder":          {Name: "bad", Path: "/no/such/folder"},
		"LoRA rank 64 is greater than max_lora_rank 16": s.writeAdapter("bad", "wide", 64),
	} {
		s.Expect(client.TryAdapter(ctx, bad)).To(ContainSubstring(cause))
		s.Expect(client.LoadAdapter(ctx, bad)).To(And(BeAssignableToTypeOf(&vllm.ReplyError{}), MatchError(ContainSubstring(cause))))
	}
	s.Expect(client.TryAdapter(ctx, s.writeAdapter("tried", "first", 4))).To(BeEmpty())
	s.Expect(s.get("/v1/models")).NotTo(Or(ContainSubstring(`"bad"`), ContainSubstring(`"tried"`)))
	s.Expect(client.Health(ctx)).To(Succeed())
	s.Expect(s.greedyText()).To(Equal(base))
}

func keepsAdaptersThroughASleep(s *session, launch vllm.Launch) {
	ctx, client := s.t.Context(), s.client()
	launch.Adapters = []vllm.Adapter{s.writeAdapter("sql", "first", 4)}
	s.Expect(client.LoadAdapter(ctx, launch.Adapters[0])).To(Succeed())
	baseline, err := client.RecordBaseline(ctx, launch)
	s.Expect(err).NotTo(HaveOccurred())
	for _, state := range []rest.State{rest.Offloaded, rest.Discarded} {
		s.Expect(client.Sleep(ctx, state)).To(Succeed())
		s.Expect(client.Wake(ctx, state)).To(Succeed())
		s.Expect(client.Check(ctx, baseline, vllm.Full)).To(Succeed())
	}
	s.Expect(client.UnloadAdapter(ctx, "sql")).To(Succeed())
}

func hasNoAdapterRoutes(s *session) {
	s.do(http.MethodPost, "/v1/load_lora_adapter", `{"lora_name":"sql","lora_path":"/sql"}`, http.StatusNotFound)
}

// refusesAdaptersWithSeveralServers starts a second engine, which ends before it loads a model.
func refusesAdaptersWithSeveralServers(s *session) {
	next := launch(s.t, s.socket+".2", []string{"--enable-lora", "--api-server-count=2"}, []string{"VLLM_ALLOW_RUNTIME_LORA_UPDATING=1"})
	s.Eventually(next.exited, startTimeout).Should(BeClosed())
	s.Expect(next.log()).To(ContainSubstring("VLLM_ALLOW_RUNTIME_LORA_UPDATING cannot be used with api_server_count > 1"))
}
