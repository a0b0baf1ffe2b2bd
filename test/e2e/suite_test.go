//go:build e2e

// Package e2e_test tries Catnap's image and chart on real nodes: kubelet, containerd, kube-proxy
// and DNS. The engine and the GPU are simulated. run.sh builds and starts it.
package e2e_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"catnap.dev/catnap/api/v1alpha1"
)

const (
	// patience only matters when a test fails, so it is sized for a machine under heavy load.
	patience = 3 * time.Minute
	// aWhile is how long something must keep working. It spans several of kube-proxy's updates.
	aWhile = 3 * time.Second

	systemNamespace  = "catnap-system"
	fixtureNamespace = "catnap-e2e"
	podSecurityLabel = "pod-security.kubernetes.io/enforce"

	// root is the repository's, as seen from both this folder and that of the built suite.
	root = "../.."
)

var (
	ctx      = context.Background()
	registry = os.Getenv("REGISTRY")
	// ownCluster is the one that run.sh starts. It ends with the suite, and takes every image from the registry.
	ownCluster = os.Getenv("E2E_CLUSTER") == "own"
	kube       client.WithWatch
	// namespace is the running spec's own.
	namespace string
)

func TestRealNodes(t *testing.T) {
	if !ownCluster && os.Getenv("E2E_CLUSTER") != "current" || registry == "" {
		t.Fatal("This suite drains a node and installs Catnap, so it takes no cluster that it was not given. Run make test-e2e.")
	}
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(patience)
	SetDefaultEventuallyPollingInterval(200 * time.Millisecond)
	SetDefaultConsistentlyDuration(aWhile)
	log.SetLogger(GinkgoLogr)
	RunSpecs(t, "Real nodes")
}

var _ = SynchronizedBeforeSuite(func() []byte {
	connect()
	Expect(kubectl("get", "namespace", systemNamespace, "--ignore-not-found")).To(BeEmpty(), "the cluster must not have Catnap already")
	if !ownCluster {
		DeferCleanup(uninstall)
	}
	DeferCleanup(func() {
		if installOutput == "" {
			explain("default", fixtureNamespace)
		}
	})
	installFixtures()
	return []byte(installCatnap())
}, func(output []byte) {
	connect()
	installOutput = string(output)
})

func connect() {
	Expect(v1alpha1.AddToScheme(scheme.Scheme)).To(Succeed())
	kube = must(client.NewWithWatch(must(config.GetConfig()), client.Options{}))
}

// Every spec runs under the restricted Pod Security Standard.
var _ = BeforeEach(func() {
	created := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "team-", Labels: map[string]string{podSecurityLabel: "restricted"}}}
	Expect(kube.Create(ctx, created)).To(Succeed())
	namespace = created.Name
	DeferCleanup(func() {
		// A namespace takes its time to go, and the next spec needs the room.
		Expect(kube.DeleteAllOf(ctx, &v1alpha1.ModelDeployment{}, client.InNamespace(created.Name))).To(Succeed())
		Expect(kube.Delete(ctx, created)).To(Succeed())
	})
	openRelay()
})

var _ = JustAfterEach(func() {
	if CurrentSpecReport().Failed() {
		explain(namespace)
	}
})

// explain prints what someone would look at first, in these namespaces and in Catnap's.
func explain(namespaces ...string) {
	show := func(args ...string) {
		output, _ := kubectlCommand(args...).CombinedOutput() // Its error is in its output.
		GinkgoWriter.Printf("$ kubectl %s\n%s\n", strings.Join(args, " "), output)
	}
	show("get", "pods", "--all-namespaces", "--output=wide")
	for _, name := range namespaces {
		show("-n", name, "describe", "modeldeployments,gpupools,modelbenchmarks")
		show("-n", name, "get", "endpointslices")
	}
	for _, name := range append(namespaces, systemNamespace) {
		show("-n", name, "events", "--types=Warning")
		show("-n", name, "logs", "--selector=!none", "--all-containers", "--prefix", "--tail=25")
	}
	if ownCluster {
		GinkgoWriter.Println("The cluster's own logs are in .local/e2e/logs.")
	}
}

func command(program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, args...)
	command.Dir = root
	return command
}

// outputOf runs a command that must succeed.
func outputOf(command *exec.Cmd) string {
	GinkgoHelper()
	output, err := command.CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s\n%s", command, output)
	return strings.TrimSpace(string(output))
}

func run(program string, args ...string) {
	GinkgoHelper()
	outputOf(command(program, args...))
}

// kubectlCommand is in the spec's namespace, unless it names another.
func kubectlCommand(args ...string) *exec.Cmd {
	return command("kubectl", append([]string{"--namespace", namespace}, args...)...)
}

func kubectl(args ...string) string {
	GinkgoHelper()
	return outputOf(kubectlCommand(args...))
}

func apply(manifest string) {
	GinkgoHelper()
	command := kubectlCommand("apply", "--filename=-")
	command.Stdin = strings.NewReader(manifest)
	outputOf(command)
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}
