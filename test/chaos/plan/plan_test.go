package plan

import (
	"reflect"
	"testing"

	. "github.com/onsi/gomega"
)

func TestASeedDecidesThePlan(t *testing.T) {
	g, size := NewWithT(t), Sizes["short"]
	g.Expect(reflect.DeepEqual(New(7, size), New(7, size))).To(BeTrue())
	g.Expect(New(7, size).Faults).NotTo(Equal(New(8, size).Faults))
	g.Expect(New(7, size).Requests).NotTo(Equal(New(8, size).Requests))
}

func TestEveryRoundHasEachAimModelAndKind(t *testing.T) {
	for name, size := range Sizes {
		size.Requests = 0
		for seed := range uint64(10) {
			has := map[any]bool{}
			for _, f := range New(seed, size).Faults {
				has[f.Aim], has[f.Model], has[f.Kind] = true, true, true
			}
			g := NewWithT(t)
			for _, aim := range Aims {
				g.Expect(has).To(HaveKey(aim), "%s round, seed %d", name, seed)
			}
			for _, m := range Cast {
				g.Expect(has).To(HaveKey(m.Name), "%s round, seed %d", name, seed)
			}
			for _, c := range cards {
				g.Expect(has[c.kind]).To(Equal(!c.longOnly || size.Decks > 0), "%s in the %s round, seed %d", c.kind, name, seed)
			}
		}
	}
}
