package convert

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

func TestProbesAndHooksThatCatnapReplacesAreLeftOut(t *testing.T) {
	for _, field := range []string{
		`readinessProbe: {httpGet: {path: /health, port: 81}, initialDelaySeconds: 60}`,
		`readinessProbe: {httpGet: {path: /health, port: http, host: 127.0.0.1}, periodSeconds: 30}`,
		`startupProbe: {tcpSocket: {port: 81}, failureThreshold: 3}`,
		`livenessProbe: {exec: {command: [curl, "localhost:81/v1/completions"]}}`,
		`livenessProbe: {exec: {command: [sh, -c, "curl localhost:${VLLM_PORT}/health"]}}`,
		`lifecycle: {preStop: {sleep: {seconds: 30}}}`,
		`lifecycle: {preStop: {exec: {command: [/bin/sh, -c, sleep 30]}}}`,
		`lifecycle: {preStop: {exec: {command: [sh, -c, "until curl localhost:81/metrics | grep -q idle; do sleep 1; done"]}}}`,
	} {
		g := NewWithT(t)
		spec, notes := convertOne(g, engine(`args: [m, --port=81], `+field))
		g.Expect(spec.Template.Spec.Containers).To(ConsistOf(corev1.Container{Name: "vllm"}), field)
		g.Expect(notes).To(MatchRegexp(`change .*(Probe|preStop): left out`))
	}
}

func TestOtherProbesAndHooksAreKeptWithTheirCost(t *testing.T) {
	g := NewWithT(t)
	spec, notes := convertOne(g, deployment(`terminationGracePeriodSeconds: 5, readinessGates: [{conditionType: a}], topologySpreadConstraints: [{matchLabelKeys: [pod-template-hash]}], containers: [
  {name: vllm, image: i, args: [m], livenessProbe: {exec: {command: [nvidia-smi]}}, readinessProbe: {exec: {command: [cat, /up]}}, lifecycle: {preStop: {exec: {command: [/flush]}}}},
  {name: s, image: i, readinessProbe: {tcpSocket: {port: 90}, initialDelaySeconds: 60}},
  {name: quick, image: i, readinessProbe: {tcpSocket: {port: 91}, periodSeconds: 1}}]`))
	g.Expect(actionsOf(&spec.Template.Spec.Containers[0])).To(HaveLen(3))
	g.Expect(notable(notes)).To(SatisfyAll(ContainElements(
		ContainSubstring("[0].livenessProbe: is kept. If it fails while the engine sleeps"), ContainSubstring("[0].readinessProbe: is kept, but must pass"),
		ContainSubstring("preStop: is kept"), ContainSubstring("[1].readinessProbe: is kept, and may hold the callers of each start for 70 s"),
		ContainSubstring("cuts its answers after 5 s"), ContainSubstring("remove matchLabelKeys"), ContainSubstring("readinessGates: is kept"),
	), Not(ContainElement(ContainSubstring("containers[2]")))))
}
