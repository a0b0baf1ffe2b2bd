package proxy

import (
	"net/http"
	"strings"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/vllm"
)

// beginScan looks for a usage in an answer's head, and reports whether its body must be scanned too.
// A body that a middleware has compressed is not unpacked, so its usage stays unknown.
func (x *Exchange) beginScan(resp *http.Response, isStream bool) bool {
	if !x.CountsTokens || resp.StatusCode != http.StatusOK {
		return false
	}
	if !isStream && !strings.HasPrefix(resp.Header.Get("Content-Type"), "application/json") {
		x.usage.Scan([]byte(resp.Header.Get(vllm.UsageHeader)))
		return false
	}
	return resp.Header["Content-Encoding"] == nil
}

// Usage returns what a pod's exchange adds to its key's counts. That is nothing unless the request reached the engine.
func (x *Exchange) Usage() control.Usage {
	if !x.delivered || x.UsageComesLater || x.Route.Kind != vllm.Inference && x.Route.Kind != vllm.Socket {
		return control.Usage{}
	}
	tokens, found := x.usage.Tokens()
	usage := control.Usage{Requests: 1, PromptTokens: tokens.Prompt, CompletionTokens: tokens.Completion}
	// A request that the engine refused has used no tokens.
	if outcome := outcomeOf(x.upstreamStatus); !found && outcome != control.Refused && outcome != control.Overloaded {
		usage.Unknown = 1
	}
	return usage
}
