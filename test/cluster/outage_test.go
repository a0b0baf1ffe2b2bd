package cluster_test

import (
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/controllers/credentials"
	"catnap.dev/catnap/test/localcluster"
	"catnap.dev/catnap/test/sim/engine"
)

func system(args ...string) string {
	GinkgoHelper()
	return must(kubectl("", append([]string{"--namespace", systemNamespace}, args...)...))
}

// stop ends every pod of "operator" or "gateway", until start or the end of the spec.
func stop(component string) {
	GinkgoHelper()
	DeferCleanup(start, component)
	system("scale", "deployment/catnap-"+component, "--replicas=0")
	Eventually(system).WithArguments("get", "pods", "-oname", "-lapp.kubernetes.io/component="+component).Should(BeEmpty())
}

func start(component string) {
	GinkgoHelper()
	system("scale", "deployment/catnap-"+component, "--replicas=2")
	Eventually(systemPods).WithArguments(component).Should(HaveLen(2))
}

// writesSince returns what the operator has written in the spec's namespace.
func writesSince(since time.Time) []localcluster.Write {
	return slices.DeleteFunc(must(cluster.Writes()), func(w localcluster.Write) bool {
		return w.Time.Before(since) || w.Namespace != namespace || !strings.HasSuffix(w.User, ":catnap-operator")
	})
}

var _ = Describe("With the operator down", Serial, func() {
	It("models serve, wake and come back, and its successor counts what it missed", Label("scenario-29"), func() {
		awake, sleeper := deploy("awake", ""), deploy("sleeper", "").sleepNow()
		stop("operator")
		Expect(awake.ask(call{})).To(beAnsweredBy("awake"))
		Expect(sleeper.ask(call{})).To(beAnsweredBy("sleeper"))
		Expect(kube.Delete(ctx, awake.pod())).To(Succeed())
		Eventually(awake.did(engine.KindReady)).Should(HaveLen(2))
		Expect(awake.ask(call{})).To(beAnsweredBy("awake"))

		start("operator")
		Eventually(sleeper.status).Should(SatisfyAll(inPhase(v1alpha1.PhaseAwake), withWakes(1)))
	})

	It("a level 2 wake goes on from wherever it had got to", Label("scenario-3"), func() {
		var models []*model
		var held []*reply
		for _, point := range []engine.Point{engine.PointWakeWeights, engine.PointReload, engine.PointWakeKVCache} {
			m := deploy(string(point), "sleep: {level: 2}").sleepNow().holdAt(point)
			models, held = append(models, m), append(held, m.send(call{}))
			m.awaitHeld(point)
		}
		for _, pod := range systemPods("operator") {
			Expect(cluster.Signal(systemNamespace, pod.Name, "operator", syscall.SIGKILL)).To(Succeed())
		}
		for i, m := range models {
			Expect(m.userRequests()).To(BeEmpty())
			m.holdAt()
			Expect(held[i].wait()).To(beAnsweredBy(m.name))
			Expect(wakeSteps(m)).To(Equal([]string{"wake-end [weights]", "reload-end []", "wake-end [kv_cache]"}))
		}
		for _, m := range models {
			Eventually(m.status).Should(withWakes(1))
		}
	})

	It("a new gateway knows a model that has no pod, and holds its request", Label("scenario-21"), func() {
		m := deploy("m", "sleep: {scaleToZeroAfter: 1s}").atZero()
		stop("operator")
		stop("gateway")
		start("gateway")
		Expect(m.get(gateways()[0], "/v1/models/m").Body).To(ContainSubstring(`"max_model_len":32768`))
		held := m.sendMany(2, call{}, gateways()...)
		Expect(m.ask(call{base: gateways()[0], name: "undeclared"})).To(beRefused(http.StatusNotFound, "model_not_found"))
		Consistently(held[0].ended, time.Second).Should(BeFalse())

		start("operator")
		Expect(waitAll(held)).To(HaveEach(beAnsweredBy("m")))
	})
})

var _ = Describe("Restarting Catnap", Serial, func() {
	It("leaves an idle model to sleep, but not to lose its pod while no gateway would notice a request", Label("scenario-27"), func() {
		m := deploy("m", "")
		stop("operator")
		stop("gateway")
		m.patch("sleep: {after: 1s, scaleToZeroAfter: 2s}")
		start("operator")
		m.asleep()
		Consistently(m.pods).Should(HaveLen(1))
		start("gateway")
		m.atZero()
	})

	It("does not take a supervisor that it cannot reach for an idle one", Label("scenario-27"), func() {
		m := deploy("m", `template: {spec: {containers: [{name: vllm,
  readinessProbe: {tcpSocket: {port: 8000}, periodSeconds: 1}, livenessProbe: {tcpSocket: {port: 8000}}}]}}`)
		pod := m.pod()
		stop("operator")
		Expect(cluster.Signal(namespace, pod.Name, "vllm", syscall.SIGSTOP)).To(Succeed())
		m.patch("sleep: {after: 1s, scaleToZeroAfter: 1s}")
		start("operator")
		Eventually(m.status).Should(haveCondition(v1alpha1.ConditionReady, metav1.ConditionUnknown, "SupervisorUnreachable"))
		Consistently(m.pods).Should(HaveLen(1))
		Expect(cluster.Signal(namespace, pod.Name, "vllm", syscall.SIGCONT)).To(Succeed())
		m.atZero()
	})

	It("with a new image restarts no model, and writes nothing", Label("scenario-30"), func() {
		awake, sleeper, gone := deploy("awake", ""), deploy("sleeper", "").sleepNow(), deploy("gone", "sleep: {scaleToZeroAfter: 1s}").atZero()
		Expect(sleeper.ask(call{})).To(beAnsweredBy("sleeper"))
		Eventually(sleeper.sleepNow().status).Should(withWakes(1))
		Eventually(func() []localcluster.Write { return writesSince(time.Now().Add(-aWhile)) }).Should(BeEmpty())
		quietSince := time.Now()

		system("set", "env", "deployment/catnap-operator", "CATNAP_IMAGE=catnap:next")
		system("rollout", "status", "deployment/catnap-operator", "--timeout="+patience.String())
		Eventually(system).WithArguments("get", "pods", "-oname", "-lapp.kubernetes.io/component=operator").Should(WithTransform(strings.Fields, HaveLen(2)))
		// The new leader shows that it is at work by serving a model elsewhere.
		home := namespace
		namespace = newNamespace()
		Expect(deploy("new", "").pod().Spec.InitContainers[0].Image).To(Equal("catnap:next"))
		namespace = home
		Consistently(writesSince).WithArguments(quietSince).Should(BeEmpty())

		By("giving later pods of a model the supervisor that its others have")
		awake.patch("replicas: 2")
		Expect(gone.ask(call{})).To(beAnsweredBy("gone"))
		Expect(awake.settled(2).pods()).To(HaveEach(HaveField("Spec.InitContainers", ConsistOf(HaveField("Image", "localhost/catnap:dev")))))
	})

	It("rolls the gateways without losing a held or a streaming request", Label("scenario-29"), func() {
		busy, starting := deploy("busy", ""), draft("starting", "").holdAt(engine.PointStart).apply()
		old := gateways()
		held := starting.sendMany(4, call{}, old...)
		streams := []*reply{busy.openStream(old[0]), busy.openStream(old[1])}
		steady := deploy("steady", "")

		system("rollout", "restart", "deployment/catnap-gateway")
		Eventually(func() []string {
			Expect(steady.ask(call{})).To(beAnsweredBy("steady"))
			return gateways()
		}).ShouldNot(ContainElement(BeElementOf(old)))
		for _, base := range old {
			Eventually(busy.get).WithArguments(base, "/v1/models").Should(HaveField("Broken", HaveOccurred()), "the old gateway never closed its port")
		}

		busy.holdAt()
		starting.holdAt()
		Expect(waitAll(streams)).To(HaveEach(beAnsweredBy("busy")))
		Expect(waitAll(held)).To(HaveEach(beAnsweredBy("starting")))
	})

	It("reissues a lost signing key, and restarts no model for it", func() {
		m := deploy("m", "")
		stop("operator")
		Expect(kube.Delete(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: credentials.SigningSecret}})).To(Succeed())
		start("operator")
		Expect(m.sleepNow().status()).To(inPhase(v1alpha1.PhaseSleeping))
		Expect(m.did(engine.KindStart)()).To(HaveLen(1))
	})
})
