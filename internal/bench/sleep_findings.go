package bench

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/instrument"
	"catnap.dev/catnap/internal/units"
	"catnap.dev/catnap/internal/vllm"
)

const (
	// notableGrowth is the least growth in sleeping memory that gets a warning. Less may be the allocator's
	// rounding.
	notableGrowth  = 64 * units.MiB
	maxAnswerBytes = 300
)

// sleepFindings are what the sleep suite saw.
type sleepFindings struct {
	// before and after are the engine's facts from before the first cycle and after the last. cycles is never
	// empty.
	before, after instrument.Facts
	cycles        []cycle
	// changed is the first difference in an answer.
	changed error
}

func (f sleepFindings) result() *v1alpha1.SleepResult {
	was, is := f.before.Report.Engine, f.after.Report.Engine
	result := &v1alpha1.SleepResult{
		Level: int32(f.cycles[0].slept.Level), Memory: memoryStatus(f.cycles[0].slept.Memory),
		SleepingGrowth: quantity(f.growth()), SameAnswer: f.changed == nil,
		Backend: units.Clip(is.SleepBackend.Name, maxNameBytes), Checkpoint: f.checkpoints(),
	}
	var wakes, firstTokens []time.Duration
	for _, c := range f.cycles {
		wakes, firstTokens = append(wakes, c.woke.Took), append(firstTokens, c.firstToken)
		result.Cycles = append(result.Cycles, c.result())
	}
	result.Wake, result.FirstToken = sampleDistribution(wakes...), sampleDistribution(firstTokens...)
	if is.ColdStart > 0 {
		result.ColdStart = new(duration(is.ColdStart))
	}
	if requests := max(is.TTFT.Count-was.TTFT.Count, is.E2E.Count-was.E2E.Count); requests > 0 {
		result.Serving = &v1alpha1.ServingStatus{Requests: requests, MeanTTFT: meanBetween(was.TTFT, is.TTFT), MeanE2E: meanBetween(was.E2E, is.E2E)}
	}
	return result
}

func (c cycle) result() v1alpha1.SleepCycle {
	result := v1alpha1.SleepCycle{Sleep: duration(c.slept.Took), Wake: duration(c.woke.Took), FirstToken: duration(c.firstToken), Sleeping: quantity(c.sleeping())}
	if c.checkpointed != nil {
		result.Checkpoint, result.Restore = new(duration(c.checkpointed.Took)), new(duration(c.woke.RestoreTook))
	}
	return result
}

// checkpoints sums up the cycles that had a checkpoint. It returns nil if none had.
func (f sleepFindings) checkpoints() *v1alpha1.CheckpointResult {
	var durations, restores []time.Duration
	var onGPU, onHost []int64
	for _, c := range f.cycles {
		if c.checkpointed == nil {
			continue
		}
		durations, restores = append(durations, c.checkpointed.Took), append(restores, c.woke.RestoreTook)
		if memory := c.checkpointed.Memory; memory != nil && memory.Sleeping != nil {
			onGPU = append(onGPU, *memory.Sleeping)
		}
		if c.checkpointed.AddedHostRAM > 0 {
			onHost = append(onHost, c.checkpointed.AddedHostRAM)
		}
	}
	if len(durations) == 0 {
		return nil
	}
	return &v1alpha1.CheckpointResult{
		Duration: sampleDistribution(durations...), Restore: sampleDistribution(restores...), GPUMemory: largest(onGPU), HostRAM: largest(onHost),
	}
}

func (c cycle) sleeping() *int64 {
	if c.slept.Memory == nil {
		return nil
	}
	return c.slept.Memory.Sleeping
}

// growth returns how much sleeping memory grew from the first cycle to the last. It is nil unless both were
// measured in the same way.
func (f sleepFindings) growth() *int64 {
	first, last := f.cycles[0], f.cycles[len(f.cycles)-1]
	if len(f.cycles) < 2 || first.sleeping() == nil || last.sleeping() == nil || first.slept.Memory.Source != last.slept.Memory.Source {
		return nil
	}
	return new(*last.sleeping() - *first.sleeping())
}

func (f sleepFindings) warnings() (warnings []string) {
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	if f.changed != nil {
		warn("The model woke changed: %s.", units.Clip(f.changed.Error(), maxAnswerBytes))
	}
	if version := f.after.Report.Engine.Version; vllm.KeepsWeightsOnGPU(version) {
		warn("vLLM %s leaves the weights on the GPU during sleep, so these figures cover only the KV cache. Use 0.17.0 or later.", units.Clip(version, maxNameBytes))
	}
	if memory := f.cycles[0].slept.Memory; memory != nil && memory.Weights != nil {
		fastest := slices.MinFunc(f.cycles, func(a, b cycle) int { return int(a.woke.Took - b.woke.Took) }).woke.Took
		link := linkGigabytesPerSecond(memory.GPU)
		least := time.Duration(float64(*memory.Weights) / float64(max(f.after.GPUs, 1)) / (link * 1e9) * float64(time.Second))
		if fastest < least {
			warn("A wake of %s is too fast to have moved %s of weights, which takes %s at %g GB/s for each GPU.",
				units.RoundDuration(fastest), units.Bytes(*memory.Weights), units.RoundDuration(least), link)
		}
	}
	if growth := f.growth(); growth != nil && *growth >= notableGrowth {
		warn("Sleeping memory grew by %s over %d cycles, which may be a leak.", units.Bytes(*growth), len(f.cycles))
	}
	if slices.ContainsFunc(f.cycles, cycle.wokenByOthers) {
		warn("Something else kept waking the engine first, so the time to the first token from sleep is too short.")
	}
	return warnings
}

// beyondPCIe5 matches the names of GPUs that share a board with a Grace CPU, or have PCIe 6.0.
var beyondPCIe5 = regexp.MustCompile(`\b(G[HB]\d+|B300)`)

// linkGigabytesPerSecond bounds how fast one GPU can load weights, by the peak of PCIe 5.0 x16 or of NVLink-C2C.
func linkGigabytesPerSecond(gpu string) float64 {
	if beyondPCIe5.MatchString(gpu) {
		return 450
	}
	return 64
}

func memoryStatus(m *control.Memory) *v1alpha1.MemoryStatus {
	if m == nil {
		return nil
	}
	status := &v1alpha1.MemoryStatus{
		GPU: units.Clip(m.GPU, maxNameBytes), Source: v1alpha1.MemorySource(m.Source), MeasuredAt: metav1.NewTime(m.MeasuredAt).Rfc3339Copy(),
		Total: quantity(m.Total), Awake: quantity(m.Awake), Sleeping: quantity(m.Sleeping), Freed: quantity(m.Freed()),
		Weights: quantity(m.Weights), HostRAM: quantity(m.HostRAM),
	}
	if freed := m.Freed(); freed != nil && *m.Awake > 0 {
		status.FreedPercent = strconv.FormatFloat(100*float64(*freed)/float64(*m.Awake), 'f', 1, 64)
	}
	return status
}

func meanBetween(before, after control.Latency) *metav1.Duration {
	if after.Count <= before.Count {
		return nil
	}
	return new(duration((after.Total - before.Total) / time.Duration(after.Count-before.Count)))
}
