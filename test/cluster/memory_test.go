package cluster_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/test/sim/engine"
	"catnap.dev/catnap/test/sim/gpu"
)

var _ = Describe("Memory in status", func() {
	It("is summed over the GPUs that the engine uses", func() {
		m := draft("m", "args: [--tensor-parallel-size=2]")
		m.withGPUs(3, 8*gpu.GiB)
		memory := m.apply().ready().sleepNow().status().Memory
		Expect([]string{memory.Total.String(), memory.Freed.String(), memory.FreedPercent}).To(Equal([]string{"16Gi", "10544Mi", "73.2"}))
	})

	It("comes from the whole device where the driver hides our processes", func() {
		m := draft("m", "")
		Expect(m.withGPUs(1, 8*gpu.GiB)[0].SetFaults(gpu.HostPIDs)).To(Succeed())
		memory := m.apply().ready().sleepNow().status().Memory
		Expect(memory.Source).To(Equal(v1alpha1.SourceNVMLDevice))
		Expect(memory.Freed.String()).To(Equal("5272Mi"))
	})

	It("comes from the engine's log where there is no NVML", func() {
		memory := draft("m", "gpus: 0").withEnv("LD_LIBRARY_PATH", "/nowhere").apply().ready().sleepNow().status().Memory
		Expect(memory.Source).To(Equal(v1alpha1.SourceEngineLog))
		Expect(memory.Freed.Value() / gpu.MiB).To(BeNumerically("~", 5272, 6))
		Expect(memory.Total).To(BeNil())
	})

	It("is absent, never 0, where nothing can tell", Label("scenario-11"), func() {
		m := draft("m", "").behave(func(b *engine.Behaviour) { b.NoMemoryLogs = true })
		Expect(m.withGPUs(1, 8*gpu.GiB)[0].SetFaults(gpu.NoMemoryInfo)).To(Succeed())
		m.apply().ready().sleepNow()
		Expect(kubectl("", "get", "mdep/m", "-ojsonpath={.status.memory}")).To(MatchRegexp(`^{"gpu":"Simulated GPU","hostRAM":"[1-9]\w+","measuredAt":"[^"]+"}$`))
		Eventually(m.events).Should(ContainElement(ContainSubstring("what it freed is unknown")))
		Expect(m.ask(call{})).To(beAnsweredBy("m"))
	})

	It("comes with a warning when a sleep frees only a quarter", Label("scenario-8"), func() {
		m := draft("m", "").behave(func(b *engine.Behaviour) { b.AwakeMiB, b.AsleepMiB, b.WeightsMiB = new(8000), new(6000), new(1900) })
		status := m.apply().ready().sleepNow().status()
		Expect([]string{status.Memory.Freed.String(), status.Memory.Sleeping.String(), status.Memory.FreedPercent}).To(Equal([]string{"2000Mi", "6000Mi", "25.0"}))
		Expect(status).To(warnOf(v1alpha1.ConditionSleepIncomplete, "freed 2000Mi", "6000Mi stays in use"))
	})

	It("comes with two warnings on a vLLM that leaves the weights on the GPU", Label("scenario-8"), func() {
		m := draft("m", "").behave(func(b *engine.Behaviour) { b.Version, b.AsleepMiB, b.WeightsMiB = "0.14.1", new(1000), new(4096) }).apply().ready()
		Expect(m.status()).To(warnOf(v1alpha1.ConditionVersionDefect, "0.14.1", "0.17"))
		Expect(m.sleepNow().status()).To(warnOf(v1alpha1.ConditionSleepIncomplete, "less than its 4Gi of weights"))
		Eventually(m.events).Should(ContainElements(HavePrefix("WeightsStayOnGPU"), HavePrefix("FreedTooLittle")))
	})
})
