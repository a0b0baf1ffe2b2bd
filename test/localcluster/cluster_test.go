package localcluster_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"catnap.dev/catnap/test/localcluster"
	"catnap.dev/catnap/test/localcluster/internal/clustertest"
)

// serverName is the name under which this test binary acts as a web server in a pod.
const serverName = "hostname-server"

func TestMain(m *testing.M) {
	if os.Args[0] == serverName {
		log.Fatal(http.ListenAndServe(os.Getenv("CATNAP_BIND_ADDRESS")+":8000",
			http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, os.Getenv("HOSTNAME")) })))
	}
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	m.Run()
}

func TestCluster(t *testing.T) {
	t.Setenv("HOST_ONLY", "must not reach a container")
	g := NewWithT(t)
	root := clustertest.Checkout(t, "testdata/standin")
	self, err := os.Executable()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(os.Symlink(self, filepath.Join(root, "bin", serverName))).To(Succeed())

	began := time.Now()
	starting, cancel := context.WithCancel(t.Context())
	cluster, err := localcluster.Start(starting, localcluster.Options{Root: root, Dir: filepath.Join(root, "state"), GPUs: 3})
	cancel()
	g.Expect(err).NotTo(HaveOccurred())
	defer func() { g.Expect(cluster.Stop()).To(Succeed()) }()
	t.Logf("started in %s", time.Since(began))

	// The scenarios mostly wait, so they all run at once rather than one for each CPU.
	var scenarios sync.WaitGroup
	for name, test := range map[string]func(*scenario){
		"gateway URL":            gatewayURLFollowsThePods,
		"service account":        podActsAsItsServiceAccount,
		"environment":            environmentIsResolved,
		"missing Secret":         missingSecretHeals,
		"volumes":                volumesFollowTheirSources,
		"GPUs":                   gpusAreExclusive,
		"init containers":        initContainersRunInOrder,
		"failed init container":  failedInitContainerFailsThePod,
		"crash loop":             crashLoopIsReported,
		"command not found":      missingCommandIsReported,
		"probes":                 probesDriveReadinessAndRestarts,
		"failed startup probe":   failedStartupProbeRestarts,
		"signals":                signalsReachTheFirstProcess,
		"graceful deletion":      deletionIsGraceful,
		"end of grace period":    deletionKillsAfterTheGracePeriod,
		"kubectl logs --follow":  logsCanBeFollowed,
		"no command, no process": containerWithoutCommandRuns,
	} {
		scenarios.Go(func() { t.Run(name, func(t *testing.T) { test(newScenario(t, cluster)) }) })
	}
	scenarios.Wait()

	t.Run("listens on loopback only", func(t *testing.T) {
		g := NewWithT(t)
		// The API server, the node, the balancer and a gateway pod at least.
		g.Expect(listeningAddresses(g, root)).To(And(
			WithTransform(func(ips []net.IP) int { return len(ips) }, BeNumerically(">=", 4)),
			HaveEach(Satisfy(net.IP.IsLoopback))))
	})
	t.Run("Stop leaves only the logs", func(t *testing.T) {
		g := NewWithT(t)
		g.Expect(cluster.Err()).NotTo(HaveOccurred())
		g.Expect(cluster.Stop()).To(Succeed())
		g.Expect(clustertest.Processes(root)).To(BeEmpty())
		g.Expect(listeningAddresses(g, root)).To(BeEmpty())
		g.Expect(filepath.Dir(cluster.GPUDir)).NotTo(BeAnExistingFile())
		g.Expect(cluster.Done()).To(BeClosed())
		g.Expect(cluster.LogsContaining("DATA RACE")).To(BeEmpty())
	})
}

// listeningAddresses covers the TCP sockets of the cluster's processes and of this one.
func listeningAddresses(g Gomega, root string) []net.IP {
	const listening = 0x0A
	fs, err := procfs.NewDefaultFS()
	g.Expect(err).NotTo(HaveOccurred())
	processes, err := clustertest.Processes(root)
	g.Expect(err).NotTo(HaveOccurred())
	processes[os.Getpid()] = "the owner"

	var descriptors []string
	for pid := range processes {
		if proc, err := fs.Proc(pid); err == nil {
			targets, _ := proc.FileDescriptorTargets() // A probe's process may have ended.
			descriptors = append(descriptors, targets...)
		}
	}
	v4, err := fs.NetTCP() //nolint:staticcheck // Its slowness on large hosts does not matter here.
	g.Expect(err).NotTo(HaveOccurred())
	v6, _ := fs.NetTCP6() //nolint:staticcheck // As above. A host may have no IPv6.
	var addresses []net.IP
	for _, socket := range slices.Concat(v4, v6) {
		if socket.St == listening && slices.Contains(descriptors, fmt.Sprintf("socket:[%d]", socket.Inode)) {
			addresses = append(addresses, socket.LocalAddr)
		}
	}
	return addresses
}

func gatewayURLFollowsThePods(s *scenario) {
	get := func() (string, error) {
		request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.cluster.GatewayURL, http.NoBody)
		s.Expect(err).NotTo(HaveOccurred())
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return "", err
		}
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		return string(body), err
	}
	first, err := get()
	s.Expect(err).NotTo(HaveOccurred())
	second, err := get()
	s.Expect(err).NotTo(HaveOccurred())
	s.Expect(second).To(And(HavePrefix("gateway-"), Not(Equal(first))))

	s.namespace = "catnap-system"
	s.deletePod(first)
	s.Expect(get()).NotTo(Equal(first))
	s.Eventually(get).ShouldNot(BeElementOf(first, second))
}

func podActsAsItsServiceAccount(s *scenario) {
	s.createPod("with", `{containers: [{name: main, command: [sh, -c, "env; exec sleep 600"]}]}`)
	s.createPod("without", `{automountServiceAccountToken: false, restartPolicy: Never, containers: [{name: main, command: [env]}]}`)
	s.Expect(s.printedEnv("without")).NotTo(HaveKey("KUBECONFIG"))

	config, err := clientcmd.BuildConfigFromFlags("", s.printedEnv("with")["KUBECONFIG"])
	s.Expect(err).NotTo(HaveOccurred())
	pods := kubernetes.NewForConfigOrDie(config).CoreV1().Pods(s.namespace)
	_, err = pods.List(s.t.Context(), metav1.ListOptions{})
	s.Expect(err).To(MatchError(ContainSubstring("forbidden")))
	s.Expect(pods.Delete(s.t.Context(), "with", metav1.DeleteOptions{})).To(MatchError(ContainSubstring("forbidden")))
	s.Eventually(s.cluster.Writes).Should(ConsistOf(And(
		HaveField("User", "system:serviceaccount:"+s.namespace+":default"),
		HaveField("Verb", "delete"), HaveField("Resource", "pods"), HaveField("Name", "with"),
		HaveField("Code", http.StatusForbidden))))
}

func logsCanBeFollowed(s *scenario) {
	gate := filepath.Join(s.t.TempDir(), "gate")
	s.createPod("talker", fmt.Sprintf(`{restartPolicy: Never, containers: [{name: main,
  command: [sh, -c, 'echo one; echo two; until [ -e "$0" ]; do sleep 0.1; done; echo three', %q]}]}`, gate))
	s.awaitStatus("talker", inPhase(corev1.PodRunning))
	s.Eventually(s.log("talker")).Should(Equal("one\ntwo\n"))

	stream, err := s.client.CoreV1().Pods(s.namespace).
		GetLogs("talker", &corev1.PodLogOptions{Follow: true, TailLines: new(int64(1))}).Stream(s.t.Context())
	s.Expect(err).NotTo(HaveOccurred())
	defer func() { _ = stream.Close() }()
	s.Expect(os.WriteFile(gate, nil, 0o600)).To(Succeed())
	s.Expect(io.ReadAll(stream)).To(BeEquivalentTo("two\nthree\n"))
}
