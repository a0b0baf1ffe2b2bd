//go:build e2e

package e2e_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/proxy/proxytest"
	"catnap.dev/catnap/test/sim/engine"
)

// inCluster sends each request once, from another pod and with that pod's DNS.
var inCluster *http.Client

func openRelay() {
	relay := &url.URL{Scheme: "http", Host: portForward(fixtureNamespace, "deployment/relay", 3128)}
	inCluster = &http.Client{Timeout: patience, Transport: &http.Transport{Proxy: http.ProxyURL(relay), DisableKeepAlives: true}}
}

var forwarding = regexp.MustCompile(`Forwarding from (127\.0\.0\.1:\d+) `)

// portForward returns a local address that lasts until the end of the spec.
func portForward(namespace, target string, port int) string {
	GinkgoHelper()
	session := background("-n", namespace, "port-forward", "--address=127.0.0.1", target, ":"+strconv.Itoa(port))
	Eventually(session).Should(gbytes.Say(forwarding.String()))
	return string(forwarding.FindSubmatch(session.Out.Contents())[1])
}

// background runs kubectl until it ends, or the spec does.
func background(args ...string) *gexec.Session {
	GinkgoHelper()
	session := must(gexec.Start(kubectlCommand(args...), nil, GinkgoWriter))
	DeferCleanup(func() { session.Kill().Wait() })
	return session
}

// The base URLs that lead to a model, as an OpenAI client takes them.
func (m *model) service() string { return fmt.Sprintf("http://%s.%s:8000/v1", m.name, m.namespace) }
func (m *model) gateway() string { return "http://catnap-gateway.catnap-system/" + m.namespace + "/v1" }

func (m *model) gatewayPod(pod *corev1.Pod) string {
	return urlOf(pod, control.ServingPort) + "/" + m.namespace + "/v1"
}

func urlOf(pod *corev1.Pod, port int) string {
	return "http://" + net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(port))
}

func (m *model) chat(base string, stream bool) *http.Request {
	body := fmt.Sprintf(`{"model":%q,"stream":%t,"messages":[{"role":"user","content":"hello"}]}`, m.name, stream)
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, base+"/chat/completions", strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	return request
}

func (m *model) ask(base string) proxytest.Answer {
	return proxytest.Read(inCluster.Do(m.chat(base, false))) //nolint:bodyclose // Read closes it.
}

func call(method, url string, headers ...string) proxytest.Answer {
	request := must(http.NewRequestWithContext(ctx, method, url, nil))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	return proxytest.Read(inCluster.Do(request)) //nolint:bodyclose // Read closes it.
}

// listModels wakes and starts nothing.
func listModels(base string) proxytest.Answer { return call(http.MethodGet, base+"/models") }

func list(name string) types.GomegaMatcher {
	return HaveField("Body", ContainSubstring(`"id":"`+name+`"`))
}

// reachable waits until DNS, kube-proxy and the gateways have heard of a new model.
func (m *model) reachable() *model {
	GinkgoHelper()
	bases := []string{m.service()}
	for _, pod := range systemPods("gateway") {
		if pod.DeletionTimestamp == nil {
			bases = append(bases, m.gatewayPod(&pod))
		}
	}
	for _, base := range bases {
		Eventually(listModels).WithArguments(base).Should(list(m.name))
	}
	return m
}

// openStream returns once the first event has come. An engine that is held at its second token keeps back the rest.
func (m *model) openStream(base string) (rest func() proxytest.Answer) {
	GinkgoHelper()
	request := m.chat(base, true)
	request.Header.Set("X-Request-Id", "held")
	patient := &http.Client{Transport: inCluster.Transport}
	response := must(patient.Do(request)) //nolint:bodyclose // Read closes it.
	body := bufio.NewReader(response.Body)
	Expect(body.Peek(len("data: "))).To(BeEquivalentTo("data: "))
	return func() proxytest.Answer {
		defer response.Body.Close()
		defer time.AfterFunc(patience, func() { _ = response.Body.Close() }).Stop()
		return proxytest.Read(&http.Response{StatusCode: response.StatusCode, Body: io.NopCloser(body)}, nil)
	}
}

// flow is a steady flow of requests, each sent whether or not the earlier ones have been answered.
type flow struct {
	stop     context.CancelFunc
	requests sync.WaitGroup

	mu      sync.Mutex
	answers map[string][]proxytest.Answer
}

func keepSending(send func(base string) proxytest.Answer, bases ...string) *flow {
	flowing, stop := context.WithCancel(ctx)
	DeferCleanup(stop)
	f := &flow{stop: stop, answers: map[string][]proxytest.Answer{}}
	f.requests.Go(func() {
		wait.Until(func() {
			for _, base := range bases {
				f.requests.Go(func() {
					answer := send(base)
					f.mu.Lock()
					defer f.mu.Unlock()
					f.answers[base] = append(f.answers[base], answer)
				})
			}
		}, 250*time.Millisecond, flowing.Done())
	})
	return f
}

// expectEach ends the flow, and checks every answer.
func (f *flow) expectEach(matcher types.GomegaMatcher) {
	GinkgoHelper()
	f.stop()
	f.requests.Wait()
	Expect(f.answers).NotTo(BeEmpty())
	for base, answers := range f.answers {
		for i, answer := range answers {
			Expect(answer).To(matcher, "answer %d of %d from %s", i+1, len(answers), base)
		}
	}
}

// beAnsweredBy matches the whole and right answer of a model, streamed or not.
func beAnsweredBy(name string) types.GomegaMatcher {
	return Satisfy(func(a proxytest.Answer) bool {
		var text strings.Builder
		finished := false
		for line := range strings.Lines(a.Body) {
			var parsed struct {
				Choices []struct {
					Message, Delta struct{ Content string }
					FinishReason   string `json:"finish_reason"`
				}
			}
			_ = json.Unmarshal([]byte(strings.TrimPrefix(line, "data: ")), &parsed) // What does not parse adds no text.
			for _, choice := range parsed.Choices {
				text.WriteString(choice.Message.Content + choice.Delta.Content)
				finished = finished || choice.FinishReason == "stop"
			}
		}
		return a.Err == nil && a.Status == http.StatusOK && finished && text.String() == engine.Answer(name)
	})
}
