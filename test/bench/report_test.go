package main

import (
	"math"
	"testing"

	. "github.com/onsi/gomega"
)

func TestOnlyAMissedTargetFailsTheRun(t *testing.T) {
	for name, c := range map[string]struct {
		value  float64
		limit  *float64
		row    string
		missed bool
	}{
		"no target":    {9, nil, "| cost | 9.0 |  | two runs |", false},
		"at the limit": {2, new(2.0), "| cost | 2.0 | ≤ 2.0 | two runs |", false},
		"just above":   {2.01, new(2.0), "| cost | 2.0 | ≤ 2.0 **missed** | two runs |", true},
		"not a number": {math.NaN(), new(2.0), "| cost | NaN | ≤ 2.0 **missed** | two runs |", true},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			var r report
			r.add(section{simulated: "The engine."}, []figure{{name: "cost", value: c.value, format: "%.1f", limit: c.limit, basis: "two runs"}})
			g.Expect(r.markdown()).To(And(ContainSubstring(c.row), ContainSubstring("- The engine.")))
			g.Expect(r.missedTargets() != nil).To(Equal(c.missed))
		})
	}
}
