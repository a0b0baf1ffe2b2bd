package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/dataset"
)

const (
	promptLine = `{"prompt": "Why do cats nap?"}`
	chatLine   = `{"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why do cats nap?"}]}`
)

func filePlan(t *testing.T, text string, outputTokens *int32) Plan {
	return servingPlan(t, v1alpha1.Dataset{JSONLines: &v1alpha1.FileDataset{OutputTokens: outputTokens}}, text)
}

func onRoute(route v1alpha1.Route, plan Plan) Plan {
	plan.Spec.Serving.Route = route
	return plan
}

func TestRequestsGoToTheirRouteWithItsSampling(t *testing.T) {
	const completions, chat, embeddings = v1alpha1.RouteCompletions, v1alpha1.RouteChat, v1alpha1.RouteEmbeddings
	greedy := filePlan(t, chatLine, new(int32(4)))
	greedy.Spec.Serving.Sampling = &v1alpha1.Sampling{Temperature: new(intstr.FromInt(0)), RepetitionPenalty: new(intstr.FromString("1.5")), IgnoreEOS: new(false)}
	for name, c := range map[string]struct {
		plan     Plan
		route    v1alpha1.Route
		sampling string
	}{
		"made-up prompts":        {servingPlan(t, randomDataset, ""), completions, `{"repetitionPenalty":1,"ignoreEOS":true}`},
		"made-up chats":          {onRoute(chat, servingPlan(t, randomDataset, "")), chat, `{"ignoreEOS":true}`},
		"a prompt":               {filePlan(t, promptLine, nil), completions, `{"repetitionPenalty":1}`},
		"a prompt with a length": {filePlan(t, `{"prompt": "a", "output_tokens": 4}`, nil), completions, `{"repetitionPenalty":1,"ignoreEOS":true}`},
		"a prompt as a chat":     {onRoute(chat, filePlan(t, promptLine, nil)), chat, `{}`},
		"a chat":                 {filePlan(t, chatLine, nil), chat, `{}`},
		"a chat as a prompt":     {onRoute(completions, filePlan(t, chatLine, nil)), completions, `{"repetitionPenalty":1}`},
		"a greedy chat":          {greedy, chat, `{"temperature":0,"repetitionPenalty":"1.5"}`},
		"ShareGPT":               {servingPlan(t, v1alpha1.Dataset{ShareGPT: &v1alpha1.FileDataset{}}, conversation(9, 9)), completions, `{"repetitionPenalty":1}`},
		"a batch of embeddings":  {filePlan(t, `{"url": "/v1/embeddings", "body": {"input": "a"}}`, nil), embeddings, `null`},
	} {
		t.Run(name, func(t *testing.T) {
			g, server := NewWithT(t), &fakeServer{only: c.route}
			run, err := Run(t.Context(), server.start(t), c.plan, nil)
			g.Expect(run.Route, err).To(Equal(c.route))
			g.Expect(doubts(run)).To(BeEmpty())
			g.Expect(json.Marshal(run.Sampling)).To(MatchJSON(c.sampling))
			stated := ptr.Deref(run.Sampling, v1alpha1.Sampling{})
			g.Expect(server.take()).To(HaveEach(And(HaveField("Path", c.route.Path()), HaveField("IgnoreEOS", stated.IgnoreEOS != nil),
				HaveField("Temperature", Equal(number(stated.Temperature))), HaveField("RepetitionPenalty", Equal(number(stated.RepetitionPenalty))))))
		})
	}
}

func TestOtherSuitesStayGreedyCompletions(t *testing.T) {
	g, server, plan := NewWithT(t), &fakeServer{}, filePlan(t, chatLine, nil)
	plan.Spec.Phases = &v1alpha1.PhasesSuite{Iterations: 1, BatchSize: 1, InputTokens: 8, OutputTokens: 2}
	g.Expect(Run(t.Context(), server.start(t), plan, nil)).To(HaveField("Route", v1alpha1.RouteChat))
	sent := server.take()
	g.Expect(sent[0]).To(And(HaveField("Path", "/v1/completions"), HaveField("Temperature", HaveValue(BeZero()))))
	g.Expect(sent[len(sent)-1]).To(And(HaveField("MaxCompletionTokens", defaultOutputTokens), HaveField("Messages", HaveExactElements(
		HaveField("Content", MatchRegexp(`^\w{9}\nBe brief.$`)), HaveField("Content", "Why do cats nap?")))))
}

func TestABareServerChatsWithTheOldLimit(t *testing.T) {
	g, server := NewWithT(t), &fakeServer{bare: true}
	g.Expect(Run(t.Context(), server.start(t), filePlan(t, chatLine, new(int32(4))), nil)).To(HaveField("Sampling", HaveValue(BeZero())))
	g.Expect(server.take()).To(HaveEach(HaveField("MaxTokens", 4)))
}

func TestAMissingRouteIsNamed(t *testing.T) {
	server := &fakeServer{only: v1alpha1.RouteEmbeddings}
	_, err := Run(t.Context(), server.start(t), filePlan(t, chatLine, nil), nil)
	NewWithT(t).Expect(err).To(MatchError(And(ContainSubstring("the server lacks the route /team/v1/chat/completions"), ContainSubstring("--route"))))
}

func TestEmbeddingsHaveNoFigureOfTokensOut(t *testing.T) {
	g, plan := NewWithT(t), onRoute(v1alpha1.RouteEmbeddings, filePlan(t, promptLine, nil))
	plan.Spec.Serving.Goodput = &v1alpha1.GoodputLimits{TTFT: new(duration(time.Hour))}
	run, err := Run(t.Context(), new(fakeServer).start(t), plan, nil)
	g.Expect(doubts(run), err).To(ConsistOf(ContainSubstring("goodput is absent")))
	g.Expect(json.Marshal(run.Serving[0])).To(And(
		ContainSubstring(`"inputTokens":30,`), ContainSubstring(`"totalTokensPerSecond"`), ContainSubstring(`"e2e":{"count":6`),
		Not(MatchRegexp(`output|ttft|tpot|itl|good`))))
}

func TestLargeAnswersOfEmbeddingsLimitTheRequestsInFlight(t *testing.T) {
	work := fileWorkload(features{}, []dataset.Record{{Prompt: "a", Inputs: make([]string, 1024)}})
	slots, _ := slotsFor(nil, work.requestBytes, 1<<20)
	NewWithT(t).Expect(slots).To(Equal(2))
}

// doubts are a run's warnings, less the one that a busy machine brings.
func doubts(run v1alpha1.Run) []string {
	return slices.DeleteFunc(run.Warnings, func(warning string) bool { return strings.Contains(warning, "fell behind") })
}

func TestLengthsAreThoseAskedForOrTheReportWarns(t *testing.T) {
	long := v1alpha1.Dataset{Random: &v1alpha1.RandomDataset{InputTokens: 100, OutputTokens: 1}}
	for name, c := range map[string]struct {
		server  *fakeServer
		plan    Plan
		tokens  int64
		warning string
	}{
		"a terse model":   {&fakeServer{terse: true}, filePlan(t, promptLine, new(int32(64))), 6 * 64, ""},
		"a deaf server":   {&fakeServer{terse: true, deaf: true}, filePlan(t, promptLine, new(int32(64))), 6, "At inf the answers had 6 tokens, and 384 were asked for."},
		"no length":       {&fakeServer{terse: true}, filePlan(t, promptLine, nil), 6, "At inf the answers ended after 6 of the 1536 tokens allowed."},
		"a short context": {&fakeServer{context: 50}, servingPlan(t, long, ""), 6, "At inf the prompts had 300 tokens, and 600 were asked for."},
		"a trace":         {&fakeServer{}, filePlan(t, `{"input_length": 90, "output_length": 3}`, nil), 6 * 3, "The dataset has records with lengths and no prompt"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			c.plan.Spec.Serving.Rates = c.plan.Spec.Serving.Rates[1:]
			run, err := Run(t.Context(), c.server.start(t), c.plan, nil)
			g.Expect(run.Serving, err).To(ConsistOf(HaveField("OutputTokens", HaveValue(Equal(c.tokens)))))
			if c.warning == "" {
				g.Expect(run.Warnings).To(BeEmpty())
			} else {
				g.Expect(run.Warnings).To(ConsistOf(HavePrefix(c.warning)))
			}
		})
	}
}

func TestFailuresAreCountedByReasonWithinBounds(t *testing.T) {
	g, counted := NewWithT(t), failures{}
	for i := range 3 {
		counted.add(fmt.Errorf("HTTP 400 (the limit is 2048, and req-%d has %d.)", i, 3000+i))
	}
	counted.add(errors.New("HTTP 400 (no template)"))
	g.Expect(counted.counts()).To(Equal([]v1alpha1.FailureCount{
		{Cause: "HTTP 400 (the limit is 2048, and N has N.)", Count: 3}, {Cause: "HTTP 400 (no template)", Count: 1},
	}))

	for i := range 2 * maxCountedCauses {
		counted.add(fmt.Errorf("HTTP 500 (%s)", strings.Repeat("x", maxCauseBytes+i)))
	}
	g.Expect(counted).To(HaveLen(maxCountedCauses + 1))
	var total int32
	for _, each := range counted.counts() {
		total += each.Count
		g.Expect(len(each.Cause)).To(BeNumerically("<=", maxCauseBytes+len("…")))
	}
	g.Expect(total).To(BeEquivalentTo(4 + 2*maxCountedCauses))
}
