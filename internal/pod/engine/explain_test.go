package engine

import (
	"strings"
	"testing"
	"unicode"

	. "github.com/onsi/gomega"
)

func TestPublishable(t *testing.T) {
	environ := []string{"HF_TOKEN=hf_abcdef\n", "AWS_SECRET_ACCESS_KEY=wJalrXUt", "USE_KEY=true", "TOKENIZERS_PATH=/models/x"}
	for message, want := range map[string]string{
		"401 for hf_abcdef and wJalrXUt":                     "401 for $HF_TOKEN and $AWS_SECRET_ACCESS_KEY",
		"true, /models/x is missing":                         "true, /models/x is missing",
		strings.Repeat(".", maxMessageBytes-4) + "hf_abcdef": strings.Repeat(".", maxMessageBytes-4) + "$HF_…",
	} {
		NewWithT(t).Expect(publishable(message, environ)).To(Equal(want))
	}
}

func TestRootCause(t *testing.T) {
	const lost, reset, full = "gloo: Connection closed by peer", "gloo: Read error: Connection reset by peer", "OSError: no disk"
	g := NewWithT(t)
	g.Expect(rootCause(lost, []string{reset, full})).To(Equal(full))
	g.Expect(rootCause(lost, []string{reset})).To(Equal(lost))
	g.Expect(rootCause(full, []string{"ValueError: later"})).To(Equal(full))
}

func FuzzPublishable(f *testing.F) {
	f.Add("abcdef", "-and-more")
	f.Fuzz(func(t *testing.T, short, rest string) {
		long := short + rest
		if len(short) < 6 || len(long) > 100 || rest == "" || strings.ContainsAny(long, "$_") || strings.ContainsFunc(long, unicode.IsSpace) {
			t.Skip()
		}
		got := publishable(long+" "+short, []string{"A_KEY=" + short, "B_KEY=" + long})
		NewWithT(t).Expect(got).To(Equal("$B_KEY $A_KEY"))
	})
}
