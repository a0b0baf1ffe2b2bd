package overview

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"catnap.dev/catnap/api/v1alpha1"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestGoldenFiles(t *testing.T) {
	g := NewWithT(t)
	var fleet struct {
		Models []*v1alpha1.ModelDeployment
		Pools  []*v1alpha1.GPUPool
	}
	saved, err := os.ReadFile("testdata/fleet.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(yaml.UnmarshalStrict(saved, &fleet)).To(Succeed())

	for file, lines := range map[string][]string{
		"table.txt":    Layout{Namespaces: true}.Lines(fleet.Models, fleet.Pools),
		"detailed.txt": Layout{Detailed: true}.Lines(fleet.Models, nil),
	} {
		got, path := strings.Join(lines, "\n")+"\n", filepath.Join("testdata", file)
		if *update {
			g.Expect(os.WriteFile(path, []byte(got), 0o644)).To(Succeed())
		}
		g.Expect(os.ReadFile(path)).To(BeEquivalentTo(got), file)
		g.Expect(strings.Join(lines, "")).NotTo(MatchRegexp(`[\p{Cc}\x{202e}]`))
	}
}
