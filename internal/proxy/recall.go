package proxy

import "time"

// recallInterval is how often a gateway checks the routing of a request that a pod holds.
const recallInterval = 500 * time.Millisecond

// ErrRecalled is returned by Forward for a request that was taken back from the pod which held it.
var ErrRecalled = Unavailable("the model changed while its pod held the request")

// Routing is a gateway's choice of a model for a request.
type Routing interface {
	// IsCurrent reports whether a new request would still be sent to that model.
	IsCurrent() bool
}

// watchRouting waits for the next answer, interim or final, from a pod that holds the request. Only the gateway knows which model
// has a name, so it takes the request back once that changes.
func (x *Exchange) watchRouting(c *conn) error {
	// A buffered answer is read first, since it may say that the engine has the request.
	for x.Routing != nil && x.pod.isHeld && c.reader.Buffered() == 0 {
		if !x.Routing.IsCurrent() {
			return ErrRecalled
		}
		if !c.isSilentFor(recallInterval) {
			break
		}
	}
	return nil
}
