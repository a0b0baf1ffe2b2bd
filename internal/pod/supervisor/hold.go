package supervisor

import (
	"errors"
	"net/http"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/proxy"
)

// hold waits until it can receive from ready, and returns false if the request has ended meanwhile. It judges
// the request afresh by each change of the settings, so that the request ends as a new one would.
func (s *supervisor) hold(x *proxy.Exchange, r *http.Request, ready <-chan struct{}, cause proxy.HoldCause, awaited func() string) bool {
	for isReady := false; ; {
		changed := s.settings.changed()
		settings := s.settings.get()
		if refusal := s.judge(x, r, settings); refusal != nil {
			x.Fail(refusal)
			return false
		}
		if isReady {
			return true
		}
		cause.Outdated = changed
		switch err := x.Hold(ready, proxy.HoldOptions{Timeout: settings.HoldTimeout, KeepAlive: settings.KeepAliveInterval}, cause); {
		case err == nil:
			isReady = true
		case errors.Is(err, proxy.ErrOutdated):
			cause = proxy.HoldCause{Period: cause.Period}
		case errors.Is(err, proxy.ErrHoldTimeout):
			x.Fail(proxy.HoldTimeout(settings.HoldTimeout, awaited()))
			return false
		default:
			return false
		}
	}
}

// judge checks a request that has been read against the settings, and says how its answer may be paused.
func (s *supervisor) judge(x *proxy.Exchange, r *http.Request, settings *control.Settings) (refusal *proxy.Error) {
	if x.Labels.Key, refusal = proxy.Authorize(settings.Keys(), r.Header); refusal != nil {
		return refusal
	}
	if x.Pausable && x.Fields.Stream {
		x.KeepAlive = settings.KeepAliveInterval
	}
	// The engine that the request has waited for may lack its route.
	if s.lacks(x.Route) {
		return proxy.RouteOff(x.Route)
	}
	if settings.StayAsleep {
		return proxy.KeptAsleep()
	}
	_, refusal = s.lookUp(s.state(), x.Fields.Model)
	return refusal
}
