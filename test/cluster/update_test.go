package cluster_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/workload"
	"catnap.dev/catnap/test/sim/engine"
)

// proven waits until the spec's revision has served and no other is left, and returns it.
func (m *model) proven() string {
	GinkgoHelper()
	return settle(m.status, Satisfy(func(s v1alpha1.ModelDeploymentStatus) bool {
		return s.CurrentRevision == s.UpdateRevision && meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionReconciling) == nil
	})).CurrentRevision
}

func beRolledBackTo(revision, cause string) types.GomegaMatcher {
	return SatisfyAll(
		HaveField("Revision", revision), HaveField("CurrentRevision", revision),
		Satisfy(func(s v1alpha1.ModelDeploymentStatus) bool { return s.FailedRevision == s.UpdateRevision }),
		warnOf(v1alpha1.ConditionStalled, v1alpha1.ReasonRolledBack, cause), warnOf(v1alpha1.ConditionUpdateFailed, cause),
		haveCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonRolledBack))
}

var _ = Describe("A rollout", func() {
	It("takes a bad change back, with its names and adapters, while requests are held", func() {
		m := deploy("m", "adapters: [{name: early, path: org/early}]")
		good := m.proven()
		m.patch("adapters: [{name: tuned, path: org/tuned}]")
		Eventually(m.status).Should(SatisfyAll(HaveField("UpdateRevision", good), HaveField("ServedNames", ConsistOf("m", "tuned"))))
		m.holdAt(engine.PointStart).patch("{args: [--no-such-flag], servedNames: [renamed], adapters: null}")
		// Until its engine has ended, the old pod may still answer.
		Eventually(m.did(engine.KindExit)).ShouldNot(BeEmpty())
		held := []*reply{m.send(call{}), m.send(call{name: "tuned"})}
		Eventually(m.status).Should(SatisfyAll(beRolledBackTo(good, "--no-such-flag"), waitFor("Requests held: 2")))
		m.holdAt()
		Expect(waitAll(held)).To(HaveExactElements(beAnsweredBy("m"), beAnsweredBy("tuned")))
		Expect(m.status().ServedNames).To(ConsistOf("m", "tuned"))
		Expect(argoHealth(m.object)).To(SatisfyAll(HavePrefix("Degraded: "), ContainSubstring("--no-such-flag")))
		Expect(kubectl("", "get", "mdep", "m", "-ojsonpath={.spec.args[0]}")).To(Equal("--no-such-flag"))

		m.patch("args: null")
		Expect(m.proven()).NotTo(Equal(good))
		Eventually(m.status).Should(SatisfyAll(HaveField("FailedRevision", ""), HaveField("ServedNames", ConsistOf("renamed")), Not(warnOf(v1alpha1.ConditionStalled))))
		Eventually(kubectl).WithArguments("", "get", "controllerrevisions", "-ojsonpath={.items[*].data.servedNames}").Should(Equal(`["renamed"]`))
	})

	It("tries a change to a model at zero, and goes back to zero", func() {
		m := deploy("m", "sleep: {scaleToZeroAfter: 1s}").atZero()
		good := m.proven()
		m.patch("{args: [--no-such-flag], sleep: {scaleToZeroAfter: 1h}}")
		Eventually(m.status).Should(SatisfyAll(beRolledBackTo(good, "--no-such-flag"), inPhase(v1alpha1.PhaseScaledToZero)))

		m.holdAt(engine.PointStart).patch("args: [--max-model-len=512]")
		Eventually(m.status).Should(SatisfyAll(warnOf(v1alpha1.ConditionUntried), warnOf(v1alpha1.ConditionReconciling, "is being tried")))
		good = m.holdAt().proven()
		Eventually(m.atZero().pods).Should(BeEmpty())

		m.patch("template: {spec: {containers: [{name: vllm, volumeMounts: [{name: absent, mountPath: /a}]}]}}")
		Expect(m.ask(call{})).To(beAnsweredBy("m"))
		Eventually(m.status).Should(beRolledBackTo(good, `"absent"`))
	})

	It("rolls an untried change back under its first caller", func() {
		p := draftPool(timeSliced, eager)
		// The pool's own check of its moves allows for no failed start.
		Expect(kube.Create(ctx, p.object)).To(Succeed())
		m := p.draft("m", large, "sleep: {scaleToZeroAfter: 1s}").apply().ready().atZero()
		good := m.proven()
		Expect(p.deploy("busy", large).ask(call{})).To(beAnsweredBy("busy"))
		m.patch("{args: [--gpu-memory-utilization=0.6, --no-such-flag], sleep: {scaleToZeroAfter: 1h}}")
		Eventually(m.status).Should(SatisfyAll(warnOf(v1alpha1.ConditionUntried, "once a GPU is free"), warnOf(v1alpha1.ConditionReady, v1alpha1.ReasonScaledToZero)))
		Expect(m.ask(call{})).To(beAnsweredBy("m"))
		Eventually(m.status).Should(beRolledBackTo(good, "--no-such-flag"))
	})

	It("with a surge has the old pod serve until the new one does", func() {
		m := deploy("m", "update: {maxSurge: 1}")
		old := m.pod()
		m.holdAt(engine.PointStart).patch("args: [--max-model-len=512]")
		m.awaitHeld(engine.PointStart)
		Eventually(m.status).Should(SatisfyAll(withReplicas(1), warnOf(v1alpha1.ConditionReconciling, "An old pod serves until")))
		Expect(m.ask(call{})).To(beAnsweredBy("m"))
		m.holdAt()
		Eventually(func() []corev1.Pod {
			Expect(m.ask(call{})).To(beAnsweredBy("m"))
			return m.pods()
		}).Should(ConsistOf(Not(HaveField("UID", old.UID))))
	})

	It("with a surge in a pool needs no spare GPU, and wakes the old pod after a bad change", func() {
		p := draftPool(onClaims, eager)
		Expect(kube.Create(ctx, p.object)).To(Succeed())
		m := p.draft("m", large, "{update: {maxSurge: 1}, sleep: {minAwakeReplicas: 1}}").apply().ready()
		good, old := m.proven(), m.pod()
		m.patch("args: [--gpu-memory-utilization=0.6, --no-such-flag]")
		Eventually(m.status).Should(SatisfyAll(beRolledBackTo(good, "--no-such-flag"), withWakes(1), withAwake(1)))
		Expect(m.pod().UID).To(Equal(old.UID))

		m.holdAt(engine.PointStart).patch("args: [--gpu-memory-utilization=0.55]")
		m.awaitHeld(engine.PointStart)
		held := []*reply{m.send(call{}), m.send(call{base: urlOf(old, control.ServingPort)})}
		Eventually(m.status).Should(waitFor("Requests held: 2"))
		m.holdAt()
		Expect(waitAll(held)).To(HaveEach(beAnsweredBy("m")))
		Eventually(m.revisions).Should(Equal(map[string]bool{m.status().UpdateRevision: true}))
		Expect(m.ask(call{})).To(beAnsweredBy("m"))
	})

	It("is held up by no unschedulable replica", func() {
		m := deploy("m", "{replicas: 2, template: {spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "+
			"[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {catnap.dev/model: m}}}]}}}}}")
		Eventually(m.status).Should(warnOf(v1alpha1.ConditionReconciling, "Unschedulable"))
		m.patch("args: [--max-model-len=512]")
		revision := m.status().UpdateRevision
		Eventually(m.status).Should(HaveField("CurrentRevision", revision))
		Eventually(m.revisions).Should(Equal(map[string]bool{revision: true}))
	})

	It("is held up by no pod that has failed for good", Label("scenario-37"), func() {
		m := deploy("m", "")
		old := m.pod()
		// This is what a reboot leaves behind: the ReplicaSet's earlier pod, which no node runs.
		dead := &corev1.Pod{Spec: old.Spec, ObjectMeta: metav1.ObjectMeta{
			Namespace: old.Namespace, Name: "dead", Annotations: old.Annotations, Labels: map[string]string{"dead": "true"},
		}}
		dead.Spec.NodeName, dead.Spec.SchedulerName = "", "none"
		Expect(kube.Create(ctx, dead)).To(Succeed())
		dead.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "UnexpectedAdmissionError"}
		Expect(kube.Status().Update(ctx, dead)).To(Succeed())
		dead.Labels, dead.OwnerReferences = old.Labels, old.OwnerReferences
		Expect(kube.Update(ctx, dead)).To(Succeed())

		m.patch("args: [--max-model-len=512]")
		Expect(m.proven()).NotTo(Equal(workload.RevisionOf(old)))
		Expect(m.ask(call{})).To(beAnsweredBy("m"))
	})
})
