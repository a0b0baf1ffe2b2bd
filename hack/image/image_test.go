package main

import (
	"archive/tar"
	"errors"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	. "github.com/onsi/gomega"
)

func gcc(t *testing.T, source, output string, flags ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "gcc", append([]string{"-nostdlib", "-o", output, "-xc", "-", "-xnone"}, flags...)...)
	command.Stdin = strings.NewReader(source)
	if said, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
}

// programs makes a static catnap, and a supervisor that needs one symbol of a library's version.
// The library is made here too, so that the machine's own glibc does not matter.
func programs(t *testing.T, library, version string) string {
	t.Helper()
	dir := t.TempDir()
	script, shared := filepath.Join(dir, "versions"), filepath.Join(dir, library)
	NewWithT(t).Expect(os.WriteFile(script, []byte(version+" { global: novelty; };"), 0o644)).To(Succeed())
	gcc(t, "void novelty(void) {}", shared, "-shared", "-Wl,-soname,"+library, "-Wl,--version-script,"+script)
	gcc(t, "void novelty(void); void _start(void) { novelty(); }", filepath.Join(dir, "catnap-supervisor"), shared)
	gcc(t, "void _start(void) {}", filepath.Join(dir, "catnap"), "-static")
	return dir
}

func TestSupervisorMustRunOnAnOldGlibc(t *testing.T) {
	for _, c := range []struct{ library, version, refusal string }{
		{"libc.so.6", "GLIBC_2.4", ""},
		{"libc.so.6", "GLIBC_2.34", ""},
		{"libc.so.6", "GLIBC_2.35", "catnap-supervisor: it needs GLIBC_2.35 for novelty"},
		{"libc.so.6", "GLIBC_2.100", "needs GLIBC_2.100"},
		{"libc.so.6", "GLIBC_ABI_DT_RELR", "needs GLIBC_ABI_DT_RELR"},
		{"libother.so.1", "GLIBC_2.4", "needs libother.so.1"},
	} {
		t.Run(c.library+" "+c.version, func(t *testing.T) {
			_, err := build(programs(t, c.library, c.version), "1.0.0")
			if c.refusal == "" {
				NewWithT(t).Expect(err).NotTo(HaveOccurred())
			} else {
				NewWithT(t).Expect(err).To(MatchError(ContainSubstring(c.refusal)))
			}
		})
	}
}

func TestEachProgramMustBeLinkedItsOwnWay(t *testing.T) {
	for _, c := range []struct{ replaced, with, refusal string }{
		{"catnap", "catnap-supervisor", "catnap: it is linked dynamically"},
		{"catnap-supervisor", "catnap", "catnap-supervisor: it is linked statically"},
		{"catnap", "versions", "catnap is not a Linux program"},
	} {
		g, dir := NewWithT(t), programs(t, "libc.so.6", "GLIBC_2.34")
		g.Expect(os.Remove(filepath.Join(dir, c.replaced))).To(Succeed())
		g.Expect(os.Symlink(c.with, filepath.Join(dir, c.replaced))).To(Succeed())
		g.Expect(build(dir, "1.0.0")).Error().To(MatchError(ContainSubstring(c.refusal)))
	}
}

func TestTarballHoldsTheProgramsAndRunsAsNobody(t *testing.T) {
	g, path := NewWithT(t), filepath.Join(t.TempDir(), "image.tar")
	g.Expect(run(options{programs: programs(t, "libc.so.6", "GLIBC_2.34"), version: "1.0.0", tarball: path})).To(HavePrefix("localhost/catnap:1.0.0@sha256:"))

	tag, err := name.NewTag("localhost/catnap:1.0.0")
	g.Expect(err).NotTo(HaveOccurred())
	image, err := tarball.ImageFromPath(path, &tag)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(validate.Image(image)).To(Succeed())
	g.Expect(image.ConfigFile()).To(SatisfyAll(HaveField("Architecture", runtime.GOARCH), HaveField("Config.User", "65532:65532")))

	content := mutate.Extract(image)
	defer content.Close()
	modes := map[string]int64{}
	for files := tar.NewReader(content); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		g.Expect(err).NotTo(HaveOccurred())
		modes[header.Name] = header.Mode
	}
	g.Expect(modes).To(Equal(map[string]int64{"usr": 0o755, "usr/bin": 0o755, "usr/bin/catnap": 0o755, "usr/bin/catnap-supervisor": 0o755}))
}

func TestPushGivesTheTarballsDigest(t *testing.T) {
	g, dir := NewWithT(t), programs(t, "libc.so.6", "GLIBC_2.34")
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewUnstartedServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	// The library knows by itself that 127.0.0.1 speaks plain HTTP, but not that its neighbours do.
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.2:0")
	g.Expect(errors.Join(err, server.Listener.Close())).To(Succeed())
	server.Listener = listener
	server.Start()
	defer server.Close()

	written, err := run(options{programs: dir, version: "1.0.0", tarball: filepath.Join(dir, "image.tar")})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(os.Chtimes(filepath.Join(dir, "catnap"), time.Time{}, time.Unix(1, 0))).To(Succeed())
	target := listener.Addr().String() + "/team/catnap:new"
	g.Expect(run(options{programs: dir, version: "1.0.0", push: target})).To(HavePrefix(target + "@"))

	tag, err := name.NewTag(target, name.Insecure)
	g.Expect(err).NotTo(HaveOccurred())
	pushed, err := remote.Head(tag)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(written).To(HaveSuffix("@" + pushed.Digest.String()))
}

func TestDestinationMustBeWhole(t *testing.T) {
	g := NewWithT(t)
	for _, push := range []string{"catnap:1", "team/catnap:1", "/catnap:1", "localhost:5000/catnap", "localhost:5000/Catnap:1"} {
		g.Expect(destination(options{push: push})).Error().To(MatchError(ContainSubstring("is not REGISTRY/REPOSITORY:TAG")), push)
	}
	for _, version := range []string{"", "1.0.0+build", "a/b"} {
		g.Expect(destination(options{version: version})).Error().To(MatchError(ContainSubstring("cannot be an image's tag")), version)
	}
}
