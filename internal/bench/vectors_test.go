package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/openai"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/instrument"
	"catnap.dev/catnap/internal/stats"
	"catnap.dev/catnap/internal/units"
)

const ms = time.Millisecond

func answer(input, output int, chunksInMillis ...time.Duration) openai.Completion {
	c := openai.Completion{InputTokens: input, OutputTokens: output}
	for _, at := range chunksInMillis {
		c.Chunks = append(c.Chunks, at*ms)
	}
	return c
}

func meanMedianP99Stdev(d *v1alpha1.Distribution) string {
	return fmt.Sprintf("%.6g %.6g %.6g %.3f", 1e3*d.Mean.Seconds(), 1e3*d.P50.Seconds(), 1e3*d.P99.Seconds(), 1e3*d.Stdev.Seconds())
}

func TestServingVector(t *testing.T) {
	g := NewWithT(t)
	sum := tally{goodput: &v1alpha1.GoodputLimits{TTFT: new(duration(250 * ms)), TPOT: new(duration(50 * ms))}}
	sum.add(openai.Request{}, answer(10, 4, 100, 120, 160, 220), 0, nil)
	sum.add(openai.Request{}, answer(20, 3, 300, 500), 0, nil)
	sum.add(openai.Request{}, answer(30, 1, 200), 0, nil)
	sum.add(openai.Request{}, answer(40, 0), 0, &openai.Failure{Cause: "HTTP 503"})
	r := sum.result("1", 2*time.Second)

	g.Expect([]int32{r.Completed, r.Failed}).To(Equal([]int32{3, 1}))
	g.Expect(r.Failures).To(Equal([]v1alpha1.FailureCount{{Cause: "HTTP 503", Count: 1}}))
	g.Expect([]v1alpha1.Decimal{r.RequestsPerSecond, r.OutputTokensPerSecond, r.TotalTokensPerSecond, r.GoodRequestsPerSecond}).
		To(Equal([]v1alpha1.Decimal{"1.5", "4", "34", "1"}))
	g.Expect(meanMedianP99Stdev(r.TTFT)).To(Equal("200 200 298 81.650"))
	g.Expect(meanMedianP99Stdev(r.TPOT)).To(Equal("70 70 99.4 30.000"))
	g.Expect(meanMedianP99Stdev(r.ITL)).To(Equal("80 50 195.8 70.711"))
	g.Expect(meanMedianP99Stdev(r.E2E)).To(Equal("306.667 220 494.4 136.951"))
}

func TestRareCausesAreCountedTogether(t *testing.T) {
	g := NewWithT(t)
	var sum tally
	for _, status := range []int{500, 501, 502, 503, 504, 505, 506, 507, 508, 509, 509} {
		sum.add(openai.Request{}, openai.Completion{}, 0, &openai.Failure{Cause: fmt.Sprint("HTTP ", status)})
	}
	failures := sum.result("1", time.Second).Failures
	g.Expect(failures).To(HaveLen(maxCauses))
	g.Expect(failures[0]).To(Equal(v1alpha1.FailureCount{Cause: "HTTP 509", Count: 2}))
	g.Expect(failures[maxCauses-1]).To(Equal(v1alpha1.FailureCount{Cause: causeOther, Count: 3}))
}

func TestNoGapSpansTwoIterations(t *testing.T) {
	g := NewWithT(t)
	var times phaseTimes
	times.add([]openai.Completion{answer(1, 3, 1000, 2000, 3000)})
	times.add([]openai.Completion{answer(1, 3, 8000, 9000, 10000)})
	perToken := times.result().PerToken.Latency
	g.Expect(perToken.Count).To(BeEquivalentTo(4))
	g.Expect(perToken.Total.Duration).To(Equal(4 * time.Second))
}

func TestABatchIsPrefilledWhenItsSlowestPromptIs(t *testing.T) {
	g := NewWithT(t)
	late := answer(1, 3, 150, 200, 650)
	late.Sent = late.Sent.Add(100 * ms)
	var times phaseTimes
	times.add([]openai.Completion{late, answer(1, 3, 100, 400)})
	r := times.result()
	g.Expect([]time.Duration{r.Prefill.Latency.Mean.Duration, r.Decode.Latency.Mean.Duration}).To(HaveExactElements(250*ms, 500*ms))
	g.Expect([]v1alpha1.Decimal{r.Prefill.Throughput, r.Decode.Throughput}).To(Equal([]v1alpha1.Decimal{"8", "8"}))
	g.Expect(times.warnings(4)).To(ConsistOf(ContainSubstring("got 6 of the 8 tokens"), ContainSubstring("6 tokens came in 5 chunks")))
}

func findings(version string, wakes ...time.Duration) sleepFindings {
	f := sleepFindings{
		before: instrument.Facts{Report: control.Report{Engine: &control.Engine{TTFT: control.Latency{Count: 1, Total: time.Second}}}},
		after:  instrument.Facts{Report: control.Report{Engine: &control.Engine{Version: version, TTFT: control.Latency{Count: 3, Total: 1090 * ms}}}},
	}
	for _, wake := range wakes {
		memory := &control.Memory{Awake: new(int64(7202 * units.MiB)), Sleeping: new(int64(1930 * units.MiB)), Weights: new(int64(990e6))}
		f.cycles = append(f.cycles, cycle{slept: control.Entry{Memory: memory}, woke: control.Entry{Took: wake}, firstToken: wake + ms})
	}
	return f
}

func TestSleepVector(t *testing.T) {
	g := NewWithT(t)
	f := findings("0.35.0", 100*ms, 110*ms, 150*ms)
	r := f.result()
	g.Expect([]time.Duration{r.Wake.Min.Duration, r.Wake.Max.Duration}).To(HaveExactElements(100*ms, 150*ms))
	g.Expect(meanMedianP99Stdev(&r.Wake)).To(Equal("120 110 149.2 26.458"))
	g.Expect([]string{r.Memory.Freed.String(), r.Memory.FreedPercent, r.SleepingGrowth.String()}).To(HaveExactElements("5272Mi", "73.2", "0"))
	g.Expect(r.Serving).To(Equal(&v1alpha1.ServingStatus{Requests: 2, MeanTTFT: new(duration(45 * ms))}))
	g.Expect(f.warnings()).To(BeEmpty())
	g.Expect(findings("0.35.0", 100*ms).result().SleepingGrowth).To(BeNil())
}

func TestSleepWarnings(t *testing.T) {
	g := NewWithT(t)
	g.Expect(findings("0.14.1", 11*ms).warnings()).To(ConsistOf(ContainSubstring("leaves the weights on the GPU"), ContainSubstring("11ms is too fast")))

	sharded := findings("0.35.0", 11*ms)
	sharded.after.GPUs = 2
	g.Expect(sharded.warnings()).To(BeEmpty(), "each GPU has its own link")

	onGrace := findings("0.35.0", 11*ms)
	onGrace.cycles[0].slept.Memory.GPU = "NVIDIA GH200 480GB"
	g.Expect(onGrace.warnings()).To(BeEmpty(), "its link is faster than PCIe")
	onGrace.cycles[0].woke.Took = ms
	g.Expect(onGrace.warnings()).To(ConsistOf(HaveSuffix("at 450 GB/s for each GPU.")))

	troubled := findings("0.35.0", 100*ms, 100*ms)
	*troubled.cycles[1].slept.Memory.Sleeping += 100 * units.MiB
	troubled.cycles[0].firstToken = 50 * ms
	g.Expect(troubled.warnings()).To(ConsistOf(ContainSubstring("grew by 100Mi"), ContainSubstring("waking the engine first")))
}

func TestArrivals(t *testing.T) {
	g := NewWithT(t)
	inf := math.Inf(1)
	g.Expect(rescale([]float64{1, 3, 2, 2}, 2)).To(HaveExactElements(250*ms, 1000*ms, 1500*ms, 2000*ms))
	g.Expect(arrivals(1, 3, 10, inf)).To(HaveExactElements(100*ms, 200*ms, 300*ms))
	g.Expect(arrivals(1, 3, inf, 1)).To(HaveEach(BeZero()))
	g.Expect(arrivals(1, 9, 4, 1)).To(And(Equal(arrivals(1, 9, 4, 1)), Not(Equal(arrivals(2, 9, 4, 1)))))
	for seed := range int32(20) {
		g.Expect(arrivals(seed, 1, 1, 0.001)).To(HaveExactElements(time.Second))
	}
	for _, burstiness := range []float64{0.25, 1, 4} {
		var gaps stats.Series
		for _, offset := range arrivals(1, 50000, 1, burstiness) {
			gaps.Add(offset - gaps.Total)
		}
		g.Expect(gaps.Mean()).To(Equal(time.Second))
		g.Expect(gaps.Stdev().Seconds()*math.Sqrt(burstiness)).To(BeNumerically("~", 1, 0.03), "burstiness %v", burstiness)
	}
}

func TestRandomLengthsCoverTheirRange(t *testing.T) {
	g := NewWithT(t)
	random, seen := rand.New(rand.NewPCG(1, 1)), map[int]bool{}
	for range 500 {
		seen[spread(random, 10, 25)] = true
	}
	g.Expect(seen).To(And(HaveLen(7), HaveKey(7), HaveKey(13)))
	g.Expect(spread(random, 1, 99)).To(BeElementOf(1, 2))
}
