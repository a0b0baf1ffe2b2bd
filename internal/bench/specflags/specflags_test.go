package specflags

import (
	"math"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"

	"catnap.dev/catnap/internal/bench"
)

// Rates pass from flags through a spec to the runner, which must be able to read them.
func FuzzRates(f *testing.F) {
	f.Add("0.5, 4,inf", "1")
	f.Add("007,999999.999", "inf")
	f.Add("0.0001,1e3", "+1")
	f.Fuzz(func(t *testing.T, rates, burstiness string) {
		g, set := NewWithT(t), pflag.NewFlagSet("", pflag.ContinueOnError)
		flags := Add(set, Phases, Serving)
		if set.Set("rates", rates) != nil || set.Set("burstiness", burstiness) != nil || flags.Validate() != nil {
			return
		}
		suite := flags.Spec().Serving
		g.Expect(len(suite.Rates)).To(And(BeNumerically(">", 0), BeNumerically("<=", maxRates)))
		for _, rate := range append(suite.Rates, *suite.Burstiness) {
			g.Expect(bench.ParseRate(rate.String())).To(Or(Equal(math.Inf(1)), And(BeNumerically(">=", 0.001), BeNumerically("<", 1e6))))
		}
	})
}
