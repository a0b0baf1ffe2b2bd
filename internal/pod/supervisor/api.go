package supervisor

import (
	"cmp"
	"context"
	"os"
	"slices"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/pod/engine"
	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/vllm"
)

// learnAPI asks a new engine what it offers callers. What it does not say stays as it was.
func (e *executor) learnAPI(ctx context.Context) {
	api := *e.api.Load()
	if card, err := e.engine.Client.Card(ctx); err != nil {
		e.log.Error(err, "The model's card is unknown")
	} else {
		card.Root = engine.Publishable(card.Root)
		api.Card = control.Card(card)
	}
	// Every engine of a pod has the same routes.
	if api.Routes == nil {
		var err error
		if api.Routes, err = e.engine.Client.OptionalRoutes(ctx, e.Launch, e.version); err != nil {
			e.log.Error(err, "The engine's routes are unknown")
		}
	}
	e.api.Store(&api)
}

// lacks reports whether plain vLLM would not have a route, as far as that is known.
func (s *supervisor) lacks(route vllm.Route) bool {
	if optional := s.api.Load().Routes; optional != nil {
		return route.IsMissingFrom(optional)
	}
	return s.Launch.Hides(route, "")
}

func (s *supervisor) listModels(x *proxy.Exchange) *proxy.Error {
	// vLLM has no route for one model.
	if x.Route.ID == "" && s.state().HasAllAdapters() && s.forwardToFrontEnd(x) == nil {
		return nil
	}
	settings, names := s.settings.get(), slices.Clone(s.Launch.Names)
	listing := proxy.Listing{
		Bases: s.Launch.Names, Card: cmp.Or(s.api.Load().Card, settings.Card), AdapterPaths: map[string]string{}, Created: s.Report().Since.Unix(),
	}
	adapters := slices.Clone(s.Launch.Adapters)
	for _, adapter := range settings.Adapters[s.AdaptersOf] {
		adapters = append(adapters, vllm.Adapter(adapter).Expanded(os.LookupEnv))
	}
	for _, adapter := range adapters {
		names, listing.AdapterPaths[adapter.Name] = append(names, adapter.Name), adapter.Path
	}
	return x.WriteModels(listing.Entries(names))
}
