package workload

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"catnap.dev/catnap/internal/control"
)

func TestOneNodeLeavesTheRevisionAlone(t *testing.T) {
	g, unset := NewWithT(t), Revision(&model("").Spec)
	g.Expect(Revision(&model("nodes: 1").Spec)).To(Equal(unset))
	g.Expect(Revision(&model("nodes: 2").Spec)).NotTo(Equal(unset))
}

func TestAFollowerHasNoPartInServing(t *testing.T) {
	g, m := NewWithT(t), model(elaborate+"nodes: 2")
	pods := Group(m, 0, Renderer{}.PodTemplate(m), false).Spec.LeaderWorkerTemplate
	leader, follower := engineContainer(&pods.LeaderTemplate.Spec), engineContainer(&pods.WorkerTemplate.Spec)
	g.Expect(leader.LivenessProbe.HTTPGet.Path).To(Equal("/health"))
	g.Expect(follower.LivenessProbe.HTTPGet.Path).To(Equal(control.PathLive))
	g.Expect(follower.Ports).To(ConsistOf(HaveField("ContainerPort", BeEquivalentTo(control.Port))))
	g.Expect(InTraffic(&corev1.Pod{ObjectMeta: pods.WorkerTemplate.ObjectMeta})).To(BeFalse())
	g.Expect(follower.Resources).To(Equal(leader.Resources))
}

func TestAGroupOnTheHostsNetworkKeepsClusterDNS(t *testing.T) {
	m := model("{nodes: 2, template: {spec: {hostNetwork: true}}}")
	follower := Group(m, 0, Renderer{}.PodTemplate(m), false).Spec.LeaderWorkerTemplate.WorkerTemplate
	NewWithT(t).Expect(follower.Spec.DNSPolicy).To(Equal(corev1.DNSClusterFirstWithHostNet))
}

func TestGroupNamesFitAndDiffer(t *testing.T) {
	g, m, taken := NewWithT(t), model(""), map[string]bool{}
	for length := range 70 {
		m.Name = strings.Repeat("a-", length)[:length] + "z"
		name := GroupName(m, 127)
		g.Expect(validation.IsDNS1035Label(name + "-0-0123456789")).To(BeEmpty())
		g.Expect(taken).NotTo(HaveKey(name))
		taken[name] = true
	}
}

func TestAChosenSleepBackendReachesEveryPod(t *testing.T) {
	commands := func(backend string) [][]string {
		m := model("{nodes: 2, sleep: {backend: " + backend + "}}")
		pods := Group(m, 0, Renderer{}.PodTemplate(m), false).Spec.LeaderWorkerTemplate
		return [][]string{engineContainer(&pods.LeaderTemplate.Spec).Command, engineContainer(&pods.WorkerTemplate.Spec).Command}
	}
	g := NewWithT(t)
	g.Expect(commands("Catnap")).To(HaveEach(ContainElement("--sleep-backend=Catnap")))
	g.Expect(commands("Auto")).To(HaveEach(Not(ContainElement(HavePrefix("--sleep-backend")))))
}
