package bench

import "runtime"

// This many streams keep one processor about a third busy, at 10 ms a token.
const streamsPerProcessor = 256

// processors lends Go's scheduler no more processors than the open streams need. Each spare one
// is woken to look for work as tokens arrive, which adds a quarter to the cost of a token.
type processors struct{ inUse, available int }

func fewProcessors() *processors { return &processors{inUse: 1, available: runtime.GOMAXPROCS(1)} }

// fit only ever adds processors, since each change stops the world.
func (p *processors) fit(streams int) {
	if needed := min(1+streams/streamsPerProcessor, p.available); needed > p.inUse {
		p.inUse = needed
		runtime.GOMAXPROCS(needed)
	}
}

func (p *processors) restore() { runtime.GOMAXPROCS(p.available) }
