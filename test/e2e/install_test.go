//go:build e2e

package e2e_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	. "github.com/onsi/gomega/gstruct"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/test/sim/engine"
)

// installOutput is what the installation printed.
var installOutput string

var shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```$")

// installPage returns the install page's commands between two headings, word for word.
func installPage(from, until string) string {
	GinkgoHelper()
	_, rest, begins := strings.Cut(string(must(os.ReadFile(root+"/docs/install.md"))), "# "+from+"\n")
	part, _, ends := strings.Cut(rest, "# "+until+"\n")
	Expect(begins && ends).To(BeTrue(), "the install page needs the headings %q and %q", from, until)
	var script strings.Builder
	for _, block := range shellBlock.FindAllStringSubmatch(part, -1) {
		script.WriteString(block[1])
	}
	return script.String()
}

// installCatnap follows the install page. Its model runs vLLM's own image, for which only our own cluster has a stand-in.
func installCatnap() string {
	By("following the install page")
	if ownCluster {
		return runScript(installPage("Install", "Upgrade"))
	}
	return runScript(installPage("Install", "Run a model"))
}

// upgradeCatnap builds the image of a new version, moves the release to it, and returns its name.
func upgradeCatnap(version string) (image string) {
	GinkgoHelper()
	image = registry + "/catnap:" + version
	run("make", "image", "VERSION="+version, "IMG="+image)
	runScript("VERSION=" + version + "\n" + installPage("Upgrade", "Uninstall"))
	return image
}

// runScript stops at the first command that fails, and ends all that the script left running.
func runScript(script string) string {
	GinkgoHelper()
	limited, cancel := context.WithTimeout(ctx, 3*patience)
	defer cancel()
	// Unlike a pipe, a file does not wait for commands in the background.
	output := must(os.Create(filepath.Join(GinkgoT().TempDir(), "output")))
	defer output.Close()
	shell := exec.CommandContext(limited, "bash", "-euo", "pipefail", "-c", script)
	shell.Dir, shell.Stdout, shell.Stderr, shell.SysProcAttr = root, output, output, &syscall.SysProcAttr{Setpgid: true}
	Expect(shell.Start()).To(Succeed())
	err := shell.Wait()
	_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) // There may be none left.
	printed := string(must(os.ReadFile(output.Name())))
	Expect(err).NotTo(HaveOccurred(), "%s\nprinted:\n%s", script, printed)
	GinkgoWriter.Println(printed)
	return printed
}

var _ = Describe("The install page", func() {
	It("ends with a model that has slept, woken and answered", func() {
		if !ownCluster {
			Skip("only the suite's own cluster has a stand-in for vLLM's image")
		}
		m := &model{namespace: "default", name: "qwen"}
		Expect(installOutput).To(ContainSubstring(engine.Answer("qwen")))
		Eventually(m.status).Should(SatisfyAll(inPhase(v1alpha1.PhaseSleeping), HaveField("Wake", PointTo(HaveField("Count", BeNumerically(">=", 1))))))
		Expect(m.status()).To(haveFreed("5272Mi"))
		Expect(m.ask(m.status().URL)).To(beAnsweredBy("qwen"))
		kubectl("-n", m.namespace, "delete", "modeldeployment", m.name)
	})
})
