package supervisor

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/pod/engine"
)

// settingsPollInterval need be no shorter, since the kubelet takes up to a minute to update the file.
const settingsPollInterval = time.Second

// settings holds the latest of the settings from the mounted file and from the stream.
type settings struct {
	path  string
	log   logr.Logger
	apply func(*control.Settings)

	mu      sync.Mutex
	current atomic.Pointer[control.Settings]
	// outdated is closed and replaced after each change.
	outdated atomic.Pointer[chan struct{}]
}

// loadSettings reads the file. It calls apply only for later changes.
func loadSettings(path string, log logr.Logger, apply func(*control.Settings)) (*settings, error) {
	first, err := control.ReadSettings(path)
	s := &settings{path: path, log: log, apply: apply}
	s.current.Store(first)
	s.outdated.Store(new(make(chan struct{})))
	return s, err
}

func (s *settings) get() *control.Settings { return s.current.Load() }

// changed returns a channel that is closed by the next change. Call it before get.
func (s *settings) changed() <-chan struct{} { return *s.outdated.Load() }

func (s *settings) offer(next *control.Settings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if next.Serial > s.get().Serial {
		s.current.Store(next)
		close(*s.outdated.Swap(new(make(chan struct{}))))
		s.apply(next)
	}
}

func (s *settings) follow(ctx context.Context) {
	for failing := false; engine.Wait(ctx, settingsPollInterval); {
		next, err := control.ReadSettings(s.path)
		if err == nil {
			s.offer(next)
		} else if !failing {
			s.log.Error(err, "Keeping the last settings")
		}
		failing = err != nil
	}
}
