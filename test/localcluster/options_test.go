package localcluster

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestStartExplainsBadOptions(t *testing.T) {
	for want, options := range map[string]Options{
		"needs a folder":        {},
		"cannot have -1 GPUs":   {Dir: t.TempDir(), GPUs: -1},
		"etcd is not installed": {Dir: t.TempDir(), Root: t.TempDir()},
	} {
		_, err := Start(t.Context(), options)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(want)))
	}
}

func TestScratchAvoidsAnAwkwardTempDir(t *testing.T) {
	g := NewWithT(t)
	g.Expect(scratchParent("/var/tmp")).To(Equal("/var/tmp"))
	g.Expect(scratchParent("/my temp")).To(Equal("/tmp"))
	g.Expect(scratchParent("/" + strings.Repeat("x", 60))).To(Equal("/tmp"))
}
