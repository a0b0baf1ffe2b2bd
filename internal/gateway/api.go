package gateway

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/cors"
	"catnap.dev/catnap/internal/operator/observed"
	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/vllm"
)

// describe sets what the gateway answers in place of an engine.
func (r *Route) describe(model *v1alpha1.ModelDeployment) {
	api, spec := model.Status.API, &model.Spec
	r.Card = observed.CardOf(api)
	if api != nil {
		r.CORS = (*cors.Policy)(api.CORS)
		// A new spec may have the route that the last one lacked.
		if model.Status.ObservedGeneration == model.Generation && api.Revision == model.Status.Revision {
			r.OptionalRoutes = api.Routes
		}
	}
	if model.IsRolledBack() {
		return
	}
	if api == nil {
		r.CORS = vllm.CORSOf(slices.Concat(spec.Command, []string{spec.Model}, spec.Args))
	}
	for _, adapter := range spec.Adapters {
		// Only a pod knows the value of a variable.
		if !strings.Contains(adapter.Path, "$") {
			if r.AdapterPaths == nil {
				r.AdapterPaths = map[string]string{}
			}
			r.AdapterPaths[adapter.Name] = adapter.Path
		}
	}
}

func (r *Route) entries(names []string) []proxy.ListedModel {
	return proxy.Listing{Bases: r.Bases, Card: r.Card, AdapterPaths: r.AdapterPaths, Created: r.Created}.Entries(names)
}

// refuseStart refuses a request for a route that the pod which it would start does not have.
func (m *model) refuseStart(asked vllm.Route) *proxy.Error {
	if route := m.route.Load(); len(route.Pods) == 0 && route.Refusal == nil && asked.IsMissingFrom(route.OptionalRoutes) {
		return proxy.RouteOff(asked)
	}
	return nil
}

// corsFor returns the policy for a request whose model is not known: the widest in the namespace.
func (n *namespace) corsFor(r *http.Request) (widest *cors.Policy) {
	if cors.HasOrigin(r) {
		for _, m := range n.byUID {
			widest = cors.Wider(widest, m.route.Load().CORS, r)
		}
	}
	return widest
}

// refuseOrigin refuses a page that the model's own answer to the preflight would have stopped.
func (n *namespace) refuseOrigin(r *http.Request, m *model) *proxy.Error {
	if !cors.IsCrossOrigin(r) || m.route.Load().CORS.AllowsOrigin(r) || n.corsFor(r) == nil {
		return nil
	}
	return proxy.OriginNotAllowed(r.Header.Get("Origin"))
}

// list answers with the models that the caller may use.
func (n *namespace) list(x *proxy.Exchange, r *http.Request) *proxy.Error {
	if name := x.Route.ID; name != "" {
		m := n.byName[name]
		if m == nil {
			return proxy.ModelNotFound(name)
		}
		if err := authorize(x, r, m); err != nil {
			return err
		}
		return x.WriteModels(m.route.Load().entries([]string{name}))
	}
	var listed []proxy.ListedModel
	var refusal *proxy.Error
	pageCanRead := n.corsFor(r) != nil
	for _, m := range n.byUID {
		route := m.route.Load()
		if pageCanRead && !route.CORS.AllowsOrigin(r) {
			continue
		}
		if _, err := proxy.Authorize(route.APIKeys, r.Header); err != nil {
			refusal = moreTelling(refusal, err)
		} else {
			listed = append(listed, route.entries(route.Owned)...)
		}
	}
	if len(listed) == 0 && refusal != nil {
		return refusal
	}
	slices.SortFunc(listed, func(a, b proxy.ListedModel) int { return cmp.Compare(a.ID, b.ID) })
	return x.WriteModels(listed)
}

// moreTelling picks one of two refusals, whatever their order; a may be nil. A 503 goes before a 401, since the
// caller's key may be among those that cannot be checked. A message that adds a cause goes before one that does not.
func moreTelling(a, b *proxy.Error) *proxy.Error {
	if a != nil && cmp.Or(cmp.Compare(a.Status, b.Status), cmp.Compare(a.Message, b.Message)) > 0 {
		return a
	}
	return b
}
