package localcluster_test

import (
	"os/exec"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"catnap.dev/catnap/test/localcluster"
)

// scenario is a test with a namespace of its own in the shared cluster.
type scenario struct {
	*WithT
	t         *testing.T
	cluster   *localcluster.Cluster
	client    kubernetes.Interface
	namespace string
}

func newScenario(t *testing.T, cluster *localcluster.Cluster) *scenario {
	s := &scenario{WithT: NewWithT(t), t: t, cluster: cluster, client: kubernetes.NewForConfigOrDie(cluster.Config)}
	namespace, err := s.client.CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	s.Expect(err).NotTo(HaveOccurred())
	s.namespace = namespace.Name
	return s
}

func (s *scenario) kubectl(args ...string) (string, error) {
	args = append([]string{"--kubeconfig", s.cluster.Kubeconfig, "--cache-dir", s.t.TempDir(), "--namespace", s.namespace}, args...)
	output, err := exec.CommandContext(s.t.Context(), s.cluster.Kubectl, args...).CombinedOutput()
	return string(output), err
}

// createPod takes a pod's spec in YAML, less the images.
func (s *scenario) createPod(name, spec string) {
	s.t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}
	s.Expect(yaml.UnmarshalStrict([]byte(spec), &pod.Spec)).To(Succeed())
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			containers[i].Image = "unused"
		}
	}
	// A new namespace takes pods once it has its service account.
	s.Eventually(func() error {
		_, err := s.client.CoreV1().Pods(s.namespace).Create(s.t.Context(), pod, metav1.CreateOptions{})
		return err
	}).Should(Succeed())
}

func (s *scenario) deletePod(name string) {
	s.t.Helper()
	s.Expect(s.client.CoreV1().Pods(s.namespace).Delete(s.t.Context(), name, metav1.DeleteOptions{})).To(Succeed())
	s.Eventually(func() error {
		_, err := s.pod(name)
		return err
	}).Should(MatchError(ContainSubstring("not found")))
}

func (s *scenario) pod(name string) (*corev1.Pod, error) {
	return s.client.CoreV1().Pods(s.namespace).Get(s.t.Context(), name, metav1.GetOptions{})
}

func (s *scenario) awaitStatus(name string, matchers ...OmegaMatcher) corev1.PodStatus {
	s.t.Helper()
	var status corev1.PodStatus
	s.Eventually(func() (corev1.PodStatus, error) {
		pod, err := s.pod(name)
		status = pod.Status
		return status, err
	}).Should(And(matchers...))
	return status
}

// log polls the container named main.
func (s *scenario) log(pod string) func() (string, error) {
	return func() (string, error) { return s.cluster.PodLog(s.namespace, pod, "main") }
}

// printedEnv waits for a pod that runs `env`.
func (s *scenario) printedEnv(pod string) map[string]string {
	s.t.Helper()
	s.Eventually(s.log(pod)).Should(HaveSuffix("\n"))
	log, err := s.log(pod)()
	s.Expect(err).NotTo(HaveOccurred())
	env := map[string]string{}
	for line := range strings.Lines(log) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		env[name] = value
	}
	return env
}

func (s *scenario) events() ([]corev1.Event, error) {
	list, err := s.client.CoreV1().Events(s.namespace).List(s.t.Context(), metav1.ListOptions{})
	return list.Items, err
}

// setSecret creates or replaces the Secret named keys.
func (s *scenario) setSecret(data map[string]string) {
	s.t.Helper()
	secrets := s.client.CoreV1().Secrets(s.namespace)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "keys"}, StringData: data}
	if _, err := secrets.Update(s.t.Context(), secret, metav1.UpdateOptions{}); err != nil {
		s.Expect(secrets.Create(s.t.Context(), secret, metav1.CreateOptions{})).Error().NotTo(HaveOccurred())
	}
}

func inPhase(phase corev1.PodPhase) OmegaMatcher { return HaveField("Phase", phase) }

func ready(status corev1.ConditionStatus) OmegaMatcher {
	return HaveField("Conditions", ContainElement(And(HaveField("Type", corev1.PodReady), HaveField("Status", status))))
}

func withContainer(matchers ...OmegaMatcher) OmegaMatcher {
	return HaveField("ContainerStatuses", ContainElement(And(matchers...)))
}

func waiting(reason, message string) OmegaMatcher {
	return HaveField("State.Waiting", And(Not(BeNil()), HaveField("Reason", reason), HaveField("Message", HavePrefix(message))))
}

func lastEnded(reason string, code int32, message string) OmegaMatcher {
	return HaveField("LastTerminationState.Terminated", And(Not(BeNil()),
		HaveField("Reason", reason), HaveField("ExitCode", code), HaveField("Message", ContainSubstring(message))))
}
