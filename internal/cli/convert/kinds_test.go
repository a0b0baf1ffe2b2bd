package convert

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

const servingPod = `containers: [{name: vllm, image: "vllm/vllm-openai:v0.35.0", args: [m], resources: {limits: {nvidia.com/gpu: 1}}}]`

func of(kind, spec string) string {
	return fmt.Sprintf("\n---\n{apiVersion: example.com/v1, kind: %s, metadata: {name: m}, spec: {%s}}", kind, spec)
}

func named(name, manifest string) string {
	return strings.Replace(manifest, "metadata: {name: m}", "metadata: {name: "+name+"}", 1)
}

func ownedBy(kind, owner, name, manifest string) string {
	return named(fmt.Sprintf("%s, ownerReferences: [{kind: %s, name: %s, controller: true}]", name, kind, owner), manifest)
}

// notable returns the notes that are shown without --verbose, but for the one that every workload gets by itself.
func notable(notes string) (lines []string) {
	for line := range strings.SplitSeq(notes, "\n") {
		if !strings.HasPrefix(line, "detail ") && !strings.Contains(line, "the input has no Service") {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestEachKindOfWorkloadBecomesTheSameModel(t *testing.T) {
	template := "template: {spec: {" + servingPod + "}}"
	for manifest, note := range map[string]string{
		of("StatefulSet", "serviceName: s, podManagementPolicy: Parallel, "+template):                                                                              "change StatefulSet m: its pods lose their numbers",
		of("DaemonSet", "updateStrategy: {}, "+template):                                                                                                           "set spec.replicas",
		of("ReplicaSet", "selector: {}, "+template):                                                                                                                "",
		of("ReplicationController", template):                                                                                                                      "",
		of("Rollout", "strategy: {canary: {}}, "+template):                                                                                                         "set spec.update.maxSurge to 1",
		of("Deployment", "strategy: {rollingUpdate: {maxUnavailable: 0}}, "+template):                                                                              "set spec.update.maxSurge to 1",
		of("DeploymentConfig", "triggers: [], "+template):                                                                                                          "follows no ImageStream",
		of("Job", "backoffLimit: 1, template: {spec: {restartPolicy: Never, "+servingPod+"}}"):                                                                     "spec.restartPolicy: left out",
		of("Pod", "restartPolicy: OnFailure, activeDeadlineSeconds: 60, "+servingPod):                                                                              "spec.restartPolicy, spec.activeDeadlineSeconds: left out",
		of("Deployment", template) + ownedBy("ReplicaSet", "m-1a", "m-1a-x", of("Pod", servingPod)):                                                                "",
		of("Deployment", template) + ownedBy("ReplicaSet", "m-1a", "cut-short", of("Pod", servingPod)):                                                             "",
		of("Deployment", template) + ownedBy("Deployment", "m", "m-1a", of("ReplicaSet", template)):                                                                "",
		ownedBy("InferenceService", "m", "p", of("Deployment", template)) + of("InferenceService", "runtime: vllm") + named("r", of("ServingRuntime", servingPod)): "will bring the old pods back",
	} {
		g := NewWithT(t)
		spec, notes := convertOne(g, manifest)
		g.Expect(yaml.Marshal(spec)).To(MatchYAML(`{model: m, gpus: 1, image: "vllm/vllm-openai:v0.35.0", template: {metadata: {}, spec: {containers: [{name: vllm, resources: {}}]}}}`), manifest)
		g.Expect(notes).To(SatisfyAll(ContainSubstring(note), Not(MatchRegexp(`(?m)^(refusal|stop) `))), manifest)
	}
}

func TestWhatIsNotConvertedIsToldWhatToGive(t *testing.T) {
	template := "template: {spec: {" + servingPod + "}}"
	for manifest, want := range map[string]string{
		of("InferenceService", "predictor: {model: {runtime: vLLM}}"):                                                            "give the Deployment or the Knative Service",
		of("RayService", "serveConfigV2: 'import_path: vllm_app'"):                                                               "Catnap does not run Ray",
		of("Model", "engine: VLLM"):                                                                                              "give one of the Pods",
		of("CronJob", "jobTemplate: {spec: {"+template+"}}"):                                                                     "is of a kind that is not converted; give",
		of("StormService", "roles: [{"+template+"}]"):                                                                            "is of a kind that is not converted; give",
		ownedBy("Revision", "r", "d", of("Deployment", template)):                                                                "is made by Revision r; give the workload at the top",
		of("Job", `template: {spec: {containers: [{name: e, image: i, command: [sh, -c, "vllm serve m & vllm bench serve"]}]}}`): "a task and no server",
		named("good", of("StatefulSet", template)):                                                                               "is also that of Deployment good",
	} {
		g := NewWithT(t)
		_, notes := convertOne(g, named("good", engine(`args: [m]`))+strings.Replace(manifest, "{name: m}", "{name: other}", 1))
		g.Expect(strings.Split(notes, "\n")[0]).To(SatisfyAll(HavePrefix("refusal "), ContainSubstring(want)), manifest)
	}
}

func TestWhatOnlyMentionsVLLMIsPassedOver(t *testing.T) {
	const gpu = "resources: {limits: {nvidia.com/gpu: 1}}"
	for _, other := range [][2]string{
		{"Deployment", `name: web, image: "example.com/page-for-vllm-openai:2"`},
		{"Deployment", `name: web, image: "example.com/page-for-vllm-openai:2", imagePulPolicy: Always`},
		{"Deployment", `name: vllm, image: nginx`},
		{"Deployment", `name: vllm-router, image: vllm/vllm-router, args: [--model, m, --port, "80"]`},
		{"Deployment", `name: wait, image: busybox, command: [sh, -c, 'echo "waiting for vllm serve"; sleep 9']`},
		{"Pod", `name: client, image: vllm/vllm-openai, command: [sleep, infinity]`},
		{"Pod", `name: vllm, image: vllm/vllm-openai, command: [vllm, bench, serve, --model, m], ` + gpu},
		{"Job", `name: vllm, image: vllm/vllm-openai, command: [python3, batch.py], ` + gpu},
	} {
		g, spec := NewWithT(t), "containers: [{"+other[1]+"}]"
		if other[0] != "Pod" {
			spec = "template: {spec: {" + spec + "}}"
		}
		_, notes := convertOne(g, deployment(servingPod)+named("other", of(other[0], spec)))
		g.Expect(notable(notes)).To(BeEmpty(), other[1])
		g.Expect(notes).To(ContainSubstring("other: not converted: none of its containers"))
	}
}

func TestAJobThatMayServeIsNamed(t *testing.T) {
	g := NewWithT(t)
	job := of("Job", `template: {spec: {containers: [{name: vllm, image: i, command: [/start.sh], ports: [{containerPort: 8000}], resources: {limits: {nvidia.com/gpu: 1}}}]}}`)
	_, notes := convertOne(g, deployment(servingPod)+named("other", job))
	g.Expect(notable(notes)).To(ConsistOf(ContainSubstring("other: not converted: none of its containers")))
}

func TestAStatefulSetsOwnFilesAndNumbersAreLost(t *testing.T) {
	g := NewWithT(t)
	set := strings.Replace(fixture(g, "stateful.yaml"), "org/heron", "/cache/heron", 1) + "\n---\n{kind: ConfigMap, metadata: {name: ui}, data: {url: 'http://heron-1.heron-pods:9000'}}"
	_, notes := convertOne(g, strings.Replace(set, "value: /cache", `valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}`, 1))
	g.Expect(notes).To(SatisfyAll(
		MatchRegexp(`stop Service heron-pods: .*such as controller-revision-hash`), MatchRegexp(`stop ConfigMap ui: data.url: has the DNS name of a StatefulSet's pod`),
		MatchRegexp(`stop .*volumeClaimTemplates\[0\]: .*files will not be there.*claimName: cache-heron-0`),
		MatchRegexp(`stop .*fieldPath: reads the pod's number`),
	))
}

func TestOneReplicaKeepsAClaimThatExistsOrIsNeeded(t *testing.T) {
	const kept, empty = "is now the old pod's claim cache-heron-0", "any weights on it are downloaded again"
	saved := []string{"  name: heron\n", "  name: heron\n  uid: u\n"}
	for _, tc := range []struct {
		edits        []string
		claim, notes string
	}{
		{nil, "", empty},
		{saved, "cache-heron-0", kept},
		{append([]string{"replicas: 2", "replicas: 3"}, saved...), "", empty},
		{[]string{"apiVersion: v1\nkind: ConfigMap", "{kind: PersistentVolumeClaim, metadata: {name: cache-heron-0}}\n---\nkind: ConfigMap"}, "cache-heron-0", kept},
		{[]string{"org/heron", "/cache/heron"}, "cache-heron-0", kept},
		{[]string{"--max-num-seqs=8", "--lora-modules, a=/cache/a"}, "cache-heron-0", kept},
		{[]string{"env: [", `env: [{name: HF_HUB_OFFLINE, value: "1"}, `}, "cache-heron-0", kept},
		{append([]string{"replicas: 2", "ordinals: {start: 4}"}, saved...), "cache-heron-4", "claim cache-heron-4"},
		{append([]string{"replicas: 2", "persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}"}, saved...), "cache-heron-0", "^stop .*would delete the claim"},
	} {
		g := NewWithT(t)
		spec, notes := convertOne(g, strings.NewReplacer(append(tc.edits, "replicas: 2", "replicas: 1")...).Replace(fixture(g, "stateful.yaml")))
		volume := spec.Template.Spec.Volumes[1]
		g.Expect(cmp.Or(volume.PersistentVolumeClaim, &corev1.PersistentVolumeClaimVolumeSource{}).ClaimName).To(Equal(tc.claim), notes)
		g.Expect(notes).To(MatchRegexp(tc.notes))
	}
}

func TestAClaimForOneNodeKeepsAModelToOneReplica(t *testing.T) {
	for mode, grows := range map[string]bool{"ReadWriteOnce": false, "ReadWriteMany": true} {
		g := NewWithT(t)
		set := strings.NewReplacer("replicas: 2", "replicas: 0", "org/heron", "/cache/heron", "ReadWriteOnce", mode).Replace(fixture(g, "stateful.yaml"))
		spec, notes := convertOne(g, set+of("ScaledObject", `scaleTargetRef: {kind: StatefulSet, name: heron}, maxReplicaCount: 4`))
		g.Expect(spec.Autoscaling != nil).To(Equal(grows))
		g.Expect(strings.Contains(notes, "keeps to one replica, since only one node can mount the claim cache-heron-0")).To(Equal(!grows))
	}
}

func TestWhatMayHideVLLMIsNeverPassedOverUnsaid(t *testing.T) {
	const gpu, refused, told = ", resources: {limits: {nvidia.com/gpu: 1}}", `^refusal .*has no "vllm serve"`, "^change Deployment other: not converted"
	for container, want := range map[string]string{
		`image: llm, command: [/start], env: [{name: VLLM_LOGGING_LEVEL}]` + gpu:        refused,
		`image: llm, command: [/start, --max-model-len=9]` + gpu:                        refused,
		`image: "tritonserver:vllm", args: [tritonserver, --model-repository=/m]` + gpu: refused,
		`image: vllm/vllm-openai, args: [/start.sh]`:                                    refused,
		`image: vllm-runtime, args: [python3, -m, dynamo.vllm, --model, m]` + gpu:       refused,
		`image: llm` + gpu: told,
		`image: speech, env: [{name: VLLM_URL}]` + gpu:    told,
		`image: vllm/vllm-openai, command: [bash, /a.sh]`: told,
	} {
		g := NewWithT(t)
		_, notes := convertOne(g, deployment(servingPod)+named("other", of("Deployment", "template: {spec: {containers: [{name: e, "+container+"}]}}")))
		g.Expect(notable(notes)).To(HaveExactElements(MatchRegexp(want)), container)
	}
}

func scriptFile(fields, script string) string {
	return deployment(`containers: [{name: e, image: i, volumeMounts: [{name: s, mountPath: /s}], `+fields+`}], volumes: [{name: s, configMap: {name: s}}]`) +
		fmt.Sprintf("\n---\n{kind: ConfigMap, metadata: {name: s}, data: {run.sh: %q}}", script)
}

func TestAScriptIsReadFromItsConfigMap(t *testing.T) {
	const plain = "#!/bin/sh\nexec vllm serve m \"$@\"\n"
	for _, tc := range []struct{ fields, script, want string }{
		{`command: [/s/run.sh], args: [--seed, "1"]`, plain, `{model: m, args: [--seed, "1"]}`},
		{`command: [/s/run.sh]`, "\uFEFF#!/bin/sh\r\n\r\nvllm serve m \\\r\n --seed 1\r\n\r\n", `{model: m, args: [--seed, "1"]}`},
		{`command: [./run.sh], workingDir: /s`, "vllm serve m", `{model: m}`},
		{`command: [sh, -c, "exec /s/run.sh --seed 1"]`, plain, `{model: m, args: [--seed, "1"]}`},
		{`args: [/s/run.sh]`, plain, `{model: m}`},
		{`command: [bash, -e], args: [/s/run.sh]`, "cd /; vllm serve m", `{model: m, command: [bash, -e, -c, 'cd /; exec vllm serve "$@"', /s/run.sh]}`},
		{`command: [sh, -c, "pip install x && /s/run.sh --seed 1"]`, plain,
			`{model: m, args: [--seed, "1"], command: [sh, -c, "pip install x || exit\n#!/bin/sh\nexec vllm serve \"$@\"\n", /s/run.sh]}`},
		{`command: [bash, -lc, "set -e; export N=n; exec sh /s/run.sh"]`, "vllm serve $N",
			`{model: "n", command: [bash, -l, -c, "set -e; export N=n; \nset +eu\nexec vllm serve \"$@\"", /s/run.sh]}`},
		{`command: [bash, /s/run.sh]`, `cd "$(dirname "${BASH_SOURCE[0]}")" ${BASH_SOURCE%/*} $BASH_SOURCE ${BASH_SOURCE[1]}; vllm serve m`,
			`{model: m, command: [bash, -c, 'cd "$(dirname "${0}")" ${0%/*} $0 ${BASH_SOURCE[1]}; exec vllm serve "$@"', /s/run.sh]}`},
		{`command: [/s/run.sh], env: [{name: A, value: a}]`, "#!/usr/bin/env bash\necho $$ $(A)\nvllm serve m",
			`{model: m, command: [bash, -c, "#!/usr/bin/env bash\necho $$$$ $$(A)\nexec vllm serve \"$$@\"", /s/run.sh]}`},
	} {
		g := NewWithT(t)
		spec, notes := convertOne(g, scriptFile(tc.fields, tc.script))
		spec.Template, spec.Image, spec.GPUs, spec.Env = nil, "", nil, nil
		g.Expect(yaml.Marshal(spec)).To(MatchYAML(tc.want), tc.fields)
		g.Expect(notes).To(ContainSubstring("its script is copied from ConfigMap s"))
	}
	for input, want := range map[string]string{
		scriptFile(`command: [/s/run.sh]`, "vllm serve m '"+secret):                          "runs a file of ConfigMap s, which has a script with a syntax error in line 1",
		scriptFile(`command: [/s/run.sh]`, "ray start; vllm serve m"):                        "which starts a Ray cluster",
		strings.Replace(scriptFile(`command: [/s/x.sh]`, plain), "name: e", "name: vllm", 1): "add the script's ConfigMap s with -f",
	} {
		g := NewWithT(t)
		result, err := Convert(documents(g, input), Options{})
		g.Expect(said(g, result, err)).To(SatisfyAll(HavePrefix("refusal"), ContainSubstring(want)))
	}
}

func FuzzScriptFile(f *testing.F) {
	f.Add("/s/run.sh --a 1", "#!/bin/bash -e\r\nvllm serve m \"$@\"")
	f.Add("set -e; a && b && /s/run.sh", "vllm serve m")
	f.Add("bash /s/run.sh", "#!\nA=1 vllm serve $1")
	f.Fuzz(func(t *testing.T, call, script string) {
		g := NewWithT(t)
		input := withText(g, scriptFile(`command: [sh, -c, TEXT]`, "FILE"), call)
		input[1] = withText(g, `{kind: ConfigMap, metadata: {name: s}, data: {run.sh: TEXT}}`, script)[0]
		result, err := Convert(input, Options{})
		g.Expect(err).NotTo(HaveOccurred())
		if len(result.Models) == 0 {
			g.Expect(result.Notes[0].Rank).To(Equal(Refusal))
			return
		}
		spec := result.Models[0].Spec
		g.Expect(strings.ContainsAny(fmt.Sprint(spec.Command, spec.Model, spec.Args), marks)).To(BeFalse(), "a mark got out")
	})
}
