package gateway

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/metrics"
	"catnap.dev/catnap/internal/proxy"
	pt "catnap.dev/catnap/internal/proxy/proxytest"
)

const (
	chatPath = "/v1/chat/completions"
	event    = "data: {}\n\n"
)

// testConfig has an address of its own, because the ports are fixed. Local clusters leave this
// range alone. It has no time limit that a busy machine could reach.
func testConfig() Config {
	limits := proxy.DefaultLimits()
	limits.SendTimeout, limits.StallTimeout = time.Hour, time.Hour
	return Config{
		BindAddress: fmt.Sprintf("127.%d.%d.%d", 250+rand.N(5), rand.N(256), 1+rand.N(254)), Limits: limits,
		Metrics: prometheus.NewPedanticRegistry(), MetricsAccess: metrics.Access{Anonymous: true},
	}
}

// running is a gateway whose Source is the test.
type running struct {
	*Catalog
	t      *testing.T
	config Config
	synced func()
	stop   context.CancelFunc
	// wait returns what Run did.
	wait func() error
}

func launch(t *testing.T, config Config) *running {
	ctx, stop := context.WithCancel(t.Context())
	r := &running{t: t, config: config, stop: stop}
	sourced, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		ended <- Run(ctx, config, func(ctx context.Context, catalog *Catalog, synced func()) error {
			r.Catalog, r.synced = catalog, synced
			close(sourced)
			<-ctx.Done()
			return nil
		}, logr.Discard())
	}()
	select {
	case <-sourced:
	case err := <-ended:
		t.Fatal(err)
	}
	r.wait = sync.OnceValue(func() error { return pt.Await(t, ended) })
	t.Cleanup(func() {
		if err := r.wait(); err != nil {
			t.Error(err)
		}
		if held := r.held(); len(held) > 0 {
			t.Errorf("requests still count as held: %v", held)
		}
	})
	return r
}

// start runs a gateway with these routes in the namespace "team".
func start(t *testing.T, routes ...Route) *running {
	r := launch(t, testConfig())
	r.set(routes...)
	r.synced()
	return r
}

// SetRoutes replaces all the routes of a namespace.
func (r *running) SetRoutes(namespace string, routes []Route) {
	r.ReplaceRoutes(namespace, slices.Collect(maps.Keys(r.namespace(namespace).byUID)), routes)
}

func (r *running) set(routes ...Route) { r.SetRoutes("team", routes) }

func (r *running) address(port int) string {
	return net.JoinHostPort(r.config.BindAddress, strconv.Itoa(port))
}

func (r *running) url(path string) string { return "http://" + r.address(control.ServingPort) + path }

func (r *running) ask(model string, headers ...string) pt.Answer {
	return pt.Await(r.t, r.begin(model, headers...))
}

func (r *running) begin(model string, headers ...string) <-chan pt.Answer {
	return pt.Start(r.t.Context(), r.url("/team"+chatPath), chat(model), headers...)
}

func (r *running) stream(model string) *pt.Conn {
	body := fmt.Sprintf(`{"model":%q,"stream":true}`, model)
	return pt.Dial(r.t, r.address(control.ServingPort)).
		Send(fmt.Sprintf("POST /team%s HTTP/1.1\r\nHost: gateway\r\nContent-Length: %d\r\n\r\n%s", chatPath, len(body), body))
}

// heldFor returns what the operator is told of a model.
func (r *running) heldFor(model string) func() int {
	return func() int { return r.held()["team/"+model] }
}

// busy counts the requests that pods are thought to have.
func (r *running) busy() (sum int) {
	for _, m := range r.namespace("team").byUID {
		m.mu.Lock()
		for _, b := range m.backends {
			sum += b.busy
		}
		m.mu.Unlock()
	}
	return sum
}

func (r *running) readiness() int {
	return pt.Get(r.t.Context(), "http://"+r.address(control.Port)+control.PathReady).Status
}

// deadPod has nothing listening, and no other test can take its port.
func (r *running) deadPod() *pod {
	return &pod{Endpoint: Endpoint{Address: r.address(1), InTraffic: true}}
}

func chat(model string) string { return fmt.Sprintf(`{"model":%q}`, model) }

func routeTo(name string, pods ...*pod) Route {
	names := []string{name}
	route := Route{
		UID: "uid-" + name, Name: name, Names: names, Bases: names, Owned: names,
		HoldOptions: proxy.HoldOptions{Timeout: time.Hour}, MaxHeld: 1024, Awaiting: "it has no ready pod",
	}
	for _, p := range pods {
		route.Pods = append(route.Pods, p.Endpoint)
	}
	return route
}

// A pod stands in for a supervisor.
type pod struct {
	Endpoint
	requests atomic.Int32
}

func startPod(t *testing.T, handler http.HandlerFunc) *pod {
	p := new(pod)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Until the body is read, net/http does not notice a caller leave.
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		p.requests.Add(1)
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	p.Endpoint = Endpoint{Address: server.Listener.Addr().String(), InTraffic: true}
	return p
}

func (p *pod) asleep() *pod {
	p.InTraffic = false
	return p
}

func (p *pod) count() int { return int(p.requests.Load()) }

func says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

func declines(w http.ResponseWriter, _ *http.Request) { proxy.PodStopping().Decline().Write(w) }

// after answers once released is closed.
func after(released <-chan struct{}, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-released:
			next(w, r)
		case <-r.Context().Done():
		}
	}
}

// streams sends one event, and leaves the rest to next.
func streams(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, event)
		w.(http.Flusher).Flush()
		next(w, r)
	}
}

func crashes(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func (r *running) held() map[string]int { return r.count((*model).heldCount) }
