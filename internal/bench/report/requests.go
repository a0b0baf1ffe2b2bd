package report

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"catnap.dev/catnap/api/v1alpha1"
)

var (
	routeFact    = fact{"Route", func(r run) string { return routeOf(r.Run).Path() }}
	samplingFact = fact{"Sampling", func(r run) string { return samplingOf(r.Run) }}
)

// vllmBackends are the names of the routes in vllm bench serve.
var vllmBackends = map[v1alpha1.Route]string{
	v1alpha1.RouteCompletions: "openai", v1alpha1.RouteChat: "openai-chat", v1alpha1.RouteEmbeddings: "openai-embeddings",
}

// routeOf returns "" for a run without the serving suite.
func routeOf(r *v1alpha1.Run) v1alpha1.Route {
	if len(r.Serving) == 0 {
		return ""
	}
	return cmp.Or(r.Route, v1alpha1.RouteCompletions)
}

// samplingOf describes what a run's requests asked for. It returns "" if they generated no tokens.
func samplingOf(r *v1alpha1.Run) string {
	if len(r.Serving) > 0 && r.Route == "" {
		return "temperature 0, the server's repetition penalty, ignore_eos only for made-up prompts"
	}
	s := r.Sampling
	if len(r.Serving) == 0 || s == nil {
		return ""
	}
	setting := func(name string, value *intstr.IntOrString) string {
		if value == nil {
			return "the server's " + name
		}
		return name + " " + canonicalRate(value.String())
	}
	text := setting("temperature", s.Temperature) + ", " + setting("repetition penalty", s.RepetitionPenalty)
	if s.IgnoreEOS != nil && *s.IgnoreEOS {
		text += ", ignore_eos"
	}
	return text
}

// generates reports whether a variant's serving suite asked for tokens, and not for embeddings.
func generates(v variant) bool { return v.fact(samplingFact) != absent }

// requestsNote states the serving suite's route and sampling.
func requestsNote(variants []variant) paragraph {
	var all variant
	for _, v := range variants {
		all.runs = append(all.runs, v.runs...)
	}
	switch route, sampling := all.fact(routeFact), all.fact(samplingFact); {
	case route == absent:
		return ""
	case sampling == absent:
		return paragraph(fmt.Sprintf("Requests went to %s, which generates no tokens.", route))
	default:
		return paragraph(fmt.Sprintf("Requests went to %s, with %s.", route, sampling))
	}
}

// requestsAlert says if two reports measured different requests.
func requestsAlert(pairs []pair) []block {
	differ := func(p pair) bool {
		return p.a.ran(suiteServing) && p.b.ran(suiteServing) &&
			(p.a.fact(routeFact) != p.b.fact(routeFact) || p.a.fact(samplingFact) != p.b.fact(samplingFact))
	}
	if !slices.ContainsFunc(pairs, differ) {
		return nil
	}
	return []block{alert("The reports differ in route or sampling, so their serving figures measure different work.")}
}
