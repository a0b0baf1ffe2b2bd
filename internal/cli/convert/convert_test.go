package convert

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

const (
	keyFromSecret = `{name: KEY, valueFrom: {secretKeyRef: {name: keys, key: m}}}`
	configured    = `containers: [{name: vllm, image: i, args: [--config, /etc/v.yaml], volumeMounts: [{name: c, mountPath: /etc/v.yaml, subPath: v}]}],
		volumes: [{name: c, configMap: {name: c, items: [{key: file, path: v}]}}]`
)

func configFile(text string) string {
	return deployment(strings.ReplaceAll(configured, "\n\t", "")) + fmt.Sprintf("\n---\n{kind: ConfigMap, metadata: {name: c}, data: {file: %q}}", text)
}

func TestCommandLinesBecomeFields(t *testing.T) {
	for name, tc := range map[string]struct{ input, want, note string }{
		"arguments alone":    {engine(`args: [m, -tp, "2", --seed, "-1"]`), `{model: m, args: [-tp, "2", --seed, "-1"]}`, "entrypoint is taken to be"},
		"a subcommand":       {engine(`args: [serve, --model=m]`), `{model: m}`, ""},
		"past an entrypoint": {engine(`args: [vllm, serve, m]`), `{model: m}`, "entrypoint no longer runs"},
		"a wrapper":          {engine(`command: [bash, /enter.sh, /opt/bin/vllm, serve, m, -cc, "{}"]`), `{model: m, command: [bash, /enter.sh, /opt/bin/vllm, serve], args: [-cc, "{}"]}`, ""},
		"another Python": {engine(`command: [/venv/python, -u, -m, vllm.entrypoints.openai.api_server, --model, m]`),
			`{model: m, command: [/venv/python, -u, -m, vllm.entrypoints.cli.main, serve]}`, "Python module"},
		"vLLM-Omni's own program": {engine(`command: [vllm-omni, serve, m, --omni]`), `{model: m, command: [vllm-omni, serve], args: [--omni]}`, ""},
		"vLLM-Omni in a script": {engine(`command: [sh, -c, cd /app && vllm-omni serve m --omni]`),
			`{model: m, command: [sh, -c, 'cd /app && exec vllm-omni serve "$@"', sh], args: [--omni]}`, "the script is kept"},
		"a model behind a flag": {engine(`args: [--port, "80", m]`), `{model: m}`, "--port: left out"},
		"spellings and repeats": {engine(`args: [m, --served_model_name=a, --served-model, b, c, b, --hf_overrides.a_b=1, --model-impl, x]`),
			`{model: m, servedNames: [b, c], args: [--hf_overrides.a_b=1, --model-impl, x]}`, "more than once"},
		"a flag in a variable":        {engine(`args: [m, $(FLAG)], env: [{name: FLAG, value: --served-model-name=a}]`), `{model: m, servedNames: [a]}`, "today's value of FLAG"},
		"flags in a shell's variable": {engine(`command: [sh, -c, vllm serve m $MORE], env: [{name: MORE, value: --seed 1}]`), `{model: m, args: [--seed, "1"]}`, "today's value of MORE"},
		"escapes":                     {engine(`args: [m, --chat-template, "$$(A) $(B) $(A)"], env: [{name: A, value: a}]`), `{model: m, args: [--chat-template, "$$(A) $$(B) $(A)"]}`, ""},
		"a name from a ConfigMap": {engine(`args: [$(X_ID)], envFrom: [{prefix: X_, configMapRef: {name: c}}]`) + "\n---\n{kind: ConfigMap, metadata: {name: c}, data: {ID: org/m}}",
			`{model: $(X_ID), servedNames: [org/m]}`, "today's value"},
		"a key from a Secret": {engine(`args: [m, --api-key, $(KEY)], env: [` + keyFromSecret + `]`), `{model: m, apiKeySecretRef: {name: keys, key: m}}`, "is now spec.apiKeySecretRef"},
		"a key from envFrom": {engine(`args: [m], envFrom: [{secretRef: {name: s}}]`) + "\n---\n{kind: Secret, metadata: {name: s}, stringData: {VLLM_API_KEY: " + secret + "}}",
			`{model: m, apiKeySecretRef: {name: s, key: VLLM_API_KEY}}`, "with an empty VLLM_API_KEY"},
		"a key from an unseen Secret": {engine(`args: [m, --api-key=$(K)], envFrom: [{secretRef: {name: s}}]`), `{model: m, apiKeySecretRef: {name: s, key: K}}`, ""},
		"perhaps a key":               {engine(`args: [m], envFrom: [{secretRef: {name: s}}]`), `{model: m}`, "If one sets VLLM_API_KEY"},
		"a key in plain text":         {engine(`args: [m], env: [{name: VLLM_API_KEY, value: ` + secret + `}]`), `{model: m, apiKeySecretRef: {name: m-api-key, key: api-key}}`, "kubectl create secret generic m-api-key"},
		"a key that a script reads":   {engine(`command: [sh, -c, 'vllm serve m --api-key "${K:-}"']`), `{model: m, apiKeySecretRef: {name: m-api-key, key: api-key}}`, "refuses every request"},
		"several keys": {engine(`args: [m, --api-key, $(KEY), ` + secret + `], env: [` + keyFromSecret + `]`), `{model: m, apiKeySecretRef: {name: m-api-keys}}`,
			"m-api-keys --from-literal=caller-1=KEY1 --from-literal=caller-2=KEY2"},
		"a reference to no entry": {engine(`args: [m], env: [{name: VLLM_API_KEY, valueFrom: {secretKeyRef: {name: s}}}]`),
			`{model: m, apiKeySecretRef: {name: m-api-key, key: api-key}}`, "refuses every request"},
		"a key beside an empty one": {engine(`args: [m, --api-key, "", $(KEY)], env: [` + keyFromSecret + `]`), `{model: m, apiKeySecretRef: {name: keys, key: m}}`, ""},
		"an empty key":              {engine(`args: [m], env: [{name: VLLM_API_KEY}]`), `{model: m}`, "VLLM_API_KEY is left out"},
		"a token in plain text":     {engine(`args: [m], env: [{name: HF_TOKEN, value: ` + secret + `}]`), `{model: m}`, "HF_TOKEN is kept, with its value in plain text"},
		"sleep turned off":          {engine(`args: [m, --no-enable-sleep-mode]`), `{model: m, sleep: {mode: Disabled}}`, "Disabled"},
		"sleep turned off anew":     {engine(`args: [m, --disable-sleep-mode]`), `{model: m, sleep: {mode: Disabled}}`, "Disabled"},
		"a config file":             {configFile("{model: m, port: 81, lora_modules: [{name: a, path: /a}], headless: false}"), `{model: m, args: [--config, /etc/v.yaml], adapters: [{name: a, path: /a}]}`, "--port was read from its file"},
		"an unseen config file":     {engine(`args: [m, --config, /c, --port=1, --served-model-name=a]`), `{model: m, servedNames: [a], args: [--config, /c]}`, "its file is not in the input"},
		"flags behind a script":     {engine(`command: [sh, -c, vllm serve m], args: [--dtype, half]`), `{model: m}`, "never gave them to vLLM"},
		"a script with more in it": {engine(`command: [bash, -lc, --, "cd /app && vllm serve m --port ${PORT:-81}"]`),
			`{model: m, command: [bash, -lc, 'cd /app && exec vllm serve "$@"', bash]}`, "the script is kept"},
		"a script that goes on": {engine(`command: [sh, -c, "vllm serve m --port 81 & curl localhost:81/v1/completions; wait"]`),
			`{model: m, command: [sh, -c, 'vllm serve "$@" & curl localhost:8000/v1/completions; wait', sh]}`, "keeps it awake"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			spec, notes := convertOne(g, tc.input)
			spec.Template, spec.Image, spec.GPUs, spec.Env = nil, "", nil, nil
			g.Expect(yaml.Marshal(spec)).To(MatchYAML(tc.want))
			g.Expect(notes).To(ContainSubstring(tc.note))
		})
	}
}

func TestWhatWouldBeWrongIsRefused(t *testing.T) {
	group, onRay := fixture(NewWithT(t), "group.yaml"), fixture(NewWithT(t), "ray.yaml")
	script := func(text string) string { return engine(fmt.Sprintf(`command: [bash, -c, %q]`, text)) }
	for _, tc := range []struct{ input, want string }{
		{engine(`command: [/start.sh, ` + secret + `]`), `containers[0].command: has no "vllm serve"`},
		{engine(`args: [vllm serve m --seed 1]`), `has no "vllm serve" that Catnap could add`},
		{engine(`args: [--dtype, half, m]`), "names no model"},
		{engine(`args: [a, --model, b]`), "has a second model"},
		{engine(`args: [m, "--api-key ` + secret + `"]`), "--api-key: shares one argument"},
		{engine(`args: [m, --api-key` + strings.Repeat(", "+secret, 65) + `]`), "has 65 keys"},
		{engine(`args: [m, --port]`), "--port: has no value"},
		{engine(`args: [m, --port=$(KEY)], env: [` + keyFromSecret + `]`), "write the number out"},
		{engine(`args: [$(KEY)], env: [` + keyFromSecret + `]`), "write the name out"},
		{engine(`args: [m, --ssl_keyfile=` + secret + `]`), "--ssl-keyfile: cannot work"},
		{engine(`args: [m, --host, 127.0.0.1]`), "past any sidecar that guards it"},
		{engine(`args: [m, --grpc]`), "turns off the HTTP server"},
		{engine(`args: [m, --headless]`), "makes this pod a follower"},
		{engine(`args: [m, -n, "2"]`), "one part of an engine"},
		{engine(`args: [m, --kv-transfer-config, '{"kv_role": "kv_producer"}']`), "splits prefill from decode"},
		{engine(`args: [m, --lora-modules, ` + secret + `]`), "NAME=PATH"},
		{engine(`args: [m, --lora-modules, m=/a]`), "served already"},
		{engine(`args: [m, --config, /c]`), "add its ConfigMap with -f"},
		{engine(`args: [m` + strings.Repeat(", -x", maxArgs+1) + `]`), "128 of up to 8192 characters"},
		{engine(`args: [m, --port, 8000]`), "args: has a value of type number, but must be text; put it in quotes"},
		{engine(`args: [m], resources: {limits: {memory: ` + secret + `}}`), "containers[0].resources.limits.memory: must be a quantity"},
		{engine(`args: [m], resources: {requests: {cpu: "1e-999999999"}}`), "requests.cpu: must be a quantity"},
		{engine(`args: [m], livenessProbe: {tcpSocket: {port: 1.5}}`), "containers.livenessProbe.tcpSocket.port: has a value of type number"},
		{strings.Replace(engine(`args: [m]`), "app: m", "catnap.dev/model-uid: u", 1), "it is Catnap's own"},
		{engine(`args: [m], resources: {limits: {nvidia.com/gpu: 0.5}}`), "must be a whole number"},
		{engine(`args: [m], volumeMounts: [{name: v, mountPath: /catnap}]`), "Catnap's own"},
		{engine(`args: [m], workingDir: ` + strings.Repeat("x", maxWorkloadBytes)), "larger than the limit of 1 MiB"},
		{configFile("{model: m, api-key: " + secret + "}"), "its file sets api-key"},
		{configFile("{model: m, ssl-certfile: /c}"), "--ssl-certfile: cannot work"},
		{script("vllm serve m --api-key '" + secret), "syntax error in line 1, column 24"},
		{script("ray start --head; vllm serve m"), "starts a Ray cluster"},
		{script("vllm serve a || vllm serve b"), "more than one place"},
		{script("vllm serve $(cat /model)"), "names no model"},
		{script(`echo "$1"; vllm serve m`), "uses its own arguments"},
		{script("run() { vllm serve m; }; run"), "in a function"},
		{script("vllm serve m 2>&1 --seed 1"), "has a redirection"},
		{script("export VLLM_API_KEY=" + secret + "; vllm serve m"), "script that sets VLLM_API_KEY"},
		{script("vllm serve m ${K:+--api-key $K}"), "works out --api-key as it runs"},
		{script(strings.Repeat("(", maxTextBytes+1)), "longer than the limit of 64 KiB"},
		{deployment(`containers: [{name: a, image: vllm/vllm-openai, args: [a]}, {name: b, image: vllm/vllm-openai, args: [b]}]`), "a second container"},
		{deployment(`containers: [{name: vllm, image: i, args: [m, --port=81]}, {name: p, image: i, ports: [{containerPort: 8000}]}]`), "Catnap listens on port 8000"},
		{deployment(`containers: [{name: web, image: nginx}]`), "Deployment m: none of its containers is seen to start vLLM"},
		{of("Deployment", `selector: {}, template: {spec: {containers: [{name: vllm, image: i}]}}`), "Deployment m: none of its containers is seen to start vLLM"},
		{`{kind: RayService, metadata: {name: r}}`, "Catnap does not run Ray"},
		{strings.Replace(engine(`args: [m]`), "name: m}", `name: "a b"}`, 1), `metadata.name: must be`},
		{strings.Replace(engine(`args: [m]`), "name: m}", `name: m, namespace: "a; b"}`, 1), `metadata.namespace: must be`},
		{strings.Replace(engine(`args: [m]`), "Deployment", "deployment", 1), "kind: must be spelled Deployment"},
		{strings.Replace(engine(`args: [m]`), "containers", "Containers", 1), "spec.template.spec.Containers: unknown to this release of Catnap; check the spelling, the letter case"},
		{engine(`Args: [m]`), "containers[0].Args: unknown"},
		{`{replicaCount: 1}`, "test is no Kubernetes object"},
		{strings.Replace(onRay, "bash /examples/multi-node-serving.sh leader", "test -e /up || ray start", 1), "starts a Ray cluster"},
		{strings.Replace(onRay, "python3", "until ray status; do sleep 1; done; python3", 1), "starts a Ray cluster"},
		{strings.ReplaceAll(onRay, "nvidia.com/gpu", "google.com/tpu"), "starts a Ray cluster"},
		{strings.Replace(onRay, "gpu: 8", "gpu: 4", 1), "another number of GPUs"},
		{strings.Replace(group, "-tp 8", "--distributed-executor-backend ray", 1), "starts a Ray cluster"},
		{strings.ReplaceAll(group, "--nnodes $(LWS_GROUP_SIZE)", ""), "does not run on vLLM's own executor"},
		{strings.ReplaceAll(group, "$(LWS_GROUP_SIZE)", "3"), "is 3, but the group has 2 pods"},
		{strings.Replace(group, "gpu: 8", "gpu: 4", 1), "another number of GPUs"},
		{strings.Repeat("{kind: Pod}\n---\n", maxObjects+1), "the limit is 5000"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			g := NewWithT(t)
			result, err := Convert(documents(g, tc.input), Options{})
			g.Expect(result.Models).To(BeEmpty())
			result.Notes = slices.DeleteFunc(result.Notes, func(n Note) bool { return n.Rank != Refusal })
			g.Expect(said(g, result, err)).To(ContainSubstring(tc.want))
		})
	}
}

func TestANetworkAdapterIsNoGPU(t *testing.T) {
	g := NewWithT(t)
	spec, notes := convertOne(g, engine(`args: [m], resources: {limits: {nvidia.com/gpu: 2, nvidia.com/hostdev: 1}}`))
	g.Expect(spec.GPUs).To(HaveValue(BeEquivalentTo(2)))
	g.Expect(spec.Template.Spec.Containers[0].Resources.Limits).To(HaveLen(1))
	g.Expect(notes).NotTo(ContainSubstring("hostdev"))

	spec, _ = convertOne(g, engine(`args: [m], resources: {limits: {google.com/tpu: 4, nvidia.com/hostdev: 1}}`))
	g.Expect(spec.Sleep.Mode).To(BeEquivalentTo("Disabled"))
}

func TestOnlyAClaimsAccessModesAreRead(t *testing.T) {
	_, notes := convertOne(NewWithT(t), deployment(`containers: [{name: vllm, image: i, args: [m]}], volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]`)+`
---
{kind: PersistentVolumeClaim, metadata: {name: c}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 50 GB}}}}`)
	NewWithT(t).Expect(notes).To(ContainSubstring("can be mounted on one node only"))
}

func TestOnlyTheStartOfRayLeavesAScript(t *testing.T) {
	for script, want := range map[string]string{
		"ray start --head && vllm serve m":                      "vllm serve m",
		"cd /app && /ws/ray_init.sh leader; vllm serve m":       "cd /app && vllm serve m",
		"export A=1\nray start --head &\nsleep 5\nvllm serve m": "export A=1\nsleep 5\nvllm serve m",
		"echo ray start; vllm serve m":                          "echo ray start; vllm serve m",
	} {
		NewWithT(t).Expect(withoutRayStart(script)).To(Equal(want))
	}
}

func TestThePodFollowsItsEnginesPortAndName(t *testing.T) {
	g := NewWithT(t)
	spec, notes := convertOne(g, deployment(`containers: [
  {name: e, image: "vllm/vllm-openai:v0.35.0", args: [m, --port=81], ports: [{name: api, containerPort: 81}], livenesProbe: {},
   startupProbe: {tcpSocket: {port: api}}, readinessProbe: {httpGet: {port: 81, path: /load}}},
  {name: s, image: i, args: [--upstream=127.0.0.1:81, --other=db:81], env: [{name: CPUS, valueFrom: {resourceFieldRef: {containerName: e, resource: limits.cpu}}}]}]`))
	g.Expect(yaml.Marshal(spec.Template.Spec.Containers)).To(MatchYAML(`[
  {name: vllm, resources: {}, ports: [{name: api, containerPort: 8000}]},
  {name: s, image: i, resources: {}, args: [--upstream=127.0.0.1:8000, --other=db:81], env: [{name: CPUS, valueFrom: {resourceFieldRef: {containerName: vllm, resource: limits.cpu, divisor: "0"}}}]}]`))
	g.Expect(notes).To(SatisfyAll(
		ContainSubstring("containers[1].args: still has the number 81"),
		ContainSubstring("stop Deployment m: spec.template.spec.containers[0].livenesProbe: left out: unknown"),
		ContainSubstring("containers[0].readinessProbe: left out"),
	))
}

func TestNamesThatCatnapNeedsAreReported(t *testing.T) {
	g := NewWithT(t)
	_, notes := convertOne(g, engine(`args: [m]`)+`
---
{kind: Deployment, metadata: {name: m-0}}
---
{kind: Deployment, metadata: {name: m-1}}
---
{kind: Service, metadata: {name: m}}`)
	g.Expect(notes).To(SatisfyAll(ContainSubstring("name of Deployment m-0,"), ContainSubstring("name of Service m,"), Not(ContainSubstring("name of Deployment m-1"))))
}

func TestLimitsAreTheSchemas(t *testing.T) {
	g := NewWithT(t)
	text, err := os.ReadFile("../../../config/crd/bases/catnap.dev_modeldeployments.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	var crd apiextensionsv1.CustomResourceDefinition
	g.Expect(yaml.Unmarshal(text, &crd)).To(Succeed())
	spec := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties
	length := func(field string) *int64 { return spec[field].Items.Schema.MaxLength }
	g.Expect(json.Marshal([]any{
		spec["model"].MaxLength, spec["servedNames"].MaxItems, length("servedNames"), spec["command"].MaxItems, length("command"), spec["args"].MaxItems,
		length("args"), spec["env"].MaxItems, spec["gpus"].Maximum, spec["replicas"].Maximum, spec["nodes"].Maximum, spec["adapters"].MaxItems,
	})).To(MatchYAML(strings.ReplaceAll(fmt.Sprint([]int{
		maxModelLength, maxNames, maxNameLength, maxCommand, maxScriptLength, maxArgs,
		maxArgLength, maxEnv, maxGPUs, maxReplicas, maxNodes, maxAdapters,
	}), " ", ", ")))
}
