package stats

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestAgreesWithNumPy(t *testing.T) {
	g := NewWithT(t)
	samples := []float64{1.0, 0.2, 0.4, 0.1, 0.3}
	g.Expect(Mean(samples)).To(BeNumerically("~", 0.4, 1e-9))
	g.Expect(SampleStdev(samples)).To(BeNumerically("~", 0.353553, 1e-6))
	for p, want := range map[float64]float64{0: 0.1, 50: 0.3, 90: 0.76, 95: 0.88, 99: 0.976, 100: 1.0} {
		g.Expect(Percentile(samples, p)).To(BeNumerically("~", want, 1e-9), "p%v", p)
	}
	g.Expect(samples).To(HaveExactElements(1.0, 0.2, 0.4, 0.1, 0.3), "the caller's order must stay")
}

func TestDurations(t *testing.T) {
	g := NewWithT(t)
	wakes := []time.Duration{100 * time.Millisecond, 110 * time.Millisecond, 150 * time.Millisecond}
	g.Expect(Mean(wakes)).To(Equal(120 * time.Millisecond))
	g.Expect(SampleStdev(wakes).Round(time.Microsecond)).To(Equal(26458 * time.Microsecond))
	g.Expect(Percentile(wakes, 95).Round(time.Microsecond)).To(Equal(146 * time.Millisecond))
	g.Expect(Percentile(wakes[:1], 95)).To(Equal(wakes[0]))
}
