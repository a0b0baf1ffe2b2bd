package cluster_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/workload"
	"catnap.dev/catnap/test/localcluster/lws"
	"catnap.dev/catnap/test/sim/engine"
	"catnap.dev/catnap/test/sim/gpu"
)

const (
	twoNodes     = "nodes: 2, args: [--pipeline-parallel-size=2]"
	leaderName   = "m-group0-0"
	followerName = "m-group0-0-1"
	killedWorker = "in follower 1, the engine exited with status 0: its worker VllmWorker-1 was killed by signal 9"
)

// installLeaderWorkerSet is for the rest of the suite, since its webhooks stay registered.
func installLeaderWorkerSet() {
	GinkgoHelper()
	config := must(clientcmd.BuildConfigFromFlags("", access.Kubeconfig))
	config.QPS = -1
	log := must(os.Create(filepath.Join(access.Dir, "lws.log")))
	Expect(lws.Install(context.WithoutCancel(ctx), config, funcr.New(func(_, line string) { _, _ = log.WriteString(line + "\n") }, funcr.Options{}))).To(Succeed())
}

// group waits until the model has one ready group, and returns it.
func (m *model) group() (leader, follower *corev1.Pod) {
	GinkgoHelper()
	pods := settle(func() []corev1.Pod {
		return slices.DeleteFunc(m.pods(), func(pod corev1.Pod) bool { return !workload.IsReady(&pod) })
	}, HaveExactElements(HaveField("Name", leaderName), HaveField("Name", followerName)))
	return &pods[0], &pods[1]
}

func (m *model) podUIDs() (uids []types.UID) {
	for _, pod := range m.pods() {
		uids = append(uids, pod.UID)
	}
	return uids
}

// engineIn returns the process of a pod's latest engine.
func (m *model) engineIn(pod string) int { return m.latestIn(pod, engine.KindStart).PID }

func (m *model) latestIn(pod string, kind engine.Kind) engine.Event {
	events := slices.DeleteFunc(m.did(kind)(), func(e engine.Event) bool { return e.Pod != pod })
	return events[len(events)-1]
}

func networkPolicies() []networkingv1.NetworkPolicy {
	GinkgoHelper()
	var list networkingv1.NetworkPolicyList
	Expect(kube.List(ctx, &list, client.InNamespace(namespace), client.HasLabels{v1alpha1.LabelModelUID})).To(Succeed())
	return list.Items
}

// setQuota returns once the quota is in force.
func setQuota(hard string) {
	GinkgoHelper()
	must(kubectl(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: tight}, spec: {hard: `+hard+`}}`, "apply", "-f-"))
	Eventually(func(g Gomega) {
		var quota corev1.ResourceQuota
		g.Expect(kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "tight"}, &quota)).To(Succeed())
		g.Expect(quota.Status.Hard).To(Equal(quota.Spec.Hard))
	}).Should(Succeed())
}

func withPods(pods int) OmegaMatcher { return HaveField("Pods", BeEquivalentTo(pods)) }

var _ = Describe("A replica across nodes", Ordered, ContinueOnFailure, func() {
	It("says that LeaderWorkerSet is missing, and starts once that is installed", func() {
		m, single := draft("m", "{"+twoNodes+"}").apply(), deploy("single", "")
		single.patch("{" + twoNodes + "}")
		for _, stalled := range []*model{m, single} {
			Eventually(stalled.status).Should(warnOf(v1alpha1.ConditionStalled, v1alpha1.ReasonLeaderWorkerSetMissing, "Install it"))
		}
		Expect(single.ask(call{})).To(beAnsweredBy("single"))

		installLeaderWorkerSet()
		for _, started := range []*model{m, single} {
			Eventually(started.status).Should(SatisfyAll(withPods(2), HaveField("ReplicaStatuses", ConsistOf(HaveField("Pod", HaveSuffix("group0-0"))))))
			started.ready().served("")
		}

		By("going back to one pod, and refusing a template that no pod could have")
		single.patch("{nodes: 1, args: null}")
		Eventually(single.pods).Should(ConsistOf(HaveField("Name", HavePrefix("single-0-"))))
		Expect(single.settled(1).status()).To(withPods(1))
		m.patch("template: {spec: {containers: [{name: vllm, volumeMounts: [{name: absent, mountPath: /absent}]}]}}")
		Eventually(m.status).Should(warnOf(v1alpha1.ConditionStalled, v1alpha1.ReasonObjectRefused, "absent"))
		Expect(m.ask(call{})).To(beAnsweredBy("m"))
	})

	It("serves through its leader alone, and sleeps and wakes as one", func() {
		m := draft("m", "{"+twoNodes+"}")
		devices := m.withGPUs(2, 8*gpu.GiB)
		m.withEnv("NVIDIA_VISIBLE_DEVICES", strings.TrimSuffix(devices[0].UUID, "0")+"$(LWS_WORKER_INDEX)").apply().ready()
		leader, follower := m.group()
		Expect(m.selected()).To(ConsistOf(leaderName))
		Expect(m.get(urlOf(follower, control.ServingPort), "/health").Broken).To(MatchError(syscall.ECONNREFUSED))
		Expect(m.get(urlOf(leader, control.Port), control.PathGroup).Status).To(Equal(http.StatusUnauthorized))

		var scale autoscalingv1.Scale
		Expect(kube.SubResource("scale").Get(ctx, m.object, &scale)).To(Succeed())
		Expect(scale.Status.Replicas).To(BeEquivalentTo(1))
		Expect(kubectl("", "get", "pods", "-oname", "-l", scale.Status.Selector)).To(Equal("pod/" + leaderName + "\n"))

		memory := m.sleepNow().status().Memory
		Expect([]string{memory.Total.String(), memory.Awake.String(), memory.Freed.String(), string(memory.Source)}).To(Equal([]string{"16Gi", "14404Mi", "10544Mi", "NVMLProcess"}))
		Expect(must(devices[1].Memory()).Used).To(Equal(1930 * gpu.MiB))

		By("waiting for room on the follower's GPU")
		Expect(devices[1].SetForeign(4 * gpu.GiB)).To(Succeed())
		held := m.sendMany(4, call{}, gateways()...)
		Eventually(m.status).Should(warnOf(v1alpha1.ConditionWakeBlocked, "5272Mi"))
		Expect(devices[1].SetForeign(0)).To(Succeed())
		Expect(waitAll(held)).To(HaveEach(beAnsweredBy("m")))
		Eventually(m.status).Should(withWakes(1))

		By("naming the worse source, where the follower's GPU cannot be read")
		Expect(devices[1].SetFaults(gpu.NoMemoryInfo)).To(Succeed())
		memory = m.sleepNow().status().Memory
		Expect(memory).To(SatisfyAll(HaveField("Source", v1alpha1.SourceEngineLog), HaveField("Total", BeNil())))
		Expect(memory.Freed.Value() / gpu.MiB).To(BeNumerically("~", 10544, 6))
	})

	It("gets no pod before its NetworkPolicy, and says which pod a quota refuses", func() {
		setQuota(`{count/networkpolicies.networking.k8s.io: "0"}`)
		m := draft("m", "{"+twoNodes+"}").apply()
		Eventually(m.status).Should(warnOf(v1alpha1.ConditionStalled, v1alpha1.ReasonObjectRefused, "NetworkPolicy", "exceeded quota"))
		Expect(kubectl("", "get", "leaderworkersets,pods", "-oname")).To(BeEmpty())

		for pods, refused := range []string{leaderName, followerName} {
			setQuota(fmt.Sprintf(`{pods: "%d"}`, pods))
			Eventually(m.status).Should(SatisfyAll(inPhase(v1alpha1.PhaseFailed),
				warnOf(v1alpha1.ConditionStalled, v1alpha1.ReasonObjectRefused, fmt.Sprintf("A pod of m-group0 was refused: pods %q is forbidden: exceeded quota", refused))))
		}
		setQuota(`{pods: "2"}`)
		m.ready().group()
	})

	It("has a NetworkPolicy that yields to others, is put back, and outlives its pods", func() {
		m := draft("m", "{replicas: 2, "+twoNodes+"}").apply().ready().served("")
		open, closed := HaveField("Spec.Ingress", HaveLen(2)), HaveField("Spec.Ingress", HaveLen(1))
		first := settle(networkPolicies, HaveExactElements(open, open))
		awaitOneEviction("m-catnap", 4)
		Expect(kubectl("", "get", "pods", "-oname", "-l", labels.FormatLabels(first[0].Spec.PodSelector.MatchLabels))).To(Equal("pod/" + leaderName + "\npod/" + followerName + "\n"))
		Expect(networkPolicies()).To(HaveEach(HaveField("Generation", BeEquivalentTo(1))))

		must(kubectl(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: wide}, spec: {
			podSelector: {matchLabels: {catnap.dev/role: follower, catnap.dev/replica: "0"}}, ingress: [{}]}}`, "apply", "-f-"))
		Eventually(m.status).Should(warnOf(v1alpha1.ConditionPortsExposed, v1alpha1.ReasonOpenedByPolicy, ": wide."))
		Eventually(networkPolicies).Should(HaveExactElements(closed, HaveField("Name", first[0].Name+"-rest"), open))
		must(kubectl("", "delete", "networkpolicy/wide"))
		Eventually(m.status).ShouldNot(warnOf(v1alpha1.ConditionPortsExposed))

		must(kubectl("", "patch", "networkpolicy", first[0].Name, "--type=merge", "-p", `{"metadata":{"labels":null},"spec":{"ingress":[{}]}}`))
		Expect(kube.Delete(ctx, &first[1])).To(Succeed())
		Eventually(networkPolicies).Should(HaveExactElements(HaveField("Spec", first[0].Spec), HaveField("Spec", first[1].Spec)))

		m.patch("replicas: 1")
		kept := settle(networkPolicies, HaveLen(1))[0].Labels[v1alpha1.LabelReplica]
		Expect(kubectl("", "get", "pods", "-oname", "-l", v1alpha1.LabelReplica+"!="+kept)).To(BeEmpty())

		By("deleting the model in the middle of an answer")
		stream := m.openStream("")
		Expect(kube.Delete(ctx, m.object)).To(Succeed())
		Eventually(m.pods).ShouldNot(HaveLen(2))
		Consistently(networkPolicies).Should(HaveLen(1))
		m.holdAt()
		Expect(stream.wait()).To(beAnsweredBy("m"))
		Eventually(networkPolicies).Should(BeEmpty())
		Expect(kubectl("", "get", "pods", "-oname")).To(BeEmpty())
	})

	It("changes its adapters in place", func() {
		m := draft("m", "{"+twoNodes+", adapters: ["+adapterIn("sql", "first", 8)+"]}").behave(readsAdapters).apply().ready()
		m.patch("adapters: [" + adapterIn("bad", "wide", 64) + ", " + adapterIn("poems", "verse", 8) + "]")
		Eventually(m.status).Should(warnOf(v1alpha1.ConditionAdapterFailed, "rank 64"))
		Eventually(m.answerFor("poems")).Should(beAnsweredBy("verse"))
		Expect(m.did(engine.KindStart)()).To(HaveLen(2), "one engine in each pod")
	})

	It("restarts every engine when one is lost, and every pod when one of those is", func() {
		m := draft("m", "{"+twoNodes+"}").behave(func(b *engine.Behaviour) { b.FollowerStartError = "OSError: no InfiniBand device" }).apply()
		Eventually(m.status).Should(warnOf(v1alpha1.ConditionStalled, "in follower 1", "no InfiniBand device"))
		m.behave(func(b *engine.Behaviour) { b.FollowerStartError, b.LeaderStartError = "", "OSError: no such file" })
		Eventually(m.status).Should(warnOf(v1alpha1.ConditionStalled, "no such file"))
		m.behave(func(b *engine.Behaviour) { b.LeaderStartError = "" }).ready().served("")
		_, follower := m.group()
		first := m.podUIDs()

		for _, process := range []func() int{
			func() int { return m.latestIn(followerName, engine.KindReady).CorePID },
			func() int { return m.engineIn(followerName) },
			func() int { return m.engineIn(leaderName) },
		} {
			before := len(m.did(engine.KindReady)())
			Expect(syscall.Kill(process(), syscall.SIGKILL)).To(Succeed())
			Eventually(m.did(engine.KindReady)).Should(HaveLen(before + 2))
			Expect(m.ask(call{})).To(beAnsweredBy("m"))
		}
		Eventually(m.events).Should(ContainElements(ContainSubstring(killedWorker), ContainSubstring("in follower 1, the engine was killed by SIGKILL")))
		Expect(m.podUIDs()).To(Equal(first))

		By("finishing its stream when a follower is evicted")
		stream := m.openStream("")
		Expect(kube.Delete(ctx, follower)).To(Succeed())
		Eventually(m.pods).Should(BeEmpty())
		Consistently(stream.ended, 2*aWhile).Should(BeFalse())
		m.holdAt()
		Expect(stream.wait()).To(beAnsweredBy("m"))
		Expect(m.ask(call{})).To(beAnsweredBy("m"))
		m.group()
		Expect(m.podUIDs()).NotTo(ContainElement(BeElementOf(first)))

		By("replacing every pod when a follower's container is killed")
		second, supervisor := m.podUIDs(), supervisorOf(m.engineIn(followerName))
		Expect(syscall.Kill(supervisor, syscall.SIGKILL)).To(Succeed())
		Eventually(m.podUIDs).Should(SatisfyAll(HaveLen(2), Not(ContainElement(BeElementOf(second)))))
		Expect(m.ask(call{})).To(beAnsweredBy("m"))
	})

	It("is updated with no request lost, and scales to zero and back", func() {
		m := draft("m", "nodes: 2").apply()
		Eventually(m.status).Should(warnOf(v1alpha1.ConditionStalled, "must evenly divide the total world size"))
		m.patch("{" + twoNodes + "}")
		stream := m.ready().served("").openStream("")
		m.patch("{nodes: 3, args: [--pipeline-parallel-size=3]}")
		m.holdAt(engine.PointStart).awaitHeld(engine.PointStart)
		held := m.send(call{})
		m.holdAt()
		Expect(waitAll([]*reply{stream, held})).To(HaveEach(beAnsweredBy("m")))
		Eventually(m.status).Should(SatisfyAll(withPods(3), withReplicas(1), HaveField("Memory.Awake.String()", "21606Mi")))

		m.patch("sleep: {after: 1s, scaleToZeroAfter: 2s}")
		Expect(m.atZero().status()).To(withPods(0))
		Eventually(m.pods).Should(BeEmpty())
		Expect(m.ask(call{})).To(beAnsweredBy("m"))
	})

	It("is evicted one group at a time, whichever pod goes", func() {
		m := draft("m", "{replicas: 2, "+twoNodes+"}").apply()
		awaitOneEviction("m-catnap", 4)
		pods := m.holdAt(engine.PointStart).pods()
		Expect(pods).To(HaveExactElements(HaveField("Name", leaderName), HaveField("Name", followerName), HaveField("Name", "m-group1-0"), HaveField("Name", "m-group1-0-1")))
		Expect(evict(&pods[1])).To(Succeed())
		m.awaitHeld(engine.PointStart)
		Expect([]error{evict(&pods[2]), evict(&pods[3])}).To(HaveEach(beRefusedByBudget()))
		m.holdAt()
		awaitOneEviction("m-catnap", 4)
	})

	It("names the follower that cannot be scheduled", func() {
		m := draft("m", "{"+twoNodes+`, template: {spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
			{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {catnap.dev/model: m}}}]}}}}}`).apply()
		Eventually(m.status).Should(warnOf(v1alpha1.ConditionReconciling, "Unschedulable", "its follower m-group0-0-1"))
	})

	It("is benchmarked as a whole, in each variant", func() {
		m := draft("m", "{replicas: 0, "+twoNodes+"}").apply().ready()
		report := m.benchmark(strings.Repeat("b", 60), `sleep: {iterations: 1}, phases: {iterations: 1, inputTokens: 16, outputTokens: 2}, `+smallServing+`,
			variants: [{name: pp2}, {name: tp2_pp2, patch: {gpus: 2, args: [-tp=2, -pp=2]}}]`).ended(v1alpha1.BenchmarkComplete, 2*patience)
		Expect(report.Runs).To(HaveLen(2))
		for i, run := range report.Runs {
			gpus := int64(2 * (i + 1))
			Expect(run.Environment.GPUs).To(BeEquivalentTo(gpus))
			Expect(run.Sleep.Memory.Freed.Value()).To(Equal(gpus * 5272 * gpu.MiB))
			Expect(run.Phases.Decode.Memory.MaxProcessVRAM.Value()).To(Equal(gpus * 7202 * gpu.MiB))
			Expect(run.Serving).To(ConsistOf(HaveField("Completed", BeEquivalentTo(8))))
		}
	})
})
