package supervisor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"time"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/pod/engine"
	"catnap.dev/catnap/internal/pod/gate"
	"catnap.dev/catnap/internal/pod/lifecycle"
	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/vllm"
)

// lookUp reports whether a request for a name can be sent to the engine, or else why it is refused.
// With neither, the name's adapter has yet to be loaded.
//
// It reads the adapters from the settings, which change before the machine hears of it. So when the
// machine counts no running request, none is on its way to an adapter that has been removed.
func (s *supervisor) lookUp(state *snapshot, name string) (isLoaded bool, refusal *proxy.Error) {
	if name == "" || slices.Contains(s.names, name) {
		return true, nil
	}
	for _, adapter := range s.settings.get().Adapters[s.AdaptersOf] {
		if adapter.Name != name {
			continue
		}
		if cause := state.AdapterFailure(adapter, time.Now()); cause != "" {
			return false, proxy.AdapterFailed(name, cause)
		}
		return state.HasAdapter(adapter), nil
	}
	// In the middle of an update, a newer pod may know the name.
	return false, proxy.ModelNotFound(name).Decline()
}

// awaitAdapter holds an admitted request until its engine has the adapter that it names, or is given up on.
// It returns false if the request has ended meanwhile.
func (s *supervisor) awaitAdapter(x *proxy.Exchange, r *http.Request, target *gate.Target) bool {
	for {
		state := s.state()
		isLoaded, refusal := s.lookUp(state, x.Fields.Model)
		if refusal != nil {
			x.Fail(refusal)
			return false
		}
		if isLoaded || target.Ctx.Err() != nil {
			return true
		}
		awaited := func() string { return fmt.Sprintf("its adapter %q is not loaded yet", x.Fields.Model) }
		if !s.hold(x, r, state.outdated, proxy.HoldCause{}, awaited) {
			return false
		}
	}
}

// launchWith returns the launch, with the adapters that have been loaded since.
func (e *executor) launchWith(loaded []control.Adapter) vllm.Launch {
	launch := e.host.Launch
	launch.Adapters = slices.Clone(launch.Adapters)
	for _, adapter := range loaded {
		launch.Adapters = append(launch.Adapters, vllm.Adapter(adapter))
	}
	return launch
}

func (e *executor) unloadAdapter(ctx context.Context, op lifecycle.Op) error {
	e.baseline = e.baseline.For(e.launchWith(op.Served))
	e.unloaded = append(e.unloaded, op.Adapter.Name)
	return e.engine.Client.UnloadAdapter(ctx, op.Adapter.Name)
}

func (e *executor) loadAdapter(ctx context.Context, wanted control.Adapter) (done lifecycle.Done) {
	adapter, began := vllm.Adapter(wanted).Expanded(os.LookupEnv), time.Now()
	if slices.Contains(e.unloaded, adapter.Name) {
		// The prefix cache may take the new weights for those that had the name before.
		if err := e.engine.Client.ResetPrefixCache(ctx); err != nil {
			e.log.Error(err, "The prefix cache may keep what an earlier adapter computed", "adapter", adapter.Name)
		}
	}
	refusal, err := e.offerAdapter(ctx, adapter)
	switch {
	case err != nil:
	case refusal != "":
		e.log.Error(errors.New(refusal), "The engine has refused an adapter", "adapter", adapter.Name)
	default:
		e.log.Info("The engine has loaded an adapter", "adapter", adapter.Name)
	}
	return lifecycle.Done{Err: err, Cause: engine.Publishable(refusal), Took: time.Since(began)}
}

// offerAdapter returns why the engine refuses an adapter, or an error if the engine cannot go on.
func (e *executor) offerAdapter(ctx context.Context, adapter vllm.Adapter) (refusal string, err error) {
	isSplit := e.host.Launch.HasSeveralWorkers()
	if isSplit && e.engine.Log().HasExtension {
		if refusal, err = e.engine.Client.TryAdapter(ctx, adapter); refusal != "" || err != nil {
			return refusal, err
		}
	}
	err = e.engine.Client.LoadAdapter(ctx, adapter)
	reply, refused := errors.AsType[*vllm.ReplyError](err)
	if !refused || isSplit {
		return "", err
	}
	return reply.Cause(), e.engine.ConfirmAlive(ctx)
}
