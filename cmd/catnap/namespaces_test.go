package main

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestWatchedNamespaces(t *testing.T) {
	g := NewWithT(t)
	var watched namespaces
	g.Expect(watched.and("own")).To(BeNil(), "all namespaces must stay all")

	g.Expect(watched.Set("b, a")).To(Succeed())
	more := watched.and("own")
	g.Expect(more.String()).To(Equal("a,b,own"))
	g.Expect(watched.String()).To(Equal("a,b"))

	for _, list := range []string{"", "a,", "Team_A", "*"} {
		g.Expect(watched.Set(list)).To(MatchError(ContainSubstring("not the name of a namespace")), list)
	}
}

func FuzzNamespaces(f *testing.F) {
	f.Add("b, a,b")
	f.Add(" ,")
	f.Fuzz(func(t *testing.T, list string) {
		var watched, again namespaces
		if watched.Set(list) != nil {
			return
		}
		g := NewWithT(t)
		g.Expect(watched).To(And(Not(BeEmpty()), Not(HaveKey(""))), "either would mean all namespaces")
		g.Expect(again.Set(watched.String())).To(Succeed())
		g.Expect(again).To(Equal(watched))
	})
}
