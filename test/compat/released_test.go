package compat

import (
	"cmp"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/job"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/instrument"
	"catnap.dev/catnap/internal/operator/workload"
	"catnap.dev/catnap/internal/rest"
)

var freeze = flag.String("freeze", "", "write today's shape to released/NAME/shape.txt")

// messages are by who writes them, or else by what they are. Settings and credentials travel in
// Secrets, and facts and peaks are a supervisor's answers to a runner, which may be newer.
var messages = map[string]reflect.Type{
	"operator":    reflect.TypeFor[control.Command](),
	"supervisor":  reflect.TypeFor[control.Report](),
	"gateway":     reflect.TypeFor[control.GatewayReport](),
	"fetcher":     reflect.TypeFor[control.Fetch](),
	"runner":      reflect.TypeFor[job.State](),
	"settings":    reflect.TypeFor[control.Settings](),
	"credentials": reflect.TypeFor[control.GatewayCredentials](),
	"facts":       reflect.TypeFor[instrument.Facts](),
	"peaks":       reflect.TypeFor[instrument.Peaks](),
}

// enumerated are the values that messages spell out, which reflection cannot find.
var enumerated = []any{
	control.Starting, control.Awake, control.Draining, control.Sleeping, control.Waking, control.Unloaded, control.Failed,
	control.Started, control.Slept, control.Woke, control.SleepFailed, control.WakeFailed, control.EngineFailed, control.Stopped, control.Evicted,
	control.Checkpointed, rest.Checkpointed, rest.MoveCheckpoint,
	control.SourceNVMLProcess, control.SourceNVMLDevice, control.SourceEngineLog,
	control.CheckAuto, control.CheckAlways, control.CheckNever,
	control.PartEngine, control.PartDriver, rest.Offloaded, rest.Discarded, rest.Stopped,
	rest.MoveStart, rest.MoveWake, rest.MoveSleep, rest.MoveStop,
}

var metricRow = regexp.MustCompile("(?m)^\\| `(catnap_\\w+)` \\| (\\w+) \\| ([^|]+) \\|")

func currentShape(g *WithT) shape {
	s := shape{}
	for _, path := range glob(g, "../../config/crd/bases/*.yaml") {
		var crd map[string]any
		g.Expect(yaml.Unmarshal([]byte(read(g, path)), &crd)).To(Succeed())
		s.addCRD(crd)
	}
	var values map[string]any
	g.Expect(json.Unmarshal([]byte(read(g, "../../charts/catnap/values.schema.json")), &values)).To(Succeed())
	s.addSchema("chart", values)
	// A test of internal/metrics holds this table to what is exported.
	for _, row := range metricRow.FindAllStringSubmatch(read(g, "../../docs/monitoring.md"), -1) {
		s[row[1]] = constraints{"type": row[2], "labels": row[3]}
	}
	for name, message := range messages {
		s.addMessage(control.Version+"/"+name, message)
	}
	for name, value := range constants(g) {
		var decoded any
		g.Expect(json.Unmarshal([]byte(compact(value)), &decoded)).To(Succeed())
		s["constants/"+name] = constraints{"value": decoded}
	}
	return s
}

func TestNothingReleasedIsBroken(t *testing.T) {
	g := NewWithT(t)
	current := currentShape(g)
	if *freeze != "" {
		g.Expect(os.MkdirAll(filepath.Join("released", *freeze), 0o755)).To(Succeed())
		g.Expect(os.WriteFile(filepath.Join("released", *freeze, "shape.txt"), []byte(current.String()), 0o644)).To(Succeed())
	}
	for _, release := range glob(g, "released/*") {
		released, err := parseShape(read(g, release+"/shape.txt"))
		g.Expect(err).NotTo(HaveOccurred())
		accepted, _ := os.ReadFile(release + "/accepted.txt") // A release need not have one.
		for _, change := range breaks(released, current) {
			if !slices.Contains(strings.Split(string(accepted), "\n"), change) {
				t.Errorf("This breaks %s:\n%s", release, change)
			}
		}
	}
}

func TestStoredObjectsAreReadWhole(t *testing.T) {
	g := NewWithT(t)
	scheme := runtime.NewScheme()
	g.Expect(v1alpha1.AddToScheme(scheme)).To(Succeed())
	for _, release := range glob(g, "released/*") {
		var list struct{ Items []json.RawMessage }
		g.Expect(yaml.Unmarshal([]byte(read(g, release+"/objects.yaml")), &list)).To(Succeed())
		var kinds []string
		for _, item := range list.Items {
			var meta runtime.TypeMeta
			g.Expect(json.Unmarshal(item, &meta)).To(Succeed())
			object, err := scheme.New(meta.GroupVersionKind())
			g.Expect(err).NotTo(HaveOccurred())
			expectReadWhole(g, item, object)
			if model, ok := object.(*v1alpha1.ModelDeployment); ok {
				// After a rollback, only updateRevision is the spec's.
				g.Expect(workload.WantedRevision(workload.WithRestart(model))).To(Equal(cmp.Or(model.Status.UpdateRevision, model.Status.Revision)), "an upgrade would restart %s", model.Name)
			}
			kinds = append(kinds, meta.Kind)
		}
		g.Expect(kinds).To(ContainElements("ModelDeployment", "GPUPool", "ModelBenchmark", "BenchmarkReport"))
	}
}

func TestRecordedMessagesAreReadWhole(t *testing.T) {
	g := NewWithT(t)
	for _, release := range glob(g, "released/*") {
		writers := map[string]bool{}
		for line := range strings.Lines(read(g, release+"/control.jsonl")) {
			var recorded struct {
				From    string
				Message json.RawMessage
			}
			g.Expect(json.Unmarshal([]byte(line), &recorded)).To(Succeed())
			g.Expect(messages).To(HaveKey(recorded.From))
			expectReadWhole(g, recorded.Message, reflect.New(messages[recorded.From]).Interface())
			writers[recorded.From] = true
		}
		for _, writer := range []string{"operator", "supervisor", "gateway", "runner", "settings", "credentials"} {
			g.Expect(writers).To(HaveKey(writer))
		}
	}
}

// expectReadWhole demands that each stored value comes out again. A later release may add others.
func expectReadWhole(g *WithT, stored []byte, into any) {
	g.THelper()
	g.Expect(json.Unmarshal(stored, into)).To(Succeed())
	var before, after any
	g.Expect(json.Unmarshal(stored, &before)).To(Succeed())
	g.Expect(json.Unmarshal([]byte(compact(into)), &after)).To(Succeed())
	g.Expect(Lost(before, after)).To(BeEmpty(), "%T", into)
}

func glob(g *WithT, pattern string) []string {
	paths, _ := filepath.Glob(pattern) // It fails only for a malformed pattern.
	g.Expect(paths).NotTo(BeEmpty(), pattern)
	return paths
}

func read(g *WithT, path string) string {
	text, err := os.ReadFile(path)
	g.Expect(err).NotTo(HaveOccurred())
	return string(text)
}
