package policy

import (
	"slices"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
)

// obeyHand carries out a sleep or a wake that was asked for by hand, as far as the spec allows.
// If both are pending, the sleep comes first.
func (d *decision) obeyHand() {
	d.plan.SleepHandled = d.SleepRequest == "" || d.sleepByHand()
	d.plan.WakeHandled = d.WakeRequest == "" || d.plan.SleepHandled && d.wakeByHand()
}

func (d *decision) sleepByHand() (done bool) {
	done = !d.awaitsReplica()
	// The lowest replicas are the ones that stay pinned, whichever have acted so far.
	serving := filter(d.running, Replica.serves)
	awake := filter(serving, func(r Replica) bool { return r.is(control.Awake) || r.is(control.Waking) })
	pinned := awake[:min(d.pinned, len(awake))]
	for _, r := range serving {
		isPinned := slices.ContainsFunc(pinned, func(p Replica) bool { return p.Index == r.Index })
		if !isPinned && d.canSleep(r) && r.Report.HandledSleep != d.SleepRequest {
			d.command(r, d.sleepCommand(0, d.SleepRequest))
			done = false
		}
	}
	return done
}

func (d *decision) wakeByHand() (done bool) {
	if d.Spec.Sleep.Mode == v1alpha1.SleepAsleep {
		return true
	}
	done = !d.awaitsReplica()
	for _, r := range filter(d.running, Replica.serves) {
		if r.Report.HandledWake != d.WakeRequest {
			d.command(r, control.Command{Wake: &control.Wake{Request: d.WakeRequest}})
			done = false
		}
	}
	return done
}

// awaitsReplica reports whether a request must wait for an engine to act on it.
func (d *decision) awaitsReplica() bool {
	return !slices.ContainsFunc(d.running, Replica.serves) ||
		slices.ContainsFunc(d.running, func(r Replica) bool { return r.Ready && r.Report == nil })
}
