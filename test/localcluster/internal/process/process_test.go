package process_test

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/test/localcluster/internal/process"
)

func shell(script string) process.Spec {
	return process.Spec{Args: []string{"sh", "-c", script}, Env: []string{"PATH=" + os.Getenv("PATH")}}
}

func TestRunReportsTheOutcome(t *testing.T) {
	for name, test := range map[string]struct {
		spec        process.Spec
		output, err string
	}{
		"both streams":     {spec: shell("echo out; echo err >&2"), output: "out\nerr"},
		"only its own env": {spec: process.Spec{Args: []string{"/usr/bin/env"}}},
		"exit code":        {spec: shell("exit 7"), err: "exit status 7"},
		"killed its group": {spec: shell("kill -KILL 0"), err: "exit status 137"},
		"not in its PATH":  {spec: process.Spec{Args: []string{"sh"}}, err: "executable file not found in $PATH"},
		"no such file":     {spec: process.Spec{Args: []string{"/no/such"}}, err: "no such file or directory"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			output, err := process.Run(t.Context(), test.spec)
			g.Expect(output).To(Equal(test.output))
			if test.err == "" {
				g.Expect(err).NotTo(HaveOccurred())
			} else {
				g.Expect(err).To(MatchError(ContainSubstring(test.err)))
			}
		})
	}
}

func TestRunEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := process.Run(ctx, shell("sleep 600"))
	NewWithT(t).Expect(err).To(MatchError(context.Canceled))
}

func TestAnOrphanInAnotherSessionEndsWithTheFirstProcess(t *testing.T) {
	g := NewWithT(t)
	spec := shell("(setsid sh -c 'sleep 600 & echo $! >pid; wait' &); exec sleep 600")
	spec.Dir = t.TempDir()
	p, err := process.Start(spec)
	g.Expect(err).NotTo(HaveOccurred())
	defer p.Kill()

	var orphan int
	g.Eventually(func() (err error) {
		text, _ := os.ReadFile(filepath.Join(spec.Dir, "pid"))
		orphan, err = strconv.Atoi(strings.TrimSpace(string(text)))
		return err
	}, "30s").Should(Succeed())
	g.Expect(syscall.Kill(orphan, 0)).To(Succeed())

	g.Expect(p.Signal(syscall.SIGTERM)).To(Succeed())
	g.Expect(p.Wait()).To(Equal(143))
	g.Expect(syscall.Kill(orphan, 0)).To(MatchError(syscall.ESRCH))
}
