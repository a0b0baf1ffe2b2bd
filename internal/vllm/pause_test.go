package vllm

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func launchWith(flags string) Launch {
	return Launch{Command: strings.Fields("vllm serve org/cat " + flags), Names: []string{"cat"}, Adapters: []Adapter{{Name: "sql"}}}.WithToolFlags()
}

func TestPauseObstacle(t *testing.T) {
	g := NewWithT(t)
	g.Expect(launchWith("").PauseObstacle("0.34.1")).To(Equal("pausing needs vLLM 0.35.0 or later"))
	g.Expect(launchWith("").PauseObstacle("dev")).To(ContainSubstring("unknown"))
	g.Expect(launchWith("-dp 1 -tp 2 --long-prefill-token-threshold 0 --scheduling-policy priority").PauseObstacle("0.35.0")).To(BeEmpty())
	for flags, named := range map[string]string{
		`--kv-transfer-config {"kv_connector":"NixlConnector"}`: "--kv-transfer-config",
		"--kv_transfer_config.kv_connector=NixlConnector":       "--kv-transfer-config",
		"--kv-offloading-size 4":                                "--kv-offloading-size",
		"--logits-proc a.B":                                     "--logits-processors",
		"--long-prefill-token-threshold=512":                    "--long-prefill-token-threshold",
		"-dp 2":                                                 "--data-parallel-size",
	} {
		g.Expect(launchWith(flags).PauseObstacle("1.0.0")).To(HavePrefix("with "+named+", "), flags)
	}
}

const (
	completionsPath = "/v1/completions"
	chatPath        = "/v1/chat/completions"
	responsesPath   = "/v1/responses"
	withTool        = `{"tools":[{"type":"function","function":{"name":"f","parameters":{"properties":{"image_url":{}}}}}]`
)

var pausableCases = []struct {
	path, body string
	survives   bool
}{
	{completionsPath, `{"model":"cat","prompt":[1,2],"n":2,"echo":false,"stream":true}`, true},
	{completionsPath, "\xef\xbb\xbf" + `{"prompt":"\"echo\":true \\"}`, true},
	{completionsPath, `{"model":"sql","prompt":"a"}`, false},
	{completionsPath, `{"model":"loaded-by-a-flag"}`, false},
	{completionsPath, `{"prompt_embeds":"AAAA"}`, false},
	{completionsPath, `{"prompt_logprobs":1}`, false},
	{completionsPath, `{"use_beam_search":"yes"}`, false},
	{completionsPath, `{"use_beam_search":false,"use_beam_search":true}`, false},
	{completionsPath, `{"use_beam_se\u0061rch":true}`, false},
	{completionsPath, `{"structured_outputs":{"regex":"a"}}`, false},
	{completionsPath, `{"kv_transfer_params":{}}`, false},
	{completionsPath, `{"prompt":"a"`, false},

	{chatPath, `{"messages":[{"role":"user","content":"image_url"},{"role":"assistant","content":null,"tool_calls":[{}]}]}`, true},
	{chatPath, `{ "messages" : [ {"content": [ {"type":"text","text":"a"} ]} ], "response_format":{"type":"text"} }`, true},
	{chatPath, `{"messages":[{"content":[{"type":"image_url","image_url":{"url":"a"}}]}]}`, false},
	{chatPath, `{"messages":[{"content":[{"image_url":"a"}]}]}`, false},
	{chatPath, `{"messages":[{"content":[{"type":"text","type":"input_audio"}]}]}`, false},
	{chatPath, `{"messages":[{"content":{"image_url":"a"}}]}`, false},
	{chatPath, `{"response_format":{"type":"json_object"}}`, false},
	{chatPath, withTool + `,"tool_choice":"auto"}`, true},
	{chatPath, withTool + `,"tool_choice":"required"}`, false},
	{chatPath, withTool + `,"tool_choice":{"type":"function","function":{"name":"f"}}}`, false},
	{chatPath, withTool + `,"parallel_tool_calls":false}`, false},
	{chatPath, `{"tools":[{"type":"function","function":{"strict":true}}]}`, false},

	{responsesPath, `{"input":"a","text":{"format":{"type":"text"}}}`, true},
	{responsesPath, `{"input":[{"role":"user","content":[{"type":"input_text","text":"a"}]},{"type":"function_call_output","output":"b"}]}`, true},
	{responsesPath, `{"input":[{"type":"function_call_output","output":[{"type":"input_image"}]}]}`, false},
	{responsesPath, `{"text":{"format":{"type":"json_schema"}}}`, false},
	{responsesPath, `{"tools":[{"type":"code_interpreter"}]}`, false},
	{responsesPath, `{"previous_response_id":"a"}`, false},

	{PathMessages, `{"system":"a","messages":[{"content":[{"type":"tool_result","content":[{"type":"text","text":"a"}]}]}]}`, true},
	{PathMessages, `{"messages":[{"content":[{"type":"tool_result","content":[{"type":"image","source":{}}]}]}]}`, false},
	{PathMessages, `{"tool_choice":{"type":"any"}}`, false},
	{PathMessages, `{"output_config":{"format":{}}}`, false},

	{"/v1/embeddings", `{}`, false},
	{"/v1/chat/completions/batch", `{}`, false},
}

func survives(l Launch, path string, body []byte) bool {
	fields, _ := readJSONFields(body) // A body that cannot be read must still be judged safely.
	return l.SurvivesPause(LookupRoute(post, path), fields, body)
}

func TestSurvivesPause(t *testing.T) {
	g := NewWithT(t)
	for _, tt := range pausableCases {
		g.Expect(survives(launchWith("--tool-call-parser hermes"), tt.path, []byte(tt.body))).To(Equal(tt.survives), "%s %s", tt.path, tt.body)
	}
	for _, flags := range []string{"--tool-strict-level function", "--tool-call-parser mistral", "--tool-parser-plugin a.py"} {
		g.Expect(survives(launchWith(flags), chatPath, []byte(withTool+"}"))).To(BeFalse(), flags)
		g.Expect(survives(launchWith(flags), chatPath, []byte(`{"tools":[]}`))).To(BeTrue(), flags)
	}
}

func BenchmarkSurvivesPause(b *testing.B) {
	message := fmt.Sprintf(`{"role":"user","content":[{"type":"text","text":%q}]}`, strings.Repeat("a few words ", 340))
	body := []byte(`{"messages":[` + strings.Join(slices.Repeat([]string{message}, 64), ",") + `]}`)
	launch, route := launchWith(""), LookupRoute(post, chatPath)
	b.SetBytes(int64(len(body)))
	b.ReportAllocs()
	for b.Loop() {
		if !launch.SurvivesPause(route, Fields{}, body) {
			b.Fatal("plain text does not survive")
		}
	}
}

// FuzzSurvivesPause checks that a body which passes also passes as a decoder reads it, with its
// escapes resolved and only the last of each repeated key.
func FuzzSurvivesPause(f *testing.F) {
	for _, tt := range pausableCases {
		f.Add(tt.path, []byte(tt.body))
	}
	launch := launchWith("")
	f.Fuzz(func(t *testing.T, path string, body []byte) {
		var decoded map[string]any
		if !survives(launch, path, body) || json.Unmarshal(body, &decoded) != nil {
			return
		}
		g := NewWithT(t)
		plain, err := json.Marshal(decoded)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(survives(launch, path, plain)).To(BeTrue(), "%s", plain)
		g.Expect(decoded).NotTo(Or(HaveKey("structured_outputs"), HaveKey("prompt_embeds"), HaveKeyWithValue("use_beam_search", true)))
	})
}

func TestJudgeTrial(t *testing.T) {
	a, tie, flipped := chose("a", -0.2, -2), chose("a", -0.7, -0.75), chose("b", -0.8, -0.65)
	flat := Step{Token: "!", Logprobs: map[string]float64{"!": -10.8, "?": -10.8}}
	ended := func(finish string, steps ...Step) streamed { return streamed{said(steps...), finish, len(steps)} }
	plain := ended("length", tie, a, tie, a)
	for name, tt := range map[string]struct {
		whole     streamed
		kept      int
		complaint string
	}{
		"the same":                     {plain, 1, ""},
		"noise flips a later tie":      {ended("length", tie, chose("a", -0.3, -2.2), flipped, flat), 1, ""},
		"nonsense":                     {ended("length", tie, flat, flat, flat), 1, "went on changed"},
		"other probabilities":          {ended("length", tie, chose("a", -3, -4), tie, a), 1, "went on changed"},
		"cut short":                    {ended("abort", tie), 1, `ended with "abort" after 1 of 4 tokens`},
		"it ended before the sleep":    {plain, 4, "shows nothing"},
		"an early flip hides nonsense": {ended("length", flipped, flat, flat, flat), 1, "shows nothing"},
	} {
		kept, want := streamed{Answer: said(tt.whole.Steps[:tt.kept]...)}, Succeed()
		if tt.kept == tt.whole.tokens {
			kept = tt.whole
		}
		if tt.complaint != "" {
			want = MatchError(ContainSubstring(tt.complaint))
		}
		NewWithT(t).Expect(judgeTrial(plain, kept, tt.whole)).To(want, name)
	}
}
