package report

import (
	"math"
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
)

const (
	suiteSleep   = "sleep"
	suitePhases  = "phases"
	suiteServing = "serving"
	suiteSwap    = "swap"
)

// key names a figure within a run. Only the serving suite has rates.
type key struct{ suite, rate, name string }

// figure is a measured number, in seconds, bytes or another base unit.
type figure struct {
	key
	value float64
	unit  string
}

// figuresOf flattens a run. What was not measured is left out, so no format can print it as 0.
func figuresOf(run *v1alpha1.Run) []figure {
	var c collector
	if run.Sleep != nil {
		c.sleep(run.Sleep)
	}
	if run.Phases != nil {
		c.phases(run.Phases)
	}
	for i := range run.Serving {
		c.serving(&run.Serving[i])
	}
	if run.Swap != nil {
		c.swap(run.Swap)
	}
	return c.figures
}

type collector struct {
	suite, rate string
	figures     []figure
}

func (c *collector) sleep(s *v1alpha1.SleepResult) {
	c.suite = suiteSleep
	if m := s.Memory; m != nil {
		c.size("memory_total", m.Total)
		c.size("memory_awake", m.Awake)
		c.size("memory_sleeping", m.Sleeping)
		c.size("memory_freed", m.Freed)
		if m.Freed != nil && m.Awake != nil {
			c.add("memory_freed_percent", 100*float64(m.Freed.Value())/float64(m.Awake.Value()), "%")
		}
		c.size("weights", m.Weights)
		c.size("host_ram", m.HostRAM)
	}
	c.size("sleeping_growth", s.SleepingGrowth)
	c.distribution("wake", &s.Wake)
	c.distribution("first_token", &s.FirstToken)
	c.time("cold_start", s.ColdStart)
	if checkpoint := s.Checkpoint; checkpoint != nil {
		c.distribution("checkpoint", &checkpoint.Duration)
		c.distribution("restore", &checkpoint.Restore)
		c.size("memory_checkpointed", checkpoint.GPUMemory)
		c.size("checkpoint_host_ram", checkpoint.HostRAM)
	}
	if s.Serving != nil {
		c.add("vllm_requests", float64(s.Serving.Requests), "requests")
		c.time("vllm_ttft_mean", s.Serving.MeanTTFT)
		c.time("vllm_e2e_mean", s.Serving.MeanE2E)
	}
	for i, cycle := range s.Cycles {
		c.time(cycleFigure(i, "sleep"), &cycle.Sleep)
		c.time(cycleFigure(i, "checkpoint"), cycle.Checkpoint)
		c.time(cycleFigure(i, "restore"), cycle.Restore)
		c.time(cycleFigure(i, "wake"), &cycle.Wake)
		c.time(cycleFigure(i, "first_token"), &cycle.FirstToken)
		c.size(cycleFigure(i, "memory_sleeping"), cycle.Sleeping)
	}
}

func cycleFigure(index int, name string) string {
	return "cycle_" + strconv.Itoa(index+1) + "_" + name
}

func (c *collector) phases(p *v1alpha1.PhasesResult) {
	c.suite = suitePhases
	if p.LoadModel != nil {
		c.phase(loadModel, p.LoadModel)
	}
	c.phase(prefill, &p.Prefill)
	c.phase(decode, &p.Decode)
	c.phase(perToken, &p.PerToken)
}

func (c *collector) phase(p phase, result *v1alpha1.PhaseResult) {
	c.distribution(p.name, result.Latency)
	if l := result.Latency; l != nil && l.Count > 0 {
		c.add(p.name+"_stdev_percent", 100*l.Stdev.Seconds()/l.Mean.Seconds(), "%")
	}
	c.decimal(p.name+"_throughput", result.Throughput, p.throughputUnit)
	if m := result.Memory; m != nil {
		c.size(p.name+"_max_ram", m.MaxRAM)
		c.size(p.name+"_max_global_vram", m.MaxGlobalVRAM)
		c.size(p.name+"_max_process_vram", m.MaxProcessVRAM)
		c.size(p.name+"_max_reserved", m.MaxReserved)
		c.size(p.name+"_max_allocated", m.MaxAllocated)
	}
}

func (c *collector) serving(s *v1alpha1.ServingResult) {
	c.suite, c.rate = suiteServing, canonicalRate(s.Rate)
	c.time("duration", &s.Duration)
	c.add("completed", float64(s.Completed), "requests")
	c.add("failed", float64(s.Failed), "requests")
	c.add("failed_percent", 100*float64(s.Failed)/float64(s.Completed+s.Failed), "%")
	if s.InputTokens != nil {
		c.add("input_tokens", float64(*s.InputTokens), "tokens")
	}
	if s.OutputTokens != nil {
		c.add("output_tokens", float64(*s.OutputTokens), "tokens")
	}
	c.decimal("request_throughput", s.RequestsPerSecond, "requests/s")
	c.decimal("request_goodput", s.GoodRequestsPerSecond, "requests/s")
	c.decimal("output_throughput", s.OutputTokensPerSecond, "tokens/s")
	c.decimal("total_throughput", s.TotalTokensPerSecond, "tokens/s")
	c.distribution("ttft", s.TTFT)
	c.distribution("tpot", s.TPOT)
	c.distribution("itl", s.ITL)
	c.distribution("e2e", s.E2E)
	c.distribution("lateness", s.Lateness)
}

func (c *collector) distribution(name string, d *v1alpha1.Distribution) {
	if d == nil || d.Count == 0 {
		return
	}
	c.add(name+"_count", float64(d.Count), "samples")
	c.time(name+"_total", &d.Total)
	c.time(name+"_min", &d.Min)
	c.time(name+"_mean", &d.Mean)
	c.time(name+"_p50", &d.P50)
	c.time(name+"_p90", &d.P90)
	c.time(name+"_p95", &d.P95)
	c.time(name+"_p99", &d.P99)
	c.time(name+"_max", &d.Max)
	c.time(name+"_stdev", &d.Stdev)
}

func (c *collector) time(name string, d *metav1.Duration) {
	if d != nil {
		c.add(name, float64(d.Duration)/1e9, "s")
	}
}

func (c *collector) size(name string, q *resource.Quantity) {
	if q != nil {
		c.add(name, float64(q.Value()), "bytes")
	}
}

func (c *collector) decimal(name string, d v1alpha1.Decimal, unit string) {
	if value, ok := parseNumber(string(d)); ok {
		c.add(name, value, unit)
	}
}

// add records a figure, unless it is NaN or infinite, as a percentage of 0 is.
func (c *collector) add(name string, value float64, unit string) {
	if finite(value) {
		c.figures = append(c.figures, figure{key{c.suite, c.rate, name}, value, unit})
	}
}

func finite(value float64) bool { return !math.IsNaN(value) && !math.IsInf(value, 0) }

func parseNumber(text string) (float64, bool) {
	value, err := strconv.ParseFloat(text, 64)
	return value, err == nil && finite(value)
}

// canonicalRate gives a rate one spelling, so that "0.50" and "0.5" match.
func canonicalRate(rate string) string {
	if value, ok := parseNumber(rate); ok {
		return exact(value)
	}
	return rate
}
