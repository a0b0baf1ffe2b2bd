package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/api/v1alpha1"
)

func conversation(promptWords, answerWords int) string {
	return fmt.Sprintf(`{"conversations":[{"value":%q},{"value":%q}]}`, strings.Repeat("p ", promptWords), strings.Repeat("a ", answerWords))
}

func TestTheSameSeedRepeatsLengthsButNoPrompt(t *testing.T) {
	long := strings.Repeat("word ", 30)
	for name, plan := range map[string]Plan{
		"random":     servingPlan(t, randomDataset, ""),
		"JSON Lines": servingPlan(t, v1alpha1.Dataset{JSONLines: &v1alpha1.FileDataset{}}, `{"prompt":"a `+long+`"}`+"\n"+`{"prompt":"b `+long+`","output_tokens":3}`),
		"ShareGPT":   servingPlan(t, v1alpha1.Dataset{ShareGPT: &v1alpha1.FileDataset{}}, "["+conversation(30, 9)+"]"),
		"phases":     {Spec: &v1alpha1.ModelBenchmarkSpec{Phases: &v1alpha1.PhasesSuite{Iterations: 2, BatchSize: 2, InputTokens: 32, OutputTokens: 4}}},
	} {
		t.Run(name, func(t *testing.T) {
			g, server := NewWithT(t), &fakeServer{}
			target := server.start(t)
			var lengths [2][]string
			firstBlocks := map[string]bool{}
			for i := range lengths {
				g.Expect(Run(t.Context(), target, plan, nil)).Error().NotTo(HaveOccurred())
				for _, request := range server.take() {
					tokens, isIDs := request.Prompt.([]any)
					if !isIDs { // At worst, each letter is a token.
						for _, letter := range request.Prompt.(string) {
							tokens = append(tokens, letter)
						}
					}
					block := fmt.Sprint(tokens[:16])
					g.Expect(firstBlocks).NotTo(HaveKey(block))
					firstBlocks[block] = true
					lengths[i] = append(lengths[i], fmt.Sprint(len(tokens), request.MaxTokens))
				}
			}
			g.Expect(lengths[1]).To(And(Not(BeEmpty()), Equal(lengths[0])))
		})
	}
}

func TestShareGPTKeepsWhatVLLMWould(t *testing.T) {
	g, server := NewWithT(t), &fakeServer{}
	target, file := server.start(t), &v1alpha1.FileDataset{}
	plan := servingPlan(t, v1alpha1.Dataset{ShareGPT: file}, "["+strings.Join([]string{
		conversation(4, 4), conversation(1024, 1024), conversation(3, 5), conversation(5, 3), conversation(1025, 6), conversation(1000, 1049),
	}, ",")+"]")
	g.Expect(Run(t.Context(), target, plan, nil)).Error().NotTo(HaveOccurred())
	g.Expect(server.take()).To(And(
		HaveEach(And(HaveField("MaxTokens", BeElementOf(4, 1024)), HaveField("IgnoreEOS", false))),
		ContainElements(HaveField("MaxTokens", 4), HaveField("MaxTokens", 1024))))

	file.OutputTokens = new(int32(2))
	g.Expect(Run(t.Context(), target, plan, nil)).Error().NotTo(HaveOccurred())
	g.Expect(server.take()).To(And(HaveEach(HaveField("MaxTokens", 2)), ContainElement(HaveField("Prompt", HaveSuffix("\np p p p p ")))))

	file.OutputTokens = new(int32(2048))
	_, err := Run(t.Context(), target, plan, nil)
	g.Expect(err).To(MatchError(ContainSubstring("set: no conversation has a prompt of 4 to 1024 tokens, an answer of 4 or more, and 2048")))
}

func TestCheckDataset(t *testing.T) {
	g := NewWithT(t)
	g.Expect(CheckDataset(t.Context(), servingPlan(t, randomDataset, "{"))).To(Succeed())
	g.Expect(CheckDataset(t.Context(), servingPlan(t, v1alpha1.Dataset{JSONLines: &v1alpha1.FileDataset{}}, "\n{"))).To(MatchError(HavePrefix("set, line 2: ")))
}

func TestABareServerGivesWarningsAndNoGuesses(t *testing.T) {
	g, server := NewWithT(t), &fakeServer{bare: true}
	run, err := Run(t.Context(), server.start(t), servingPlan(t, randomDataset, ""), nil)
	g.Expect(run.Warnings, err).To(ContainElements(ContainSubstring("/tokenize"), ContainSubstring("ignore_eos"), ContainSubstring("usage")))
	g.Expect(server.take()).To(HaveEach(HaveField("Prompt", BeAssignableToTypeOf(""))))
	g.Expect(json.Marshal(run)).To(And(ContainSubstring(`"completed":6`), Not(MatchRegexp(`Tokens|tpot|otherRequests`))))
}

func TestARateAtWhichAllFailIsAnErrorAndIsKept(t *testing.T) {
	g, server := NewWithT(t), &fakeServer{failAfter: 1 + 4}
	run, err := Run(t.Context(), server.start(t), servingPlan(t, randomDataset, ""), nil)
	g.Expect(err).To(MatchError("serving at inf: every request failed: HTTP 503 (the queue has N requests)"))
	g.Expect(run.Serving[0].Failures).To(ConsistOf(v1alpha1.FailureCount{Cause: "HTTP 503 (the queue has N requests)", Count: 2}))
	g.Expect(run.Serving).To(HaveExactElements(HaveField("Failed", int32(2)), And(HaveField("Failed", int32(6)), HaveField("TTFT", BeNil()))))
}

func TestARunThatIsEndedKeepsWhatHadFinished(t *testing.T) {
	g, errEnded := NewWithT(t), errors.New("ended")
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	var seen []Progress
	run, err := Run(ctx, new(fakeServer).start(t), servingPlan(t, randomDataset, ""), func(p Progress) {
		if seen = append(seen, p); p.Step == "serving at inf" {
			cancel(errEnded)
		}
	})
	g.Expect(err).To(MatchError(errEnded))
	g.Expect(run.Serving).To(HaveExactElements(HaveField("Rate", "500")))
	g.Expect(seen).To(ContainElement(HaveField("String()", "serving at 500/s: 6 of 6")))
	g.Expect(seen[len(seen)-1].Finished).To(Equal(run))
}
