package cluster_test

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/test/sim/engine"
)

var _ = Describe("Starting", func() {
	It("may take any time, as may a sleep, without failing liveness", Label("scenario-31"), func() {
		m := draft("m", "").holdAt(engine.PointStart).apply()
		m.awaitHeld(engine.PointStart)
		held := m.send(call{})
		container := m.pod().Spec.Containers[0]
		Expect(container.StartupProbe).To(BeNil(), "there is no allowance to use up")
		Expect(container.ReadinessProbe.InitialDelaySeconds).To(BeZero())
		liveness := container.LivenessProbe.HTTPGet
		probe := func() int { return m.get(urlOf(m.pod(), liveness.Port.IntValue()), liveness.Path).Status }
		Expect(probe()).To(Equal(http.StatusOK))
		Eventually(m.status).Should(SatisfyAll(inPhase(v1alpha1.PhaseStarting), haveCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, "engine is starting")))

		m.holdAt(engine.PointSleep)
		Expect(held.wait()).To(beAnsweredBy("m"))
		m.byHand(v1alpha1.AnnotationSleepRequest)
		m.awaitHeld(engine.PointSleep)
		Expect(probe()).To(Equal(http.StatusOK))
	})

	It("outlasts a tight liveness probe of the user's own", Label("scenario-31"), func() {
		m := draft("m", `template: {spec: {containers: [{name: vllm,
  livenessProbe: {httpGet: {path: /health, port: http}, periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 1}}]}}`).holdAt(engine.PointStart).apply()
		m.awaitHeld(engine.PointStart)
		Consistently(m.did(engine.KindStart, engine.KindExit)).Should(HaveLen(1))
		m.holdAt().ready().sleepNow()
		Consistently(m.did(engine.KindStart, engine.KindExit)).Should(HaveLen(1))
	})

	It("works for a model named vllm", Label("scenario-32"), func() {
		m := deploy("vllm", "")
		Expect(m.ask(call{})).To(beAnsweredBy("vllm"))

		By("failing as vLLM does once service links are asked for")
		m.patch("template: {spec: {enableServiceLinks: true}}")
		Eventually(m.status).Should(warnOf(v1alpha1.ConditionStalled, "VLLM_PORT"))
	})

	DescribeTable("waits for a missing Secret, and goes on once it is there", Label("scenario-33"), func(spec string) {
		m := draft("m", spec).apply()
		Eventually(m.status).Should(SatisfyAll(inPhase(v1alpha1.PhaseFailed), warnOf(v1alpha1.ConditionStalled, "SecretMissing", `"keys"`)))
		Expect(m.describe()).To(ContainSubstring(`Secret "keys", which does not exist`))
		Eventually(m.ask).WithArguments(call{key: "sesame"}).Should(SatisfyAll(HaveField("Status", http.StatusServiceUnavailable), adviseRetry()))

		createSecret("keys", map[string]string{"m": "sesame"})
		m.ready().served("sesame")
	},
		Entry("for the API key", "apiKeySecretRef: {name: keys, key: m}"),
		Entry("for a variable", "env: [{name: HF_TOKEN, valueFrom: {secretKeyRef: {name: keys, key: m}}}]"),
		Entry("for a volume", `template: {spec: {volumes: [{name: v, secret: {secretName: keys}}], containers: [{name: vllm, volumeMounts: [{name: v, mountPath: /keys}]}]}}`),
	)

	It("shows the engine's own error, less any secret, and heals once that is mended", Label("scenario-33"), func() {
		m := draft("m", "env: [{name: HF_TOKEN, value: hf_topsecret}]").behave(func(b *engine.Behaviour) {
			b.StartError = "OSError: token hf_topsecret may not read org/m"
		}).apply()
		const cause = "OSError: token $HF_TOKEN may not read org/m"
		Eventually(m.status).Should(SatisfyAll(inPhase(v1alpha1.PhaseFailed), warnOf(v1alpha1.ConditionStalled, "EngineFailed", cause)))
		Expect(m.ask(call{})).To(SatisfyAll(beRefused(http.StatusServiceUnavailable, "model_failed", cause), adviseRetry()))

		m.behave(func(b *engine.Behaviour) { b.StartError = "" })
		m.ready().served("")
	})

	DescribeTable("says why it cannot", func(spec, condition string, words ...string) {
		Eventually(draft("m", spec).apply().status).Should(SatisfyAll(
			warnOf(condition, words...), haveCondition(v1alpha1.ConditionReady, metav1.ConditionFalse, words...)))
	},
		Entry("with a flag that vLLM does not have", "args: [--max-model-length=1]", v1alpha1.ConditionStalled, "unrecognized arguments: --max-model-length"),
		Entry("with a command that is not there", "command: [no-such-vllm]", v1alpha1.ConditionStalled, "no-such-vllm", "not found"),
		Entry("with vLLM's own key slipped in", "template: {spec: {containers: [{name: vllm, env: [{name: VLLM_API_KEY, value: x}]}]}}", v1alpha1.ConditionStalled, "spec.apiKeySecretRef"),
		Entry("with a pod that Kubernetes refuses", "template: {spec: {containers: [{name: vllm, volumeMounts: [{name: absent, mountPath: /a}]}]}}", v1alpha1.ConditionStalled, "ObjectRefused", `"absent"`),
		Entry("with a service account that is not there", "template: {spec: {serviceAccountName: absent}}", v1alpha1.ConditionStalled, "ObjectRefused", `"absent"`),
		Entry("with no node that fits", "template: {spec: {nodeSelector: {zone: nowhere}}}", v1alpha1.ConditionReconciling, "Unschedulable"),
	)

	It("takes over no Service of someone else's, keeps its pod meanwhile, and heals when that goes", func() {
		theirs := &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "m"},
			Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
		}
		Expect(kube.Create(ctx, theirs)).To(Succeed())
		m := draft("m", "sleep: {after: 1s, scaleToZeroAfter: 2s}").apply()
		Eventually(m.status).Should(SatisfyAll(inPhase(v1alpha1.PhaseSleeping), warnOf(v1alpha1.ConditionStalled, `Service "m" exists and is not this model's`)))
		Consistently(m.pods).Should(HaveLen(1), "no request could bring it back from zero")
		Expect(kube.Delete(ctx, theirs, client.Preconditions{ResourceVersion: &theirs.ResourceVersion})).To(Succeed())
		Eventually(m.ready().status).Should(inPhase(v1alpha1.PhaseScaledToZero))
	})
})
