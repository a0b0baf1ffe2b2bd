package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"catnap.dev/catnap/internal/control"
)

var (
	unroutedRequests = describe("unrouted_requests_total", "Requests that a gateway ended before it had found their model.", "outcome")
	gateways         = describe("gateways", "Ready gateways, by whether the operator can reach them.", "reachable")
)

// Gateway is what one gateway has counted.
type Gateway struct {
	Models   []GatewayModel
	Unrouted control.Outcomes
}

// GatewayModel is what one gateway has counted of one model.
type GatewayModel struct {
	Namespace, Name string
	Held            int
	Ended           control.Outcomes
}

// GatewayCollector exports a gateway's counts.
type GatewayCollector func() Gateway

// Describe implements prometheus.Collector.
func (GatewayCollector) Describe(to chan<- *prometheus.Desc) {
	describeAll(to, unroutedRequests, requestsTotal, heldRequests)
}

// Collect implements prometheus.Collector. It leaves out Answered, which only pods count.
func (read GatewayCollector) Collect(to chan<- prometheus.Metric) {
	gateway := read()
	samplerOf(to).outcomes(unroutedRequests, gateway.Unrouted, control.Answered+1)
	for _, model := range gateway.Models {
		s := samplerOf(to, model.Namespace, model.Name)
		s.gauge(heldRequests, float64(model.Held))
		s.outcomes(requestsTotal, model.Ended, control.Answered+1)
	}
}

// FleetCollector exports the operator's view of the gateways.
type FleetCollector func() (reachable, unreachable int, known bool)

// Describe implements prometheus.Collector.
func (FleetCollector) Describe(to chan<- *prometheus.Desc) { describeAll(to, gateways) }

// Collect implements prometheus.Collector.
func (read FleetCollector) Collect(to chan<- prometheus.Metric) {
	if reachable, unreachable, known := read(); known {
		samplerOf(to).gauge(gateways, float64(reachable), "true")
		samplerOf(to).gauge(gateways, float64(unreachable), "false")
	}
}
