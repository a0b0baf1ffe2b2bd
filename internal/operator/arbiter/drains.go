package arbiter

import (
	"fmt"
	"slices"

	"catnap.dev/catnap/internal/rest"
)

// drainsFor reports whether a member is draining for a waiter, and can still be called off.
func (m *Member) drainsFor(waiter *Member) bool {
	return m.Contact == Connected && m.State == Draining && m.makesRoomFor(waiter) && !m.holdsTurn() && !m.Terminating
}

// lingers reports whether a member that is on its way out must first wait for requests to end.
func (m *Member) lingers() bool {
	if m.State == Draining && m.EvictedWithPause {
		return m.MustDrain
	}
	return m.running() > 0 && (m.Terminating || m.State == Draining)
}

// hasNeedlessEviction reports whether a member drains for a waiter that has gone or has lost its callers, or has been pinned since.
func (d *decision) hasNeedlessEviction(m *Member) bool {
	return m.Contact == Connected && m.State == Draining && m.EvictedFor != "" && !m.holdsTurn() && !m.Terminating &&
		(m.isPinned() || !slices.ContainsFunc(d.members, func(w *Member) bool {
			return (w.Waits() || w.asks(rest.MoveSleep) || w.asks(rest.MoveCheckpoint)) && m.makesRoomFor(w) && (!m.isBusy() || !d.isUnwantedStart(w))
		}))
}

func (d *decision) cancelEviction(m *Member) {
	d.order(Order{To: m.ID, Kind: CancelEviction, Turn: m.EvictedFor})
}

// replaceSlowDrains calls off a waiter's drains if there is now a way to make room at once, and reports whether it did.
func (d *decision) replaceSlowDrains(waiter *Member, short amounts) bool {
	var slow, others []*Member
	for _, m := range d.neighbours(waiter) {
		switch {
		case m.drainsFor(waiter) && m.lingers():
			slow = append(slow, m)
		case !m.lingers() && !m.isEvictedLast():
			others = append(others, m)
		}
	}
	if len(slow) == 0 {
		return false
	}
	victims, enough := d.victimsAmong(others, waiter, short)
	if enough && !slices.ContainsFunc(victims, func(o option) bool { return !o.available || o.drains || o.to == rest.Stopped && !d.isCold(o.member) }) {
		d.evict(waiter, victims)
	} else {
		// An eviction cannot be changed. A victim that may be paused by now is called off, and evicted again.
		slow = slices.DeleteFunc(slow, func(m *Member) bool { return m.EvictedWithPause || m.Stopping || m.MustDrain || !d.mayPause(waiter, m) })
	}
	for _, m := range slow {
		d.cancelEviction(m)
	}
	return len(slow) > 0
}

// failAfterLongDrain fails a waiter's requests once its victim has drained for drainTimeout. The next
// Decide then cancels that eviction. Paused requests have no other way back, so their drain goes on.
func (d *decision) failAfterLongDrain(waiter *Member) bool {
	for _, m := range d.members {
		// A victim whose last request has just ended is about to ask for its turn.
		isSlow := m.State == Draining && m.Turn == nil && (m.running() > 0 || m.Contact != Connected)
		if m.makesRoomFor(waiter) && isSlow && !waiter.isPaused() && d.reached(m.Since, waiter.Pool.DrainTimeout) {
			message := fmt.Sprintf("%s has its GPU, and did not finish its requests within the pool's drainTimeout of %s", describe(m, waiter), waiter.Pool.DrainTimeout)
			d.order(Order{To: waiter.ID, Kind: FailWait, Turn: waiter.Turn.ID, Blocked: Blocked{Message: message}})
			return true
		}
	}
	return false
}
