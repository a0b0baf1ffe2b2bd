package vllm

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestArgv(t *testing.T) {
	g := NewWithT(t)
	launch := Launch{Command: []string{"vllm", "serve", "org/m", "--seed=1"}, Socket: "/s", Names: []string{"a", "b"}}
	g.Expect(launch.Argv()).To(Equal(strings.Fields("vllm serve org/m --seed=1 --uds /s --served-model-name a b")))

	launch.SleepMode, launch.Adapters = true, []Adapter{{Name: "sql", Path: "/sql"}}
	g.Expect(launch.Argv()).To(Equal(strings.Fields(
		"vllm serve org/m --seed=1 --uds /s --enable-sleep-mode --served-model-name a b --enable-lora --lora-modules sql=/sql")))
	g.Expect(launch.AllNames()).To(Equal([]string{"a", "b", "sql"}))
}

func TestArgvAcrossNodes(t *testing.T) {
	g := NewWithT(t)
	launch := Launch{Command: []string{"vllm", "serve", "m"}, Socket: "/s", Names: []string{"a"}, Nodes: 2, Leader: "first"}
	g.Expect(launch.Argv()).To(Equal(strings.Fields("vllm serve m --uds /s --nnodes 2 --node-rank 0 --master-addr first --served-model-name a")))

	launch.Rank = 1
	g.Expect(launch.Argv()).To(Equal(strings.Fields(
		"vllm serve m --headless --api-server-count 0 --nnodes 2 --node-rank 1 --master-addr first --served-model-name a")))
}

func TestEnviron(t *testing.T) {
	g := NewWithT(t)
	g.Expect(Launch{SleepMode: true}.Environ([]string{"VLLM_SERVER_DEV_MODE=0", "A=b"})).To(Equal([]string{"A=b", "VLLM_SERVER_DEV_MODE=1"}))
	g.Expect(Launch{}.Environ([]string{"VLLM_SERVER_DEV_MODE=1", "VLLM_API_KEY="})).To(Equal([]string{"VLLM_API_KEY="}))
	g.Expect(Launch{}.Environ([]string{"VLLM_API_KEY=sesame"})).Error().To(MatchError(
		And(ContainSubstring("spec.apiKeySecretRef"), Not(ContainSubstring("sesame")))))
}
