package vllm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Card is what an engine says of its base model, under any of its names.
type Card struct {
	Root        string `json:"root"`
	OwnedBy     string `json:"owned_by"`
	MaxModelLen int64  `json:"max_model_len"`
}

// Card asks the engine for its base model's card.
func (c *Client) Card(ctx context.Context) (Card, error) {
	var reply struct{ Data []Card }
	if err := c.callJSON(ctx, http.MethodGet, PathModels, nil, &reply); err != nil {
		return Card{}, err
	}
	if len(reply.Data) == 0 {
		return Card{}, errors.New("the engine lists no model")
	}
	return reply.Data[0], nil
}

// OptionalRoutes returns those of the routes with Needs that the engine has, and does not owe to Catnap.
// It asks with OPTIONS, which gets 405 from a route and 404 otherwise, and runs nothing.
func (c *Client) OptionalRoutes(ctx context.Context, launch Launch, version string) ([]string, error) {
	var patterns []string
	exists := map[string]bool{}
	for _, route := range routes {
		if route.Needs == "" || launch.Hides(route, version) {
			continue
		}
		witnesses := route.witnesses()
		for _, path := range witnesses {
			if _, isKnown := exists[path]; isKnown {
				continue
			}
			_, err := c.call(ctx, http.MethodOptions, path, nil)
			reply, answered := errors.AsType[*ReplyError](err)
			if err != nil && !answered {
				return nil, fmt.Errorf("asking for a route: %w", err)
			}
			exists[path] = !answered || reply.Status != http.StatusNotFound
		}
		if slices.ContainsFunc(witnesses, func(path string) bool { return exists[path] }) {
			patterns = append(patterns, route.Pattern)
		}
	}
	return patterns, nil
}

// witnesses returns the paths of which an engine has one, if it has the route. A WebSocket cannot
// be asked for, and each question is a line in the engine's log.
func (r Route) witnesses() []string {
	const omni = "/v1/audio/speech"
	switch r.Needs {
	case needsOmni:
		return []string{omni}
	case needsRealtime:
		return []string{"/v1/audio/transcriptions", omni}
	}
	return []string{r.Pattern}
}

// Hides reports whether a route is one that only development mode would turn on. The version may be unknown.
func (l Launch) Hides(route Route, version string) bool {
	if l.frontEnd.hasScaleOut || !strings.Contains(route.Needs, needsScaleOut) {
		return false
	}
	n, known := release(version)
	return !known || n >= gatesScaleOut
}

// IsMissingFrom reports whether an engine lacks the route, given its OptionalRoutes. With none, they are unknown.
func (r Route) IsMissingFrom(optional []string) bool {
	return r.Needs != "" && len(optional) > 0 && !slices.Contains(optional, r.Pattern)
}

// StatusWhenOff returns what plain vLLM answers where it lacks the route.
func (r Route) StatusWhenOff() int {
	if r.Needs == needsScaleOut {
		return http.StatusForbidden
	}
	return http.StatusNotFound
}
