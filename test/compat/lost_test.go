package compat

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestLostNamesWhatIsMissingOrChangedButNotWhatIsAdded(t *testing.T) {
	type object = map[string]any
	stored := object{"kept": 1, "gone": 2, "list": []any{object{"a": "x"}}, "cut": []any{1, 2}}
	read := object{"kept": 1, "added": 3, "list": []any{object{"a": "y"}}, "cut": []any{1}}
	NewWithT(t).Expect(Lost(stored, read)).To(ConsistOf(".gone: 2 became <nil>", ".list[0].a: x became y", ".cut: [1 2] became [1]"))
}
