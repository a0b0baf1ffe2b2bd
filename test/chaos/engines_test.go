//go:build chaos

package chaos

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"catnap.dev/catnap/test/chaos/check"
	"catnap.dev/catnap/test/sim/engine"
)

const watchInterval = 20 * time.Millisecond

// engines follows every engine's log, and its processes, since one that is killed logs no end.
type engines struct {
	rig *rig

	mu    sync.Mutex
	tails map[string]*tail
	all   []*run
}

type tail struct {
	file    *os.File
	pending []byte
}

// run is one engine. Its processes are handles that no later process of the same id can be reached by, or nil once gone.
type run struct {
	check.Engine
	server, core *os.Process
	corePID      int
	// held is when it last came to a point at which it is held.
	held time.Time
}

func watchEngines(r *rig) *engines {
	e := &engines{rig: r, tails: map[string]*tail{}}
	for _, m := range r.cast {
		dir := r.control(m.Name).Dir
		r.must(os.MkdirAll(dir, 0o755))
		file, err := os.OpenFile(filepath.Join(dir, "events.jsonl"), os.O_CREATE|os.O_RDONLY, 0o644)
		r.must(err)
		e.tails[m.Name] = &tail{file: file}
	}
	var watcher sync.WaitGroup
	r.t.Cleanup(watcher.Wait)
	watcher.Go(func() {
		for ; r.t.Context().Err() == nil; time.Sleep(watchInterval) {
			e.look(func() {})
		}
	})
	return e
}

// look calls use under the lock, once all is up to date.
func (e *engines) look(use func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for model, tail := range e.tails {
		if err := e.read(model, tail); err != nil {
			e.rig.t.Errorf("Reading the log of %s: %v", model, err)
		}
	}
	for _, run := range e.all {
		run.server = stillThere(run.server, &run.Seen)
		if run.core = stillThere(run.core, &run.CoreSeen); run.core == nil && run.corePID != 0 {
			// The booking of a killed core would pass to the next process with its id.
			bookings, _ := filepath.Glob(filepath.Join(e.rig.cluster.GPUDir, "*", "procs", strconv.Itoa(run.corePID))) // The pattern is sound.
			for _, booking := range bookings {
				_ = os.Remove(booking) // Its server may be removing it too.
			}
			run.corePID = 0
		}
	}
	use()
}

func stillThere(process *os.Process, seen *time.Time) *os.Process {
	if now := time.Now(); process != nil && process.Signal(syscall.Signal(0)) == nil {
		*seen = now
		return process
	}
	return nil
}

func (e *engines) read(model string, t *tail) error {
	more, err := io.ReadAll(t.file)
	if err != nil {
		return err
	}
	text := append(t.pending, more...) //nolint:gocritic // pending is replaced below.
	whole := bytes.LastIndexByte(text, '\n') + 1
	t.pending = text[whole:]
	for line := range bytes.Lines(text[:whole]) {
		var event engine.Event
		if err := json.Unmarshal(line, &event); err != nil {
			return err
		}
		if event.Kind == engine.KindStart {
			e.all = append(e.all, &run{Engine: check.Engine{Model: model, Pod: event.Pod, PID: event.PID}, server: e.own(event.PID, model, event.Pod)})
		}
		for _, run := range slices.Backward(e.all) {
			if run.Pod == event.Pod && run.PID == event.PID {
				e.take(run, event)
				break
			}
		}
	}
	return nil
}

func (e *engines) take(run *run, event engine.Event) {
	if event.Time.After(run.Seen) {
		run.Seen = event.Time
	}
	switch event.Kind {
	case engine.KindRoute:
		return
	case engine.KindReady:
		run.core, run.corePID = e.own(event.CorePID, run.Model, run.Pod), event.CorePID
	case engine.KindHeld:
		run.held = event.Time
	}
	run.Events = append(run.Events, event)
}

// own returns a process only if it is in that pod of this very cluster.
func (e *engines) own(pid int, model, pod string) *os.Process {
	process, err := os.FindProcess(pid)
	if err != nil || !hasVariables(pid, engine.DirEnv+"="+e.rig.control(model).Dir, "HOSTNAME="+pod) {
		return nil
	}
	return process
}

func hasVariables(pid int, wanted ...string) bool {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	environment, _ := process.Environ() // One that has ended has none.
	return !slices.ContainsFunc(wanted, func(variable string) bool { return !slices.Contains(environment, variable) })
}

// where returns copies of a model's engines that pass a test, oldest first.
func (e *engines) where(model string, test func(*run) bool) (found []run) {
	e.look(func() {
		for _, run := range e.all {
			if run.Model == model && test(run) {
				found = append(found, *run)
			}
		}
	})
	return found
}

// hasServed reports whether an engine has come up, and lives.
func (r *run) hasServed() bool { return r.server != nil && r.core != nil }

func (r *run) isGone() bool { return r.server == nil || r.server.Signal(syscall.Signal(0)) != nil }

// isInFirstSleepCall reports whether the engine has begun a sleep at a level, and has never ended one at that level.
func (r *run) isInFirstSleepCall() bool {
	for _, event := range slices.Backward(r.Events) {
		if event.Kind == engine.KindSleepBegin {
			return !slices.ContainsFunc(r.Events, func(end engine.Event) bool { return end.Kind == engine.KindSleepEnd && end.Level == event.Level })
		}
	}
	return false
}

func (r *run) death(since time.Time) check.Death {
	return check.Death{Model: r.Model, Pod: r.Pod, Engine: r.PID, Span: check.Span{From: since, To: time.Now()}}
}

func (e *engines) snapshot() (living, gone []check.Engine) {
	e.look(func() {
		for _, run := range e.all {
			if run.server != nil || run.core != nil {
				living = append(living, run.Engine)
			} else {
				gone = append(gone, run.Engine)
			}
		}
	})
	return living, gone
}
