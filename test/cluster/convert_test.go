package cluster_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/test/sim/engine"
)

// plainVLLM has a script, a port and a key of its own, and a Service of the name that Catnap wants.
const plainVLLM = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: qwen}
spec:
  selector: {matchLabels: {app: qwen}}
  template:
    metadata: {labels: {app: qwen}}
    spec:
      containers:
      - name: server
        image: vllm/vllm-openai:v0.35.0
        command: [sh, -c, 'echo starting; vllm serve $MODEL --served-model-name qwen --port 8080 --api-key "$KEY" --seed $((1 + 1))']
        env:
        - {name: MODEL, value: org/qwen}
        - {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: qwen}}}
        - {name: %s, value: %s}
        readinessProbe: {httpGet: {path: /health, port: 8080}, periodSeconds: 1}
        resources: {limits: {nvidia.com/gpu: 1}}
---
apiVersion: v1
kind: Service
metadata: {name: qwen}
spec: {selector: {app: qwen}, ports: [{port: 80, targetPort: 8080}]}
`

// parkedVLLM is a Deployment that its autoscaler has taken to 0, with a probe that would delay each start.
const parkedVLLM = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: parked}
spec:
  replicas: 0
  template:
    spec:
      containers:
      - name: vllm
        image: vllm/vllm-openai:v0.35.0
        args: [org/parked, --served-model-name=parked]
        env: [{name: %s, value: %s}]
        readinessProbe: {httpGet: {path: /health, port: 8000}, initialDelaySeconds: 3600}
        resources: {limits: {nvidia.com/gpu: 1}}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: parked}
spec: {scaleTargetRef: {name: parked}, maxReplicaCount: 1}
`

func convertFile(path, stdin string) (manifest, notes string) {
	GinkgoHelper()
	var out, errOut strings.Builder
	command := exec.CommandContext(ctx, "../../bin/kubectl-catnap", "convert", "-f", path)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(stdin), &out, &errOut
	Expect(command.Run()).To(Succeed(), errOut.String())
	return out.String(), errOut.String()
}

var _ = Describe("A converted Deployment", func() {
	It("is accepted by the API server, in each of its forms", func() {
		paths := must(filepath.Glob("../../internal/cli/convert/testdata/*.*"))
		Expect(paths).NotTo(BeEmpty())
		for _, path := range paths {
			manifest, _ := convertFile(path, "")
			Expect(tryApply(manifest)).To(Succeed(), path)
		}
	})

	It("takes the old Service's place, and serves, sleeps and wakes under its old name and key", func() {
		m := draft("qwen", "")
		old := fmt.Sprintf(plainVLLM, engine.DirEnv, m.engine.Dir)
		_, service, _ := strings.Cut(old, "---")
		must(kubectl(service, "apply", "-f-"))
		createSecret("keys", map[string]string{"qwen": "sesame"})

		manifest, notes := convertFile("-", old)
		Expect(notes).To(ContainSubstring("Catnap needs the name of Service qwen"))
		must(kubectl(manifest, "apply", "-f-"))
		Eventually(m.status).Should(haveCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, `Service "qwen" exists`))
		// The manual has users try the model at this point.
		must(kubectl("", "wait", "--for=jsonpath={.status.replicaStatuses[0].phase}=Awake", "mdep/qwen", "--timeout="+patience.String()))
		m.served("sesame")

		must(kubectl("", "delete", "service", "qwen"))
		m.ready().sleepNow().asleep()
		Expect(m.ask(call{})).To(beRefused(http.StatusUnauthorized, "invalid_api_key"))
		Expect(m.ask(call{key: "sesame"})).To(beAnsweredBy("qwen"))
		Eventually(m.status).Should(withWakes(1))
	})

	It("starts on a request, if its autoscaler had it at 0", Label("scenario-43"), func() {
		m := draft("parked", "")
		manifest, _ := convertFile("-", fmt.Sprintf(parkedVLLM, engine.DirEnv, m.engine.Dir))
		Expect(manifest).To(ContainSubstring("scaleToZeroAfter: 5m0s"))
		m.object.Spec = v1alpha1.ModelDeploymentSpec{}
		Expect(yaml.UnmarshalStrict([]byte(strings.Replace(manifest, "5m0s", "1s", 1)), m.object)).To(Succeed())
		m.apply()
		Eventually(m.status).Should(inPhase(v1alpha1.PhaseScaledToZero))
		Expect(m.ask(call{})).To(beAnsweredBy("parked"))
	})
})
