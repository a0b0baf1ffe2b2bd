package lifecycle_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/pod/lifecycle"
	"catnap.dev/catnap/internal/rest"
)

// member returns a pool's member that asks for its first start.
func member(t *testing.T) *trial {
	return memberWith(t, control.Settings{HoldTimeout: 10 * time.Second, StallTimeout: time.Second, PauseIn: rest.Offloaded, StartTimeout: time.Minute})
}

func memberWith(t *testing.T, settings control.Settings) *trial {
	r := &trial{world: newWorld(lifecycle.Config{ID: "pod", Pooled: true, SleepMode: true}, settings, map[string]int{})}
	t.Cleanup(func() { NewWithT(t).Expect(r.breaches).To(BeEmpty()) })
	r.connect(true)
	r.advance()
	return r
}

func (r *trial) evict(eviction control.Eviction) {
	r.post(lifecycle.Command{Sleep: &control.Sleep{Level: 1, Eviction: &eviction}})
}

func (r *trial) advanceUntil(holds func() bool) {
	for !holds() {
		if !r.advance() {
			r.require(false, "the machine has come to rest too soon")
			return
		}
	}
}

func (r *trial) leave() {
	r.load.Held, r.load.HeldSince = 0, time.Time{}
	r.post(r.load)
}

// paused returns a member that sleeps with one request, and asks for a turn to wake.
func paused(t *testing.T) *trial {
	r := member(t)
	r.settle()
	r.request()
	r.evict(control.Eviction{Pause: true})
	r.advanceUntil(func() bool { return r.report().AwaitsTurn() })
	return r
}

func TestWaitingCountsAcrossRetries(t *testing.T) {
	g, r := NewWithT(t), member(t)
	r.settle()
	r.evict(control.Eviction{})
	r.settle()
	attempt := func() {
		r.request()
		r.advanceUntil(func() bool { return r.report().AwaitsTurn() })
		r.wait(time.Second)
		r.leave()
	}
	attempt()
	g.Expect(r.report().Pool.Turn).To(BeNil(), "one caller who left is no reason to wake")
	r.wait(3 * time.Second)
	attempt()
	g.Expect(r.report().Pool).To(And(HaveField("HeldFor", 5*time.Second), HaveField("Turn", Not(BeNil()))))

	r.wait(2 * time.Minute)
	g.Expect(r.report().Pool).To(And(HaveField("HeldFor", BeZero()), HaveField("Turn", BeNil())))
	r.request()
	g.Expect(r.report().Pool.HeldFor).To(BeNumerically("<", time.Second), "a later caller begins a new wait")
}

func TestAWakeBetweenTwoAttemptsStillExpectsTheClient(t *testing.T) {
	g, r := NewWithT(t), member(t)
	r.settle()
	r.evict(control.Eviction{})
	r.settle()
	for range 2 {
		r.request()
		r.leave()
	}
	r.settle()
	g.Expect(r.report()).To(And(HaveField("State", control.Awake), HaveField("Pool.HeldFor", BeNumerically(">", 0))))
	r.request()
	r.post(lifecycle.Tick{})
	g.Expect(r.report().Pool.HeldFor).To(BeZero())
}

func TestARevokedStartIsPutOffAndIsNoFailure(t *testing.T) {
	g, r := NewWithT(t), member(t)
	r.advanceUntil(func() bool { return r.op.Kind == lifecycle.Start })
	g.Expect(r.report().Pool.Turn.Revocable).To(BeTrue())
	r.evict(control.Eviction{Stop: true})
	r.advanceUntil(func() bool { return r.report().AwaitsTurn() })
	g.Expect(r.report()).To(And(HaveField("State", control.Unloaded), HaveField("Restarts", 0), HaveField("Pool.StartPutOff", true)))
	g.Expect(r.machine.Ready()).To(BeTrue())
}

func TestAStartEndsAtThePoolsTimeout(t *testing.T) {
	r := member(t)
	r.advanceUntil(func() bool { return r.op.Kind == lifecycle.Start })
	r.wait(time.Minute)
	NewWithT(t).Expect(r.report().Hang).To(HaveField("Message", "the engine's start did not finish within 1m0s"))
}

func TestAFailedTrialLeavesRequestsHeldAndIsNotRepeated(t *testing.T) {
	g, r := NewWithT(t), member(t)
	r.request()
	r.advanceUntil(func() bool { return r.op.Kind == lifecycle.ProvePause })
	r.end(lifecycle.Done{Err: errBroken})
	r.settle()
	g.Expect(r.load.Held).To(Equal(1))
	r.wait(time.Second)
	r.settle()
	g.Expect(r.load.Admitted).To(BeEquivalentTo(1))
	g.Expect(r.seen[string(lifecycle.ProvePause)]).To(Equal(1))
	g.Expect(r.report().Pool.Pause).To(Equal(control.Pause{Failed: true, Obstacle: "trying out a pause failed: it broke"}))
}

func TestPausedRequestsEndAtTheHoldTimeoutWithNoOperator(t *testing.T) {
	g, r := NewWithT(t), paused(t)
	r.connect(false)
	r.wait(9 * time.Second)
	g.Expect(r.load.Running).To(Equal(1))
	r.wait(time.Second)
	g.Expect(r.load.Running).To(BeZero())
	g.Expect(r.report()).To(And(HaveField("State", control.Sleeping), HaveField("Pool.Turn", BeNil())))
}

func TestPausedRequestsEndAtTheHoldTimeoutThoughTheSleepOrTheWakeHangs(t *testing.T) {
	for _, hung := range []lifecycle.OpKind{lifecycle.Sleep, lifecycle.Wake} {
		g, r := NewWithT(t), member(t)
		r.settle()
		r.request()
		r.evict(control.Eviction{Pause: true})
		r.advanceUntil(func() bool { return r.op.Kind == lifecycle.Sleep })
		r.wait(9 * time.Second)
		r.advanceUntil(func() bool { return r.op.Kind == hung })
		g.Expect(r.load.Running).To(Equal(1))
		r.wait(time.Second)
		g.Expect(r.load.Running).To(BeZero(), string(hung))
		g.Expect(r.op.Kind).To(Equal(hung))
	}
}

func TestATerminatingMemberWakesForItsPausedRequests(t *testing.T) {
	g, r := NewWithT(t), paused(t)
	r.post(lifecycle.Terminate{})
	r.evict(control.Eviction{Stop: true})
	r.advanceUntil(func() bool { return r.report().State == control.Awake })
	g.Expect(r.load.Running).To(Equal(1))
}

func TestACheckBehindResumedRequestsIsNoHangWhileTheCoreWorks(t *testing.T) {
	g, r := NewWithT(t), paused(t)
	r.advanceUntil(func() bool { return r.op.Kind == lifecycle.Check })
	g.Expect(r.report().Pool).To(And(HaveField("Turn", BeNil()), HaveField("Pause.Resuming", true)))
	for tokens := range uint64(60) {
		r.wait(time.Second)
		r.post(lifecycle.Scraped{Engine: r.number, Progress: lifecycle.Progress{Tokens: tokens + 1}})
		r.signOfLife()
	}
	g.Expect(r.report().State).To(Equal(control.Waking))

	for range 60 {
		r.wait(time.Second)
		r.signOfLife()
	}
	g.Expect(r.report().Hang).To(HaveField("Message", HavePrefix("a pause failed")), "a core that answers and gets nowhere is hung")
}
