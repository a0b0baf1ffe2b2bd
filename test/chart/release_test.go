//go:build chart

package chart

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/proxy/proxytest"
	"catnap.dev/catnap/test/localcluster"
)

const (
	version = "1.2.3-test"
	release = "catnap-" + version
	timeout = "--timeout=3m"
)

var _ = Describe("A release", Ordered, func() {
	var (
		dist, programs, chart string
		cluster               *localcluster.Cluster
		// firstPods are team-a's models' pods, which nothing here may restart.
		firstPods string
	)
	deploy := func(chart string, args ...string) {
		GinkgoHelper()
		must(helm(slices.Concat([]string{"upgrade", "--install", "catnap", chart, "--namespace=platform", "--wait", timeout, "--reset-values"}, args)...))
	}

	BeforeAll(func() {
		dist = GinkgoT().TempDir()
		programs, chart = filepath.Join(dist, release+"-linux-"+runtime.GOARCH), filepath.Join(dist, release+".tgz")
		must(runIn(root, "make", "dist", "VERSION="+version, "DIST="+dist))
		for _, archive := range []string{programs + ".tar.gz", release + "-source.tar.gz", chart} {
			must(runIn(dist, "tar", "-xf", archive))
		}

		// The cluster runs the archive's programs, and none of the checkout's.
		elsewhere := GinkgoT().TempDir()
		must(runIn(dist, "cp", "-R", programs, filepath.Join(elsewhere, "bin")))
		for _, tools := range []string{"bin/kubernetes", "bin/sim"} {
			Expect(os.Symlink(filepath.Join(root, tools), filepath.Join(elsewhere, tools))).To(Succeed())
		}
		logs := must(os.MkdirTemp("", "catnap-chart-"))
		cluster = must(localcluster.Start(ctx, localcluster.Options{Dir: logs, Root: elsewhere, Kustomization: must(filepath.Abs("testdata/namespaces"))}))
		kubeconfig = cluster.Kubeconfig
		DeferCleanup(func() {
			kubeconfig = os.DevNull
			Expect(cluster.Stop()).To(Succeed())
			if CurrentSpecReport().Failed() {
				GinkgoWriter.Println("The cluster's logs are in", logs)
			} else {
				Expect(os.RemoveAll(logs)).To(Succeed())
			}
		})
	})

	It("has checksums, and programs that know their version", func() {
		Expect(strings.Count(must(runIn(dist, "sha256sum", "--check", release+".sha256")), ": OK")).To(Equal(4))
		for _, program := range []string{"catnap", "catnap-supervisor", "kubectl-catnap"} {
			Expect(runIn(dist, filepath.Join(programs, program), "--version")).To(ContainSubstring(version))
		}
		Expect(os.Readlink(filepath.Join(programs, "kubectl_complete-catnap"))).To(Equal("kubectl-catnap"))
	})

	It("has source that builds the same image without git", func() {
		source := filepath.Join(dist, release+"-source")
		must(runIn(source, "make", "image"))
		must(runIn(source, "cmp", "bin/catnap-image.tar", filepath.Join(dist, release+"-image.tar")))
	})

	It("installs where the restricted Pod Security Standard is enforced, and upgrades its CRDs", func() {
		// This fails for another reason until the namespace has its ServiceAccount.
		Eventually(func() error {
			_, err := kubectl("run", "plain", "--namespace=platform", "--image=localhost/any", "--dry-run=server")
			return err
		}).Should(MatchError(ContainSubstring("violates PodSecurity")))

		older := filepath.Join(dist, "catnap")
		crd := filepath.Join(older, "generated/crds/catnap.dev_gpupools.yaml")
		Expect(os.WriteFile(crd, []byte(strings.ReplaceAll(read(crd), "headroom", "formerly")), 0o644)).To(Succeed())
		applyPool := func() (string, error) {
			return kubectl("apply", "--dry-run=server", "--filename=config/samples/pool.yaml")
		}

		deploy(older, "--set=watchNamespaces={team-a}")
		Eventually(func() error { _, err := applyPool(); return err }).Should(MatchError(ContainSubstring(`unknown field "spec.headroom"`)))
		deploy(chart, "--set=watchNamespaces={team-a}")
		Eventually(applyPool).Should(ContainSubstring("gpupool"))

		Expect(get("platform", "deployments", "{.items[*].status.readyReplicas}")).To(Equal("2 2"))
		Expect(get("platform", "deployment/catnap-operator", "{..containers[0].image}")).To(Equal("localhost/catnap:" + version))
		Eventually(get).WithArguments("platform", "poddisruptionbudgets", "{.items[*].status.disruptionsAllowed}").Should(Equal("1 1"))
		stored := must(get("platform", "secret/sh.helm.release.v1.catnap.v2", "{.data.release}"))
		Expect(len(stored)).To(BeNumerically("<", 512<<10), "Helm can store 1 MiB, and a parent chart needs room too")
	})

	It("runs models, pools and benchmarks with Roles alone, and only where it was told to", func() {
		for _, namespace := range []string{"team-b", "team-a"} {
			must(kubectl("apply", "--namespace", namespace, "--filename=test/chart/testdata/models.yaml"))
		}
		expectSleepAndWake("platform", "team-a")
		wait("team-a", "mdep/pooled", "condition=Ready")
		must(kubectlWith("{apiVersion: catnap.dev/v1alpha1, kind: ModelBenchmark, metadata: {name: qwen}, spec: {modelRef: {name: qwen}, sleep: {iterations: 1}}}",
			"apply", "--namespace=team-a", "--filename=-"))
		wait("team-a", "modelbenchmark/qwen", "condition=Complete")
		firstPods = must(modelPods("team-a"))
		Expect(strings.Fields(firstPods)).To(HaveLen(2))

		Expect(get("team-b", "deployments", "{.items}")).To(Equal("[]"))
		Expect(ask("platform", "gateway", "/team-b")).To(ContainSubstring("model_not_found"))
		Expect(may("system:serviceaccount:platform:catnap-operator", "team-a", "get", "secrets")).To(BeTrue())
		Expect(may("system:serviceaccount:platform:catnap-operator", "team-b", "get", "secrets")).To(BeFalse())
		Expect(may("system:serviceaccount:platform:catnap-operator", "team-a", "create", "poddisruptionbudgets")).To(BeTrue())
		Expect(may("system:serviceaccount:platform:catnap-gateway", "platform", "list", "secrets/catnap-signing-keys")).To(BeFalse())
		Expect(cluster.LogsContaining("is forbidden: User")).To(BeEmpty())
	})

	It("shows metrics only for the monitoring page's token, until that is replaced", func() {
		token := func() (string, error) {
			return kubectl("get", "secret", "catnap-metrics-token", "--namespace=platform", "--output=go-template={{.data.token | base64decode}}")
		}
		statuses := func(token string) (all []int) {
			for ip := range strings.FieldsSeq(must(get("platform", "pods", "{.items[*].status.podIP}"))) {
				all = append(all, proxytest.Get(ctx, "http://"+net.JoinHostPort(ip, "9751")+"/metrics", "Authorization: Bearer "+token).Status)
			}
			return all
		}
		first := must(token())
		Eventually(statuses).WithArguments(first).Should(HaveEach(http.StatusOK))
		Expect(statuses("")).To(HaveEach(http.StatusUnauthorized))
		Expect(may("system:serviceaccount:platform:catnap-metrics", "team-a", "list", "mdep")).To(BeFalse())

		must(kubectl("delete", "serviceaccount/catnap-metrics", "--namespace=platform"))
		Eventually(get).WithArguments("platform", "secrets", "{.items[*].metadata.name}").ShouldNot(ContainSubstring("catnap-metrics-token"))
		deploy(chart, "--set=watchNamespaces={team-a}")
		Eventually(statuses).WithArguments(first).Should(HaveEach(http.StatusUnauthorized))
		Expect(statuses(must(token()))).To(HaveEach(http.StatusOK))
	})

	It("adds its kinds to Kubernetes' view, edit and admin", func() {
		for _, role := range []string{"view", "edit", "admin"} {
			must(kubectl("create", "rolebinding", role, "--namespace=team-a", "--clusterrole", role, "--user", role))
		}
		for kind := range strings.FieldsSeq(must(kubectl("api-resources", "--api-group=catnap.dev", "--output=name"))) {
			Eventually(may).WithArguments("view", "team-a", "watch", kind).Should(BeTrue(), kind)
			Eventually(may).WithArguments("edit", "team-a", "create", kind).Should(BeTrue(), kind)
			Expect(may("view", "team-a", "patch", kind)).To(BeFalse(), kind)
		}
		Eventually(may).WithArguments("admin", "team-a", "patch", "mdep", "--subresource=scale").Should(BeTrue())
		Expect(may("admin", "team-a", "update", "mdep", "--subresource=status")).To(BeFalse())
	})

	It("has network policies that the API server takes, as does the security page", func() {
		policies := must(template("platform", "--values", everything, "--show-only=templates/networkpolicy.yaml"))
		for _, manifest := range append(examples("security.md", policyVersion), policies) {
			Expect(kubectlWith(manifest, "apply", "--dry-run=server", "--filename=-")).To(ContainSubstring("networkpolicy"))
		}
	})

	It("takes in every namespace on an upgrade to a new image, and restarts no model", func() {
		deploy(chart, "--set=image.tag=next,operator.replicas=1,gateway.replicas=1")
		expectSleepAndWake("platform", "team-b")
		Expect(get("team-b", "deployment/qwen-0", "{..initContainers[0].image}")).To(Equal("localhost/catnap:next"))
		Expect(modelPods("team-a")).To(Equal(firstPods))
	})

	It("leaves models serving, and reports, when it is uninstalled", func() {
		wait("team-a", "mdep/qwen", "condition=Sleeping")
		must(helm("uninstall", "catnap", "--namespace=platform", "--wait", timeout))
		Eventually(get).WithArguments("platform", "pods", "{.items}").Should(Equal("[]"))

		Expect(strings.Fields(must(get("team-a", "mdep,gpupools,modelbenchmarks,benchmarkreports", "{.items[*].kind}")))).
			To(ConsistOf("ModelDeployment", "ModelDeployment", "GPUPool", "ModelBenchmark", "BenchmarkReport"))
		Expect(ask("team-a", "model,catnap.dev/model=qwen", "")).To(ContainSubstring(`"choices"`))
		must(kubectl("delete", "--namespace=team-b", "--filename=test/chart/testdata/models.yaml", timeout))
	})

	It("takes its models up again when it is installed again", func() {
		// The last leader lost its Role before it could give the Lease up. This spares the wait for its expiry.
		must(kubectl("delete", "lease/catnap-operator", "--namespace=platform"))
		deploy(chart, "--set=operator.replicas=1,gateway.replicas=1")
		expectSleepAndWake("platform", "team-a")
		Expect(modelPods("team-a")).To(Equal(firstPods))
	})

	It("leaves nothing after the install page's steps to remove everything", func() {
		steps := regexp.MustCompile("(?s)### Remove everything.*?```sh\n(.*?)```").FindStringSubmatch(read(root, "docs/install.md"))[1]
		for step := range strings.Lines(strings.ReplaceAll(steps, "catnap-system", "platform")) {
			words := append(strings.Fields(step), timeout)
			tool := map[string]func(...string) (string, error){"helm": helm, "kubectl": kubectl}[words[0]]
			must(tool(words[1:]...))
		}
		Eventually(kubectl).WithArguments("get", "all,secrets,endpointslices,resourceclaims,roles,crds,clusterroles,clusterrolebindings", "--all-namespaces", "--show-labels").
			ShouldNot(ContainSubstring("catnap"))
	})
})

func get(namespace, what, path string, flags ...string) (string, error) {
	return kubectl(append([]string{"get", what, "--namespace", namespace, "--output=jsonpath=" + path}, flags...)...)
}

func wait(namespace, what, condition string) {
	GinkgoHelper()
	must(kubectl("wait", what, "--namespace", namespace, "--for", condition, timeout))
}

func modelPods(namespace string) (string, error) {
	return get(namespace, "pods", "{range .items[*]}{.metadata.uid}/{.status.containerStatuses[0].restartCount} {end}", "--selector=catnap.dev/role=model")
}

func may(user, namespace string, action ...string) bool {
	GinkgoHelper()
	answer, err := kubectl(append([]string{"auth", "can-i", "--as", user, "--namespace", namespace}, action...)...)
	Expect(answer).To(MatchRegexp("^(yes|no)"), "%v", err)
	return err == nil
}

// ask sends a request for qwen to the newest pod of a role, since Services do not route here.
func ask(namespace, role, prefix string) (string, error) {
	ip, err := get(namespace, "pods", "{.items[-1].status.podIP}", "--selector=catnap.dev/role="+role, "--sort-by=.metadata.creationTimestamp")
	if err != nil {
		return "", err
	}
	Expect(net.ParseIP(ip).IsLoopback()).To(BeTrue(), "the pod's address is %q", ip)
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, "http://"+net.JoinHostPort(ip, "8000")+prefix+"/v1/completions",
		strings.NewReader(`{"model": "qwen", "prompt": "Hello", "max_tokens": 4}`)))
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: patience}).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return string(answer), err
}

func expectSleepAndWake(system, namespace string) {
	GinkgoHelper()
	wakes := func() (string, error) { return get(namespace, "mdep/qwen", "{.status.wake.count}") }
	wait(namespace, "mdep/qwen", "condition=Sleeping")
	before := must(wakes())
	Expect(ask(system, "gateway", "/"+namespace)).To(ContainSubstring(`"choices"`))
	Eventually(wakes).ShouldNot(Equal(before))
	wait(namespace, "mdep/qwen", "condition=Sleeping")
	Expect(get(namespace, "mdep/qwen", "{.status.url} {.status.memory.freed}")).To(MatchRegexp(`^http://catnap-gateway\.%s/%s/v1 \d+Mi$`, system, namespace))
}
