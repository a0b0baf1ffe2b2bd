//go:build e2e

package e2e_test

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/proxy/proxytest"
	"catnap.dev/catnap/test/sim/engine"
)

// endpoints returns the addresses that the model's Service leads to.
func (m *model) endpoints() (addresses []string) {
	GinkgoHelper()
	var list discoveryv1.EndpointSliceList
	Expect(kube.List(ctx, &list, client.InNamespace(m.namespace), client.MatchingLabels{discoveryv1.LabelServiceName: m.name})).To(Succeed())
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			addresses = append(addresses, endpoint.Addresses...)
		}
	}
	return addresses
}

var _ = DescribeTable("A model sleeps, wakes and comes back from no pod",
	func(baseOf func(*model) string) {
		m := create("m", "sleep: {after: 1s}").reachable().asleep()
		base := baseOf(m)
		Expect(m.status()).To(haveFreed("5272Mi"))
		Expect(m.ask(base)).To(beAnsweredBy("m"))
		Eventually(m.status).Should(withWakes(1))
		m.expectNeverRestarted(m.pod())

		By("losing its pod")
		m.patch("sleep: {scaleToZeroAfter: 1s}")
		Eventually(m.pods).Should(BeEmpty())
		Eventually(m.status).Should(inPhase(v1alpha1.PhaseScaledToZero))
		m.patch("sleep: {scaleToZeroAfter: 1h}")
		Expect(call(http.MethodGet, base+"/models")).To(HaveField("Body", ContainSubstring(`"id":"m"`)))
		Expect(m.pods()).To(BeEmpty())

		By("answering every request while the Service passes from the gateways to a new pod")
		stop := m.keepAsking(base)
		Eventually(m.status).Should(inPhase(v1alpha1.PhaseAwake))
		Eventually(m.endpoints).Should(ConsistOf(m.pod().Status.PodIP))
		Consistently(m.endpoints).Should(HaveLen(1))
		Expect(stop()).To(HaveEach(beAnsweredBy("m")))
		Expect(did(m.pod(), engine.KindStart)).To(HaveLen(1))
	},
	Entry("through its Service's DNS name", (*model).service),
	Entry("through the gateway", (*model).gateway),
)

var _ = Describe("kubectl port-forward to a model's Service", func() {
	It("wakes the model, and outlasts its next sleep", func() {
		m := create("m", "sleep: {after: 1s}").asleep().ready()
		base := "http://" + portForward(namespace, "service/m", control.ServingPort) + "/v1"
		for wakes := 1; wakes <= 2; wakes++ {
			Expect(proxytest.Read(http.DefaultClient.Do(m.chat(base, true)))).To(beAnsweredBy("m")) //nolint:bodyclose // Read closes it.
			Eventually(m.status).Should(SatisfyAll(withWakes(wakes), inPhase(v1alpha1.PhaseSleeping)))
		}
		m.expectNeverRestarted(m.pod())
	})
})
