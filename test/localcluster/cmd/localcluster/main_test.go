package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"catnap.dev/catnap/test/localcluster/internal/clustertest"
)

// asProgram is the variable that makes this test binary act as the program.
const asProgram = "LOCALCLUSTER_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		// os.Exit would linger for a second under the race detector.
		syscall.Exit(execute())
	}
	SetDefaultEventuallyTimeout(2 * time.Minute)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	m.Run()
}

// checkout is a user's checkout, with a temp folder of its own.
type checkout struct {
	*WithT
	t          *testing.T
	root, temp string
}

func newCheckout(t *testing.T, manifests string) *checkout {
	t.Parallel()
	c := &checkout{WithT: NewWithT(t), t: t, root: clustertest.Checkout(t, manifests)}
	// Clusters would avoid t.TempDir for its length.
	temp, err := os.MkdirTemp("/tmp", "catnap-test-")
	c.Expect(err).NotTo(HaveOccurred())
	c.temp = temp
	t.Cleanup(func() {
		if pid, _ := stateOf(c.root).serverLock().holder(); pid != 0 {
			c.Expect(syscall.Kill(pid, syscall.SIGKILL)).To(Succeed())
		}
		c.Eventually(c.processes).Should(BeEmpty())
		c.Expect(os.RemoveAll(temp)).To(Succeed())
	})
	return c
}

func (c *checkout) start(args ...string) (*exec.Cmd, *gbytes.Buffer) {
	output := gbytes.NewBuffer()
	cmd := exec.CommandContext(c.t.Context(), os.Args[0], append([]string{"--root", c.root}, args...)...)
	cmd.Env = append(os.Environ(), asProgram+"=1", "TMPDIR="+c.temp, "KUBECACHEDIR="+filepath.Join(c.root, "cache"))
	cmd.Stdout, cmd.Stderr = output, output
	c.Expect(cmd.Start()).To(Succeed())
	return cmd, output
}

// run expects the exit status, and returns the output.
func (c *checkout) run(status int, args ...string) string {
	c.t.Helper()
	cmd, output := c.start(args...)
	_ = cmd.Wait()
	c.Expect(cmd.ProcessState.ExitCode()).To(Equal(status), "%s", output.Contents())
	return string(output.Contents())
}

func (c *checkout) processes() (map[int]string, error) { return clustertest.Processes(c.root) }

func (c *checkout) expectNothingLeft() {
	c.t.Helper()
	c.Expect(c.processes()).To(BeEmpty())
	c.Expect(os.ReadDir(c.temp)).To(BeEmpty())
	c.Expect(stateOf(c.root).envFile()).NotTo(BeAnExistingFile())
}

func TestUpAndDown(t *testing.T) {
	c := newCheckout(t, "testdata/healthy")
	c.Expect(c.run(0, "up")).To(ContainSubstring("Catnap is ready"))
	c.Expect(c.run(0, "up")).To(ContainSubstring("already running"))

	shell := exec.CommandContext(t.Context(), "sh", "-c",
		`. "$0" && echo "$CATNAP_GATEWAY" && kubectl --cache-dir "$1" get deployments`, stateOf(c.root).envFile(), t.TempDir())
	c.Expect(shell.CombinedOutput()).To(MatchRegexp(`(?s)^http://127\.0\.0\.1:\d+\n.*stubborn +1/1`))

	c.Expect(c.run(0, "down")).To(ContainSubstring("has stopped"))
	c.Eventually(c.processes).Should(BeEmpty())
	c.expectNothingLeft()
}

func TestDownIsHarmlessWhenNothingRuns(t *testing.T) {
	c := newCheckout(t, "testdata/healthy")
	c.Expect(c.run(0, "down")).To(ContainSubstring("not running"))

	// A killed server leaves its files, but no lock.
	state := stateOf(c.root)
	held, err := state.serverLock().tryAcquire()
	c.Expect(err).NotTo(HaveOccurred())
	c.Expect(held.Close()).To(Succeed())
	c.Expect(os.WriteFile(state.envFile(), nil, 0o600)).To(Succeed())
	c.Expect(c.run(0, "down")).To(ContainSubstring("not running"))
	c.expectNothingLeft()
}

func TestFailedStartNamesTheCauseAndTheLog(t *testing.T) {
	c := newCheckout(t, "testdata/crashing")
	c.Expect(c.run(1, "up")).To(And(
		ContainSubstring("keeps exiting with status 3: out of tuna"),
		ContainSubstring(filepath.Join(stateOf(c.root).clusterDir(), "logs"))))
	c.expectNothingLeft()
}

func TestInterruptedUp(t *testing.T) {
	c := newCheckout(t, "testdata/unschedulable")
	up, output := c.start("up")
	c.Eventually(c.processes).Should(ContainElement(ContainSubstring("kube-apiserver")))
	c.Expect(up.Process.Signal(syscall.SIGINT)).To(Succeed())
	c.Expect(up.Wait()).To(MatchError("exit status 130"))
	c.Expect(output).To(gbytes.Say("interrupt"))
	c.expectNothingLeft()
}

func TestRunPassesOnTheExitStatus(t *testing.T) {
	c := newCheckout(t, "testdata/healthy")
	c.Expect(c.run(7, "run", "--", "sh", "-c", `sleep 603 & echo "$CATNAP_GATEWAY"; kubectl get nodes; exit 7`)).
		To(MatchRegexp(`(?s)^http://.*simulated +Ready`))
	c.expectNothingLeft()
}

func TestNothingSurvivesSIGKILLOfTheOwner(t *testing.T) {
	c := newCheckout(t, "testdata/healthy")
	owner, _ := c.start("run", "--", "sleep", "603")
	c.Eventually(c.processes).Should(ContainElements("sleep 601", "sleep 602", "sleep 603", ContainSubstring("etcd")))
	c.Expect(owner.Process.Kill()).To(Succeed())
	c.Eventually(c.processes).Should(BeEmpty())
	c.Expect(owner.Wait()).To(MatchError("signal: killed"))
}
