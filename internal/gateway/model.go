package gateway

import (
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/vllm"
)

const (
	podIdleTimeout = 90 * time.Second
	// retryInterval is how soon a held request is offered again to the pods that did not take it.
	retryInterval = 250 * time.Millisecond
	// avoidFor is how long a pod that could not be dialled is tried last. Kubernetes calls such a
	// pod ready until its probe fails or its node's lease runs out.
	avoidFor = 2 * time.Second
	// refusalLife is how long a refused request counts as demand. Its caller is told to retry well within that.
	refusalLife = time.Minute
)

// model is the gateway's state for one model: its route, its pods and its held requests.
type model struct {
	// key is "namespace/name".
	key      string
	reporter reporter
	route    atomic.Pointer[Route]
	ended    outcomeCounter

	mu       sync.Mutex
	backends []*backend
	held     int
	released int
	// changed is closed and replaced whenever held requests should call advance again.
	changed      chan struct{}
	retryPending bool
	// refusal runs for refusalLife after a request was refused because the model is failing, and is nil otherwise.
	refusal *time.Timer
}

type backend struct {
	// name is the pod's, and tag is its vllm.PodTag.
	name, tag  string
	upstream   *proxy.Upstream
	isReady    bool
	inTraffic  bool
	busy       int
	avoidUntil time.Time
}

func newModel(key string, reporter reporter) *model {
	return &model{key: key, reporter: reporter, changed: make(chan struct{})}
}

func (m *model) update(route Route) {
	if reflect.DeepEqual(m.route.Load(), &route) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	backends := make([]*backend, len(route.Pods)+len(route.Unready))
	for i, pod := range slices.Concat(route.Pods, route.Unready) {
		isPod := func(b *backend) bool { return b.upstream.Address() == pod.Address && b.upstream.PodUID == pod.UID }
		if known := slices.IndexFunc(m.backends, isPod); known >= 0 {
			backends[i] = m.backends[known]
		} else {
			backends[i] = &backend{name: pod.Name, tag: vllm.PodTag(pod.UID), upstream: proxy.NewUpstream("the model's pod", "tcp", pod.Address, podIdleTimeout)}
			backends[i].upstream.PodUID = pod.UID
		}
		backends[i].isReady, backends[i].inTraffic = i < len(route.Pods), pod.InTraffic
	}
	m.backends = backends
	m.route.Store(&route)
	m.broadcast()
}

// remove marks the model as deleted, so that its held requests look for another.
func (m *model) remove() {
	route := *m.route.Load()
	route.Refusal = proxy.ModelNotFound(route.Names[0])
	m.update(route)
}

func (m *model) broadcast() {
	close(m.changed)
	m.changed = make(chan struct{})
}

// nextStep is what a request should do: use a backend, give up, or wait for a change.
type nextStep struct {
	backend *backend
	// delay is how long a request that was held waits before it is sent.
	delay   time.Duration
	refusal *proxy.Error
	changed <-chan struct{}
}

// advance returns a request's next step. If the step has changed set, the request counts as held until
// it calls advance again or abandon. If the step has a backend, the request must call finish afterwards.
func (m *model) advance(kind vllm.RouteKind, wasHeld bool, tried []*backend) nextStep {
	m.mu.Lock()
	defer m.mu.Unlock()
	route := m.route.Load()
	var step nextStep
	if step.refusal = route.refusalFor(kind); step.refusal == nil {
		step.backend = leastBusy(m.backends, tried)
	}
	switch {
	case step.refusal != nil:
	case step.backend != nil:
		step.backend.busy++
		if wasHeld {
			step.delay = proxy.ReleaseDelay(m.released)
			m.released++
		}
	case route.Failure != nil:
		step.refusal = route.Failure
		m.noteRefusal()
	case !wasHeld && m.held >= route.MaxHeld:
		step.refusal = proxy.TooManyHeld(route.MaxHeld)
	default:
		step.changed = m.changed
		if len(tried) > 0 {
			m.retrySoon()
		}
	}
	if isHeld := step.changed != nil; isHeld && !wasHeld {
		m.countHeld(+1)
	} else if wasHeld && !isHeld {
		m.countHeld(-1)
	}
	return step
}

func (m *model) hasPod(tag string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(m.backends, func(b *backend) bool { return b.tag == tag })
}

// take returns the pod with a tag, or nil. The request must call finish afterwards.
func (m *model) take(tag string) *backend {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, b := range m.backends {
		if b.tag == tag {
			b.busy++
			return b
		}
	}
	return nil
}

func (m *model) abandon() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.countHeld(-1)
}

// finish ends an attempt. It reports whether a pod that could not be reached was not known for that lately.
func (m *model) finish(b *backend, unreachable bool) (isNews bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if b.busy--; unreachable {
		isNews, b.avoidUntil = time.Now().After(b.avoidUntil), time.Now().Add(avoidFor)
	}
	return isNews
}

func (m *model) countHeld(change int) {
	if m.held += change; m.held == 0 {
		m.released = 0
	}
	// The first held request is reported at once, because it is what makes the operator start a pod.
	if m.held == 1 && change > 0 {
		m.reporter.StateChanged()
	} else {
		m.reporter.LoadChanged()
	}
}

func (m *model) heldCount() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.held
}

// noteRefusal tells the operator that a failing model is wanted. In a pool, its next start would otherwise
// be put off for as long as a neighbour has traffic.
func (m *model) noteRefusal() {
	if m.refusal != nil {
		m.refusal.Reset(refusalLife)
		return
	}
	m.reporter.LoadChanged()
	m.refusal = time.AfterFunc(refusalLife, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.refusal = nil
		m.reporter.LoadChanged()
	})
}

func (m *model) refusedLately() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.refusal == nil {
		return 0
	}
	return 1
}

func (m *model) retrySoon() {
	if m.retryPending {
		return
	}
	m.retryPending = true
	time.AfterFunc(retryInterval, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.retryPending = false
		m.broadcast()
	})
}

// leastBusy returns the untried, ready pod in traffic with the fewest requests. If there is none, it returns
// the first other pod however busy it is, so that every gateway wakes the same sleeping replica.
func leastBusy(backends, tried []*backend) *backend {
	var best *backend
	var bestRank int
	for _, b := range backends {
		if !b.isReady || slices.Contains(tried, b) {
			continue
		}
		rank := 0
		if !b.avoidUntil.IsZero() && time.Now().Before(b.avoidUntil) {
			rank = 2
		} else if !b.inTraffic {
			rank = 1
		}
		if best == nil || rank < bestRank || rank == 0 && b.busy < best.busy {
			best, bestRank = b, rank
		}
	}
	return best
}
