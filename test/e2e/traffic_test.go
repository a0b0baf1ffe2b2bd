//go:build e2e

package e2e_test

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/proxy/proxytest"
	"catnap.dev/catnap/test/sim/engine"
)

var _ = DescribeTable("A model sleeps, wakes and comes back from no pod",
	func(baseOf func(*model) string) {
		m := create("m", "sleep: {after: 1s}").reachable().asleep()
		base := baseOf(m)
		Expect(m.status()).To(haveFreed("5272Mi"))
		Expect(m.ask(base)).To(beAnsweredBy("m"))
		Eventually(m.status).Should(withWakes(1))
		m.expectNeverRestarted(m.pod())

		By("losing its pod")
		gaps, requests := m.watchForGaps(), keepSending(listModels, base)
		m.patch("sleep: {scaleToZeroAfter: 1s}")
		m.atZero().patch("sleep: {scaleToZeroAfter: 1h}")
		requests.expectEach(list("m"))
		Expect(m.pods()).To(BeEmpty())

		By("answering every request while the Service passes from the gateways to a new pod")
		requests = keepSending(m.ask, base)
		Eventually(m.status).Should(inPhase(v1alpha1.PhaseAwake))
		Eventually(m.endpoints).Should(ConsistOf(m.pod().Status.PodIP))
		Consistently(m.endpoints).Should(HaveLen(1))
		requests.expectEach(beAnsweredBy("m"))
		Expect(gaps()).To(BeEmpty())
	},
	Entry("through its Service's DNS name", (*model).service),
	Entry("through the gateway", (*model).gateway),
)

var _ = Describe("A model's Service", func() {
	It("leads to the replica that is awake, and lets the other sleep", func() {
		m := create("m", "replicas: 2, sleep: {after: 1s, minAwakeReplicas: 1}").reachable()
		// Until kube-proxy has heard, a request may wake the sleeper, and then either replica may be the next to sleep.
		Eventually(func(g Gomega) {
			g.Expect(m.status()).To(SatisfyAll(HaveField("AwakeReplicas", BeEquivalentTo(1)), haveFreed("5272Mi")))
			var sleeper corev1.Pod
			g.Expect(m.pods()).To(ContainElement(SatisfyAll(
				HaveField("Labels", HaveKeyWithValue(v1alpha1.LabelTraffic, "false")),
				HaveField("Status.ContainerStatuses", ConsistOf(HaveField("Ready", true)))), &sleeper))
			g.Expect(m.endpoints()).To(ConsistOf(Not(Equal(sleeper.Status.PodIP))))
			before := did(&sleeper, engine.KindRequest)
			for range 20 {
				Expect(m.ask(m.service())).To(beAnsweredBy("m"))
			}
			g.Expect(did(&sleeper, engine.KindRequest)).To(HaveLen(len(before)))
		}).Should(Succeed())
	})
})

var _ = Describe("kubectl port-forward to a model's Service", func() {
	It("wakes the model, and outlasts its next sleep", func() {
		m := create("m", "sleep: {after: 1s}").asleep().ready()
		base := "http://" + portForward(namespace, "service/m", control.ServingPort) + "/v1"
		for wakes := 1; wakes <= 2; wakes++ {
			Expect(proxytest.Read(http.DefaultClient.Do(m.chat(base, true)))).To(beAnsweredBy("m"))
			Eventually(m.status).Should(SatisfyAll(withWakes(wakes), inPhase(v1alpha1.PhaseSleeping)))
		}
		m.expectNeverRestarted(m.pod())
	})
})
