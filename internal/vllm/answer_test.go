package vllm

import (
	"math"
	"testing"

	. "github.com/onsi/gomega"
)

// chose is a step between the tokens a and b.
func chose(token string, a, b float64) Step {
	return Step{Token: token, Logprobs: map[string]float64{"a": a, "b": b}}
}

func said(steps ...Step) Answer {
	answer := Answer{Steps: steps}
	for _, step := range steps {
		answer.Text += step.Token
	}
	return answer
}

func vector(numbers ...float64) Answer { return Answer{Vector: numbers} }

func TestCompare(t *testing.T) {
	sure, tied := chose("a", -0.1, -3), chose("a", -0.75, -0.75)
	junk := Step{Token: "!", Logprobs: map[string]float64{"!": -10.8}}
	for name, tt := range map[string]struct {
		before, after Answer
		complaint     string
	}{
		"the same":                       {said(sure, tied), said(sure, tied), ""},
		"bfloat16 noise":                 {said(sure), said(chose("a", -0.35, -2.75)), ""},
		"a tie flips and the texts part": {said(sure, tied, sure), said(sure, chose("b", -0.875, -0.625), junk), ""},
		"a clear choice flips":           {said(sure), said(chose("b", -3.1, -2.9)), `it answers "b", and before the sleep "a"`},
		"junk":                           {said(tied), said(junk), `it answers "!"`},
		"junk after a good opening":      {said(sure, sure), said(sure, junk), `it answers "a!"`},
		"cut short":                      {said(sure, sure), said(sure), `it answers "a"`},
		"only the probabilities moved":   {said(sure), said(chose("a", -2, -3)), "quite other probabilities"},
		"text with the same opening":     {Answer{Text: "red and blue"}, Answer{Text: "red and green"}, ""},
		"text that differs at once":      {Answer{Text: "red and blue"}, Answer{Text: "!!!!!!!!"}, `it answers "!!!!!!!!"`},
		"text that is gone":              {Answer{Text: "red"}, Answer{}, `it answers ""`},
		"text from nothing":              {Answer{}, Answer{Text: "!"}, `it answers "!"`},
		"a noisy embedding":              {vector(0.6, 0.8), vector(0.61, 0.79), ""},
		"an embedding of zeros, twice":   {vector(0, 0), vector(0, 0), ""},
		"an embedding that is zeroed":    {vector(0.6, 0.8), vector(0, 0), "moved by 100%"},
		"an embedding of another size":   {vector(0.6, 0.8), vector(0.6), "embedding moved"},
		"an embedding that is no number": {vector(0.6, 0.8), vector(0.6, math.NaN()), "embedding moved"},
	} {
		t.Run(name, func(t *testing.T) {
			want := Succeed()
			if tt.complaint != "" {
				want = MatchError(ContainSubstring(tt.complaint))
			}
			NewWithT(t).Expect(Compare(tt.before, tt.after)).To(want)
		})
	}
}
