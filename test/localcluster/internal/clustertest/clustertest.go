// Package clustertest supports the local cluster's own tests.
package clustertest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onsi/gomega"
	"github.com/prometheus/procfs"

	"catnap.dev/catnap/test/localcluster"
)

// Checkout makes a checkout with the real control plane, and with the given
// manifests as its config/default. Its path is long and needs quoting.
func Checkout(t *testing.T, manifests string) string {
	t.Helper()
	g := gomega.NewWithT(t)
	realRoot, err := localcluster.FindRoot(".")
	g.Expect(err).NotTo(gomega.HaveOccurred())
	manifests, err = filepath.Abs(manifests)
	g.Expect(err).NotTo(gomega.HaveOccurred())

	root := filepath.Join(t.TempDir(), "the cat's $HOME "+strings.Repeat("z", 110))
	for link, target := range map[string]string{
		"bin/kubernetes": filepath.Join(realRoot, "bin", "kubernetes"),
		"config/default": manifests,
	} {
		link = filepath.Join(root, link)
		g.Expect(os.MkdirAll(filepath.Dir(link), 0o755)).To(gomega.Succeed())
		g.Expect(os.Symlink(target, link)).To(gomega.Succeed())
	}
	return root
}

// Processes returns the command lines, by pid, of the live processes that name
// a checkout in their arguments or environment. All of a cluster's do.
func Processes(root string) (map[int]string, error) {
	all, err := procfs.AllProcs()
	found := map[int]string{}
	for _, proc := range all {
		// A process that has ended, or is another user's, reads as empty.
		args, _ := proc.CmdLine()
		env, _ := proc.Environ()
		if slices.ContainsFunc(slices.Concat(args, env), func(word string) bool { return strings.Contains(word, root) }) {
			found[proc.PID] = strings.Join(args, " ")
		}
	}
	return found, err
}
