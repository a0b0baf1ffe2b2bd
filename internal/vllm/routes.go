package vllm

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// RouteKind says how a route is treated.
type RouteKind uint8

// The kinds of route. Anything that is not listed is Unknown and never forwarded: vLLM's
// development routes need no key, and each release adds more.
const (
	Unknown RouteKind = iota
	// Inference runs the model, so it wakes it and counts as demand.
	Inference
	// Socket is a WebSocket that runs the model for as long as it is open.
	Socket
	// Stored is about a response that one replica keeps.
	Stored
	// FrontEnd is answered by vLLM's front end, even while the engine sleeps. It wakes nothing. At zero it starts a pod,
	// or a client that counts tokens first would never get further.
	FrontEnd
	// Telemetry is like FrontEnd, but describes one pod and needs no key.
	Telemetry
	// Health is answered by Catnap, and needs no key.
	Health
	// Models is answered with the model's cards.
	Models
	// Withheld would let a caller past Catnap to the engine.
	Withheld
	// Unsupported needs state that one replica keeps, and that Catnap cannot find again.
	Unsupported
)

// Body says what a route's request holds.
type Body uint8

// The kinds of body. A request with NoBody names its model in the query.
const (
	NoBody Body = iota
	JSON
	Form
)

// The routes that other code names.
const (
	PathHealth  = "/health"
	PathMetrics = "/metrics"
	PathModels  = "/v1/models"
	PathVersion = "/version"
	// PathMessages is the Anthropic-style route, whose streams name their events.
	PathMessages = "/v1/messages"
)

// Route is a row of the table of routes, or a request's match in it.
type Route struct {
	// Method is empty where every method is refused.
	Method string
	// Pattern has at most one parameter: {id} is one segment, and {id...} is the rest of the path.
	// Unlike Path and ID, it holds none of a caller's text.
	Pattern string
	// Path is what is forwarded: Pattern, with ID escaped in the place of its parameter.
	Path, ID string
	Kind     RouteKind
	Body     Body
	// StreamsBytes means that a streamed answer may be raw media, which an SSE comment would corrupt.
	StreamsBytes bool
	// Needs says what an engine needs to have the route. It is empty if every engine has it.
	Needs string
	// Reason says why a route is Withheld or Unsupported.
	Reason string
}

// exactRoutes holds the routes that have no parameter, by path. openRoutes holds the others.
var exactRoutes, openRoutes = func() (map[string][]Route, []Route) {
	exact, open := map[string][]Route{}, []Route(nil)
	for _, route := range routes {
		if strings.Contains(route.Pattern, "{") {
			open = append(open, route)
		} else {
			exact[route.Pattern] = append(exact[route.Pattern], route)
		}
	}
	return exact, open
}()

// RoutesAt returns the routes of a decoded path, one for each method. The caller must not change them.
func RoutesAt(path string) []Route {
	if found := exactRoutes[path]; found != nil {
		return found
	}
	var found []Route
	for _, route := range openRoutes {
		before, after, takesRest := route.cutPattern()
		id, hasPrefix := strings.CutPrefix(path, before)
		id, hasSuffix := strings.CutSuffix(id, after)
		if hasPrefix && hasSuffix && strings.Trim(id, ".") != "" && (takesRest || !strings.Contains(id, "/")) {
			found = append(found, route.WithID(id))
		}
	}
	return found
}

// LookupRoute matches a method and a decoded path exactly. Callers forward Route.Path, never what they were
// sent, so no spelling of a path can mean one thing here and another to vLLM.
func LookupRoute(method, path string) Route {
	found := RoutesAt(path)
	if i := slices.IndexFunc(found, func(r Route) bool { return r.takes(method) }); i >= 0 {
		return found[i]
	}
	return Route{}
}

func (r Route) takes(method string) bool {
	// Probes use HEAD.
	return r.Method == method || r.Method == "" || method == http.MethodHead && r.Method == http.MethodGet && (r.IsOpen() || r.Kind == Models)
}

// WithID returns the route with another value of its parameter, which it must have.
func (r Route) WithID(id string) Route {
	before, after, _ := r.cutPattern()
	r.ID, r.Path = id, before+url.PathEscape(id)+after
	return r
}

func (r Route) cutPattern() (before, after string, takesRest bool) {
	before, rest, _ := strings.Cut(r.Pattern, "{")
	parameter, after, _ := strings.Cut(rest, "}")
	return before, after, strings.HasSuffix(parameter, "...")
}

// IsOpen reports whether the route needs no key.
func (r Route) IsOpen() bool { return r.Kind == Health || r.Kind == Telemetry }

// TakesForm reports whether the body is a multipart form.
func (r Route) TakesForm() bool { return r.Body == Form }
