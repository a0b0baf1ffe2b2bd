//go:build gpu

package supervisor_test

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	. "github.com/onsi/gomega/gstruct"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/test/sim/engine"
	"catnap.dev/catnap/test/sim/gpu"
)

const (
	// Both engines free at least this much.
	weightsMiB = 512
	// The two readings are moments apart, and nvidia-smi rounds.
	smiTolerance = 32 * gpu.MiB
	// vLLM downloads and compiles at its first start.
	realStart = 20 * time.Minute
)

func TestRealGPUFiguresMatchNvidiaSMI(t *testing.T) {
	gpus, err := nvidiaSMI(t, "--query-gpu=uuid,name,memory.total")
	if errors.Is(err, exec.ErrNotFound) || err == nil && len(gpus) == 0 {
		t.Skip("This machine has no NVIDIA GPU, so nothing was tested.")
	}
	p := newPod(t, engine.Behaviour{})
	p.Expect(err).NotTo(HaveOccurred(), "nvidia-smi cannot reach the driver")
	uuid, name, total := gpus[0][0], gpus[0][1], gpus[0][2]

	p.env = append(os.Environ(), "CUDA_VISIBLE_DEVICES="+uuid)
	p.command = realEngine(t)
	p.launch()
	p.connect()
	p.Eventually(p.report, realStart).Should(Or(HaveField("State", control.Awake), HaveField("Failure", Not(BeEmpty()))))
	p.Expect(p.report().Failure).To(BeEmpty())

	for round, level := range []int{1, 2, 1} {
		p.Expect(p.ask()).To(HaveField("Status", http.StatusOK))
		awake := p.readSMI(uuid)
		p.sleep(level)
		p.Eventually(p.journal).WithArguments(control.Slept).Should(HaveLen(round + 1))
		asleep, got := p.readSMI(uuid), p.journal(control.Slept)[round].Memory

		p.Expect(awake).To(HaveKey(got.Source), "the figures must come from NVML")
		t.Logf("%s, level %d, %s: awake %d MiB (nvidia-smi %d), asleep %d MiB (nvidia-smi %d)", got.GPU, level, got.Source,
			*got.Awake/gpu.MiB, awake[got.Source]/gpu.MiB, *got.Sleeping/gpu.MiB, asleep[got.Source]/gpu.MiB)
		p.Expect(got.GPU).To(Equal(name))
		p.Expect(got.Total).To(PointTo(BeNumerically("~", p.bytesOf(total), gpu.MiB)))
		p.Expect(got.Awake).To(PointTo(BeNumerically("~", awake[got.Source], smiTolerance)))
		p.Expect(got.Sleeping).To(PointTo(BeNumerically("~", asleep[got.Source], smiTolerance)))
		p.Expect(got.Freed()).To(PointTo(BeNumerically(">=", weightsMiB*gpu.MiB-smiTolerance)))
	}
	p.Expect(p.ask()).To(HaveField("Status", http.StatusOK))
	p.Eventually(p.journal).WithArguments(control.Woke).Should(HaveLen(3))
	for _, wake := range p.journal(control.Woke) {
		t.Logf("A wake from level %d took %s.", wake.Level, wake.Took)
	}
	p.Expect(p.failures()).To(BeEmpty())
}

func realEngine(t *testing.T) []string {
	if vllm, err := exec.LookPath("vllm"); err == nil && filepath.Dir(vllm) != filepath.Join(binDir, "sim") {
		t.Log("The engine is", vllm)
		model := cmp.Or(os.Getenv("MODEL"), "Qwen/Qwen2.5-0.5B-Instruct")
		return []string{vllm, "serve", model, "--gpu-memory-utilization=0.5", "--max-model-len=2048"}
	}
	t.Log("vLLM is not installed, so the engine is simulated. Its GPU memory is real.")
	return []string{filepath.Join(binDir, "gpu/engine"), strconv.Itoa(weightsMiB), filepath.Join(binDir, "sim/vllm"), "serve", modelName}
}

// readSMI returns what each of the supervisor's ways to measure should show.
func (p *pod) readSMI(uuid string) map[control.Source]int64 {
	device, err := nvidiaSMI(p.t, "--id="+uuid, "--query-gpu=memory.used")
	p.Expect(err).NotTo(HaveOccurred())
	used := map[control.Source]int64{control.SourceNVMLDevice: p.bytesOf(device[0][0])}
	processes, err := nvidiaSMI(p.t, "--id="+uuid, "--query-compute-apps=pid,used_memory")
	p.Expect(err).NotTo(HaveOccurred())
	for _, process := range processes {
		if pid, err := strconv.Atoi(process[0]); err == nil && p.owns(pid) {
			used[control.SourceNVMLProcess] += p.bytesOf(process[1])
		}
	}
	return used
}

func (p *pod) bytesOf(mebibytes string) int64 {
	n, err := strconv.ParseInt(mebibytes, 10, 64)
	p.Expect(err).NotTo(HaveOccurred(), "nvidia-smi has no memory figures for this GPU")
	return n * gpu.MiB
}

func nvidiaSMI(t *testing.T, args ...string) ([][]string, error) {
	output, err := exec.CommandContext(t.Context(), "nvidia-smi", append(args, "--format=csv,noheader,nounits")...).Output()
	if strings.Contains(string(output), "No devices were found") {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	rows := csv.NewReader(strings.NewReader(string(output)))
	rows.TrimLeadingSpace = true
	return rows.ReadAll()
}
