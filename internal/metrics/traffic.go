package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"catnap.dev/catnap/internal/control"
)

var (
	requestsTotal = describe("requests_total",
		"Requests that have ended. Each counts once: at a gateway, or by way of its pod at the operator.", "namespace", "model", "outcome")
	heldRequests = describe("held_requests",
		"Requests that wait for the model: at this gateway or, from the operator, in the model's pods.", "namespace", "model")
)

var outcomeLabels = [len(control.Outcomes{})]string{
	control.Answered: "answered", control.Cancelled: "cancelled", control.Refused: "refused",
	control.Overloaded: "overloaded", control.TimedOut: "timed_out", control.Errored: "failed",
}

func (s sampler) outcomes(desc *prometheus.Desc, counts control.Outcomes, from control.Outcome) {
	for outcome := from; int(outcome) < len(counts); outcome++ {
		s.counter(desc, float64(counts[outcome]), outcomeLabels[outcome])
	}
}
