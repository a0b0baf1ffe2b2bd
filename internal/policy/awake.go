package policy

import (
	"cmp"
	"slices"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
)

// isRetired reports whether an awake replica was taken out of traffic so that it can sleep or go.
// One that has only just woken is out of traffic too, but is on its way in.
func (d *decision) isRetired(r Replica) bool {
	return r.is(control.Awake) && !r.InTraffic && r.Report.StateFor >= d.after
}

// chooseAwake wakes or retires replicas to fit demand, and returns the awake ones that stay in use.
func (d *decision) chooseAwake() []Replica {
	if d.Spec.Sleep.Mode == v1alpha1.SleepAsleep {
		for _, r := range d.running {
			if r.is(control.Awake) && d.canSleep(r) {
				d.command(r, d.sleepCommand(0, ""))
			}
		}
		return nil
	}

	active := filter(d.running, func(r Replica) bool { return r.is(control.Awake) && !d.isRetired(r) })
	retired := sorted(filter(d.running, d.isRetired), byExpendability)
	recalled := func(r Replica) bool { return !d.canSleep(r) && len(d.running) <= d.Spec.KeptReplicas() }
	for len(retired) > 0 && (len(active) < max(d.needed, 1) || recalled(retired[len(retired)-1])) {
		active, retired = append(active, retired[len(retired)-1]), retired[:len(retired)-1]
	}
	d.wakeSleepers(len(active))

	if slices.ContainsFunc(d.running, func(r Replica) bool { return r.is(control.Draining) }) {
		return active
	}
	for _, r := range retired {
		if d.canSleep(r) && d.idleAtLeast([]Replica{r}, retiredIdle) {
			d.command(r, d.sleepCommand(retiredIdle, ""))
			break
		}
	}
	if len(active) == 1 && len(retired) == 0 {
		d.sleepLast(active[0])
	}
	if len(active) > max(d.lately, 1) {
		return d.retireOne(active, len(retired) > 0)
	}
	return active
}

func (d *decision) wakeSleepers(awake int) {
	// A replica that cannot be reached is left as it is, and may well be serving.
	coming := awake + len(filter(d.running, func(r Replica) bool { return r.rising() || r.Report == nil && r.Ready && r.InTraffic }))
	for _, r := range filter(d.running, func(r Replica) bool { return r.is(control.Draining) }) {
		// It wakes by itself for the requests that it holds, but not for a pin.
		if coming < d.pinned {
			d.command(r, control.Command{Wake: &control.Wake{}})
		}
		coming++
	}
	sleepers := filter(d.running, func(r Replica) bool { return r.is(control.Sleeping) && !r.rising() })
	for _, r := range sorted(sleepers, byWakePreference) {
		if coming < d.needed {
			d.command(r, control.Command{Wake: &control.Wake{}})
			coming++
		}
	}
}

func byWakePreference(a, b Replica) int {
	rank := func(r Replica) int {
		switch {
		case r.wakeBlocked():
			return 3
		case !r.serves():
			return 2
		case !r.InTraffic:
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Index, b.Index))
}

// sleepLast leaves the replica in traffic, where the next request finds it.
func (d *decision) sleepLast(r Replica) {
	if d.pinned == 0 && d.canSleep(r) && d.idleAtLeast(filter(d.running, Replica.serves), d.after) {
		d.command(r, d.sleepCommand(d.after, ""))
	}
}

// retireOne takes a replica out of traffic, and returns the rest. A busy one is taken only by
// autoscaling, and only when no other is still draining. Otherwise an HPA may be in charge,
// which added its replicas for a reason.
func (d *decision) retireOne(active []Replica, othersDraining bool) []Replica {
	for _, r := range sorted(active, byExpendability) {
		worthwhile := d.canSleep(r) || len(d.running) > d.Spec.KeptReplicas()
		if !worthwhile || !d.reached(r.Report.StateFor, d.after) {
			continue
		}
		if d.Spec.Autoscaling != nil && !othersDraining || d.idleAtLeast([]Replica{r}, d.after) {
			return filter(active, func(other Replica) bool { return other.Index != r.Index })
		}
	}
	return active
}

// routeTraffic sends requests to the awake replicas; else to those that are waking; else to one
// sleeper, so that a burst wakes one replica and not all.
func (d *decision) routeTraffic(active []Replica) {
	chosen := filter(active, func(r Replica) bool { return r.Ready })
	if len(chosen) == 0 {
		chosen = filter(d.running, func(r Replica) bool { return r.Ready && r.rising() })
	}
	if ready := filter(d.running, func(r Replica) bool { return r.Ready }); len(chosen) == 0 && len(ready) > 0 {
		chosen = []Replica{slices.MinFunc(ready, byWakePreference)}
	}
	for _, r := range d.running {
		isChosen := slices.ContainsFunc(chosen, func(c Replica) bool { return c.Index == r.Index })
		// A pod that is not ready gets nothing anyway, and will be awake when it is.
		d.edit(r, func(p *ReplicaPlan) { p.InTraffic = isChosen || !r.Ready || r.Report == nil && r.InTraffic })
	}
}
