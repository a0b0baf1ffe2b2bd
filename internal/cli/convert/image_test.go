package convert

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/vllm"
)

func TestAnImageIsJudgedByItsTag(t *testing.T) {
	const offer = "; convert again with --image vllm/vllm-openai:v0.35.0"
	for image, want := range map[string]string{
		"vllm/vllm-openai:v0.10.1":                                         "^stop .*names vLLM 0.10.1, and the model needs 0.10.2 or later to start" + offer,
		"mirror.example.com/vllm:v0.8.4":                                   "^stop .*names vLLM 0.8.4",
		"example.com/vllm-openai-ubi9:0.4.2":                               "^stop .*names vLLM 0.4.2",
		"rocm/vllm:rocm6.2_py3.9_vllm_0.6.4":                               "^stop .*names vLLM 0.6.4",
		"example.com/serve:20250312_0916_RC01":                             "^stop .*was built before vLLM 0.10.2.*" + offer,
		"example.com/serve:2026-01-31":                                     "^change .*names no release",
		"public.ecr.aws/deep-learning-containers/vllm:0.8.5-gpu-py312-ec2": "^stop .*names vLLM 0.8.5",
		"lmcache/vllm-openai:v0.3.5":                                       "^change .*names no release",
		"example.com/e@sha256:20240101abcdef":                              "^change .*names no release",
		"vllm/vllm-openai:v0.15.1":                                         "^change .*leaves the weights on the GPU",
		"vllm/vllm-openai:v0.10.2":                                         "^$",
		"vllm/vllm-openai:latest":                                          "^$",
	} {
		g := NewWithT(t)
		spec, notes := convertOne(g, deployment(`containers: [{name: vllm, image: "`+image+`", command: [vllm, serve, m], resources: {limits: {nvidia.com/gpu: 1}}}]`))
		g.Expect(spec.Image).To(Equal(image))
		g.Expect(strings.Join(notable(notes), "\n")).To(MatchRegexp(want), image)
	}
}

func TestAGroupNeedsALaterRelease(t *testing.T) {
	g := NewWithT(t)
	_, notes := convertOne(g, strings.ReplaceAll(fixture(g, "group.yaml"), "v0.35.0", "v0.11.0"))
	g.Expect(notes).To(ContainSubstring("names vLLM 0.11.0, and the model needs 0.11.1"))
}

func TestAPlaceholderStopsTheModel(t *testing.T) {
	for _, model := range []string{"${MODEL}", "$(UNSET)", "/models/<NAME>", "{{.Name}}", "MODEL_PLACEHOLDER"} {
		_, notes := convertOne(NewWithT(t), engine(`args: ["`+model+`"]`))
		NewWithT(t).Expect(notes).To(MatchRegexp("^stop .*has a placeholder"), model)
	}
	_, notes := convertOne(NewWithT(t), strings.Replace(engine(`args: [m]`), "app: m", `app: "${APP}"`, 1))
	NewWithT(t).Expect(notes).To(MatchRegexp("^stop .*labels.app: has a placeholder"))
}

func TestANewImageGetsNoFlagThatItWouldRefuseUnsaid(t *testing.T) {
	g := NewWithT(t)
	withImage := func(image, device string) ([]string, string) {
		result, err := Convert(documents(g, deployment(`containers: [{name: vllm, image: "vllm/vllm-openai:v0.11.0", resources: {limits: {`+device+`: 1}},
  args: [--disable-log-requests, m, --swap_space, "4", --task=embed, --limit-mm-per-prompt, image=2]}]`)), Options{Image: image})
		g.Expect(result.Models).To(HaveLen(1))
		return result.Models[0].Spec.Args, said(g, result, err)
	}
	args, notes := withImage("vllm/vllm-openai:v0.35.0", "nvidia.com/gpu")
	g.Expect(args).To(HaveExactElements("--task=embed", "--limit-mm-per-prompt", "image=2"))
	g.Expect(notable(notes)).To(HaveExactElements(
		MatchRegexp("^stop .*--task: .*use --runner"), MatchRegexp("^stop .*takes only JSON"),
		ContainSubstring("given with --image"), ContainSubstring("--disable-log-requests: left out"), ContainSubstring("--swap-space: left out"),
	))
	_, notes = withImage("vllm/vllm-openai:v0.35.0", "amd.com/gpu")
	g.Expect(notes).To(MatchRegexp("^stop .*is built for NVIDIA GPUs"))

	spec, notes := convertOne(g, deployment(`containers: [{name: vllm, image: "vllm/vllm-openai:v0.11.0", args: [m, --swap-space=4, --task=embed]}]`))
	g.Expect(spec.Args).To(HaveExactElements("--swap-space=4", "--task=embed"))
	g.Expect(notes).NotTo(ContainSubstring("--task"))
}

func TestVLLMsOwnImageGetsNoPathOfAnothers(t *testing.T) {
	const own = "vllm/vllm-openai:v0.35.0"
	for _, tc := range []struct {
		image, command string
		want           []string
	}{
		{own, "/opt/venv/bin/vllm, serve, m", nil},
		{own, "/opt/venv/bin/python3, -m, vllm.entrypoints.openai.api_server, --model=m", nil},
		{own, "sh, -c, cd /; /opt/venv/bin/vllm serve m", []string{"sh", "-c", `cd /; exec vllm serve "$@"`, "sh"}},
		{"lmcache/vllm-openai:2", "/opt/venv/bin/vllm, serve, m", []string{"/opt/venv/bin/vllm", "serve"}},
	} {
		g := NewWithT(t)
		result, err := Convert(documents(g, deployment(`containers: [{name: vllm, image: "lmcache/vllm-openai:1", command: [`+tc.command+`]}]`)), Options{Image: tc.image})
		g.Expect(result.Models).To(HaveExactElements(HaveField("Spec.Command", tc.want)), said(g, result, err))
	}
}

func TestWhatWouldNotRunOnANewImageIsSaid(t *testing.T) {
	const (
		gpu     = ", resources: {limits: {nvidia.com/gpu: 1}}"
		mounted = ", volumeMounts: [{name: v, mountPath: /models/}]"
	)
	script := func(text string) string { return fmt.Sprintf("command: [bash, -c, %q]", text) }
	for _, tc := range []struct{ engine, pod, want string }{
		{engine: `args: [m, --max-model-l=9, --max_num_seqs, "1", --hf-overrides.a=1, -O3, --chat-template, "{{ a }} $B"]`},
		{engine: `args: [m, --calculate-kv-scales]`, want: "^stop .*--calculate-kv-scales: vLLM 0.35.0 has no such flag"},
		{engine: `args: [m, --max-num=1]`, want: "^stop .*--max-num: vLLM 0.35.0 has no such flag"},
		{engine: `args: [m, --max-model-len 9]`, want: "^stop .*--max-model-len: shares one argument"},
		{engine: `args: [m, --quantization=bitsandbytes]`, want: "^change .*no longer has bitsandbytes"},
		{engine: `args: [m], env: [{name: VLLM_ATTENTION_BACKEND, value: FLASHINFER}]`, want: "^change .*use --attention-backend"},
		{engine: `args: [m, --seed, $(SEED)], env: [{name: SEED, value: "1"}]`},
		{engine: `args: [m, --seed, "${SEED}"]`, want: "^stop .*--seed: has a placeholder"},
		{engine: `args: [m]`, pod: `initContainers: [{name: i, image: "${LOADER}"}],`, want: `^stop .*initContainers\[0\].image: has a placeholder`},
		{engine: `args: [m, -tp, "2"]`, want: "^stop .*need 2 GPUs, and a replica has 1"},
		{engine: `args: [/models/m, --lora-modules, a=/models/a]` + mounted},
		{engine: `args: [/models2/m, --lora-modules, a=/a]` + mounted, want: "^stop .*--model, --lora-modules: its files are on no volume"},
		{engine: `args: [m]`, pod: `securityContext: {runAsNonRoot: true},`, want: "^stop .*the new image runs as root"},
		{engine: `args: [m], securityContext: {runAsUser: 1000}`, pod: `securityContext: {runAsNonRoot: true},`},
		{engine: script("fetch /m && vllm serve /m 2>/tmp/errors > >(tee /tmp/log)")},
		{engine: script("vllm serve m >/logs/m 2>&1"), want: "^change .*sends vLLM's log to a file"},
		{engine: script(`pip install x # was vllm==0.6.3` + "\n" + `type vllm || pip install vllm==0.6.3; vllm serve m >"/dev/stdout"`)},
		{engine: `args: [/models]` + strings.Replace(mounted, "/models/", "/models/config.json", 1)},
		{engine: `args: [m, --api-key` + secret + `]`, want: "^stop .*--api-key: vLLM 0.35.0 has no such flag"},
		{engine: script("pip install vllm-omni && vllm serve m --omni")},
		{engine: script("pip install -q \\\n 'vllm[audio]==0.6.3' && vllm serve m"), want: "^stop .*the script installs vLLM 0.6.3"},
	} {
		g := NewWithT(t)
		input := deployment(tc.pod + `containers: [{name: vllm, image: "example.com/vllm:1", ` + tc.engine + gpu + `}]`)
		result, err := Convert(documents(g, input), Options{Image: vllm.DefaultImage})
		notes := slices.DeleteFunc(notable(said(g, result, err)), regexp.MustCompile("given with --image|the script is kept").MatchString)
		g.Expect(result.Models).To(HaveLen(1), tc.engine)
		if tc.want == "" {
			g.Expect(notes).To(BeEmpty(), tc.engine)
		} else {
			g.Expect(notes).To(ConsistOf(MatchRegexp(tc.want)), tc.engine)
		}
	}
}
