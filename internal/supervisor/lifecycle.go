package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/proxy"
)

// keepEngineRunning starts one engine after another, until the pod stops.
func (s *supervisor) keepEngineRunning(ctx context.Context) {
	// The replacement pod is a quicker way to an answer than a restart here.
	defer s.gate.refuse(podStopping, proxy.PodStopping().Decline())
	var restarts restartPolicy
	for {
		run := s.runEngine(ctx)
		if ctx.Err() != nil || s.isStopping() {
			s.record.update(func(r *control.Report) { r.State, r.Engine = control.Starting, nil },
				control.Entry{Kind: control.Stopped, SleptFor: run.entry.SleptFor})
			return
		}
		delay, failing := restarts.after(run)
		s.recordFailure(run.entry, failing)
		select {
		case <-time.After(delay):
		case <-s.stopping:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (s *supervisor) recordFailure(entry control.Entry, failing bool) {
	entry.Message = publishable(entry.Message, os.Environ())
	s.log.Error(errors.New(entry.Message), "Restarting the engine")
	state := control.Starting
	if failing {
		state = control.Failed
		s.ready.Store(false)
		s.gate.refuse(engineFailing, proxy.ModelFailed(entry.Message).Decline())
	}
	s.record.update(func(r *control.Report) {
		r.State, r.Failure, r.Engine = state, entry.Message, nil
		r.Restarts++
	}, entry)
}

// runEngine takes one engine from its launch to its end.
func (s *supervisor) runEngine(ctx context.Context) run {
	e, err := s.launch(ctx)
	if err != nil {
		return run{entry: control.Entry{Kind: control.EngineFailed, Message: err.Error()}}
	}
	if e.awaitHealth(s.stopping) != nil {
		return run{entry: control.Entry{Kind: control.EngineFailed, Message: s.endFailedStart(ctx, e)}}
	}

	began, admitted := time.Now(), s.gate.counts().admitted
	c := &cycle{supervisor: s, engine: e}
	entry := c.run()
	s.current.Store(nil)
	s.gate.close(e)
	s.record.update(func(r *control.Report) {
		// Until its processes are gone, nothing is known of the engine's memory.
		r.State, r.Engine = control.Starting, nil
	})
	cause := context.Cause(e.ctx)
	if s.stopEngine(ctx, e) && (errors.Is(cause, errExited) || errors.Is(cause, errUnreachable) || entry.Kind == control.EngineFailed) {
		entry.Message = "the engine " + e.child.Outcome()
		if entry.Kind == control.WakeFailed {
			entry.Message += fmt.Sprintf(" while waking from level %d", entry.Level)
		}
	}
	if log := e.output.read(); log.DeviceError() != "" && entry.Kind == control.EngineFailed {
		entry.Message += ": " + log.DeviceError()
	}
	return run{entry: entry, started: true, lasted: time.Since(began), served: s.gate.counts().admitted > admitted}
}

func (s *supervisor) endFailedStart(ctx context.Context, e *engine) string {
	s.stopEngine(ctx, e)
	message := "the engine " + e.child.Outcome() + " before it served"
	if log := e.output.read(); log.StartupError() != "" {
		message += ": " + log.StartupError()
	}
	return message
}

func (s *supervisor) stopEngine(ctx context.Context, e *engine) (exited bool) {
	exited, err := e.stop(ctx.Err() != nil || s.isStopping())
	if err != nil {
		s.log.Error(err, "Some of the engine's processes may be left")
	}
	return exited
}
