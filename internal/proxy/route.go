package proxy

import (
	"cmp"
	"net/http"
	"strings"

	"catnap.dev/catnap/internal/vllm"
)

// MatchRoute sets the exchange's Route, if the table of routes has the request and does not refuse it.
func (x *Exchange) MatchRoute(path string) *Error {
	route := vllm.LookupRoute(x.r.Method, path)
	switch route.Kind {
	case vllm.Unknown:
		return x.noRoute(path)
	case vllm.Withheld:
		return newError(http.StatusNotFound, codeNoRoute, 0, "Catnap does not serve %s: %s.", route.Pattern, route.Reason)
	case vllm.Unsupported:
		return newError(http.StatusNotImplemented, "not_supported", 0, "%s %s is not supported: %s.", x.r.Method, route.Pattern, route.Reason)
	default:
		x.Route = route
		return x.checkHandshake()
	}
}

const codeNoRoute, codeRedirect = "route_not_found", "trailing_slash"

// RouteOff refuses a route that the model would not have on plain vLLM.
func RouteOff(route vllm.Route) *Error {
	return newError(route.StatusWhenOff(), "route_off", 0, "This model does not serve %s, which needs %s.", route.Pattern, route.Needs)
}

// noRoute refuses a path that is not in the table, or is there for other methods.
func (x *Exchange) noRoute(path string) *Error {
	others := vllm.RoutesAt(path)
	if strings.HasPrefix(path, "/v1/v1/") {
		return RouteNotFound(path, "This client adds /v1 itself, so leave that out of its base URL.")
	}
	if bare := vllm.LookupRoute(x.r.Method, strings.TrimSuffix(path, "/")); bare.Kind != vllm.Unknown && others == nil {
		return x.redirect(bare)
	}
	if others == nil {
		return RouteNotFound(path, "Catnap forwards only the routes of vLLM and vLLM-Omni that it knows.")
	}
	methods := make([]string, len(others))
	for i, other := range others {
		methods[i] = other.Method
	}
	x.w.Header().Set("Allow", strings.Join(methods, ", "))
	return newError(http.StatusMethodNotAllowed, "method_not_allowed", 0, "%s takes %s.", others[0].Pattern, strings.Join(methods, " or "))
}

// redirect answers a route's path with a trailing slash, as vLLM does. The location is relative, since
// the caller's URL may have a prefix that an ingress has removed.
func (x *Exchange) redirect(route vllm.Route) *Error {
	location := ".." + route.Path[strings.LastIndexByte(route.Path, '/'):]
	if query := x.r.URL.RawQuery; query != "" {
		location += "?" + query
	}
	x.w.Header().Set("Location", location)
	return newError(http.StatusTemporaryRedirect, codeRedirect, 0, "%s has no trailing slash.", route.Pattern)
}

func (x *Exchange) readFields() *Error {
	if x.Route.Body == vllm.NoBody {
		x.Fields = vllm.Fields{Model: x.r.URL.Query().Get("model")}
		return x.findHome()
	}
	var err error
	if x.Fields, err = vllm.ReadFields(x.Route, x.r.Header.Get("Content-Type"), *x.body); err != nil {
		return cmp.Or(x.refuseCompressed(), InvalidRequest(err.Error()))
	}
	x.Fields.Stream = x.Fields.Stream && !x.Route.StreamsBytes
	return x.findHome()
}
