package vllm

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestCanLoadAdapters(t *testing.T) {
	for command, can := range map[string]bool{
		"vllm serve m": true, "/opt/bin/vllm serve m -tp 2 -dp 1 --api-key k": true,
		"vllm serve m --api-server-count 2": false, "vllm serve m --api_s=2": false, "vllm serve m -asc 2": false,
		"vllm serve m -dp 2": false, "vllm serve m --data-parallel-size=2": false, "vllm serve m -dp 2 -asc 1": true,
		"vllm serve m --config c.yaml": false, "vllm serve m --config c.yaml --api-server-count=1": true,
		"vllm serve m $(MORE)": false, "vllm serve m -dp=$(ENGINES)": false, "vllm serve m --seed=$(SEED)": true,
		"/start.sh m": false, "/start.sh m --api-server-count=1": true,
	} {
		NewWithT(t).Expect(CanLoadAdapters(strings.Fields(command))).To(Equal(can), command)
	}
	for script, can := range map[string]bool{
		`exec vllm serve "$@"`: true, `exec vllm serve "$@" -dp 2`: false, `exec vllm serve $MORE "$@"`: false, `exec vllm serve "$@`: false,
		`if [ -f /big ]; then vllm serve "$@" -asc 4; else vllm serve "$@"; fi`: false,
	} {
		NewWithT(t).Expect(CanLoadAdapters([]string{"sh", "-c", script, "sh", "m"})).To(Equal(can), script)
	}
}

func TestEnablesLoRA(t *testing.T) {
	for flags, on := range map[string]bool{"": false, "--enable-lora": true, "--enable_lora": true, "--no-enable-lora": false, "--enable-lora --disable-lora": false, "--enable-lora-embedding-modules": false} {
		NewWithT(t).Expect(EnablesLoRA(strings.Fields("vllm serve m "+flags))).To(Equal(on), flags)
	}
}

func TestHasSeveralWorkers(t *testing.T) {
	for flags, several := range map[string]bool{"": false, "-tp 1": false, "-tp 2": true, "--pipeline-parallel-size=2": true} {
		NewWithT(t).Expect(Launch{Command: strings.Fields("vllm serve m " + flags)}.HasSeveralWorkers()).To(Equal(several), flags)
	}
}

func TestAnAdaptersPathIsExpandedLikeAnArgument(t *testing.T) {
	env := func(name string) (string, bool) { return "/$(DIR)", name == "DIR" }
	for path, want := range map[string]string{"$(DIR)/a": "/$(DIR)/a", "$$(DIR)": "$(DIR)", "$(UNSET)/$DIR/$(": "$(UNSET)/$DIR/$(", "$()": "$()"} {
		NewWithT(t).Expect(Adapter{Path: path}.Expanded(env).Path).To(Equal(want))
	}
}

func TestALaunchThatLoadsAdapters(t *testing.T) {
	g, launch := NewWithT(t), Launch{Command: []string{"vllm"}, Socket: "/s", Names: []string{"a"}, LoadsAdapters: true}
	g.Expect(launch.Argv()).To(Equal(strings.Fields("vllm --uds /s --served-model-name a --enable-lora")))
	g.Expect(launch.Environ([]string{adaptersVariable + "=0"})).To(Equal([]string{adaptersVariable + "=1"}))
}
