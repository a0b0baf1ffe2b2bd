package gateway

import (
	"cmp"
	"net/http"
	"strings"

	"catnap.dev/catnap/internal/apikey"
	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/tracing"
	"catnap.dev/catnap/internal/vllm"
)

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if g.stopping.Load() {
		// This makes callers drop their idle connections before the shutdown closes them mid-request.
		w.Header().Set("Connection", "close")
	}
	apikey.MoveToBearer(r.Header)
	x, span := g.reader.Begin(w, r), g.Tracer.Begin(r)
	defer x.Close()
	if proxy.IsCall(r) && (g.AccessLog != nil || span != nil) {
		x.CountsTokens = true
		// This is deferred, because Forward panics to cut a broken answer.
		defer g.record(x, span)
	}
	if m, viaService := r.Context().Value(modelKey{}).(*model); viaService {
		m.ended.refuse(x, r, g.serveModel(x, w, r, m))
	} else {
		g.catalog.unrouted.refuse(x, r, g.serveNamespace(x, r))
	}
}

// record ends a request's span, and writes its line in the access log.
func (g *gateway) record(x *proxy.Exchange, span *tracing.Span) {
	summary := x.Summary()
	if traceID := span.End(summary); g.AccessLog != nil {
		g.AccessLog.Add(summary, traceID)
	}
}

// authorize checks the caller's key. It gives the exchange the model's CORS, and labels it with the model and the key's name.
func authorize(x *proxy.Exchange, r *http.Request, m *model) (err *proxy.Error) {
	route := m.route.Load()
	x.ApplyCORS(route.CORS)
	x.Labels.Namespace, x.Labels.Model, _ = strings.Cut(m.key, "/")
	x.Labels.Key, err = proxy.Authorize(route.APIKeys, r.Header)
	return err
}

// serveNamespace answers /NAMESPACE/ROUTE. It returns the error for a request that leads to no model.
func (g *gateway) serveNamespace(x *proxy.Exchange, r *http.Request) *proxy.Error {
	if vllm.LookupRoute(r.Method, r.URL.Path).Kind == vllm.Health {
		return nil
	}
	name, path, found := cutNamespace(r.URL.Path)
	namespace := g.catalog.namespace(name)
	// A path that is a route by itself lacks its namespace, unless a namespace has that name.
	if !found || namespace == emptyNamespace && vllm.RoutesAt(r.URL.Path) != nil {
		return proxy.RouteNotFound(r.URL.Path, "The gateway's URLs begin with the model's namespace, as in /default/v1/chat/completions.")
	}
	if x.ApplyCORS(namespace.corsFor(r)) {
		return nil
	}
	if err := x.MatchRoute(path); err != nil {
		return err
	}
	switch x.Route.Kind {
	case vllm.Health:
		return nil
	case vllm.Telemetry:
		return proxy.RouteNotFound(r.URL.Path, "It describes one pod, so ask the model's own Service.")
	case vllm.Models:
		return namespace.list(x, r)
	default:
	}
	if err := namespace.receive(x, r); err != nil {
		return err
	}
	// The namespace is looked up again, since the routes may have changed while a large body arrived.
	m, err := g.catalog.namespace(name).modelFor(x)
	if err != nil {
		return err
	}
	if err := cmp.Or(authorize(x, r, m), namespace.refuseOrigin(r, m)); err != nil {
		m.ended.refuse(x, r, err)
		return nil
	}
	g.catalog.deliver(x, r, m)
	return nil
}

// cutNamespace splits /NAMESPACE/ROUTE into NAMESPACE and /ROUTE.
func cutNamespace(path string) (namespace, route string, found bool) {
	namespace, route, found = strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return namespace, "/" + route, found
}

// serveModel answers a request that came through a model's own Service, as the model's pod would.
func (g *gateway) serveModel(x *proxy.Exchange, w http.ResponseWriter, r *http.Request, m *model) *proxy.Error {
	// The connection is closed, or the caller would keep using it once the Service points at a pod or a new model.
	w.Header().Set("Connection", "close")
	current := m.route.Load()
	if x.ApplyCORS(current.CORS) {
		return nil
	}
	if err := x.MatchRoute(r.URL.Path); err != nil {
		return err
	}
	switch x.Route.Kind {
	case vllm.Health:
		return cmp.Or(current.Refusal, current.Failure)
	case vllm.Telemetry:
		return proxy.Unavailable(current.Awaiting)
	default:
	}
	if err := authorize(x, r, m); err != nil {
		return err
	}
	if x.Route.Kind == vllm.Models {
		return x.WriteModels(current.entries(current.Names))
	}
	if err := x.Receive(m.key); err != nil {
		return err
	}
	g.catalog.deliver(x, r, m)
	return nil
}
