//go:build vllm

package cluster_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

const question = "What is the capital of France?"

// sdk is an official client, with retries off.
type sdk string

const (
	openAI    sdk = "openai"
	anthropic sdk = "anthropic"
)

// run puts the question to the model smol, with one of the actions of ask.py.
func (s sdk) run(action, key string) (string, error) {
	output, err := exec.CommandContext(ctx, vllmProgram("python"), "../vllm/ask.py",
		"--sdk", string(s), "--action", action, "--base-url", access.Gateway+"/"+namespace, "--api-key", key, "--model", "smol", question).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return strings.TrimSpace(string(output)), nil
}

// webPage is a site whose script calls the gateway, and reports what it got.
type webPage struct {
	*httptest.Server
	reports chan string
}

func newWebPage() *webPage {
	const script = `<script>
		fetch(%q, {
			method: "POST",
			headers: {"Authorization": "Bearer sesame", "Content-Type": "application/json"},
			body: JSON.stringify({model: "smol", temperature: 0, max_tokens: 24, messages: [{role: "user", content: %q}]}),
		}).then(answer => answer.json()).then(reply => reply.choices[0].message.content, String).then(body => fetch("/", {method: "POST", body}))
	</script>`
	page, html := &webPage{reports: make(chan string, 1)}, fmt.Sprintf(script, access.Gateway+"/"+namespace+"/v1/chat/completions", question)
	page.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			report, _ := io.ReadAll(r.Body) // A cut report fails the spec's comparison.
			page.reports <- string(report)
		}
		_, _ = io.WriteString(w, html)
	}))
	DeferCleanup(page.Close)
	return page
}

// open loads the page in Chromium, which may reach nothing but the loopback interface, and returns the script's report.
func (p *webPage) open() (report string) {
	GinkgoHelper()
	profile := GinkgoT().TempDir()
	browser := exec.CommandContext(ctx, "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-port=0", "--user-data-dir="+profile,
		"--no-proxy-server", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*", p.URL)
	browser.Env = append(browser.Environ(), "HOME="+profile)
	// Wait returns once every process that shares this output has ended, and so has stopped writing to the profile.
	browser.Stderr, browser.WaitDelay, browser.SysProcAttr = GinkgoWriter, time.Minute, &syscall.SysProcAttr{Setpgid: true}
	Expect(browser.Start()).To(Succeed(), "on Debian: apt-get install chromium")
	defer func() {
		_ = syscall.Kill(-browser.Process.Pid, syscall.SIGKILL)
		_ = browser.Wait() // It has been killed.
	}()
	Eventually(p.reports, realStart).Should(Receive(&report))
	return report
}
