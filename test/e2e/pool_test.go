//go:build e2e

package e2e_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	resourcev1 "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
)

var _ = Describe("A pool", func() {
	It("has two models take turns on the GPU of one ResourceClaim", func() {
		apply(fmt.Sprintf(`{apiVersion: catnap.dev/v1alpha1, kind: GPUPool, metadata: {name: shared},
  spec: {claims: {deviceClassName: %s}, minAwakeTime: 0s}}`, draDriver))
		// Each takes 4915Mi of the GPU's 8Gi, and keeps 300Mi asleep.
		const member = `pool: {name: shared}, args: [--gpu-memory-utilization=0.6], env: [{name: SIM_ENGINE, value: '{"asleepMiB": 300}'}]`
		a, b := create("a", member), create("b", member)
		a.ready().reachable()
		b.ready().reachable()

		var claims resourcev1.ResourceClaimList
		Expect(kube.List(ctx, &claims, client.InNamespace(namespace))).To(Succeed())
		Expect(claims.Items).To(ConsistOf(HaveField("Status.ReservedFor", ConsistOf(HaveField("UID", a.pod().UID), HaveField("UID", b.pod().UID)))))
		gpus := func() ([]v1alpha1.PoolGPU, error) {
			var pool v1alpha1.GPUPool
			err := kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "shared"}, &pool)
			return pool.Status.GPUs, err
		}

		for _, turn := range [][2]*model{{a, b}, {b, a}, {a, b}} {
			asked, other := turn[0], turn[1]
			Expect(asked.ask(asked.service())).To(beAnsweredBy(asked.name))
			Expect(other.asleep().status()).To(haveFreed("4615Mi"))
			Eventually(gpus).Should(ConsistOf(SatisfyAll(
				HaveField("UUID", "GPU-"+a.pod().Spec.NodeName+"-claimed"),
				HaveField("Claim", claims.Items[0].Name),
				HaveField("Free.String()", "2977Mi"),
				HaveField("Members", ContainElement(SatisfyAll(HaveField("Model", asked.name), HaveField("State", BeEquivalentTo("Awake"))))))))
		}
		a.expectNeverRestarted(a.pod())
		b.expectNeverRestarted(b.pod())
	})
})
