package bench

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/units"
)

const (
	// maxCauses and maxCauseBytes keep the largest report small enough to store.
	maxCauses     = 8
	maxCauseBytes = 200
	// maxCountedCauses bounds the memory for a server whose every message is new.
	maxCountedCauses = 1000
	maxCauseWords    = 40
	causeOther       = "other"
)

var wordWithDigit = regexp.MustCompile(`[^ ]*[0-9][^ ]*`)

// failures counts failed requests by cause. Causes that differ only in numbers or ids count as one.
type failures map[string]*failure

type failure struct {
	words []string
	count int32
}

func (f failures) add(err error) {
	words := strings.Fields(err.Error())
	words = words[:min(len(words), maxCauseWords)]
	class, reason, _ := strings.Cut(strings.Join(words, " "), " (")
	key := class + " (" + wordWithDigit.ReplaceAllString(reason, "0")
	if f[key] == nil && len(f) >= maxCountedCauses {
		key, words = causeOther, []string{causeOther}
	}
	if f[key] == nil {
		f[key] = &failure{words: words}
	}
	f[key].count++
	for i, word := range f[key].words {
		if i < len(words) && word != words[i] {
			f[key].words[i] = "N" + word[len(strings.TrimRight(word, ".,:;)")):]
		}
	}
}

// counts lists the causes, the commonest first.
func (f failures) counts() (counts []v1alpha1.FailureCount) {
	for _, each := range f {
		counts = append(counts, v1alpha1.FailureCount{Cause: units.Clip(strings.Join(each.words, " "), maxCauseBytes), Count: each.count})
	}
	slices.SortFunc(counts, func(a, b v1alpha1.FailureCount) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Cause, b.Cause))
	})
	if len(counts) <= maxCauses {
		return counts
	}
	other := v1alpha1.FailureCount{Cause: causeOther}
	for _, rare := range counts[maxCauses-1:] {
		other.Count += rare.Count
	}
	return append(counts[:maxCauses-1], other)
}
