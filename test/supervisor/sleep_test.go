package supervisor_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/test/sim/engine"
)

func TestSleepWaitsForAnAbortedRequest(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"by the gauges": nil, "without gauges": {"--disable-log-stats"}} {
		t.Run(name, func(t *testing.T) {
			p := newPod(t, engine.Behaviour{Version: "0.10.2", AbortLag: engine.Delay(time.Second), HoldOnlyWithRequestID: true})
			p.command = append(p.command, flags...)
			p.start()
			p.holdAt(engine.PointSecondToken)
			ctx, hangUp := context.WithCancel(t.Context())
			p.stream(ctx)
			p.awaitHeldAt(engine.PointSecondToken)
			hangUp()

			p.sleep(1)
			p.Expect(p.events(engine.KindRequestEnd)).To(ContainElement(HaveField("Outcome", engine.Aborted)))
			p.Expect(p.engine.Violations()).To(BeEmpty())
		})
	}
}

func TestStaleGaugeOnlyDelaysASleep(t *testing.T) {
	p := startPod(t, engine.Behaviour{StaleRunningGauge: true})
	p.sleep(1)
	p.Expect(p.ask()).To(beWhole())
}

func TestWakeCallsOffADrain(t *testing.T) {
	p := startPod(t, engine.Behaviour{})
	awakeSince := p.report().Since
	running := p.stallStream()
	sleep, wake := sleepByHand(1), wakeByHand()
	p.link.Send(sleep)
	p.awaitState(control.Draining)
	held := p.stream(t.Context())
	p.awaitRequests(2)

	p.link.Send(wake)
	p.awaitState(control.Awake)
	p.Expect(p.report()).To(And(
		HaveField("HandledSleep", sleep.Sleep.Request), HaveField("HandledWake", wake.Wake.Request),
		HaveField("Since", BeTemporally("==", awakeSince))))
	p.release()
	p.Eventually(running).Should(Receive(beWhole()))
	p.Eventually(held).Should(Receive(beWhole()))
	p.Expect(p.events(engine.KindSleepBegin)).To(BeEmpty())
}

func TestWakeThatComesDuringTheSleepCallIsKept(t *testing.T) {
	p := startPod(t, engine.Behaviour{HoldAt: []engine.Point{engine.PointSleep}})
	p.link.Send(sleepByHand(1))
	p.awaitHeldAt(engine.PointSleep)
	p.link.Send(control.Command{Wake: &control.Wake{}})
	p.sendSettings()
	p.release()
	p.Eventually(p.journal).WithArguments(control.Woke).Should(HaveLen(1))
}

func TestSleepByHandHappensOnce(t *testing.T) {
	p := startPod(t, engine.Behaviour{})
	sleep := sleepByHand(1)
	p.insist(sleep)
	p.Expect(p.ask()).To(beWhole())
	p.awaitState(control.Awake)

	p.link.Send(sleep)
	p.insist(control.Command{Sleep: &control.Sleep{Level: 3, Request: "refused"}})
	p.Expect(p.report().State).To(Equal(control.Awake))
	p.Expect(p.events(engine.KindSleepBegin)).To(HaveLen(1))
}

func TestSleepByHandOutlivesAnEngineThatDiesInTheDrain(t *testing.T) {
	p := startPod(t, engine.Behaviour{})
	running := p.stallStream()
	sleep := sleepByHand(1)
	p.link.Send(sleep)
	p.awaitState(control.Draining)

	p.kill(p.lastEngine().PID)
	p.Eventually(running).Should(Receive(HaveField("Broken", HaveOccurred())))
	p.release()
	p.insist(sleep)
	p.Expect(p.report().State).To(Equal(control.Sleeping))
	p.Expect(p.failures()).To(ConsistOf(HaveField("Kind", control.EngineFailed)))
}

func TestEarlySleepIsAnsweredWithTheIdleClock(t *testing.T) {
	p := startPod(t, engine.Behaviour{})
	// The start may have left a report or two on their way.
	for range 4 {
		before := p.report().IdleFor
		p.link.Send(control.Command{Sleep: &control.Sleep{Level: 1, IfIdleFor: time.Hour}})
		p.Eventually(p.report).Should(HaveField("IdleFor", BeNumerically(">", before)))
	}
	p.Expect(p.report().State).To(Equal(control.Awake))
}

func TestLevel2ReloadsEvenUnchecked(t *testing.T) {
	t.Parallel()
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			p := newPod(t, engine.Behaviour{Version: version})
			p.settings.Check = control.CheckNever
			p.start()
			p.sleep(2)
			p.Expect(p.ask()).To(beWhole())
			p.Expect(p.events(engine.KindReloadEnd)).To(HaveLen(1))
			p.Expect(p.events(engine.KindRequest)).To(HaveLen(1), "there should be no probe")
		})
	}
}

func TestWakeWithNothingToCompareDoesNotCountAsChecked(t *testing.T) {
	p := newPod(t, engine.Behaviour{})
	p.settings.Check = control.CheckNever
	p.start()
	p.sleep(1)
	p.settings.Check = control.CheckAuto
	p.sendSettings()
	p.insist(wakeByHand())

	p.behave(func(b *engine.Behaviour) { b.NonsenseAfterLevels = []int{1} })
	p.sleep(1)
	p.Expect(p.ask()).To(beWhole())
	p.Eventually(p.failures).Should(ConsistOf(HaveField("Kind", control.WakeFailed)))
}

func TestOnlyInferenceWakes(t *testing.T) {
	p := startPod(t, engine.Behaviour{})
	p.sleep(1)
	status := func(method, path string) int {
		return p.call(t.Context(), method, control.ServingPort, path, `{"prompt":"hello"}`, "").Status
	}
	for _, path := range []string{"/health", "/metrics", "/version", "/v1/models"} {
		p.Expect(status(http.MethodGet, path)).To(Equal(http.StatusOK), path)
	}
	p.Expect(status(http.MethodPost, "/tokenize")).To(Equal(http.StatusOK))
	for _, path := range []string{"/wake_up", "/v1/../wake_up", "/v1/completions/../../wake_up", "/%77ake_up", "/invocations"} {
		p.Expect(status(http.MethodPost, path)).To(Equal(http.StatusNotFound), path)
	}
	p.Expect(p.events(engine.KindWakeBegin)).To(BeEmpty())
}
