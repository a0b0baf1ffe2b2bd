//go:build e2e

package e2e_test

import (
	"net/http"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/instrument"
	"catnap.dev/catnap/internal/proxy/proxytest"
	"catnap.dev/catnap/test/sim/engine"
)

var _ = Describe("Another pod", func() {
	It("reaches neither vLLM's development routes nor the control port's commands", func() {
		m := create("m", "").ready().reachable()
		pod := m.pod()
		Expect(m.ask(urlOf(pod, control.ServingPort) + "/v1")).To(beAnsweredBy("m"))

		for _, base := range []string{m.service(), m.gateway(), urlOf(pod, control.ServingPort)} {
			base = strings.TrimSuffix(base, "/v1")
			for _, route := range []string{"POST /sleep", "POST /wake_up", "POST /collective_rpc", "POST /reset_prefix_cache", "GET /is_sleeping", "GET /server_info"} {
				method, path, _ := strings.Cut(route, " ")
				Expect(call(method, base+path)).To(proxytest.BeRefused(http.StatusNotFound, "route_not_found"), "%s at %s", route, base)
				Expect(call(method, urlOf(pod, control.Port)+path)).To(HaveField("Status", http.StatusNotFound), route)
			}
		}

		for _, token := range [][]string{nil, {"Authorization: Bearer made-up"}} {
			for _, target := range append(systemPods("gateway"), *pod) {
				Expect(call(http.MethodGet, urlOf(&target, control.Port)+control.PathStream, token...)).To(HaveField("Status", http.StatusUnauthorized), target.Name)
			}
			Expect(call(http.MethodPost, urlOf(pod, control.Port)+instrument.PathPrefix+"sleep?level=1", token...)).To(HaveField("Status", http.StatusUnauthorized))
		}
		Expect(did(pod, engine.KindSleepBegin)).To(BeEmpty())

		By("finding no third port that a pod could call")
		Expect(kubectl("exec", pod.Name, "--", "fixture", "ports")).To(Equal("[8000 9750]"))
	})
})

var _ = Describe("The restricted Pod Security Standard", func() {
	It("admits the operators and the gateways", func() {
		Expect(slices.Concat(systemPods("operator"), systemPods("gateway"))).To(HaveLen(4))
		// The API server warns of each pod that the label would refuse.
		Expect(kubectl("label", "--dry-run=server", "namespace", systemNamespace, podSecurityLabel+"=restricted")).NotTo(ContainSubstring("Warning"))
		Expect(kubectl("label", "--dry-run=server", "--overwrite", "namespace", fixtureNamespace, podSecurityLabel+"=restricted")).To(ContainSubstring("Warning"))
	})

	It("is enforced where the other specs run their models and Jobs", func() {
		Eventually(func() string {
			// This fails for another reason until the namespace has its ServiceAccount.
			output, _ := kubectlCommand("run", "plain", "--image", fixtureImage, "--dry-run=server").CombinedOutput()
			return string(output)
		}).Should(ContainSubstring(`violates PodSecurity "restricted`))
	})
})
