package supervisor

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/proxy"
)

// defaultDrainTimeout is for a drain outside a pool, which has no limit of its own.
const defaultDrainTimeout = 5 * time.Minute

// limitSockets closes the WebSockets that hold a drain up, since a socket has no end of its own. That comes
// after four fifths of the drain's time, so that the sleep can begin before the pool calls the eviction off.
func (s *supervisor) limitSockets(ctx context.Context) {
	for {
		state, changed := s.state(), s.settings.changed()
		var due <-chan time.Time
		if report := state.Report(time.Now()); report.State == control.Draining {
			limit := cmp.Or(s.settings.get().DrainTimeout, defaultDrainTimeout) / 5 * 4
			// A socket that was admitted before the drain may open only later, so the close is repeated.
			due = time.After(max(time.Until(report.Since.Add(limit)), 100*time.Millisecond))
		}
		select {
		case <-ctx.Done():
			return
		case <-state.outdated:
		case <-changed:
		case <-due:
			s.reader.Sockets.Close(proxy.ErrDrainTimeout)
		}
	}
}

// watchKey returns once the model no longer takes a socket's key, or ctx has ended. A socket can ask for
// any number of answers, so its key would otherwise work for ever.
func (s *supervisor) watchKey(ctx context.Context, header http.Header) error {
	for {
		changed := s.settings.changed()
		if _, refusal := proxy.Authorize(s.settings.get().Keys(), header); refusal != nil {
			return proxy.ErrKeyRemoved
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
		}
	}
}
