package openai

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"unicode"

	. "github.com/onsi/gomega"
)

func TestAReasonLosesOnlyWhatItQuotes(t *testing.T) {
	const key = "sk-Zq81vTnn4"
	prompt := []Message{
		{Role: "system", Content: "k3x0\nBe brief"},
		{Role: "user", Content: "The patient in ward B7x9 is Ada Quill.\nShe can't sleep. 她睡不着觉"},
	}
	for message, want := range map[string]string{
		"The user's message is too long: 4096 > 2048":                           "The user's message is too long: 4096 > 2048",
		`bad {'content': 'The patient in ward B7x9 is Ada Quill.\nShe can\'t'}`: "bad {'content': '…'}",
		"input_value='The patient in w...Quill', type=str":                      "input_value='…', type=str",
		`no token for "Quill" in b7x9`:                                          `no token for "…" in …`,
		"refused: Be brief":                                                     "refused: …",
		`bad: \u5979\u7761, 内容她睡不着觉太长`:                                          "bad: …, 内容…太长",
		"the key " + key + " has no quota":                                      "the key … has no quota",
		"wrong: sk-Zq81****Tnn4":                                                "wrong: sk-…",
		"a\x1b[2J\u202eb\r\n<c>":                                                "a [2J b <c>",
	} {
		NewWithT(t).Expect(redact(message, prompt, key)).To(Equal(want))
	}
}

func FuzzRefusal(f *testing.F) {
	f.Add(`{"error":{"code":"wake_timeout","message":"no"}}`, "Où est le 猫?\n")
	f.Add(`{"detail":[{"msg":"no"}]}`, `"a" \n`)
	f.Add("no", "")
	f.Fuzz(func(t *testing.T, body, text string) {
		const name, key = "Wilhelmina Ashgrove", "sk-Zq81vTnn4"
		g, prompt := NewWithT(t), text+" "+name
		quoting, err := json.Marshal(map[string]string{"message": fmt.Sprintf("%s %q %s", body, prompt, key)})
		g.Expect(err).NotTo(HaveOccurred())
		for _, reply := range []string{body, string(quoting)} {
			got := explain(statusFailure(http.StatusBadRequest, "/", strings.NewReader(reply)), prompt, key).Error()
			g.Expect(got).To(And(HavePrefix("HTTP 400"), Not(ContainSubstring(name)), Not(ContainSubstring(key))))
			g.Expect(len(got)).To(BeNumerically("<", maxReasonBytes))
			g.Expect(strings.IndexFunc(got, unicode.IsControl)).To(Equal(-1))
		}
	})
}
