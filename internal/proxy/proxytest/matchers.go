package proxytest

import (
	"net/http"
	"testing"

	"github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
)

// A fresh matcher is built anew for each use. Gomega's own keep state, so parallel tests cannot share them.
type fresh func() types.GomegaMatcher

func (f fresh) Match(actual any) (bool, error) { return f().Match(actual) }

func (f fresh) FailureMessage(actual any) string { return f.after(actual).FailureMessage(actual) }

func (f fresh) NegatedFailureMessage(actual any) string {
	return f.after(actual).NegatedFailureMessage(actual)
}

func (f fresh) after(actual any) types.GomegaMatcher {
	matcher := f()
	_, _ = matcher.Match(actual) // Only its state is needed.
	return matcher
}

// BeServed matches a successful Answer that ended cleanly.
func BeServed(body string) types.GomegaMatcher {
	return fresh(func() types.GomegaMatcher {
		return gomega.And(gomega.HaveField("Err", gomega.BeNil()), gomega.HaveField("Body", body), gomega.HaveField("Status", http.StatusOK))
	})
}

// BeRefused matches an Answer that ends in an error of OpenAI's shape, whose message has every mention.
func BeRefused(status int, code string, mentions ...string) types.GomegaMatcher {
	return fresh(func() types.GomegaMatcher {
		matchers := []types.GomegaMatcher{gomega.HaveField("Err", gomega.BeNil()), gomega.HaveField("Code", code), gomega.HaveField("Status", status)}
		for _, mention := range mentions {
			matchers = append(matchers, gomega.HaveField("Message", gomega.ContainSubstring(mention)))
		}
		return gomega.And(matchers...)
	})
}

// BeCut matches an Answer that did not end cleanly.
func BeCut() types.GomegaMatcher {
	return fresh(func() types.GomegaMatcher { return gomega.HaveField("Err", gomega.HaveOccurred()) })
}

// Parallel runs a test in parallel, and returns assertions that wait with Timeout.
func Parallel(t *testing.T) *gomega.WithT {
	t.Parallel()
	g := gomega.NewWithT(t)
	g.SetDefaultEventuallyTimeout(Timeout)
	return g
}
