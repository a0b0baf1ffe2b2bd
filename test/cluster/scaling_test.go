package cluster_test

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/test/sim/engine"
)

func requestsByPod(events []engine.Event) map[string]int {
	counts := map[string]int{}
	for _, event := range events {
		counts[event.Pod]++
	}
	return counts
}

// spread opens streams, and says how many of them each pod got.
func (m *model) spread(count int, base string) (streams []*reply, byPod map[string]int) {
	GinkgoHelper()
	before := len(m.userRequests())
	for range count {
		streams = append(streams, m.openStream(base))
	}
	return streams, requestsByPod(m.userRequests()[before:])
}

// settled waits until all of a model's pods serve and nothing more is under way.
func (m *model) settled(replicas int) *model {
	GinkgoHelper()
	Eventually(m.status).Should(SatisfyAll(withReplicas(replicas), HaveField("ReplicaStatuses", HaveLen(replicas)), Not(warnOf(v1alpha1.ConditionReconciling))))
	return m.ready()
}

var _ = Describe("Several replicas", func() {
	It("wake a sleeper before adding a pod, and give both back as demand falls", func() {
		m := deploy("m", "{replicas: 2, autoscaling: {maxReplicas: 3, targetConcurrency: 2}, sleep: {after: 2s}}").settled(2).asleep()
		Eventually(m.selected).Should(HaveLen(1), "the Service selects one sleeper")
		m.holdAt(engine.PointSecondToken)

		By("waking one replica for demand within the target")
		streams := m.sendMany(2, call{stream: true}, gateways()...)
		Eventually(m.userRequests).Should(HaveLen(2))
		Consistently(m.did(engine.KindWakeEnd), 2*time.Second).Should(HaveLen(1))

		By("waking the other above it")
		streams = append(streams, m.sendMany(2, call{stream: true}, gateways()...)...)
		Eventually(m.status).Should(withAwake(2))
		Expect(m.pods()).To(HaveLen(2))

		By("adding a pod when no sleeper is left, but none past the limit")
		streams = append(streams, m.sendMany(16, call{stream: true}, gateways()...)...)
		Eventually(m.status).Should(withAwake(3))
		Eventually(m.selected).Should(HaveLen(3))
		Expect(m.pods()).To(HaveLen(3))

		By("sleeping down to minAwakeReplicas, one by one, and removing a sleeper")
		m.patch("sleep: {minAwakeReplicas: 1}")
		m.ready().holdAt()
		Expect(waitAll(streams)).To(HaveEach(beAnsweredBy("m")))
		Eventually(m.status).Should(SatisfyAll(withReplicas(2), withAwake(1), HaveField("ReplicaStatuses", HaveLen(2))))
		Consistently(m.status).Should(withAwake(1))
		sleeps := m.did(engine.KindSleepBegin, engine.KindSleepEnd)()
		for i := 0; i < len(sleeps); i += 2 {
			Expect(sleeps[i+1]).To(SatisfyAll(HaveField("Kind", engine.KindSleepEnd), HaveField("Pod", sleeps[i].Pod)))
		}
	})

	It("get requests by how busy they are", func() {
		m := deploy("m", "{replicas: 2, sleep: {mode: Awake}}").settled(2)
		// The gateway may hear of the second pod later than the operator.
		Eventually(func() map[string]int {
			streams, byPod := m.spread(6, gateways()[0])
			m.holdAt()
			Expect(waitAll(streams)).To(HaveEach(beAnsweredBy("m")))
			return byPod
		}).Should(SatisfyAll(HaveLen(2), HaveEach(3)))
	})

	It("drain a busy one when demand no longer needs it", func() {
		m := deploy("m", "{replicas: 2, autoscaling: {maxReplicas: 2, targetConcurrency: 8}, sleep: {minAwakeReplicas: 2, after: 1s}}").settled(2)
		Eventually(m.selected).Should(HaveLen(2))
		var streams []*reply
		for _, pod := range m.pods() {
			streams = append(streams, m.openStream(urlOf(&pod, control.ServingPort)))
		}
		m.patch("sleep: {minAwakeReplicas: 1}")
		staying := settle(m.selected, HaveLen(1))[0]
		Consistently(m.did(engine.KindSleepBegin), 2*time.Second).Should(BeEmpty())

		Eventually(func() map[string]int {
			more, byPod := m.spread(2, gateways()[0])
			streams = append(streams, more...)
			return byPod
		}).Should(Equal(map[string]int{staying: 2}))
		m.holdAt()
		Expect(waitAll(streams)).To(HaveEach(beAnsweredBy("m")))
		Eventually(m.did(engine.KindSleepEnd)).Should(ConsistOf(HaveField("Pod", Not(Equal(staying)))))
	})

	It("lose a sleeper first, and cut no stream, when scaled down", Label("scenario-28"), func() {
		m := deploy("m", "{replicas: 2, sleep: {mode: Awake}}").settled(2)
		// The stream is on the higher replica, which a scale-down by number would take.
		busy := m.pods()[1]
		stream := m.openReportedStream(urlOf(&busy, control.ServingPort))
		m.patch("sleep: {mode: Auto, after: 1s}")
		Eventually(m.status).Should(withAwake(1))

		must(kubectl("", "scale", "mdep/m", "--replicas=1"))
		Eventually(m.pods).Should(ConsistOf(HaveField("Name", busy.Name)))
		must(kubectl("", "scale", "mdep/m", "--replicas=0"))
		Eventually(m.pods).Should(BeEmpty())
		Consistently(stream.ended, 2*aWhile).Should(BeFalse())
		m.holdAt()
		Expect(stream.wait()).To(beAnsweredBy("m"))
	})

	It("show an autoscaler their number and their selector", func() {
		m := deploy("m", "replicas: 3").settled(3)
		var scale autoscalingv1.Scale
		Expect(kube.SubResource("scale").Get(ctx, m.object, &scale)).To(Succeed())
		Expect(scale.Status.Replicas).To(BeEquivalentTo(3))
		selector := must(labels.Parse(scale.Status.Selector))
		Expect(selector.Empty()).To(BeFalse())
		Expect(m.pods()).To(HaveEach(Satisfy(func(pod corev1.Pod) bool { return selector.Matches(labels.Set(pod.Labels)) })))
	})

	It("stay awake during a scheduled window, in its own time zone", func() {
		m := deploy("m", "sleep: {after: 1s, scaleToZeroAfter: 2s}").atZero()
		began := time.Now().Add(-time.Minute).In(must(time.LoadLocation("Asia/Kathmandu")))
		window := `sleep: {schedules: [{cron: "%d %d * * *", duration: %s, timeZone: Asia/Kathmandu}, {cron: "0 0 30 2 *", duration: 1h}]}`
		m.patch(fmt.Sprintf(window, began.Minute(), began.Hour(), "1h"))
		Eventually(m.status).Should(SatisfyAll(withAwake(1), warnOf(v1alpha1.ConditionScheduleInvalid, "schedules[1]", "no such day")))
		Consistently(m.status).Should(withAwake(1))

		By("going once the window has closed, with no event to say so")
		m.patch(fmt.Sprintf(window, began.Minute(), began.Hour(), (time.Since(began.Truncate(time.Minute)) + aWhile).Round(time.Second)))
		m.atZero()
	})
})

var _ = Describe("An update", func() {
	It("finishes with no spare GPU, serves on behind a long stream, and holds the rest", Label("scenario-28", "scenario-30"), func() {
		m := deploy("m", fmt.Sprintf("gpus: %d", nodeGPUs/2+1))
		old := m.pod()
		stream := m.openReportedStream("")
		m.patch("{image: example.invalid/vllm:next, servedNames: [m, renamed]}")
		Eventually(m.status).Should(warnOf(v1alpha1.ConditionReconciling, "Updating", "for the running requests of pod "+old.Name))
		streams := []*reply{stream, m.openStream("")}

		m.holdAt(engine.PointStart)
		Expect(waitAll(streams)).To(HaveEach(beAnsweredBy("m")))
		Eventually(m.gatewaySlices).Should(HaveLen(1))
		m.awaitHeld(engine.PointStart)
		m.name = "renamed"
		held := m.listed("").sendMany(4, call{}, gateways()...)
		m.holdAt()
		Expect(waitAll(held)).To(HaveEach(beAnsweredBy("m")))
		Expect(m.pod().Spec.Containers[0].Image).To(Equal("example.invalid/vllm:next"))
		Expect(requestsByPod(m.userRequests())).To(Equal(map[string]int{old.Name: 2, m.pod().Name: 4}))
	})

	It("replaces one replica at a time, so that a bad one leaves the other serving, through a scale-down too", func() {
		m := deploy("m", "{replicas: 2, sleep: {mode: Awake}, update: {rollback: Never}}").settled(2)
		good := m.proven()
		m.patch("args: [--no-such-flag]")
		Eventually(m.status).Should(warnOf(v1alpha1.ConditionReplicaFailure, "--no-such-flag"))
		Consistently(m.ask).WithArguments(call{}).Should(beAnsweredBy("m"))
		m.patch("replicas: 1")
		Eventually(m.status).Should(SatisfyAll(withReplicas(1), warnOf(v1alpha1.ConditionStalled, v1alpha1.ReasonUpdateFailed, "--no-such-flag")))
		Eventually(m.revisions).Should(Equal(map[string]bool{good: true}))

		m.patch("{replicas: 2, args: [--max-model-len=512]}")
		Eventually(func() v1alpha1.ModelDeploymentStatus {
			Expect(m.ask(call{})).To(beAnsweredBy("m"))
			return m.status()
		}).ShouldNot(warnOf(v1alpha1.ConditionReconciling))
		Expect(m.settled(2).pods()).To(HaveEach(HaveField("Spec.Containers", ContainElement(HaveField("Args", ContainElement("--max-model-len=512"))))))
	})
})

var _ = Describe("A flood", Serial, func() {
	It("of 5,000 requests costs one wake, overflows with advice, and starves no other model", Label("scenario-22"), func() {
		const flood, maxHeld = 5000, 1024
		m, other := deploy("m", "").sleepNow().holdAt(engine.PointWake), deploy("other", "").sleepNow()
		m.patch("wake: {timeout: 1h}")
		replies := m.ready().sendMany(flood, call{}, gateways()...)
		Eventually(func() []*reply { return slices.DeleteFunc(slices.Clone(replies), (*reply).ended) }).Should(WithTransform(count, Equal(maxHeld)))
		Expect(other.ask(call{})).To(beAnsweredBy("other"))

		m.holdAt()
		served := 0
		for _, a := range waitAll(replies) {
			if a.Status == http.StatusOK {
				served++
				Expect(a).To(beAnsweredBy("m"))
			} else {
				Expect(a).To(SatisfyAll(beRefused(http.StatusTooManyRequests, "too_many_held_requests", "spec.wake.maxHeld"), adviseRetry()))
			}
		}
		Expect(served).To(Equal(maxHeld))
		Expect(m.did(engine.KindWakeBegin)()).To(HaveLen(1))
	})
})

func count(replies []*reply) int { return len(replies) }
