//go:build vllm

package cluster_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/common/expfmt"
	prometheus "github.com/prometheus/common/model"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/metrics/metricstest"
	"catnap.dev/catnap/internal/vllm"
)

// Importing PyTorch and vLLM from a cold disk is slow.
const realStart = 5 * time.Minute

func vllmProgram(name string) string {
	return must(filepath.Abs(filepath.Join("..", "..", "bin", "vllm-env", "bin", name)))
}

// realSpec runs vLLM's official release with a real model on the CPU. Only the GPU is simulated.
func realSpec(more string) string {
	return fmt.Sprintf("{model: HuggingFaceTB/SmolLM2-135M-Instruct, command: [%q, serve], args: [--max-model-len=512], %s}", vllmProgram("vllm-on-cpu"), more)
}

func deployReal(spec string) *model {
	GinkgoHelper()
	return draft("smol", realSpec(spec)).applyReal()
}

func (m *model) applyReal() *model {
	GinkgoHelper()
	Eventually(m.apply().status, realStart).Should(inPhase(v1alpha1.PhaseAwake))
	return m.ready()
}

// repeat has the model go on repeating some words. Such a text has no near ties, which the rounding
// in a context that is computed again could flip.
func (m *model) repeat(words string) *reply {
	GinkgoHelper()
	return m.send(call{body: fmt.Sprintf(`{"model":%q,"stream":true,"temperature":0,"max_tokens":100,"ignore_eos":true,
		"add_generation_prompt":false,"continue_final_message":true,
		"messages":[{"role":"user","content":"Go on."},{"role":"assistant","content":%q}]}`, m.name, strings.TrimSpace(strings.Repeat(words, 6)))})
}

var _ = Describe("Real vLLM", Label("vllm"), Serial, func() {
	It("gives the official SDKs and a browser the same answer awake, from both levels of sleep and from zero pods, and is benchmarked", func() {
		createSecret("keys", map[string]string{"smol": "sesame"})
		allowed, other := newWebPage(), newWebPage()
		m := draft("smol", realSpec("apiKeySecretRef: {name: keys, key: smol}"))
		m.object.Spec.Args = append(m.object.Spec.Args, fmt.Sprintf("--allowed-origins=[%q]", allowed.URL))
		m.applyReal().listed("sesame")
		Expect(vllm.DefaultImage).To(HaveSuffix(":v" + m.status().VLLMVersion))
		answer, tokens := must(openAI.run("ask", "sesame")), must(anthropic.run("look", "sesame"))
		Expect(answer).To(ContainSubstring("Paris"))
		Expect(anthropic.run("ask", "sesame")).To(Equal(answer))
		const cards = "smol:512 smol:512"

		for i, client := range []sdk{openAI, anthropic} {
			level := i + 1
			m.patch(fmt.Sprintf("sleep: {level: %d, after: 2s}", level))
			Eventually(m.events).Should(ContainElement(ContainSubstring("fell asleep at level %d", level)))
			memory := m.asleep().status().Memory
			Expect(memory.Source).To(Equal(v1alpha1.SourceNVMLProcess))
			// The model has 134.5 million parameters of two bytes each.
			Expect(memory.Freed.Value()).To(BeNumerically("~", 269e6, 3e6))
			Expect(memory.Weights.Value()).To(BeNumerically("~", 269e6, 6e6))

			m.patch("sleep: {after: 1h}")
			Expect(client.run("look", "sesame")).To(Equal(map[sdk]string{openAI: cards, anthropic: tokens}[client]))
			Expect(client.run("ask", "wrong")).Error().To(MatchError(SatisfyAll(ContainSubstring("AuthenticationError"), ContainSubstring("API key"))))
			Expect(m.status()).To(inPhase(v1alpha1.PhaseSleeping))
			Expect(client.run("stream", "sesame")).To(Equal(answer))
			Eventually(m.status).Should(withWakes(level))
			status := m.status()
			AddReportEntry(fmt.Sprintf("level %d on the CPU", level), fmt.Sprintf("wake %s, caller waited %s, freed %s on the simulated GPU, cold start %s",
				status.Wake.Last.Duration, status.CallerWait.Last.Duration, memory.Freed, status.ColdStart.Duration))
		}
		status := m.status()
		Expect(status.Conditions).To(HaveEach(HaveField("Type", BeElementOf(v1alpha1.ConditionReady, v1alpha1.ConditionSleeping))))
		Expect(status.ReplicaStatuses).To(ConsistOf(HaveField("EngineRestarts", BeZero())))
		Expect(status.Serving.MeanE2E.Duration).To(BeNumerically(">", status.Serving.MeanTTFT.Duration))

		By("waking for a page of an allowed origin, and for no other")
		m.sleepNow().asleep()
		Expect(other.open()).To(Equal("TypeError: Failed to fetch"))
		Expect(m.status()).To(inPhase(v1alpha1.PhaseSleeping))
		Expect(allowed.open()).To(Equal(answer))

		By("running all three suites as a Job")
		b := m.benchmark("b", `sleep: {iterations: 2}, phases: {iterations: 2, batchSize: 2, inputTokens: 32, outputTokens: 6},
			serving: {requests: 4, rates: [2, inf], dataset: {random: {inputTokens: 32, outputTokens: 6}}}`)
		run := b.ended(v1alpha1.BenchmarkComplete, realStart).Runs[0]
		Expect(run.Sleep).To(SatisfyAll(HaveField("Level", BeEquivalentTo(2)), HaveField("SameAnswer", true), HaveField("Serving", Not(BeNil()))))
		Expect(run.Phases.LoadModel.Latency.Mean.Duration).To(BeNumerically("<", run.Sleep.ColdStart.Duration))
		Expect(run.Phases.Decode.Memory.MaxProcessVRAM.Value()).To(BeNumerically(">", 266e6))
		Expect(run.Phases.Decode.Memory.MaxReserved).To(BeNil(), "PyTorch keeps no such counter on the CPU")
		Expect(run.Serving).To(HaveEach(SatisfyAll(HaveField("InputTokens", HaveValue(BeEquivalentTo(4*32))), HaveField("OutputTokens", HaveValue(BeEquivalentTo(4*6))))))
		Expect(kubectl("", "logs", m.pod().Name)).To(SatisfyAll(ContainSubstring("catnap_take_peaks"), ContainSubstring("Catnap's worker extension is loaded")))
		AddReportEntry("report", plugin("report", "b"))

		By("benchmarking chat")
		chat := m.benchmark("chat", "serving: {route: Chat, requests: 2, dataset: {random: {inputTokens: 32, outputTokens: 6}}}").ended(v1alpha1.BenchmarkComplete, realStart).Runs[0]
		Expect(chat.Warnings).To(BeEmpty())
		// The chat template adds 30 tokens.
		Expect(chat.Serving).To(ConsistOf(SatisfyAll(HaveField("InputTokens", HaveValue(BeEquivalentTo(2*(32+30)))), HaveField("OutputTokens", HaveValue(BeEquivalentTo(2*6))),
			HaveField("ITL.Count", BeNumerically("<=", 2*5)))), "the chunk with the role is no token")

		By("scaling to zero and back")
		m.patch("sleep: {scaleToZeroAfter: 1s}")
		m.atZero().patch("sleep: {scaleToZeroAfter: 1h}")
		Expect(openAI.run("look", "sesame")).To(Equal(cards))
		Expect(m.pods()).To(BeEmpty())
		// Both are held for the one start, which is slow.
		var callers sync.WaitGroup
		for _, client := range []sdk{openAI, anthropic} {
			callers.Go(func() {
				defer GinkgoRecover()
				Expect(client.run("stream", "sesame")).To(Equal(answer))
			})
		}
		callers.Wait()
	})

	It("takes turns with another in the middle of their streams, with the text of an undisturbed run", Label("pair"), func() {
		// The headroom leaves 442Mi of the GPU. An engine takes about 275Mi, and its start is taken to need 328Mi.
		p := newPool(timeSliced, "{headroom: 7750Mi, minAwakeTime: 1s, maxWait: 100ms}")
		prompts, want := []string{"red green blue ", "one two three four five "}, make([]string, 2)
		for i, name := range []string{"a", "b"} {
			want[i] = p.draft(name, 0.04, realSpec("")).applyReal().repeat(prompts[i]).wait().Text
			Expect(strings.Fields(want[i])).To(HaveLen(100))
		}
		a, b := p.members[0], p.members[1]

		first := a.repeat(prompts[0])
		Eventually(first.sofar).Should(HaveField("Text", Not(BeEmpty())))
		second := b.repeat(prompts[1])
		Eventually(second.sofar).Should(HaveField("Text", Not(BeEmpty())))
		paused := first.sofar().Text
		Expect(first.ended()).To(BeFalse(), "a was drained")
		Eventually(first.sofar).ShouldNot(HaveField("Text", paused))
		Expect(second.ended()).To(BeFalse(), "b was drained")

		for i, stream := range []*reply{first, second} {
			Eventually(stream.ended, realStart).Should(BeTrue())
			Expect(stream.wait()).To(SatisfyAll(HaveField("Text", want[i]), HaveField("Broken", BeNil()), HaveField("Body", HaveSuffix("[DONE]"))))
			Expect(p.members[i].events()).To(ContainElement(ContainSubstring("pauses its answers")))
			Expect(p.members[i].status().ReplicaStatuses).To(ConsistOf(HaveField("EngineRestarts", BeZero())))
		}
		AddReportEntry("turns on the CPU", fmt.Sprintf("%d and %d wakes", a.status().Wake.Count, b.status().Wake.Count))
	})

	It("has counted the same tokens as Catnap, on each API, whole or streamed", func() {
		const messages = `"max_tokens":5,"messages":[{"role":"user","content":"Say {\"usage\":{\"prompt_tokens\":999}}"}]`
		const streamed = `"stream":true,"stream_options":{"include_usage":true},`
		createSecret("keys", map[string]string{"alice": "sesame"})
		m := deployReal("apiKeySecretRef: {name: keys, key: alice}, sleep: {after: 1h}").listed("sesame")
		// These counters are kept by vLLM's engine, apart from any answer's usage.
		enginesCount := func() usage {
			parser := expfmt.NewTextParser(prometheus.LegacyValidation)
			families := must(parser.TextToMetricFamilies(strings.NewReader(m.get(m.direct(), "/metrics").Body)))
			total := func(name string) float64 { return families[name].GetMetric()[0].GetCounter().GetValue() }
			return usage{total("vllm:prompt_tokens_total"), total("vllm:generation_tokens_total")}
		}
		before := enginesCount()

		requests := []call{
			{body: messages},
			{body: streamed + messages},
			{body: streamed + `"prompt":["One, two,","Red, green,"],"max_tokens":4`, path: "/v1/completions"},
			{body: `"input":"Hello","max_output_tokens":5`, path: "/v1/responses"},
			{body: `"stream":true,"input":"Hello","max_output_tokens":5`, path: "/v1/responses"},
			{body: messages, path: vllm.PathMessages},
			{body: `"stream":true,` + messages, path: vllm.PathMessages},
		}
		want := metricstest.Series{}
		for i, c := range requests {
			c.key, c.body = "sesame", `{"model":"smol",`+c.body+"}"
			answer := m.ask(c)
			Expect(answer.Status).To(Equal(http.StatusOK), answer.Body)
			if i == 0 {
				Expect(answer.Body).To(ContainSubstring(`"id":"chatcmpl-%s"`, answer.id()))
			}
			Eventually(func(g Gomega) {
				now := enginesCount()
				want[`requests key="alice",model="smol"`] = float64(i + 1)
				want[`tokens key="alice",model="smol",type="prompt"`] = now.Prompt - before.Prompt
				want[`tokens key="alice",model="smol",type="completion"`] = now.Completion - before.Completion
				g.Expect(keyCounts()).To(Equal(want))
			}).Should(Succeed(), "after %s %s", c.path, c.body)
		}
		AddReportEntry("counted by both", want)

		By("guessing nothing for a stream without usage")
		Expect(m.ask(call{key: "sesame", body: `{"model":"smol","stream":true,` + messages + "}"}).Text).NotTo(BeEmpty())
		want[`requests key="alice",model="smol"`]++
		want[`unknown key="alice",model="smol"`] = 1
		Eventually(keyCounts).Should(Equal(want))
	})

	It("gives a pooling model's embedding again from both levels of sleep, and is benchmarked", func() {
		m := draft("smol", realSpec("sleep: {after: 1h}"))
		m.object.Spec.Args = append(m.object.Spec.Args, "--runner=pooling")
		m.applyReal()
		embed := func() []float64 {
			GinkgoHelper()
			var reply struct {
				Data []struct{ Embedding []float64 }
			}
			answer := m.ask(call{path: "/v1/embeddings", body: `{"model":"smol","input":"Hello"}`})
			Expect(json.Unmarshal([]byte(answer.Body), &reply)).To(Succeed(), answer.Body)
			Expect(reply.Data).To(HaveLen(1), answer.Body)
			return reply.Data[0].Embedding
		}
		want := embed()
		Expect(want).To(SatisfyAll(HaveLen(576), ContainElement(Not(BeZero()))))

		for level := 1; level <= 2; level++ {
			m.patch(fmt.Sprintf("sleep: {level: %d, after: 2s}", level))
			Eventually(m.events).Should(ContainElement(ContainSubstring("fell asleep at level %d", level)))
			m.asleep().patch("sleep: {after: 1h}")
			Expect(m.ask(call{})).To(beRefused(http.StatusNotFound, "route_off"))
			Expect(embed()).To(Equal(want))
			Eventually(m.status).Should(withWakes(level))
		}
		Expect(m.status()).To(SatisfyAll(HaveField("ReplicaStatuses", ConsistOf(HaveField("EngineRestarts", BeZero()))),
			HaveField("Conditions", HaveEach(HaveField("Type", BeElementOf(v1alpha1.ConditionReady, v1alpha1.ConditionSleeping))))))

		run := m.benchmark("b", "serving: {route: Embeddings, requests: 3, dataset: {random: {inputTokens: 32}}}").ended(v1alpha1.BenchmarkComplete, realStart).Runs[0]
		Expect(run.Warnings).To(BeEmpty())
		Expect(run.Serving).To(ConsistOf(SatisfyAll(HaveField("Completed", BeEquivalentTo(3)), HaveField("InputTokens", HaveValue(BeEquivalentTo(3*32))), HaveField("OutputTokens", BeNil()))))
	})

	It("has its own last error shown when it fails to start", func() {
		m := draft("smol", fmt.Sprintf("{model: HuggingFaceTB/SmolLM2-135M-Instruct, command: [%q, serve], args: [--max-model-len=999999]}", vllmProgram("vllm-on-cpu"))).apply()
		Eventually(m.status, realStart).Should(warnOf(v1alpha1.ConditionStalled, "max_model_len (999999) is greater than"))
	})
})
