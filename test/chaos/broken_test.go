//go:build chaos

package chaos

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"catnap.dev/catnap/test/chaos/check"
	"catnap.dev/catnap/test/chaos/plan"
	"catnap.dev/catnap/test/localcluster"
	"catnap.dev/catnap/test/sim/engine"
)

// sabotage replaces text in the supervisor's source, by file.
var sabotage = map[string][2]string{
	// The gate stays open for a sleep.
	"internal/pod/gate/gate.go": {"g.openTo = nil", "_ = g"},
	// A stream whose engine has died ends as if it were whole.
	"internal/proxy/relay.go": {"x.abort(cause)", "return false"},
}

func TestABrokenSupervisorIsCaught(t *testing.T) {
	t.Parallel()
	m := plan.Model{Name: "broken", Level: 1}
	r := newRig(t, []plan.Model{m}, localcluster.Options{Programs: buildBrokenSupervisor(t)})
	awaitEngine := func(kind engine.Kind) {
		r.insist("the engine's "+string(kind), func() bool {
			events, err := r.control(m.Name).EventsOf(kind)
			r.must(err)
			return len(events) > 0
		})
	}
	// With this Pick the stream is held at its second token, until well after the blow.
	r.inflict(plan.Fault{Kind: plan.KillEngine, Model: m.Name, Aim: plan.AtTraffic, Pick: 1998}, m)

	r.edit(m.Name, `{"sleep":{"after":"1s"}}`)
	awaitEngine(engine.KindSleepEnd)
	r.callers.Go(func() { r.probe(m.Name) })
	awaitEngine(engine.KindViolation)
	// Asleep, it would keep the caller waiting for good.
	for _, e := range r.engines.where(m.Name, (*run).hasServed) {
		r.must(e.server.Kill())
	}

	breaches := r.judge().Breaches
	for _, rule := range []check.Rule{check.MetSleeper, check.SilentlyCut} {
		if !slices.ContainsFunc(breaches, func(b check.Breach) bool { return b.Rule == rule }) {
			t.Errorf("The checker missed a breach of %q, and found: %v", rule, breaches)
		}
	}
}

// buildBrokenSupervisor returns the folder that holds it. The checkout is not changed.
func buildBrokenSupervisor(t *testing.T) string {
	dir := t.TempDir()
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	root, err := localcluster.FindRoot(".")
	must(err)
	replace := map[string]string{}
	for file, change := range sabotage {
		original, broken := filepath.Join(root, file), filepath.Join(dir, filepath.Base(file))
		source, err := os.ReadFile(original)
		must(err)
		if !bytes.Contains(source, []byte(change[0])) {
			t.Fatalf("%s no longer has %q, so it must be broken in another way", file, change[0])
		}
		must(os.WriteFile(broken, bytes.ReplaceAll(source, []byte(change[0]), []byte(change[1])), 0o644))
		replace[original] = broken
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	must(err)
	must(os.WriteFile(filepath.Join(dir, "overlay.json"), overlay, 0o644))
	build := exec.CommandContext(t.Context(), "go", "build", "-overlay", filepath.Join(dir, "overlay.json"), "-o", dir, "./cmd/catnap-supervisor")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("Building the broken supervisor: %v\n%s", err, output)
	}
	return dir
}
