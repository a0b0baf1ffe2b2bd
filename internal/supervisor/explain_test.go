package supervisor

import (
	"strings"
	"testing"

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
