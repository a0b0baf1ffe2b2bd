package stats

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestSeriesAgreesWithNumPy(t *testing.T) {
	g := NewWithT(t)
	const ms = time.Millisecond
	var s Series
	s.Add(1000*ms, 200*ms, 400*ms, 100*ms, 300*ms)
	g.Expect([]time.Duration{s.Total, s.Min, s.Mean(), s.Max}).To(HaveExactElements(2000*ms, 100*ms, 400*ms, 1000*ms))
	g.Expect(s.Stdev().Seconds()).To(BeNumerically("~", 0.316228, 1e-6))
	for p, want := range map[float64]float64{50: 0.3, 90: 0.76, 95: 0.88, 99: 0.976} {
		g.Expect(s.Percentile(p).Seconds()).To(BeNumerically("~", want, 1e-8), "p%v", p)
	}
}

func TestLongSeriesKeepsAFairSample(t *testing.T) {
	g := NewWithT(t)
	const n = 2 * SeriesCapacity
	var s Series
	for i := range time.Duration(n) {
		s.Add(i + 1)
	}
	g.Expect(s.kept).To(HaveLen(SeriesCapacity))
	g.Expect([]time.Duration{s.Min, s.Total, s.Max}).To(BeEquivalentTo([]time.Duration{1, n * (n + 1) / 2, n}))
	g.Expect(s.Percentile(50)).To(BeNumerically("~", n/2, n/200))
}
