package control

// A Signal tells one goroutine to look again. Raising it never blocks, and raises that come
// before the look count as one.
type Signal chan struct{}

// NewSignal returns a signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise raises the signal.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
