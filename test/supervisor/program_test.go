package supervisor_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestImportsNothingFromKubernetes(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../cmd/catnap-supervisor").Output()
	g.Expect(err).NotTo(HaveOccurred())
	packages := strings.Fields(string(output))
	g.Expect(packages).To(ContainElement("catnap.dev/catnap/internal/supervisor"))
	g.Expect(packages).NotTo(ContainElement(ContainSubstring("k8s.io/")))
}

func TestInstallLeavesOneProgramThatAnyUserCanRun(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	folder := t.TempDir()
	installed := filepath.Join(folder, "catnap-supervisor")
	// The second run replaces a program that is running.
	for _, program := range []string{filepath.Join(binDir, "catnap-supervisor"), installed} {
		output, err := exec.CommandContext(t.Context(), program, "install", folder).CombinedOutput()
		g.Expect(err).NotTo(HaveOccurred(), "%s", output)
	}
	g.Expect(os.ReadDir(folder)).To(HaveLen(1))
	g.Expect(os.Stat(installed)).To(HaveField("Mode()", os.FileMode(0o755)))
}
