package report

import (
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/intstr"

	"catnap.dev/catnap/api/v1alpha1"
)

func reportOn(route v1alpha1.Route, sampling *v1alpha1.Sampling) *v1alpha1.BenchmarkReport {
	run := runOf("", 1, 1)
	run.Route, run.Sampling = route, sampling
	return reportOf("nightly", run)
}

func TestAReportStatesItsRouteAndSampling(t *testing.T) {
	g, chat := NewWithT(t), reportOn(v1alpha1.RouteChat, &v1alpha1.Sampling{Temperature: new(intstr.FromString("0.70")), IgnoreEOS: new(true)})
	for _, format := range []string{FormatTable, FormatMarkdown, FormatHTML, FormatCSV} {
		g.Expect(render(g, format, chat)).To(And(ContainSubstring("/v1/chat/completions"), ContainSubstring("temperature 0.7, the server")), format)
	}
	g.Expect(render(g, FormatVLLMJSON, chat)).To(And(ContainSubstring(`"backend":"openai-chat"`), ContainSubstring("ignore_eos")))
}

func TestAComparisonSaysIfTheRequestsDiffer(t *testing.T) {
	const alert = "The reports differ in route or sampling"
	g := NewWithT(t)
	released, completions, chat := reportOn("", nil), reportOn(v1alpha1.RouteCompletions, &v1alpha1.Sampling{}), reportOn(v1alpha1.RouteChat, &v1alpha1.Sampling{})
	g.Expect(render(g, FormatMarkdown, completions, chat)).To(And(ContainSubstring(alert), ContainSubstring("| Route | /v1/completions | /v1/chat/completions |")))
	g.Expect(render(g, FormatMarkdown, released, completions)).To(And(ContainSubstring(alert), ContainSubstring("| Sampling | temperature 0, "), Not(ContainSubstring("| Route |"))))
	g.Expect(render(g, FormatMarkdown, chat, chat)).NotTo(ContainSubstring(alert))
}

func TestEmbeddingsAreSummedUpByRequests(t *testing.T) {
	g, r := NewWithT(t), reportOn(v1alpha1.RouteEmbeddings, nil)
	for i := range r.Report.Runs[0].Serving {
		s := &r.Report.Runs[0].Serving[i]
		s.OutputTokens, s.OutputTokensPerSecond, s.TTFT, s.TPOT, s.ITL = nil, "", nil, nil, nil
	}
	g.Expect(render(g, FormatTable, r)).To(And(ContainSubstring("Median E2E at rate inf"), ContainSubstring("Total Tput at rate inf"), Not(ContainSubstring("Median TTFT"))))
}
