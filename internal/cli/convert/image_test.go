package convert

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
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
	for _, model := range []string{"${MODEL}", "$(UNSET)", "/models/<NAME>", "{{.Name}}"} {
		_, notes := convertOne(NewWithT(t), engine(`args: ["`+model+`"]`))
		NewWithT(t).Expect(notes).To(MatchRegexp("^stop .*has a placeholder"), model)
	}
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
