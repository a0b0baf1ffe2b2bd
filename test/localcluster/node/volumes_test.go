package node

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func TestMountPathsAreRewritten(t *testing.T) {
	mounts := mountTable{"/data": "/host/0", "/data/inner": "/host/1", "/host": "/host/2"}
	for text, want := range map[string]string{
		"/data":                   "/host/0",
		"/data/":                  "/host/0/",
		"/data/inner/x":           "/host/1/x",
		"/data/innermost":         "/host/0/innermost",
		"--file=/data/x":          "--file=/host/0/x",
		"/bin:/data":              "/bin:/host/0",
		`cat "/data/a" >/data/b;`: `cat "/host/0/a" >/host/0/b;`,
		"/database":               "/database",
		"/var/data":               "/var/data",
		"org/data":                "org/data",
		"http://data/x":           "http://data/x",
		"":                        "",
	} {
		NewWithT(t).Expect(mounts.rewrite(text)).To(Equal(want), text)
	}
}

func TestSwapIntoLeavesOnlyTheNewFiles(t *testing.T) {
	g := NewWithT(t)
	dir := t.TempDir()
	g.Expect(files{"kept": {"1", 0o644}, "dropped": {"1", 0o644}}.swapInto(dir)).To(Succeed())
	g.Expect(files{"kept": {"2", 0o400}, "deep/new": {"3", 0o644}}.swapInto(dir)).To(Succeed())

	g.Expect(os.ReadFile(filepath.Join(dir, "kept"))).To(BeEquivalentTo("2"))
	g.Expect(os.Stat(filepath.Join(dir, "kept"))).To(HaveField("Mode()", os.FileMode(0o400)))
	g.Expect(os.ReadFile(filepath.Join(dir, "deep/new"))).To(BeEquivalentTo("3"))
	version, err := os.Readlink(filepath.Join(dir, dataLink))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(os.ReadDir(dir)).To(ConsistOf(
		HaveField("Name()", "kept"), HaveField("Name()", "deep"), HaveField("Name()", dataLink), HaveField("Name()", version)))
}
