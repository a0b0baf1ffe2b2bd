package policy

import "catnap.dev/catnap/internal/control"

// standStill keeps a model as a benchmark found it. Its load is no demand to scale on, and its
// pauses are no idleness. Only a change to the spec moves pods, and requests by hand wait.
func (d *decision) standStill() {
	d.plan.Demand = Demand{}
	d.needed, d.lately = d.pinned, d.limit
	d.removePods()
	d.addPods()
	d.updatePods()
	d.routeTraffic(filter(d.running, inState(control.Awake)))
}
