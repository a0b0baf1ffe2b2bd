package observed

import (
	"slices"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/workload"
	"catnap.dev/catnap/internal/units"
)

// The bounds of a ServedAPI, since a pod's owner can make it report anything.
const (
	maxCardBytes = 1000
	maxItems     = 128
	maxItemBytes = 256
)

// API returns what the model offers its callers, given what its status has said so far. That outlasts
// the pods, until the model wants another revision and has no pod of that one left. It is nil if nothing is known.
func (o *Model) API(stored *v1alpha1.ServedAPI) *v1alpha1.ServedAPI {
	var best *v1alpha1.ServedAPI
	isStoredInUse := stored != nil && stored.Revision == o.Revision
	for _, pod := range o.Pods {
		revision := workload.RevisionOf(pod.Pod)
		isStoredInUse = isStoredInUse || stored != nil && stored.Revision == revision && !pod.Departed
		if report := pod.LastReport(); report != nil && report.API != nil && (revision == o.Revision || !pod.Departed) {
			best = o.betterAPI(best, boundedAPI(revision, report.API))
		}
	}
	if isStoredInUse {
		best = o.betterAPI(best, stored)
	}
	return best
}

// betterAPI prefers an engine's word to that of a pod which has had none, then the wanted revision, and then a.
func (o *Model) betterAPI(a, b *v1alpha1.ServedAPI) *v1alpha1.ServedAPI {
	rank := func(api *v1alpha1.ServedAPI) (rank int) {
		if CardOf(api) != (control.Card{}) || len(api.Routes) > 0 {
			rank += 2
		}
		if api.Revision == o.Revision {
			rank++
		}
		return rank
	}
	if a == nil || rank(b) > rank(a) {
		return b
	}
	return a
}

// CardOf returns the card in a status's API, which may be nil.
func CardOf(api *v1alpha1.ServedAPI) control.Card {
	if api == nil {
		return control.Card{}
	}
	return control.Card{Root: api.Root, OwnedBy: api.OwnedBy, MaxModelLen: api.MaxModelLen}
}

func boundedAPI(revision string, api *control.API) *v1alpha1.ServedAPI {
	bounded := &v1alpha1.ServedAPI{
		Revision: revision, Root: units.Clip(api.Card.Root, maxCardBytes), OwnedBy: units.Clip(api.Card.OwnedBy, maxCardBytes),
		MaxModelLen: max(api.Card.MaxModelLen, 0), Routes: boundedList(api.Routes),
	}
	if c := api.CORS; c != nil {
		bounded.CORS = &v1alpha1.CORS{Origins: boundedList(c.Origins), Methods: boundedList(c.Methods), Headers: boundedList(c.Headers), Credentials: c.Credentials}
	}
	return bounded
}

// boundedList drops an item that is too long, since its beginning would mean something else.
func boundedList(items []string) (kept []string) {
	isTooLong := func(item string) bool { return len(item) > maxItemBytes }
	return append(kept, slices.DeleteFunc(slices.Clone(items[:min(len(items), maxItems)]), isTooLong)...)
}
