package contract

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/vllm"
)

const (
	model       = "HuggingFaceTB/SmolLM2-135M-Instruct"
	servedName  = "smol"
	alias       = "little"
	maxModelLen = 2048
	// chunkTokens is the most that one step computes of a prompt.
	chunkTokens = 64

	startTimeout = 5 * time.Minute
	// timeout only ends a check that hangs, so it leaves room for real vLLM on a slow, busy processor.
	timeout      = 3 * time.Minute
	pollInterval = 20 * time.Millisecond
)

// engine is a run of the program under test.
type engine struct {
	cmd     *exec.Cmd
	socket  string
	logPath string
	exited  chan struct{}
}

// start returns an engine that is healthy.
func start(t *testing.T, env ...string) *engine {
	t.Helper()
	return startWith(t, nil, env)
}

func startWith(t *testing.T, flags, env []string) *engine {
	t.Helper()
	// A test's own folder can be too long a path for a socket.
	dir, err := os.MkdirTemp("", "contract")
	s := &session{WithT: NewWithT(t), t: t}
	s.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { s.Expect(os.RemoveAll(dir)).To(Succeed()) })

	s.engine = launch(t, filepath.Join(dir, "vllm.sock"), flags, env)
	s.Eventually(func() (reply, error) {
		select {
		case <-s.exited:
			return reply{}, StopTrying("the engine exited")
		default:
			return s.try(http.MethodGet, "/health", "")
		}
	}, startTimeout, pollInterval).Should(HaveField("Status", http.StatusOK))
	return s.engine
}

func launch(t *testing.T, socket string, flags, env []string) *engine {
	t.Helper()
	g := NewWithT(t)
	program, err := exec.LookPath(cmp.Or(os.Getenv("CATNAP_CONTRACT_ENGINE"), "../../bin/sim/vllm"))
	g.Expect(err).NotTo(HaveOccurred(), "build bin/sim/vllm, or name an engine in CATNAP_CONTRACT_ENGINE")
	e := &engine{socket: socket, logPath: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(e.logPath)
	g.Expect(err).NotTo(HaveOccurred())

	e.cmd = exec.CommandContext(t.Context(), program, "serve", model, "--uds", socket, "--enable-sleep-mode",
		"--served-model-name", servedName, alias, "--max-model-len", strconv.Itoa(maxModelLen),
		"--max-num-batched-tokens", strconv.Itoa(chunkTokens), "--max-num-seqs", "8")
	e.cmd.Args = append(e.cmd.Args, flags...)
	e.cmd.Env = append(os.Environ(), env...)
	e.cmd.Stdout, e.cmd.Stderr = log, log
	e.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	g.Expect(e.cmd.Start()).To(Succeed())
	go func() {
		_ = e.cmd.Wait() // the checks read ProcessState
		close(e.exited)
	}()
	t.Cleanup(func() {
		_ = syscall.Kill(-e.cmd.Process.Pid, syscall.SIGKILL) // the group may be gone already
		<-e.exited
		g.Expect(log.Close()).To(Succeed())
		if t.Failed() {
			t.Logf("the engine's log:\n%s", e.log())
		}
	})
	return e
}

// run stops at the first failure, which may have left the engine in any state.
func (e *engine) run(t *testing.T, checks []check) {
	for _, c := range checks {
		passed := t.Run(c.name, func(t *testing.T) {
			s := &session{WithT: NewWithT(t), engine: e, t: t}
			s.SetDefaultEventuallyTimeout(timeout)
			s.SetDefaultEventuallyPollingInterval(pollInterval)
			c.run(s)
		})
		if !passed {
			return
		}
	}
}

func (e *engine) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", e.socket)
}

func (e *engine) client() *vllm.Client { return vllm.NewClient(e.socket) }

func (e *engine) log() string {
	text, err := os.ReadFile(e.logPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (s *session) corePID() int {
	s.t.Helper()
	match := regexp.MustCompile(`\(EngineCore pid=(\d+)\)`).FindStringSubmatch(s.log())
	s.Expect(match).NotTo(BeNil(), "the log names no engine core")
	pid, err := strconv.Atoi(match[1])
	s.Expect(err).NotTo(HaveOccurred())
	return pid
}

func running(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && !regexp.MustCompile(`State:\s+[ZX]`).Match(status)
}
