// Package cluster_test tries Catnap as a user would: its real programs, under their own RBAC,
// on a real control plane. The node, the engine and the GPU are simulated.
package cluster_test

import (
	"context"
	"encoding/json"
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
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/test/localcluster"
)

const (
	// patience only matters when a test fails, so it is sized for a machine under heavy load.
	patience = 90 * time.Second
	// aWhile is how long something must fail to happen. It spans several of the tests' idle periods.
	aWhile = 3 * time.Second

	systemNamespace = "catnap-system"
	nodeGPUs        = 64
)

var (
	ctx = context.Background()
	// cluster is set only in the first process, which is where Serial specs run.
	cluster *localcluster.Cluster
	access  struct{ Dir, Kubeconfig, Kubectl, Gateway string }
	kube    client.Client
	// namespace is the running spec's own.
	namespace string
)

func TestCluster(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(patience)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	SetDefaultConsistentlyDuration(aWhile)
	SetDefaultConsistentlyPollingInterval(100 * time.Millisecond)
	log.SetLogger(GinkgoLogr)
	// Once the cluster runs, its node reads this scheme.
	NewWithT(t).Expect(v1alpha1.AddToScheme(scheme.Scheme)).To(Succeed())
	RunSpecs(t, "Cluster")
}

var _ = SynchronizedBeforeSuite(func() []byte {
	access.Dir = must(os.MkdirTemp("", "catnap-test-"))
	cluster = must(localcluster.Start(ctx, localcluster.Options{Dir: access.Dir, GPUs: nodeGPUs}))
	access.Kubeconfig, access.Kubectl, access.Gateway = cluster.Kubeconfig, cluster.Kubectl, cluster.GatewayURL
	return must(json.Marshal(access))
}, func(shared []byte) {
	Expect(json.Unmarshal(shared, &access)).To(Succeed())
	config := must(clientcmd.BuildConfigFromFlags("", access.Kubeconfig))
	config.QPS = -1
	kube = must(client.New(config, client.Options{}))
})

var _ = SynchronizedAfterSuite(func() {}, func() {
	if cluster != nil {
		Expect(cluster.Stop()).To(Succeed())
		for _, sign := range append(localcluster.FaultSigns(), "is forbidden: User") {
			Expect(cluster.LogsContaining(sign)).To(BeEmpty(), "logs with %q", sign)
		}
	}
})

var _ = ReportAfterSuite("the cluster's logs", func(report Report) {
	if report.SuiteSucceeded {
		Expect(os.RemoveAll(access.Dir)).To(Succeed())
	} else {
		_, _ = os.Stdout.WriteString("The cluster's logs are in " + access.Dir + "\n")
	}
})

var _ = BeforeEach(func() { namespace = newNamespace() })

func newNamespace() string {
	created := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "team-"}}
	Expect(kube.Create(ctx, created)).To(Succeed())
	// Until Kubernetes has made this, pods are refused, and a model counts as stalled.
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: created.Name, Name: "default"}}
	Expect(client.IgnoreAlreadyExists(kube.Create(ctx, account))).To(Succeed())
	DeferCleanup(func() {
		if CurrentSpecReport().Failed() {
			description, _ := kubectl("", "--namespace", created.Name, "describe", "mdep")
			GinkgoWriter.Println(description)
		}
		Expect(kube.DeleteAllOf(ctx, &v1alpha1.ModelDeployment{}, client.InNamespace(created.Name))).To(Succeed())
	})
	return created.Name
}

// kubectl runs the real one in the spec's namespace.
func kubectl(stdin string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, access.Kubectl, append([]string{"--kubeconfig", access.Kubeconfig, "--namespace", namespace}, args...)...)
	command.Stdin = strings.NewReader(stdin)
	output, err := command.CombinedOutput()
	return string(output), err
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

// settle returns the very value that matched, since another look may find it changed.
func settle[T any](look func() T, matcher OmegaMatcher) (value T) {
	GinkgoHelper()
	Eventually(func() T { value = look(); return value }).Should(matcher)
	return value
}

func createSecret(name string, data map[string]string) *corev1.Secret {
	GinkgoHelper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, StringData: data}
	Expect(kube.Create(ctx, secret)).To(Succeed())
	return secret
}
