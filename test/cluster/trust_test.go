package cluster_test

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/instrument"
	"catnap.dev/catnap/test/sim/engine"
)

var _ = Describe("A pod that is not what it says", func() {
	It("gets a token that opens no other pod", func() {
		m := deploy("m", "")
		genuine := m.pod()
		i := newImpostor(namespace, genuine)
		Eventually(i.token.Load).ShouldNot(BeNil())

		for _, c := range []call{
			{base: urlOf(genuine, control.Port), method: http.MethodGet, path: control.PathStream},
			{base: urlOf(genuine, control.Port), path: instrument.PathPrefix + "sleep"},
			{base: urlOf(&systemPods("gateway")[0], control.Port), method: http.MethodGet, path: control.PathStream},
		} {
			c.key = *i.token.Load()
			// That complaint is made only of a token whose signature is good.
			Expect(m.ask(c)).To(SatisfyAll(HaveField("Status", http.StatusUnauthorized), HaveField("Body", ContainSubstring("invalid audience"))), c.path)
		}
	})

	It("harms nobody in another namespace, whatever it reports", func() {
		ours := namespace
		victims := newPool(timeSliced, eager)
		a, b := victims.deploy("a", large), victims.deploy("b", large)
		expectSwaps := func() {
			GinkgoHelper()
			Expect(a.ask(call{})).To(beAnsweredBy("a"))
			Expect(b.ask(call{})).To(beAnsweredBy("b"))
		}

		namespace = newNamespace()
		DeferCleanup(func() { namespace = ours })
		theirs := newPool(onClaims, eager).deploy("a", large)
		liar, copycat := newImpostor(namespace, theirs.pod()), newImpostor(namespace, a.pod())

		By("cutting off what is malformed or too large")
		for _, message := range []string{
			`{"state":`, `[]`, `{"requests":"many"}`, strings.Repeat(" ", 2<<20),
			`{"share":{"gpus":[{}` + strings.Repeat(`,{}`, 1000) + `]}}`,
			`{"journal":[{}` + strings.Repeat(`,{}`, 1000) + `]}`,
		} {
			Eventually(liar.say(message)).Should(BeClosed(), "%.40s", message)
		}
		expectSwaps()

		By("keeping a turn that never ends to their own GPUs")
		const endlessTurn = `{"id":"x","state":"Awake","requests":-7,"journal":[{"seq":1,"kind":"Woke","took":-1,"sleptFor":-1,"callerWait":-1}],
			"share":{"readAt":"2999-01-01T00:00:00Z","turn":{"id":"t","move":"Wake","granted":true}}}`
		heard := liar.insist(endlessTurn)
		copied := copycat.insist(endlessTurn)
		Eventually(theirs.status).Should(withWakes(1), "the report was never believed")
		expectSwaps()
		Expect(heard).NotTo(BeClosed())
		Expect(copied).NotTo(BeClosed())
		Expect(a.status()).To(SatisfyAll(withReplicas(1), HaveField("Wake.Min.Duration", BeNumerically(">", 0))))
	})
})

var _ = Describe("Keys and prompts", func() {
	It("appear in no log, Event, status, report or metric", func() {
		key, wrongKey, hubToken, prompt := rand.Text(), rand.Text(), "hf_"+rand.Text(), rand.Text()
		createSecret("keys", map[string]string{"m": key})
		m := draft("m", "{apiKeySecretRef: {name: keys, key: m}}")
		createSecret("hub", map[string]string{"token": hubToken})
		m.withSecretEnv("HF_TOKEN", "hub", "token").apply().ready().listed(key)

		chat := fmt.Sprintf(`{"model":"m","messages":[{"role":"user","content":%q}]}`, prompt)
		for _, base := range []string{"", m.direct()} {
			Expect(m.sleepNow().ask(call{base: base, key: key, body: chat})).To(beAnsweredBy("m"))
			for _, wrong := range []call{
				{key: wrongKey, body: chat},
				{key: key, body: chat[:len(chat)-3]},
				{key: key, body: fmt.Sprintf(`{"model":%q}`, prompt)},
				{key: key, body: chat, path: "/v1/" + prompt + "?api_key=" + key},
			} {
				wrong.base = base
				Expect(m.ask(wrong).Status).To(BeNumerically(">=", http.StatusBadRequest))
			}
		}

		By("an engine that fails under a request")
		m.sleepNow().behave(func(b *engine.Behaviour) { b.WakeFault = engine.FaultCrash })
		held := m.send(call{key: key, body: chat})
		Eventually(m.did(engine.KindStart)).Should(HaveLen(2))
		m.behave(func(b *engine.Behaviour) { b.WakeFault = "" })
		Expect(held.wait()).To(beAnsweredBy("m"))

		By("benchmarks on a good and a broken dataset")
		line := fmt.Sprintf(`{"prompt": "%s and some more words"}`, prompt)
		must(kubectl("", "create", "configmap", "prompts", "--from-literal=good="+line, "--from-literal=broken="+strings.ReplaceAll(line, `"}`, `" `+prompt+`}`)))
		for dataset, outcome := range map[string]v1alpha1.BenchmarkPhase{"good": v1alpha1.BenchmarkComplete, "broken": v1alpha1.BenchmarkFailed} {
			m.benchmark(dataset, "serving: {requests: 2, dataset: {jsonLines: {configMap: {name: prompts, key: "+dataset+"}}}}").ended(outcome)
		}

		places := podLogs()
		places["objects"] = must(kubectl("", "get", "-oyaml", "mdep,modelbenchmarks,benchmarkreports,events,deployments,jobs,pods"))
		for _, pod := range append(systemPods("operator"), systemPods("gateway")...) {
			places["metrics of "+pod.Name] = metricsPage(&pod).Body
			Expect(m.ask(call{base: urlOf(&pod, control.MetricsPort), method: http.MethodGet, path: "/metrics", key: key})).To(HaveField("Status", http.StatusUnauthorized))
		}
		Expect(places).To(ContainElements(ContainSubstring("The engine sleeps"), ContainSubstring("kind: BenchmarkReport"), ContainSubstring("catnap_")))
		for place, text := range places {
			for _, secret := range []string{key, wrongKey, hubToken, prompt} {
				Expect(strings.Contains(text, secret)).To(BeFalse(), "%s holds %s", place, secret)
			}
		}
	})
})

func (m *model) withSecretEnv(name, secret, key string) *model {
	selector := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: key}
	m.object.Spec.Env = append(m.object.Spec.Env, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: selector}})
	return m
}

// podLogs returns the log of every container that the cluster has run, by its path.
func podLogs() map[string]string {
	GinkgoHelper()
	logs := map[string]string{}
	Expect(filepath.WalkDir(filepath.Join(access.Dir, "logs", "pods"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			logs[path] = string(must(os.ReadFile(path)))
		}
		return err
	})).To(Succeed())
	return logs
}
