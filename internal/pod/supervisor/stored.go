package supervisor

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/pod/engine"
	"catnap.dev/catnap/internal/pod/gate"
	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/vllm"
)

const (
	// A background response is polled at an interval that doubles from the first to the last, since vLLM logs each poll.
	firstPollInterval, lastPollInterval = 50 * time.Millisecond, 2 * time.Second
	// orphanTimeout is how long a background response may claim to run in an engine that has no request. vLLM
	// leaves one that raised an exception as queued for ever. One that waits for a tool looks the same.
	orphanTimeout = 5 * time.Minute
	// blindTimeout takes its place where no gauges say whether the engine has a request, as with --disable-log-stats.
	blindTimeout = time.Hour
	// collectTime is how long a stopping pod lets callers fetch its last background response.
	collectTime = 5 * time.Second
)

// store is what the supervisor knows of the responses that its engine stores.
type store struct {
	isOn   bool
	podTag string
	// inBackground counts the responses that run with no caller, and lastEnded is when one last ended, in Unix nanoseconds.
	inBackground, lastEnded atomic.Int64
}

// serveStored answers a request that needs a stored response, and reports whether it did. It leaves
// only a new response in this pod's engine to the gate, so nothing else wakes the model.
func (s *supervisor) serveStored(x *proxy.Exchange) bool {
	var err error
	current, sibling := s.serving(), s.settings.get().Siblings[x.Home.Pod]
	switch isHere := x.Home.Pod == s.store.podTag; {
	case !isHere && sibling == "":
		err = proxy.ResponseLost(proxy.ReplicaGone)
	case !isHere:
		err = x.PassOn(net.JoinHostPort(sibling, strconv.Itoa(control.ServingPort)))
	case current == nil || current.engine.Tag != x.Home.Engine:
		err = proxy.ResponseLost(proxy.EngineRestarted)
	case x.Route.Kind != vllm.Stored:
		return false
	default:
		x.FinalStatus = s.finalStatus(current.engine.Ctx, x.Route.ID)
		if err = x.Forward(current.engine.Upstream); proxy.PeerIsGone(err) {
			err = proxy.ResponseLost(proxy.EngineRestarted)
		}
	}
	if err != nil {
		if _, isRefusal := errors.AsType[*proxy.Error](err); !isRefusal {
			s.log.Error(err, "A stored response cannot be reached")
		}
		x.Fail(proxy.HomeRefusal(err))
	}
	return true
}

// finalStatus returns a function that asks the engine how a response has ended. That returns "" while it is not known to have.
func (s *supervisor) finalStatus(ctx context.Context, id string) func() string {
	return func() string {
		ctx, cancel := context.WithTimeout(ctx, queryTimeout)
		defer cancel()
		if response, err := vllm.NewClient(s.Launch.Socket).Response(ctx, id); err == nil && response.HasEnded {
			return response.Status
		}
		return ""
	}
}

// nameResponse gives a new response the id that leads back to its engine. It refuses one that follows a response of an earlier engine.
func (s *supervisor) nameResponse(x *proxy.Exchange, target *gate.Target) *proxy.Error {
	if x.HasHome() && x.Home.Engine != target.Tag {
		return proxy.ResponseLost(proxy.EngineRestarted)
	}
	if s.store.isOn && x.Route.Path == vllm.PathResponses {
		x.ResponseID = vllm.Home{Pod: s.store.podTag, Engine: target.Tag}.NewResponseID()
	}
	return nil
}

// A background is a response that outlasts its request. It keeps the request's place at the gate, so
// that everything which waits for requests waits for it too.
type background struct {
	*supervisor
	id, key string
	// isAnswered means that the request has ended, so the engine has made the response or never will.
	isAnswered atomic.Bool
}

// takeOver has the ticket of a request, which the engine has just been sent, given back once its response has ended.
func (s *supervisor) takeOver(x *proxy.Exchange, t *gate.Ticket) *background {
	b := &background{supervisor: s, id: x.ResponseID, key: x.Labels.Key}
	x.UsageComesLater, x.FinalStatus = true, s.finalStatus(t.Target.Ctx, b.id)
	s.store.inBackground.Add(1)
	go func() {
		usage := b.await(t.Target.Ctx, orphanTimeout, blindTimeout)
		s.traffic.countUsage(b.key, usage, s.settings.get().Keys())
		// As after a caller has left, the engine may still be aborting the request.
		s.gate.Leave(t, true)
		s.store.lastEnded.Store(time.Now().UnixNano())
		s.store.inBackground.Add(-1)
	}()
	return b
}

// await returns what the response has used, once it or its engine has ended.
func (b *background) await(ctx context.Context, orphanAfter, blindAfter time.Duration) control.Usage {
	client, busyAt := vllm.NewClient(b.Launch.Socket), time.Now()
	for interval := firstPollInterval; engine.Wait(ctx, interval); interval = min(2*interval, lastPollInterval) {
		isAnswered := b.isAnswered.Load()
		response, err := client.Response(ctx, b.id)
		switch {
		case errors.Is(err, vllm.ErrNoResponse) && isAnswered:
			return control.Usage{Requests: 1}
		case response.Tokens != nil && response.HasEnded:
			return control.Usage{Requests: 1, PromptTokens: response.Tokens.Prompt, CompletionTokens: response.Tokens.Completion}
		case response.HasEnded:
			return control.Usage{Requests: 1, Unknown: 1}
		case b.engineBusyAt.Load() > busyAt.UnixNano():
			busyAt = time.Unix(0, b.engineBusyAt.Load())
		case b.lacksGauges.Load() && time.Since(busyAt) <= blindAfter:
		case time.Since(busyAt) > orphanAfter:
			b.log.Info("Cancelling a background response that the engine does not work on")
			if err := client.CancelResponse(ctx, b.id); err != nil {
				b.log.Error(err, "The background response could not be cancelled")
			}
			return control.Usage{Requests: 1, Unknown: 1}
		}
	}
	return control.Usage{Requests: 1, Unknown: 1}
}

// awaitBackground keeps a stopping pod's port open until its background responses have ended, and could be fetched.
func (s *supervisor) awaitBackground(ctx context.Context) {
	isNeeded := func() bool {
		return s.store.inBackground.Load() > 0 || s.serving() != nil && time.Since(time.Unix(0, s.store.lastEnded.Load())) < collectTime
	}
	for isNeeded() {
		if !engine.Wait(ctx, firstPollInterval) {
			return
		}
	}
}
