package proxy

import (
	"cmp"
	"time"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/vllm"
)

// Labels say whose request it is. They come from Catnap's own records, and never from a caller. What is not known is empty.
type Labels struct {
	Namespace, Model string
	// ServedName is the one of the model's names or adapters that the request asked for.
	ServedName string
	// Key is the name of the caller's API key.
	Key string
	Pod string
}

// Summary is what the access log and a trace say of a request. Its only text from the caller is the ID.
type Summary struct {
	Labels
	ID string
	// Route is empty unless it is one that Catnap forwards.
	Route  string
	Method string
	Stream bool
	Took   time.Duration

	// Status is the one that the caller got, which for a stream says nothing of its end.
	Status  int
	Outcome control.Outcome
	// Code is that of Catnap's own error, if there was one.
	Code string

	// Waits are summed over gateway and pod. Intervals are only those of this process.
	Waits     Waits
	Intervals []Interval
	// Tokens is nil if the answer had no usage.
	Tokens *vllm.Tokens
}

// Summary describes an exchange that has ended.
func (x *Exchange) Summary() Summary {
	summary := Summary{
		Labels: x.Labels, ID: x.id[0], Route: x.Route.Pattern, Method: x.Route.Method, Stream: x.Fields.Stream, Took: time.Since(x.began),
		Status: x.status, Outcome: x.ending.Outcome, Code: cmp.Or(x.code, x.pod.code), Waits: x.allWaits(), Intervals: x.intervals,
	}
	if x.code == "" && x.pod.code != "" {
		// Several outcomes share a status, so the pod's code decides.
		summary.Outcome = (&Error{Status: x.upstreamStatus, Code: x.pod.code}).Ending().Outcome
	}
	if tokens, found := x.usage.Tokens(); found {
		summary.Tokens = &tokens
	}
	return summary
}
