package proxy

import "time"

const (
	// keptBody is the largest body that stays in RAM until its answer begins. Freeing one earlier costs more than it gains.
	keptBody = 16 << 10
	// An engine is asked whether it has read a body at intervals that double, between these.
	firstTakenCheck, lastTakenCheck = 5 * time.Millisecond, time.Second
)

// awaitTaken has a pod free a body as soon as its engine has read it, since the answer may be minutes away.
// Until then the request can still go to another engine. It returns early if the engine answers or hangs up.
func (x *Exchange) awaitTaken(c *conn) {
	if c.upstream.network != "unix" || len(x.Body()) <= keptBody {
		return
	}
	for interval := firstTakenCheck; c.isSilentFor(interval); interval = min(2*interval, lastTakenCheck) {
		if peerHasReadAll(c.raw) {
			x.markTaken()
			return
		}
	}
}

// markTaken frees the body of a request that an engine has read. A pod tells its gateway, which has kept
// the body in case of a decline.
func (x *Exchange) markTaken() {
	x.isTaken = true
	x.releaseBody()
	if x.provenGateway {
		x.tell(progress{Waits: x.waits, isTaken: true})
	}
}
