package localcluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	. "github.com/onsi/gomega"
	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
)

func containerWithoutCommandRuns(s *scenario) {
	s.createPod("idle", `{initContainers: [{name: init}], containers: [{name: main, readinessProbe: {tcpSocket: {port: 1}}}]}`)
	s.awaitStatus("idle", inPhase(corev1.PodRunning), ready(corev1.ConditionTrue))
	s.Expect(s.cluster.Signal(s.namespace, "idle", "main", syscall.SIGKILL)).To(MatchError(ContainSubstring("has no process")))
	s.deletePod("idle")
}

func initContainersRunInOrder(s *scenario) {
	dir := s.t.TempDir()
	s.createPod("job", fmt.Sprintf(`
restartPolicy: Never
initContainers:
  - {name: first, workingDir: %[1]q, command: [sh, -c, "sleep 0.2; echo first >>order"]}
  - name: sidecar
    restartPolicy: Always
    workingDir: %[1]q
    command: [sh, -c, "trap 'echo stopped >>order; exit' TERM; sleep 0.2; echo sidecar >>order; sleep 600 & wait"]
    startupProbe: {exec: {command: [grep, sidecar, order]}, timeoutSeconds: 10}
  - {name: second, workingDir: %[1]q, command: [sh, -c, "echo second >>order"]}
containers:
  - {name: main, workingDir: %[1]q, command: [sh, -c, "echo main >>order"]}`, dir))
	s.awaitStatus("job", inPhase(corev1.PodSucceeded))
	s.Expect(os.ReadFile(filepath.Join(dir, "order"))).To(BeEquivalentTo("first\nsidecar\nsecond\nmain\nstopped\n"))
}

func failedInitContainerFailsThePod(s *scenario) {
	s.createPod("job", `
restartPolicy: Never
initContainers: [{name: init, command: [sh, -c, "echo no basket >/dev/termination-log; exit 1"]}]
containers: [{name: main}]`)
	status := s.awaitStatus("job", inPhase(corev1.PodFailed), withContainer(waiting("PodInitializing", "")))
	s.Expect(status.InitContainerStatuses[0].State.Terminated.Message).To(Equal("no basket\n"))
}

func crashLoopIsReported(s *scenario) {
	s.createPod("crash", `{containers: [{name: main, terminationMessagePolicy: FallbackToLogsOnError,
  command: [sh, -c, "echo out of memory; exit 3"]}]}`)
	s.awaitStatus("crash", inPhase(corev1.PodRunning), ready(corev1.ConditionFalse), withContainer(
		waiting("CrashLoopBackOff", "back-off"),
		lastEnded("Error", 3, "out of memory"),
		HaveField("RestartCount", BeNumerically(">=", 1))))
	s.Expect(s.kubectl("logs", "crash", "--previous")).To(Equal("out of memory\n"))

	s.deletePod("crash")
	s.Expect(s.log("crash")()).To(HavePrefix("out of memory\nout of memory\n"))
	s.Expect(s.cluster.LogsContaining("out of memory")).To(ContainElement(ContainSubstring("/crash/main/")))
}

func missingCommandIsReported(s *scenario) {
	s.createPod("typo", `{containers: [{name: main, command: [no-such-program]}]}`)
	s.awaitStatus("typo", withContainer(
		lastEnded("StartError", 128, `exec: "no-such-program": executable file not found in $PATH`)))
}

func probesDriveReadinessAndRestarts(s *scenario) {
	dir := s.t.TempDir()
	s.createPod("probed", fmt.Sprintf(`
containers:
  - name: main
    workingDir: %q
    command: [sh, -c, "rm -f dead; exec sleep 600"]
    readinessProbe: {exec: {command: [test, -e, ready]}, periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 10}
    livenessProbe: {exec: {command: [test, "!", -e, dead]}, periodSeconds: 1, failureThreshold: 2, timeoutSeconds: 10}
  - name: server
    command: [%s]
    readinessProbe: {tcpSocket: {port: 8000}}`, dir, serverName))
	s.awaitStatus("probed", inPhase(corev1.PodRunning), ready(corev1.ConditionFalse), withContainer(HaveField("Ready", true)))

	s.Expect(os.WriteFile(filepath.Join(dir, "ready"), nil, 0o600)).To(Succeed())
	s.awaitStatus("probed", ready(corev1.ConditionTrue))
	s.Expect(os.Remove(filepath.Join(dir, "ready"))).To(Succeed())
	s.awaitStatus("probed", ready(corev1.ConditionFalse), Not(withContainer(HaveField("RestartCount", Not(BeZero())))))

	s.Expect(os.WriteFile(filepath.Join(dir, "dead"), nil, 0o600)).To(Succeed())
	s.awaitStatus("probed", withContainer(HaveField("RestartCount", int32(1)), lastEnded("Error", 143, "")))
	s.Expect(s.events()).To(ContainElement(HaveField("Message", HavePrefix("Liveness probe failed"))))
	s.deletePod("probed")
}

func failedStartupProbeRestarts(s *scenario) {
	s.createPod("slow", `{containers: [{name: main, command: [sleep, "600"],
  startupProbe: {httpGet: {port: 8000}, periodSeconds: 1, failureThreshold: 3}}]}`)
	status := s.awaitStatus("slow", ready(corev1.ConditionFalse), withContainer(lastEnded("Error", 143, "")))
	run := status.ContainerStatuses[0].LastTerminationState.Terminated
	s.Expect(run.FinishedAt.Sub(run.StartedAt.Time)).To(BeNumerically(">=", 2*time.Second))
	s.deletePod("slow")
}

func signalsReachTheFirstProcess(s *scenario) {
	s.createPod("victim", `{containers: [{name: main, command: [sh, -c, "sleep 600 & export FIRST=$$$$ CHILD=$!; env; wait"]}]}`)
	s.awaitStatus("victim", ready(corev1.ConditionTrue))
	env := s.printedEnv("victim")
	state := func(variable string) (string, error) {
		pid, err := strconv.Atoi(env[variable])
		s.Expect(err).NotTo(HaveOccurred())
		proc, err := procfs.NewProc(pid)
		if err != nil {
			return "", err
		}
		stat, err := proc.Stat()
		return stat.State, err
	}

	s.Expect(s.cluster.Signal(s.namespace, "victim", "main", syscall.SIGSTOP)).To(Succeed())
	s.Eventually(state).WithArguments("FIRST").Should(Equal("T"))
	s.Expect(state("CHILD")).NotTo(Equal("T"))
	s.Expect(s.cluster.Signal(s.namespace, "victim", "main", syscall.SIGCONT)).To(Succeed())
	s.Eventually(state).WithArguments("FIRST").Should(Equal("S"))

	s.Expect(s.cluster.Signal(s.namespace, "victim", "main", syscall.SIGKILL)).To(Succeed())
	s.awaitStatus("victim", ready(corev1.ConditionTrue), withContainer(lastEnded("Error", 137, "")))
	s.Expect(state("CHILD")).Error().To(MatchError(os.ErrNotExist))
}

func deletionIsGraceful(s *scenario) {
	s.createPod("polite", `
terminationGracePeriodSeconds: 600
containers:
  - name: main
    lifecycle: {preStop: {exec: {command: [sh, -c, "echo hook >note"]}}}
    command:
      - sh
      - -c
      - |
        trap 'cat note; sleep 0.2; echo drained; exit' TERM
        (trap 'echo child signalled' TERM; echo up; sleep 600 & wait) &
        wait`)
	s.Eventually(s.log("polite")).Should(Equal("up\n"))
	s.deletePod("polite")
	s.Expect(s.log("polite")()).To(Equal("up\nhook\ndrained\n"))
}

func deletionKillsAfterTheGracePeriod(s *scenario) {
	s.createPod("deaf", `{terminationGracePeriodSeconds: 2,
  containers: [{name: main, command: [sh, -c, "trap '' TERM; echo up; sleep 600"]}]}`)
	s.Eventually(s.log("deaf")).Should(Equal("up\n"))
	began := time.Now()
	s.deletePod("deaf")
	s.Expect(time.Since(began)).To(BeNumerically(">=", 2*time.Second))
}
