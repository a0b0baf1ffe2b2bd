package engine_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/test/sim/engine"
)

func (r *rig) expectViolation(rule string) {
	r.t.Helper()
	r.Eventually(r.Violations).Should(ConsistOf(HaveField("Detail", ContainSubstring(rule))))
}

func TestCorrectUseIsNoViolation(t *testing.T) {
	r := start(t, engine.Behaviour{})
	r.Expect(r.generate("cat")).To(Equal(engine.Answer("cat")))
	r.call("/sleep?level=1", "/wake_up")
	r.Expect(r.generate("cat")).To(Equal(engine.Answer("cat")))
	r.call("/sleep?level=2", wakeWeights, reload, wakeKVCache)
	r.Expect(r.generate("cat")).To(Equal(engine.Answer("cat")))
	r.Expect(r.Violations()).To(BeEmpty())
}

func TestRequestToASleeper(t *testing.T) {
	for _, c := range []struct {
		name, version string
		before        []string
		survives      bool
	}{
		{"kills 0.10", "0.10.2", []string{"/sleep"}, false},
		{"kills 0.14", "0.14.1", []string{"/sleep"}, false},
		{"waits in 0.22", "0.22.0", []string{"/sleep"}, true},
		{"kills a half-woken 0.22", "0.22.0", []string{"/sleep", wakeWeights}, false},
		{"waits in the half-woken newest", "", []string{"/sleep", wakeWeights}, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := start(t, engine.Behaviour{Version: c.version})
			r.call(c.before...)
			done := r.background(completions, hello)
			r.expectViolation("not fully awake")
			if c.survives {
				r.call("/wake_up")
				r.Eventually(done).Should(Receive(HaveField("Status", http.StatusOK)))
			} else {
				r.Eventually(done).Should(Receive(HaveField("Status", http.StatusInternalServerError)))
				r.Eventually(r.exited).Should(BeClosed())
			}
		})
	}
}

func TestRequestDuringASleepCall(t *testing.T) {
	r := start(t, engine.Behaviour{Version: "0.10.2", HoldAt: []engine.Point{engine.PointSleep}})
	r.background("/sleep", "")
	r.await(engine.KindHeld)
	r.background(completions, hello)
	r.expectViolation("not fully awake")
}

func TestRequestBeforeTheReload(t *testing.T) {
	r := start(t, engine.Behaviour{})
	r.call("/sleep?level=2", "/wake_up")
	r.Expect(r.generate("cat")).To(HavePrefix("!!!!"))
	r.expectViolation("before the weights were reloaded")
}

func TestSleepWithARequestInFlight(t *testing.T) {
	for version, ending := range map[string]string{"0.10.2": `"code":500`, "0.35.0": `"finish_reason":"abort"`} {
		t.Run(version, func(t *testing.T) {
			r := start(t, engine.Behaviour{Version: version, HoldAt: []engine.Point{engine.PointSecondToken}})
			done := r.background(completions, hello)
			r.await(engine.KindHeld)
			r.call("/sleep")
			r.expectViolation("in flight")
			r.Eventually(done).Should(Receive(HaveField("Body", ContainSubstring(ending))))
		})
	}
}

func TestSleepAfterAClientLeft(t *testing.T) {
	leave := func(t *testing.T, lag time.Duration) *rig {
		r := start(t, engine.Behaviour{AbortLag: engine.Delay(lag), HoldAt: []engine.Point{engine.PointFirstToken}})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go r.send(ctx, completions, hello)
		r.await(engine.KindHeld)
		return r
	}
	t.Run("is a violation while the abort lags", func(t *testing.T) {
		r := leave(t, time.Hour)
		r.call("/sleep")
		r.expectViolation("in flight")
	})
	t.Run("is none once the abort is through", func(t *testing.T) {
		r := leave(t, 0)
		r.Eventually(r.EventsOf).WithArguments(engine.KindRequestEnd).Should(ConsistOf(HaveField("Outcome", engine.Aborted)))
		r.call("/sleep")
		r.Expect(r.Violations()).To(BeEmpty())
	})
}

func TestForbiddenRoutes(t *testing.T) {
	for _, path := range []string{"/invocations", "/v1/../invocations/", "/v1/load%5Flora_adapter"} {
		t.Run(path, func(t *testing.T) {
			r := start(t, engine.Behaviour{})
			r.post(path, hello)
			r.expectViolation("forbidden route")
		})
	}
}
