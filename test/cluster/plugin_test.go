package cluster_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/test/sim/engine"
)

// tenant is a user who has one of Kubernetes' own roles in the spec's namespace, and nothing else.
type tenant string

func tenantWith(role string) tenant {
	GinkgoHelper()
	must(kubectl("", "create", "rolebinding", role, "--clusterrole", role, "--user", role))
	Eventually(func() (string, error) { return kubectl("", "auth", "can-i", "watch", "mdep", "--as", role) }).Should(HavePrefix("yes"))
	return tenant(role)
}

// start runs kubectl catnap, which finds the plugin on its PATH.
func (t tenant) start(stdin, commandLine string) *gexec.Session {
	GinkgoHelper()
	return startKubectl(must(filepath.Abs("../../bin")), stdin, slices.Concat([]string{"catnap"}, strings.Fields(commandLine), []string{"-n", namespace, "--as", string(t)})...)
}

func startKubectl(path, stdin string, args ...string) *gexec.Session {
	GinkgoHelper()
	command := exec.CommandContext(ctx, access.Kubectl, args...)
	command.Env, command.Stdin = append(os.Environ(), "PATH="+path, "KUBECONFIG="+access.Kubeconfig), strings.NewReader(stdin)
	session := must(gexec.Start(command, GinkgoWriter, GinkgoWriter))
	DeferCleanup(func() { session.Kill() })
	return session
}

func (t tenant) succeeds(commandLine string) string {
	GinkgoHelper()
	session := t.start("", commandLine).Wait(patience)
	Expect(session).To(gexec.Exit(0))
	return string(session.Out.Contents())
}

func (t tenant) fails(commandLine string) string {
	GinkgoHelper()
	session := t.start("", commandLine).Wait(patience)
	Expect(session).To(gexec.Exit(1))
	return string(session.Err.Contents())
}

var _ = Describe("kubectl catnap", func() {
	It("lets an editor sleep and wake a model, while a viewer watches", func() {
		m := draft("m", "").apply()
		editor, viewer := tenantWith("edit"), tenantWith("view")
		m.ready()
		watching := viewer.start("", "status --watch")
		Eventually(watching).Should(gbytes.Say(`m +Awake +1/1 +\[#{18}\.\.\] 7202Mi of 8Gi +- +- +Simulated GPU`))
		Expect(viewer.fails("sleep m")).To(HavePrefix("error: no permission: "))

		By("letting a running request finish first")
		stream := m.openStream(m.direct())
		sleeping := editor.start("", "sleep m")
		Eventually(m.describe).Should(ContainSubstring(v1alpha1.AnnotationSleepRequest))
		m.holdAt()
		Expect(stream.wait()).To(beAnsweredBy("m"))
		Eventually(sleeping).Should(gexec.Exit(0))
		Expect(sleeping).To(gbytes.Say(`^m is asleep: freed 5272Mi of 7202Mi \(73.2%\), measured by NVMLProcess, on Simulated GPU\n$`))
		Eventually(watching).Should(gbytes.Say(`m +Sleeping +0/1 +\[#{5}~{13}\.\.\] 1930Mi of 8Gi +5272Mi`))

		By("leaving the request standing on Ctrl-C")
		m.holdAt(engine.PointWakeWeights)
		waking := editor.start("", "wake --all")
		Eventually(waking.Err).Should(gbytes.Say("is waking"))
		Eventually(waking.Interrupt()).Should(gexec.Exit(130))
		Expect(waking.Err).To(gbytes.Say("The request stands"))
		m.holdAt()
		Eventually(m.status).Should(withWakes(1))

		By("giving each wake's own time")
		m.sleepNow()
		Expect(editor.succeeds("wake m")).To(Equal("m is awake: woke in " + m.status().Wake.Recent[1].Duration.String() + ", on Simulated GPU\n"))
		m.patch("sleep: {mode: Awake}")
		Expect(editor.fails("sleep m")).To(ContainSubstring("m cannot sleep: its spec.sleep.mode is Awake"))
		Eventually(watching.Interrupt()).Should(gexec.Exit(0))
		Expect(watching.Out.Contents()).NotTo(ContainSubstring("\x1b"))
	})

	It("starts a model from zero, shows its pool, and completes their names", func() {
		m := newPool(timeSliced, eager).draft("m", large, "sleep: {scaleToZeroAfter: 1s}").apply()
		editor := tenantWith("edit")
		m.atZero().patch("sleep: {scaleToZeroAfter: 1h}")
		Expect(editor.succeeds("sleep m")).To(HavePrefix("m is scaled to zero"))
		Expect(editor.succeeds("wake m")).To(Equal("m is awake: its engine started in " + m.status().ColdStart.Duration.String() + ", on Simulated GPU\n"))
		Eventually(editor.succeeds).WithArguments("status pool/shared").Should(MatchRegexp(`(?s)Simulated GPU.*m +Awake +\[#{12}\.{8}\] 4915Mi of 8Gi`))

		path := GinkgoT().TempDir()
		for _, name := range []string{"kubectl-catnap", "kubectl_complete-catnap"} {
			Expect(os.Symlink(must(filepath.Abs("../../bin/kubectl-catnap")), filepath.Join(path, name))).To(Succeed())
		}
		Expect(startKubectl(path, "", "__complete", "catnap", "status", "-n", namespace, "").Wait(patience)).To(gbytes.Say("^m\nshared\n:4\n"))
	})

	It("follows a benchmark to its report, and fails when that does", func() {
		m := draft("m", "").apply()
		editor := tenantWith("edit")
		DeferCleanup(kube.DeleteAllOf, ctx, &v1alpha1.ModelBenchmark{}, client.InNamespace(namespace))
		m.ready().holdEveryRequest()
		running := editor.start("", "bench m --name b --requests 2 --input-tokens 32 --output-tokens 4")
		Eventually(running.Err).Should(gbytes.Say("warming up"))
		Eventually(running.Interrupt()).Should(gexec.Exit(130))
		Expect(running.Err).To(gbytes.Say("ModelBenchmark b goes on"))
		Expect(editor.fails("sleep m")).To(ContainSubstring("the benchmark b is measuring it"))
		m.holdAt()
		Expect(editor.succeeds("bench --follow b")).To(And(HavePrefix("Benchmark report b-"), ContainSubstring("These figures are simulated")))

		misspelt := editor.start(benchmarkManifest("c", "modelRef: {name: m}, sleep: {iteration: 1}"), "bench -f -").Wait(patience)
		Expect(misspelt).To(gexec.Exit(1))
		Expect(misspelt.Err).To(gbytes.Say(`unknown field "spec.sleep.iteration"`))
		m.patch("sleep: {mode: Awake}")
		Expect(editor.fails("bench m --suites sleep")).To(MatchRegexp(`ModelBenchmark m-\w+ failed: the sleep suite needs a model that sleeps`))
	})
})
