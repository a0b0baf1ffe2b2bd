package check

import (
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/yaml"

	"catnap.dev/catnap/api/v1alpha1"
)

func TestStatuses(t *testing.T) {
	const sound = `
models:
- metadata: {name: a, generation: 2}
  spec: {pool: {name: pool}}
  status: {observedGeneration: 2, phase: Awake, replicas: 1, awakeReplicas: 1, wake: {count: 1},
    conditions: [{type: Ready, status: "True"}], replicaStatuses: [{pod: a-0, phase: Awake}]}
pools:
- metadata: {name: pool}
  status: {members: 2, awake: 1, waiting: 0, gpus: [{free: 2992Mi, members: [{pod: a-0, state: Awake, holds: 4900Mi}, {pod: b-0, state: Asleep, holds: 300Mi}]}]}
benchmarks: [{metadata: {name: bench}, status: {phase: Complete, latestReport: bench-1}}]
reports: [{metadata: {name: bench-1}, report: {benchmark: bench, outcome: Complete}}]
jobs: [{status: {succeeded: 1}}]`
	truth := Truth{
		Cast: cast, Pods: map[string][]string{"a": {"a-0"}, "b": {"b-0"}},
		Living: []Engine{started("a", 0).slept(2, 3).woke(8, 9), started("b", 4).slept(6, 7)},
		Gone:   []Engine{started("a", 0).slept(2, 3).woke(4, 5)},
	}
	judge := func(g Gomega, truth Truth, text string) []Rule {
		var objects struct {
			Models     []v1alpha1.ModelDeployment
			Pools      []v1alpha1.GPUPool
			Benchmarks []v1alpha1.ModelBenchmark
			Reports    []v1alpha1.BenchmarkReport
			Jobs       []batchv1.Job
		}
		g.Expect(yaml.UnmarshalStrict([]byte(text), &objects)).To(Succeed())
		return rules(append(Statuses(truth, objects.Models, objects.Pools), Benchmarks(objects.Benchmarks, objects.Reports, objects.Jobs)...))
	}

	g := NewWithT(t)
	g.Expect(judge(g, truth, sound)).To(BeEmpty())
	g.Expect(judge(g, truth, strings.Replace(sound, "count: 1", "count: 2", 1))).To(BeEmpty(), "a wake of an engine that is gone may count")
	for was, wrong := range map[string]string{
		"observedGeneration: 2": "observedGeneration: 1", "phase: Awake,": "phase: Sleeping,", " replicas: 1": " replicas: 2",
		"awakeReplicas: 1": "awakeReplicas: 0", "count: 1": "count: 3", "wake: {count: 1},": "", `"True"`: `"False"`,
		"{type: Ready,": `{type: Reconciling, status: "True"}, {type: Ready,`, "a-0, phase: Awake": "a-1, phase: Awake", "spec: {": "spec: {replicas: 2, ",
		"members: 2": "members: 3", "awake: 1,": "awake: 2,", "waiting: 0": "waiting: 1", "2992Mi": "2000Mi", "Asleep": "Waking", "300Mi": "4900Mi",
		"phase: Complete": "phase: Running", "reports: [": "reports: [{report: {benchmark: bench}}, ",
	} {
		g.Expect(judge(g, truth, strings.Replace(sound, was, wrong, 1))).To(HaveExactElements(WrongStatus), "with %q for %q", wrong, was)
	}
	g.Expect(judge(g, truth, strings.Replace(sound, "succeeded", "active", 1))).To(HaveExactElements(LeftOver))
	for _, stray := range []Engine{started("own", 0), launched("a", 50)} {
		crowded := truth
		crowded.Living = slices.Concat(truth.Living, []Engine{stray})
		g.Expect(judge(g, crowded, sound)).To(HaveExactElements(LeftOver), "with %s", stray)
	}
}

func TestLeftGoroutines(t *testing.T) {
	const (
		link = `goroutine 9 gp=0xc0 m=nil [IO wait]:
github.com/coder/websocket.(*Conn).Read(0xc0, {0x1, 0x2})
	github.com/coder/websocket/read.go:42 +0x25
catnap.dev/catnap/internal/control.(*Link[...]).run(0x1, {0x2, 0x3})
	catnap.dev/catnap/internal/control/link.go:115 +0x85
catnap.dev/catnap/internal/control.Dial[...].gowrap1()
	catnap.dev/catnap/internal/control/link.go:73 +0x1
created by catnap.dev/catnap/internal/control.Dial[...] in goroutine 5
	catnap.dev/catnap/internal/control/link.go:73 +0x1f

`
		request = `goroutine 10 gp=0xc0 m=nil [select]:
catnap.dev/catnap/internal/gateway.(*gateway).ServeHTTP(0x1, 0x2, {0x3?, 0x0?})
	catnap.dev/catnap/internal/gateway/handler.go:57 +0x1
catnap.dev/catnap/internal/proxy.(*caller).serve(0x1, 0x2)
	catnap.dev/catnap/internal/proxy/server.go:47 +0x1
created by catnap.dev/catnap/internal/proxy.Serve in goroutine 5
	catnap.dev/catnap/internal/proxy/server.go:90 +0x485

`
		started = `goroutine 11 gp=0xc0 m=nil [chan receive]:
time.Sleep(0x1)
	runtime/time.go:1 +0x1
created by catnap.dev/catnap/controllers/gpupool.(*Referee).dial in goroutine 5
	catnap.dev/catnap/controllers/gpupool/roster.go:1 +0x1

`
		reading = "goroutine 3 [IO wait]:\ncatnap.dev/catnap/internal/proxy.(*caller).Read(0x1, {0x2})\n\tcaller.go:1 +0x1\n"
		kept    = reading + "catnap.dev/catnap/internal/proxy.(*caller).awaitRequest(0x1, 0x2)\n\tserve.go:1 +0x1\n\n"
		socket  = reading + "created by github.com/coder/websocket.(*Conn).CloseRead in goroutine 5\n\n"
		foreign = "goroutine 2 [idle]:\nruntime.gopark(0x0?)\n\truntime/proc.go:1 +0x1\n\n"
	)
	g := NewWithT(t)
	g.Expect(Goroutines(link + link + started + foreign)).To(Equal(map[string]int{"control.(*Link).run": 2, "gpupool.(*Referee).dial": 1}))
	g.Expect(LeftGoroutines("pod", link+link+started+foreign+foreign+kept+kept)).To(BeEmpty())
	for _, dump := range []string{link + link + link, request, started + started, socket + socket} {
		g.Expect(rules(LeftGoroutines("pod", dump))).To(HaveExactElements(LeftOver), dump)
	}
}
