//go:build vllm

package cluster_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/test/sim/gpu"
)

// copiesOfRealModel returns a folder with the model's files for each of two ranks, named 0 and 1.
func copiesOfRealModel() string {
	GinkgoHelper()
	files := must(filepath.Glob(vllmProgram("../huggingface/hub/models--HuggingFaceTB--SmolLM2-135M-Instruct/snapshots/*/*")))
	Expect(files).NotTo(BeEmpty())
	dir := must(os.MkdirTemp(access.Dir, "model-"))
	for _, rank := range []string{"0", "1"} {
		Expect(os.Mkdir(filepath.Join(dir, rank), 0o755)).To(Succeed())
		for _, file := range files {
			Expect(os.Symlink(file, filepath.Join(dir, rank, filepath.Base(file)))).To(Succeed())
		}
	}
	return dir
}

var _ = Describe("Real vLLM across nodes", Label("vllm", "pair"), Serial, func() {
	It("names the node that failed to start, sleeps and wakes as one, and restarts after its follower is killed", func() {
		if _, err := kubectl("", "get", "crd/leaderworkersets.leaderworkerset.x-k8s.io"); err != nil {
			installLeaderWorkerSet()
		}
		dir := copiesOfRealModel()
		weights, hidden := filepath.Join(dir, "0", "model.safetensors"), filepath.Join(dir, "hidden")
		Expect(os.Rename(weights, hidden)).To(Succeed())
		m := draft("m", fmt.Sprintf(`{model: "%s/$(LWS_WORKER_INDEX)", command: [%q, serve], nodes: 2, args: [--max-model-len=512, --pipeline-parallel-size=2],
			sleep: {after: 1h}, wake: {timeout: 10m}}`, dir, vllmProgram("vllm-on-cpu")))
		devices := m.withGPUs(2, 8*gpu.GiB)
		m.withEnv("NVIDIA_VISIBLE_DEVICES", strings.TrimSuffix(devices[0].UUID, "0")+"$(LWS_WORKER_INDEX)").apply()
		used := func() []int64 { return []int64{must(devices[0].Memory()).Used, must(devices[1].Memory()).Used} }
		ask := func() string {
			asked := m.send(call{body: `{"model":"m","temperature":0,"max_tokens":8,"messages":[{"role":"user","content":"What is the capital of France?"}]}`})
			Eventually(asked.ended, realStart).Should(BeTrue())
			return asked.wait().Text
		}

		By("failing for the leader's lack of weights, and not for the follower's loss of its leader")
		Eventually(m.status, realStart).Should(warnOf(v1alpha1.ConditionStalled))
		Expect(os.Rename(hidden, weights)).To(Succeed())
		Expect(m.status()).To(warnOf(v1alpha1.ConditionStalled, "Cannot find any model weights"))
		Eventually(m.status, realStart).Should(inPhase(v1alpha1.PhaseAwake))
		m.ready().group()
		// A gateway may still take the model for stalled.
		pods, answer := m.podUIDs(), settle(ask, ContainSubstring("Paris"))

		By("killing the follower's worker")
		workers := slices.Collect(maps.Keys(must(devices[1].Memory()).Processes))
		Expect(workers).To(HaveLen(1))
		Expect(syscall.Kill(workers[0], syscall.SIGKILL)).To(Succeed())
		// vLLM may log the death before it knows the signal.
		Eventually(m.events).Should(ContainElement(Or(ContainSubstring(killedWorker), HaveSuffix(strings.Replace(killedWorker, "was killed by signal 9", "died", 1)))))
		Expect(ask()).To(Equal(answer))
		Expect(m.podUIDs()).To(Equal(pods))

		for level := 1; level <= 2; level++ {
			By(fmt.Sprintf("sleeping at level %d", level))
			Eventually(m.status).Should(inPhase(v1alpha1.PhaseAwake))
			m.patch(fmt.Sprintf("sleep: {level: %d}", level))
			memory := m.sleepNow().status().Memory
			Expect(used()).To(HaveEach(BeNumerically("<", gpu.MiB)))
			// Each worker holds all 134.5 million parameters, of two bytes each.
			Expect(memory.Freed.Value()).To(BeNumerically("~", 2*269e6, 6e6))
			Expect(memory.Weights.Value()).To(BeNumerically("~", 2*269e6, 12e6))
			Expect(ask()).To(Equal(answer))
			Expect(used()).To(HaveEach(BeNumerically(">", 266e6)))
			Eventually(m.status).Should(withWakes(level))
			Eventually(m.events).Should(ContainElement(ContainSubstring("fell asleep at level %d", level)))
		}
		Eventually(m.status).Should(HaveField("Conditions", HaveEach(HaveField("Type", BeElementOf(v1alpha1.ConditionReady, v1alpha1.ConditionSleeping)))))
		AddReportEntry("events", strings.Join(m.events(), "\n"))
	})
})
