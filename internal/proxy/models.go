package proxy

import (
	"cmp"
	"encoding/json"
	"slices"

	"catnap.dev/catnap/internal/control"
)

// Listing is what /v1/models says of one model and its adapters.
type Listing struct {
	// Bases are the names that are not adapters.
	Bases []string
	Card  control.Card
	// AdapterPaths are by name. One that is unknown is absent.
	AdapterPaths map[string]string
	Created      int64
}

// ListedModel is an entry of GET /v1/models. What is unknown is null.
type ListedModel struct {
	ID      string  `json:"id"`
	Object  string  `json:"object"`
	Created int64   `json:"created"`
	OwnedBy string  `json:"owned_by"`
	Root    *string `json:"root"`
	// Parent is an adapter's base model.
	Parent      *string      `json:"parent"`
	MaxModelLen *int64       `json:"max_model_len"`
	Permission  []permission `json:"permission"`
}

// A permission is the same for all of vLLM's models, and nothing reads it.
type permission struct {
	ID                 string  `json:"id"`
	Object             string  `json:"object"`
	Created            int64   `json:"created"`
	AllowCreateEngine  bool    `json:"allow_create_engine"`
	AllowSampling      bool    `json:"allow_sampling"`
	AllowLogprobs      bool    `json:"allow_logprobs"`
	AllowSearchIndices bool    `json:"allow_search_indices"`
	AllowView          bool    `json:"allow_view"`
	AllowFineTuning    bool    `json:"allow_fine_tuning"`
	Organization       string  `json:"organization"`
	Group              *string `json:"group"`
	IsBlocking         bool    `json:"is_blocking"`
}

// Entries returns the entry that the engine would give for each name.
func (l Listing) Entries(names []string) []ListedModel {
	models := make([]ListedModel, len(names))
	for i, name := range names {
		models[i] = ListedModel{ID: name, Object: "model", Created: l.Created, OwnedBy: cmp.Or(l.Card.OwnedBy, "vllm"), Permission: []permission{{
			ID: "modelperm-" + name, Object: "model_permission", Created: l.Created,
			AllowSampling: true, AllowLogprobs: true, AllowView: true, Organization: "*",
		}}}
		if slices.Contains(l.Bases, name) {
			models[i].Root, models[i].MaxModelLen = orNull(l.Card.Root), orNull(l.Card.MaxModelLen)
		} else {
			models[i].Root, models[i].Parent = orNull(l.AdapterPaths[name]), &l.Bases[0]
		}
	}
	return models
}

func orNull[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

// WriteModels answers a route of the kind Models with all of the entries, or with the one that it names.
func (x *Exchange) WriteModels(models []ListedModel) *Error {
	var answer any = map[string]any{"object": "list", "data": append([]ListedModel{}, models...)}
	if name := x.Route.ID; name != "" {
		i := slices.IndexFunc(models, func(m ListedModel) bool { return m.ID == name })
		if i < 0 {
			return ModelNotFound(name)
		}
		answer = models[i]
	}
	x.w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(x.w).Encode(answer) // The caller may have left.
	return nil
}
