package localcluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/test/sim/gpu"
)

func environmentIsResolved(s *scenario) {
	s.setSecret(map[string]string{"key": "tuna"})
	s.Expect(s.kubectl("create", "configmap", "settings", "--from-literal=level=2")).To(ContainSubstring("created"))
	s.Expect(s.kubectl("create", "service", "clusterip", "vllm", "--tcp=8000")).To(ContainSubstring("created"))
	s.createPod("env", `
restartPolicy: Never
containers:
  - name: main
    command: [env, "FROM_ARG=$(KEY) $$(KEY)"]
    envFrom: [{prefix: SET_, configMapRef: {name: settings}}]
    env:
      - {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: key}}}
      - {name: ABSENT, valueFrom: {configMapKeyRef: {name: none, key: key, optional: true}}}
      - {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
      - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Gi}}}
      - {name: LD_LIBRARY_PATH, value: /$(SET_level)/$(LATER)}
      - {name: LATER, value: x}`)
	status := s.awaitStatus("env", inPhase(corev1.PodSucceeded), ready(corev1.ConditionFalse))

	env := s.printedEnv("env")
	for name, want := range map[string]any{
		"FROM_ARG":               "tuna $(KEY)",
		"IP":                     And(HavePrefix("127."), Equal(status.PodIP)),
		"CATNAP_BIND_ADDRESS":    status.PodIP,
		"MEMORY":                 "4096",
		"LD_LIBRARY_PATH":        "/2/$(LATER)",
		"VLLM_PORT":              MatchRegexp(`^tcp://[\d.]+:8000$`),
		"HOSTNAME":               "env",
		"NVIDIA_VISIBLE_DEVICES": "void",
		"PATH":                   HaveSuffix("/bin/sim:" + os.Getenv("PATH")),
	} {
		s.Expect(env).To(HaveKeyWithValue(name, want))
	}
	s.Expect(env).NotTo(Or(HaveKey("ABSENT"), HaveKey("HOST_ONLY")))
}

func missingSecretHeals(s *scenario) {
	s.createPod("env", `{containers: [{name: main, env: [{name: KEY, valueFrom: {secretKeyRef: {name: keys, key: key}}}]}]}`)
	s.createPod("volume", `{containers: [{name: main}], volumes: [{name: v, secret: {secretName: keys}}]}`)
	s.awaitStatus("env", inPhase(corev1.PodPending), withContainer(waiting("CreateContainerConfigError", `secret "keys" not found`)))
	s.Eventually(s.events).Should(ContainElement(And(
		HaveField("Reason", "FailedMount"),
		HaveField("Message", `MountVolume.SetUp failed for volume "v" : secret "keys" not found`))))
	s.awaitStatus("volume", inPhase(corev1.PodPending), withContainer(waiting("ContainerCreating", "")))

	s.setSecret(map[string]string{"other": "x"})
	s.awaitStatus("volume", ready(corev1.ConditionTrue))
	s.awaitStatus("env", withContainer(waiting("CreateContainerConfigError", "couldn't find key key in Secret "+s.namespace+"/keys")))

	s.setSecret(map[string]string{"key": "x"})
	s.awaitStatus("env", ready(corev1.ConditionTrue), withContainer(HaveField("RestartCount", BeZero())))
}

func volumesFollowTheirSources(s *scenario) {
	host := s.t.TempDir()
	s.setSecret(map[string]string{"key": "old"})
	s.createPod("reader", fmt.Sprintf(`
initContainers:
  - {name: install, command: [cp, /bin/sh, /install/sh], volumeMounts: [{name: bin, mountPath: /install}]}
containers:
  - name: main
    command: [/catnap/bin/sh, -c, 'cat /catnap/all/name >/host/name; env; exec sleep 600']
    env: [{name: FLAG, value: --key=/catnap/all/keys/key}, {name: BIN, value: /catnap/bin}]
    volumeMounts:
      - {name: bin, mountPath: /catnap/bin}
      - {name: all, mountPath: /catnap/all}
      - {name: host, mountPath: /host}
volumes:
  - {name: bin, emptyDir: {}}
  - {name: host, hostPath: {path: %q, type: Directory}}
  - name: all
    projected:
      sources:
        - secret: {name: keys, items: [{key: key, path: keys/key}]}
        - configMap: {name: none, optional: true}
        - downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}`, host))
	env := s.printedEnv("reader")
	s.Expect(os.ReadFile(filepath.Join(host, "name"))).To(BeEquivalentTo("reader"))
	s.Expect(len(env["BIN"])).To(BeNumerically("<", 80), "a Unix socket must fit")

	key := strings.TrimPrefix(env["FLAG"], "--key=")
	s.Expect(os.ReadFile(key)).To(BeEquivalentTo("old"))
	s.setSecret(map[string]string{"key": "new"})
	s.Eventually(os.ReadFile).WithArguments(key).Should(BeEquivalentTo("new"))

	s.deletePod("reader")
	s.Eventually(env["BIN"]).ShouldNot(BeAnExistingFile())
	s.Expect(host).To(BeADirectory())
}

func gpusAreExclusive(s *scenario) {
	const spec = `{containers: [{name: main, command: [sh, -c, "env; exec sleep 600"], resources: {limits: {nvidia.com/gpu: %d}}}]}`
	allotted := func(pod string) []string { return strings.Split(s.printedEnv(pod)["NVIDIA_VISIBLE_DEVICES"], ",") }
	s.createPod("one", fmt.Sprintf(spec, 1))
	s.createPod("two", fmt.Sprintf(spec, 2))
	one, two := allotted("one"), allotted("two")
	s.Expect(two).To(And(HaveLen(2), Not(ContainElement(one[0]))))
	s.Expect(gpu.Device{Dir: s.printedEnv("one")[gpu.DirEnv], UUID: one[0]}.Memory()).To(HaveField("Total", 8192*gpu.MiB))

	s.createPod("late", fmt.Sprintf(spec, 2))
	s.awaitStatus("late", HaveField("Conditions", ContainElement(HaveField("Reason", corev1.PodReasonUnschedulable))))
	s.Expect(s.client.CoreV1().Pods(s.namespace).Delete(s.t.Context(), "two", *metav1.NewDeleteOptions(0))).To(Succeed())
	s.Expect(allotted("late")).To(ConsistOf(two))
}
