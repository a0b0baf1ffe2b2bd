package main

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestEachSubcommandTakesOnlyTheSharedFlagsThatItUses(t *testing.T) {
	g := NewWithT(t)
	for _, flag := range []string{"--kubeconfig=k", "--namespace=n", "--watch-namespaces=n", "--bind-address=::1", "--verbosity=1"} {
		for name, takesIt := range map[string]bool{"operator": true, "gateway": true, "bench": false} {
			command, _, err := rootCommand().Find([]string{name})
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(command.ParseFlags([]string{flag}) == nil).To(Equal(takesIt), "%s %s", name, flag)
		}
	}
}
