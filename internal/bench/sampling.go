package bench

import (
	"cmp"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/openai"
)

// lengthTolerance is the share by which the prompts' length may miss what was asked for, with no warning. A
// tokenizer splits a few common words.
const lengthTolerance = 0.02

// chooseSampling returns what the serving suite's requests ask for: the spec's fields, with the defaults of vllm
// bench serve, less what the server refuses. It returns nil for embeddings.
func chooseSampling(spec *v1alpha1.Sampling, f features, lengthsGiven bool) (_ *v1alpha1.Sampling, warnings []string) {
	if f.route == v1alpha1.RouteEmbeddings {
		if spec != nil {
			warnings = append(warnings, "Embeddings generate no tokens, so sampling is not used.")
		}
		return nil, warnings
	}
	s := ptr.Deref(spec, v1alpha1.Sampling{})
	switch {
	case !f.extras && s.RepetitionPenalty != nil:
		s.RepetitionPenalty, warnings = nil, append(warnings, "The server refuses repetition_penalty, so it is not sent.")
	case f.extras && f.route == v1alpha1.RouteCompletions:
		s.RepetitionPenalty = cmp.Or(s.RepetitionPenalty, new(intstr.FromInt(1)))
	}
	wanted := ptr.Deref(s.IgnoreEOS, lengthsGiven)
	if s.IgnoreEOS = nil; wanted && f.ignoreEOS {
		s.IgnoreEOS = new(true)
	} else if wanted {
		warnings = append(warnings, warningNoIgnoreEOS)
	}
	return &s, warnings
}

// withSampling changes the requests that a function makes, which are otherwise greedy.
func withSampling(request func(int) openai.Request, s *v1alpha1.Sampling) func(int) openai.Request {
	if s == nil {
		return request
	}
	temperature, penalty := number(s.Temperature), number(s.RepetitionPenalty)
	return func(i int) openai.Request {
		r := request(i)
		r.Temperature, r.RepetitionPenalty, r.IgnoreEOS = temperature, penalty, s.IgnoreEOS != nil
		return r
	}
}

func number(value *intstr.IntOrString) *float64 {
	if value == nil {
		return nil
	}
	parsed, _ := strconv.ParseFloat(value.String(), 64) // The API server or the flags have checked it.
	return &parsed
}

// lengths are the tokens that the completed requests at one rate asked for, and got.
type lengths struct {
	requests int64
	// input.asked is 0 for a file's prompts.
	input, output struct {
		asked int64
		got   tokenSum
	}
}

// warnings says which lengths were not those asked for. exact means that answers were to run to their limit.
// templateTokens is the most that the server adds to a prompt.
func (l lengths) warnings(rate string, exact bool, templateTokens int) (warnings []string) {
	if asked, got := float64(l.input.asked), float64(l.input.got.tokens); asked > 0 && !l.input.got.unknown &&
		(got < asked*(1-lengthTolerance) || got > asked*(1+lengthTolerance)+float64(l.requests)*float64(templateTokens)) {
		warnings = append(warnings, fmt.Sprintf("At %s the prompts had %.0f tokens, and %.0f were asked for.", rate, got, asked))
	}
	switch asked, got := l.output.asked, l.output.got.tokens; {
	case l.output.got.unknown:
	case got > asked || exact && got < asked:
		warnings = append(warnings, fmt.Sprintf("At %s the answers had %d tokens, and %d were asked for.", rate, got, asked))
	case got < asked/2:
		warnings = append(warnings, fmt.Sprintf("At %s the answers ended after %d of the %d tokens allowed. For exact lengths, set sampling.ignoreEOS, or --ignore-eos.", rate, got, asked))
	}
	return warnings
}
