package cluster_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"catnap.dev/catnap/api/v1alpha1"
)

var _ = Describe("A model whose Service cannot lead to the gateways", func() {
	DescribeTable("starts from zero on a request, and then keeps its pod until the refusal ends", func(resource, name string) {
		m := deploy("m", "sleep: {scaleToZeroAfter: 1s}").atZero()
		must(kubectl("", "create", "quota", "none", "--hard=count/"+resource+"=0"))
		Eventually(func(g Gomega) {
			must(kubectl("", "delete", resource, name, "--ignore-not-found"))
			g.Expect(m.status()).To(warnOf(v1alpha1.ConditionServiceUnavailable, "quota: none"))
		}).Should(Succeed())
		Expect(m.status()).NotTo(warnOf(v1alpha1.ConditionStalled))

		Expect(m.ask(call{})).To(beAnsweredBy("m"))
		Eventually(m.status).Should(SatisfyAll(withReplicas(1), HaveField("Conditions", ContainElement(HaveField("Message", ContainSubstring("quota: none"))))))
		Consistently(m.pods, "2s").Should(HaveLen(1))

		must(kubectl("", "delete", "quota", "none"))
		m.patch("sleep: {scaleToZeroAfter: 2s}")
		Expect(m.atZero().status()).NotTo(warnOf(v1alpha1.ConditionServiceUnavailable))
		Expect(m.gatewaySlices()).To(HaveLen(1))
	},
		Entry("for a refused EndpointSlice", "endpointslices.discovery.k8s.io", "m-catnap-gateway"),
		Entry("for a refused Service", "services", "m"),
	)
})
