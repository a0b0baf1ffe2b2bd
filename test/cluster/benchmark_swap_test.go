package cluster_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/test/sim/engine"
)

var _ = Describe("A swap suite", func() {
	It("splits a swap as the engines saw it, waits out the pool's terms, and gives the GPU back", func() {
		const minAwake, sleepDelay, wakeDelay, tokenDelay = time.Second, 300 * time.Millisecond, 200 * time.Millisecond, 50 * time.Millisecond
		createSecret("keys", map[string]string{"m": "sesame", "other": "barley\r\n"})
		p := newPool(timeSliced, "{minAwakeTime: 1s, preemption: Drain}")
		m := p.draft("m", large, "apiKeySecretRef: {name: keys, key: m}").behave(func(b *engine.Behaviour) {
			b.SleepDelay, b.WakeDelay, b.FirstTokenDelay = engine.Delay(0), engine.Delay(wakeDelay), engine.Delay(tokenDelay)
		}).apply().ready().sleepNow()
		n := p.draft("other", large, "apiKeySecretRef: {name: keys, key: other}").behave(func(b *engine.Behaviour) {
			b.SleepDelay, b.WakeDelay = engine.Delay(sleepDelay), engine.Delay(0)
		}).apply().ready()
		Eventually(p.states).Should(SatisfyAll(haveState("m", v1alpha1.MemberAsleep), haveState("other", v1alpha1.MemberAwake)))

		b := m.benchmark("b", "swap: {neighbourRef: {name: other}, iterations: 2}, thresholds: {maxFirstTokenInSwap: 500ms}")
		swap := b.ended(v1alpha1.BenchmarkComplete).Runs[0].Swap
		Expect(swap.Rounds).To(HaveLen(2))
		Expect(swap.MinAwakeTime.Duration).To(Equal(minAwake))

		// The neighbour slept only in swaps, and the model woke only in swaps. So the last of each are the last round's.
		sleepBegan, sleepEnded := n.lastDid(engine.KindSleepBegin), n.lastDid(engine.KindSleepEnd)
		wakeEnded, answered := m.lastDid(engine.KindWakeEnd), m.lastRequestEnd()
		last := swap.Rounds[1]
		Expect(last.Sleep.Duration).To(BeNumerically(">=", sleepEnded.Sub(sleepBegan)))
		Expect(last.Held.Duration).To(BeNumerically(">=", wakeEnded.Sub(sleepBegan)+last.Check.Duration))
		for _, round := range swap.Rounds {
			Expect(round.Sleep.Duration).To(BeNumerically(">=", sleepDelay))
			Expect(round.Wake.Duration).To(BeNumerically(">=", wakeDelay))
			Expect(round.Check.Duration).To(BeNumerically(">=", tokenDelay))
			Expect(round.Handover.Duration).To(BeNumerically(">", 0))
			Expect(round.FirstToken.Duration).To(BeNumerically(">=", round.Held.Duration+tokenDelay))
		}

		By("holding no request during the neighbour's minAwakeTime")
		var awakeSince time.Time
		for _, woke := range n.did(engine.KindWakeEnd)() {
			if woke.Time.Before(sleepBegan) {
				awakeSince = woke.Time
			}
		}
		Expect(last.Held.Duration).To(BeNumerically("<", answered.Sub(awakeSince.Add(minAwake))))

		Expect(n.lastDid(engine.KindWakeEnd)).To(BeTemporally(">", m.lastDid(engine.KindSleepEnd)))
		Eventually(p.states).Should(SatisfyAll(haveState("m", v1alpha1.MemberAsleep), haveState("other", v1alpha1.MemberAwake)))
		Expect(b.status()).To(haveCondition(v1alpha1.ConditionPassed, metav1.ConditionFalse, "maxFirstTokenInSwap"))
		Expect(plugin("report", "b")).To(SatisfyAll(ContainSubstring("Mean sleep of the neighbour"), ContainSubstring("simulated")))
	})

	It("fails for a neighbour that fits beside a pooling model, and leaves both awake", func() {
		p := newPool(timeSliced, "{preemption: Drain}")
		m, _ := p.draft("m", 0.3, "args: [--runner=pooling]").apply().ready(), p.deploy("beside", 0.3)
		bothAwake := SatisfyAll(haveState("m", v1alpha1.MemberAwake), haveState("beside", v1alpha1.MemberAwake))
		Eventually(p.states).Should(bothAwake)
		report := m.benchmark("b", "swap: {neighbourRef: {name: beside}}").ended(v1alpha1.BenchmarkFailed)
		Expect(report.Failure).To(ContainSubstring("the model woke beside its neighbour"))
		Expect(report.Runs).To(BeEmpty())
		Eventually(p.states).Should(bothAwake)
	})
})
