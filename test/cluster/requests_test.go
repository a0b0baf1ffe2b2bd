package cluster_test

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/workload"
	"catnap.dev/catnap/test/sim/engine"
)

// With no connection reused, net/http never sends a request twice.
var httpClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// call is a request, sent once. Its zero fields mean a chat with the model through the gateways' balancer.
type call struct {
	ctx                     context.Context
	base, method, path, key string
	name, body              string
	stream                  bool
	header                  http.Header
}

// reply fills in as the answer arrives.
type reply struct {
	done chan struct{}

	mu sync.Mutex
	answer
}

type answer struct {
	Status int
	Header http.Header
	Body   string
	// Text is what the model said, and Finished whether it said why it stopped.
	Text     string
	Finished bool
	Comments int
	Error    struct{ Code, Message, Type string }
	// Broken is set if the connection failed.
	Broken error
}

func (m *model) ask(c call) answer {
	GinkgoHelper()
	return m.send(c).wait()
}

func (m *model) send(c call) *reply {
	GinkgoHelper()
	if c.ctx == nil {
		c.ctx = ctx
	}
	if c.body == "" && c.method == "" {
		c.body = fmt.Sprintf(`{"model":%q,"stream":%t,"messages":[{"role":"user","content":"hello"}]}`, cmp.Or(c.name, m.name), c.stream)
	}
	url := cmp.Or(c.base, access.Gateway+"/"+m.object.Namespace) + cmp.Or(c.path, "/v1/chat/completions")
	request := must(http.NewRequestWithContext(c.ctx, cmp.Or(c.method, http.MethodPost), url, strings.NewReader(c.body)))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-Request-Id", rand.Text())
	maps.Copy(request.Header, c.header)
	if c.key != "" {
		request.Header.Set("Authorization", "Bearer "+c.key)
	}
	r := &reply{done: make(chan struct{})}
	go func() {
		defer close(r.done)
		err := r.read(request)
		r.update(func(a *answer) { a.Broken = err })
	}()
	return r
}

func (m *model) get(base, path string) answer {
	GinkgoHelper()
	return m.ask(call{base: base, method: http.MethodGet, path: path})
}

// sendMany spreads requests over some base URLs.
func (m *model) sendMany(count int, c call, bases ...string) []*reply {
	GinkgoHelper()
	replies := make([]*reply, count)
	for i := range replies {
		if len(bases) > 0 {
			c.base = bases[i%len(bases)]
		}
		replies[i] = m.send(c)
	}
	return replies
}

// openStream returns once the first token has come. The engine holds back the second.
func (m *model) openStream(base string) *reply {
	GinkgoHelper()
	m.holdAt(engine.PointSecondToken)
	stream := m.send(call{base: base, stream: true})
	Eventually(stream.sofar).Should(HaveField("Text", Not(BeEmpty())))
	return stream
}

// openReportedStream opens a model's first stream, and waits until the operator has heard of it, since reports of traffic lag.
func (m *model) openReportedStream(base string) *reply {
	GinkgoHelper()
	stream := m.openStream(base)
	Eventually(m.status).Should(HaveField("Serving", Not(BeNil())), "the operator never heard of the stream")
	return stream
}

func (r *reply) read(request *http.Request) error {
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	r.update(func(a *answer) { a.Status, a.Header = response.StatusCode, response.Header })
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		body, err := io.ReadAll(response.Body)
		r.update(func(a *answer) { a.take(string(body)) })
		return err
	}
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
			r.update(func(a *answer) { a.take(data) })
		} else if strings.HasPrefix(lines.Text(), ":") {
			r.update(func(a *answer) { a.Comments++ })
		}
	}
	return lines.Err()
}

func (a *answer) take(data string) {
	a.Body += data
	var parsed struct {
		Error   json.RawMessage
		Choices []struct {
			Message, Delta struct{ Content string }
			FinishReason   string `json:"finish_reason"`
		}
	}
	// What does not parse leaves the fields empty, for a matcher to find.
	_ = json.Unmarshal([]byte(data), &parsed)
	_ = json.Unmarshal(parsed.Error, &a.Error)
	for _, choice := range parsed.Choices {
		a.Text += choice.Message.Content + choice.Delta.Content
		a.Finished = a.Finished || choice.FinishReason == "stop"
	}
}

func (r *reply) update(change func(*answer)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.answer)
}

func (r *reply) sofar() answer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.answer
}

func (r *reply) ended() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (r *reply) wait() answer {
	GinkgoHelper()
	select {
	case <-r.done:
	case <-time.After(patience):
		Fail(fmt.Sprintf("the request has not ended; so far: %+v", r.sofar()))
	}
	return r.sofar()
}

func waitAll(replies []*reply) []answer {
	GinkgoHelper()
	answers := make([]answer, len(replies))
	for i, r := range replies {
		answers[i] = r.wait()
	}
	return answers
}

// beAnsweredBy matches the whole and right answer of a model or an adapter.
func beAnsweredBy(name string) types.GomegaMatcher {
	return Satisfy(func(a answer) bool {
		return a.Broken == nil && a.Status == http.StatusOK && a.Finished && a.Text == engine.Answer(name)
	})
}

// beRefused matches an error in OpenAI's shape.
func beRefused(status int, code string, words ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{HaveField("Status", status), HaveField("Error.Code", code), HaveField("Error.Type", Not(BeEmpty()))}
	for _, word := range words {
		matchers = append(matchers, HaveField("Error.Message", ContainSubstring(word)))
	}
	return SatisfyAll(matchers...)
}

func adviseRetry() types.GomegaMatcher { return HaveField("Header", HaveKey("Retry-After")) }

func urlOf(pod *corev1.Pod, port int) string {
	return "http://" + net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(port))
}

// direct is the base URL that the model's Service would lead to.
func (m *model) direct() string { return urlOf(m.pod(), control.ServingPort) }

// systemPods returns the ready pods of "operator" or "gateway".
func systemPods(component string) []corev1.Pod {
	GinkgoHelper()
	var pods corev1.PodList
	Expect(kube.List(ctx, &pods, client.InNamespace(systemNamespace), client.MatchingLabels{"app.kubernetes.io/component": component})).To(Succeed())
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !workload.IsReady(&pod) })
}

// gateways returns the base URL of the spec's namespace at each of the two gateways.
func gateways() (bases []string) {
	GinkgoHelper()
	for _, pod := range settle(func() []corev1.Pod { return systemPods("gateway") }, HaveLen(2)) {
		bases = append(bases, urlOf(&pod, control.ServingPort)+"/"+namespace)
	}
	return bases
}

// listed waits until every gateway knows the model's name and key, as each has its own watch.
func (m *model) listed(key string) *model {
	GinkgoHelper()
	for _, base := range gateways() {
		Eventually(m.ask).WithArguments(call{base: base, method: http.MethodGet, path: "/v1/models", key: key}).
			Should(HaveField("Body", ContainSubstring(strconv.Quote(m.name))))
	}
	return m
}

// served waits until every gateway has got the model's answer. One may go on refusing for a
// moment after status says that all is well.
func (m *model) served(key string) *model {
	GinkgoHelper()
	for _, base := range gateways() {
		Eventually(m.ask).WithArguments(call{base: base, key: key}).Should(beAnsweredBy(m.name))
	}
	return m
}
