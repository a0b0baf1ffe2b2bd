package supervisor

import (
	"context"
	"net/http"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/instrument"
	"catnap.dev/catnap/internal/pod/engine"
	"catnap.dev/catnap/internal/pod/gate"
	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/tracing"
	"catnap.dev/catnap/internal/vllm"
)

// account is the only one in the budget of request bytes, since a pod serves one model.
const account = "model"

// ServeHTTP answers the serving port, as a plain vLLM would.
func (s *supervisor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.isStopping() {
		// Callers must be off their connections before the server closes them.
		w.Header().Set("Connection", "close")
	}
	x := s.reader.Begin(w, r)
	defer x.Close()
	if proxy.IsCall(r) {
		x.Labels, x.CountsTokens = s.Labels, true
		// An answer is cut by panicking.
		defer s.record(x, r, s.Tracer.Begin(r))
	}
	if err := s.serve(x, r); err != nil {
		x.Fail(err)
	}
}

// record counts a request, ends its span, and writes its line in the access log unless a gateway does.
func (s *supervisor) record(x *proxy.Exchange, r *http.Request, span *tracing.Span) {
	if x.WasPassedOn() {
		span.End(x.Summary())
		return
	}
	settings := s.settings.get()
	if ending := x.Ending(); ending.CountsAtPod(r) {
		s.traffic.countEnding(ending.Outcome)
	}
	s.traffic.countUsage(x.Labels.Key, x.Usage(), settings.Keys())
	s.control.LoadChanged()
	if logs := settings.AccessLog && !x.LoggedByGateway(); logs || span != nil {
		summary := x.Summary()
		if traceID := span.End(summary); logs {
			s.accessLog.Add(summary, traceID)
		}
	}
}

func (s *supervisor) serve(x *proxy.Exchange, r *http.Request) *proxy.Error {
	if x.ApplyCORS(s.Launch.CORS()) {
		return nil
	}
	if err := x.MatchRoute(r.URL.Path); err != nil {
		return err
	}
	switch x.Route.Kind {
	case vllm.Health:
		return s.health()
	case vllm.Telemetry:
		return s.forwardToFrontEnd(x)
	default:
	}
	before := s.settings.get()
	if err := s.authorize(x, r); err != nil {
		return err
	}
	if x.Route.Kind == vllm.Models {
		return s.listModels(x)
	}
	if s.lacks(x.Route) {
		return proxy.RouteOff(x.Route)
	}
	if err := x.Receive(account); err != nil {
		return err
	}
	// The keys may have changed while the body arrived.
	if s.settings.get() != before {
		if err := s.authorize(x, r); err != nil {
			return err
		}
	}
	if !x.HasHome() || !s.serveStored(x) {
		s.answer(r, x)
	}
	return nil
}

func (s *supervisor) answer(r *http.Request, x *proxy.Exchange) {
	isLoaded, refusal := s.lookUp(s.state(), x.Fields.Model)
	if refusal != nil {
		x.Fail(refusal)
		return
	}
	x.Labels.ServedName = x.Fields.Model
	if x.Route.Kind == vllm.FrontEnd && s.answerWithoutWake(x, isLoaded) {
		return
	}
	if err := x.ChargeTo(account); err != nil {
		x.Fail(err)
		return
	}
	if r.Header[instrument.HeaderOwnRequest] == nil {
		s.instruments.otherRequests.Add(1)
	}
	if settings := s.settings.get(); settings.PauseIn != "" {
		x.Pausable = s.Launch.SurvivesPause(x.Route, x.Fields, x.Body())
		if x.Fields.Stream {
			x.KeepAlive = settings.KeepAliveInterval
		}
	}
	if x.Route.Kind == vllm.Socket {
		x.WatchSocket = func(ctx context.Context) error { return s.watchKey(ctx, r.Header) }
	}
	for done := false; !done; {
		done = s.passGate(x, r)
	}
}

// answerWithoutWake reports whether it has answered. If not, the request must wait for a start that
// is under way, or for the adapter that an engine which is awake has yet to load.
func (s *supervisor) answerWithoutWake(x *proxy.Exchange, isLoaded bool) bool {
	if current := s.serving(); current != nil && isLoaded && x.Forward(current.engine.Upstream) == nil {
		return true
	}
	// A held request would start or wake the engine, which may evict a neighbour.
	switch state := s.Report().State; {
	case state == control.Unloaded:
		x.Fail(proxy.Unavailable("it was stopped to make room on a shared GPU, and only an inference request starts it"))
	case !isLoaded && (state == control.Sleeping || state == control.Draining):
		x.Fail(proxy.Unavailable("it loads that adapter at its next wake, and only an inference request wakes it"))
	default:
		return false
	}
	return true
}

// passGate takes a request through the gate to the engine. It returns false if that engine turned
// out to be gone, so that the request can wait for the next.
func (s *supervisor) passGate(x *proxy.Exchange, r *http.Request) bool {
	settings, period := s.settings.get(), s.loop.timeline.Current()
	t := s.gate.Enter(gate.Request{Pausable: x.Pausable, FromGateway: x.FromGateway() && !x.HasHome()}, settings.MaxHeld)
	var inBackground *background
	defer func() {
		if inBackground != nil {
			inBackground.isAnswered.Store(true)
		} else {
			s.gate.Leave(t, r.Context().Err() != nil || x.Route.Kind == vllm.Socket)
		}
	}()
	if t.Decided != nil && !s.hold(x, r, t.Decided, proxy.HoldCause{Period: period, Since: t.HeldAt}, s.explain) {
		return true
	}
	if t.Refusal != nil {
		x.Fail(t.Refusal)
		return true
	}
	x.Delay(t.Delay)
	if !s.awaitAdapter(x, r, t.Target) {
		return true
	}
	if t.Target.Ctx.Err() != nil {
		return false
	}
	if err := s.nameResponse(x, t.Target); err != nil {
		x.Fail(err)
		return true
	}
	if wait, held := x.TakeWait(); held {
		s.traffic.countWait(min(wait, s.settings.get().HoldTimeout))
	}
	x.OnSent = func() {
		if s.gate.NoteSent(t); x.Fields.Background && x.ResponseID != "" && inBackground == nil {
			inBackground = s.takeOver(x, t)
		}
	}
	err := x.Forward(t.Target.Upstream)
	switch {
	case err == nil:
		if x.Ending().Outcome == control.Answered {
			s.answers.Add(1)
		}
	case proxy.PeerIsGone(err) || t.Target.Ctx.Err() != nil:
		t.Target.GiveUp(engine.ErrUnreachable)
		return false
	default:
		s.log.Error(err, "The engine cannot be reached")
		x.Fail(proxy.Unavailable("it cannot be reached: " + proxy.PlainCause(err).Error()).Decline())
	}
	return true
}

func (s *supervisor) authorize(x *proxy.Exchange, r *http.Request) (err *proxy.Error) {
	x.Labels.Key, err = proxy.Authorize(s.settings.get().Keys(), r.Header)
	return err
}

func (s *supervisor) health() *proxy.Error {
	// A stopping pod stays healthy, or a liveness probe on this route would cut its streams.
	if !s.state().Ready() {
		return s.unavailable()
	}
	return nil
}

// forwardToFrontEnd forwards a route that vLLM's front end answers without the engine, so it wakes nothing.
func (s *supervisor) forwardToFrontEnd(x *proxy.Exchange) *proxy.Error {
	if current := s.serving(); current == nil || x.Forward(current.engine.Upstream) != nil {
		return s.unavailable()
	}
	return nil
}

func (s *supervisor) unavailable() *proxy.Error {
	return proxy.Unavailable(s.explain())
}

func (s *supervisor) explain() string { return s.Report().Explain() }
