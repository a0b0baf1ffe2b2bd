package cli

import (
	"context"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"catnap.dev/catnap/api/v1alpha1"
)

func modelIn(namespace, name string, phase v1alpha1.Phase) *v1alpha1.ModelDeployment {
	return &v1alpha1.ModelDeployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"name": name}},
		Spec:       v1alpha1.ModelDeploymentSpec{Model: "org/\u009b" + name, Sleep: v1alpha1.SleepSpec{Level: 1}},
		Status:     v1alpha1.ModelDeploymentStatus{Phase: phase},
	}
}

// withoutOperator is a cluster in which nothing changes by itself.
func withoutOperator(g Gomega, funcs interceptor.Funcs) connector {
	scheme := runtime.NewScheme()
	g.Expect(v1alpha1.AddToScheme(scheme)).To(Succeed())
	stored, _, _ := sample(g)
	running := benchmark("running", v1alpha1.ModelBenchmarkStatus{Phase: v1alpha1.BenchmarkRunning, Progress: "phases: 1 of 2\x1b[2J"})
	running.Spec.ModelRef.Name = "busy"
	builder := fake.NewClientBuilder().WithScheme(scheme).WithInterceptorFuncs(funcs).WithObjects(stored, running,
		modelIn("team-a", "chat", v1alpha1.PhaseSleeping), modelIn("team-a", "busy", v1alpha1.PhaseAwake), modelIn("team-b", "code", v1alpha1.PhaseAwake),
		&v1alpha1.GPUPool{ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "chat"}},
		benchmark("passed", v1alpha1.ModelBenchmarkStatus{Phase: v1alpha1.BenchmarkComplete, LatestReport: stored.Name}),
		benchmark("missed", v1alpha1.ModelBenchmarkStatus{Phase: v1alpha1.BenchmarkComplete, LatestReport: stored.Name, Conditions: []metav1.Condition{
			{Type: v1alpha1.ConditionPassed, Status: metav1.ConditionFalse, Message: "too slow"},
		}}),
		benchmark("failed", v1alpha1.ModelBenchmarkStatus{Phase: v1alpha1.BenchmarkFailed, Conditions: []metav1.Condition{
			{Type: v1alpha1.ConditionFailed, Status: metav1.ConditionTrue, Message: "no\nroom"},
		}}),
	)
	for _, object := range []client.Object{&v1alpha1.ModelDeployment{}, &v1alpha1.GPUPool{}, &v1alpha1.ModelBenchmark{}} {
		builder.WithIndex(object, metav1.ObjectNameField, func(o client.Object) []string { return []string{o.GetName()} })
	}
	c := builder.Build()
	return func() (*cluster, error) { return &cluster{c, "team-a"}, nil }
}

func TestCommandsShowWhatIsAskedFor(t *testing.T) {
	g := NewWithT(t)
	connect := withoutOperator(g, interceptor.Funcs{})
	for args, want := range map[string]string{
		"status":                   `^MODEL .*\nbusy +Awake .*\nchat +Sleeping .*\n\nPool chat\n$`,
		"status -A -l name=code":   `^MODEL .*\nteam-b/code +Awake .*\n$`,
		"status chat":              `(?s)^Model chat\n.*\nPool chat\n$`,
		"status gpupools/chat":     `^Pool chat\n$`,
		"status mdep/chat -o json": `(?s)"kind": "List".*"kind": "ModelDeployment".*org/\\u009bchat`,
		"status pool/chat -o yaml": `(?s)^---\n.*  kind: GPUPool\n`,
		"status -l a=b -o json":    `"items": \[\]`,
		"savings -A -l name=code":  `^MODEL .*\nteam-b/code( +-)+\n`,
		"savings -l a=b -o json":   `"items": \[\]`,
		"savings -o csv":           `^namespace,name,.*\nteam-a,busy,.*\nteam-a,chat,.*\n$`,
		"bench --follow passed":    `^Benchmark report nightly-abc12\n`,
		"bench chat --dry-run --suites swap --neighbour mdep/busy": `swap:\n +iterations: 3\n +neighbourRef:\n +name: busy\n`,
		"bench chat --dry-run --suites sleep --sleep-checkpoint":   `sleep:\n +checkpoint: true\n`,
		"bench chat --dry-run --suites sleep --sleep-iterations 5": `^apiVersion: catnap.dev/v1alpha1\nkind: ModelBenchmark\nmetadata:\n  generateName: chat-\n` +
			`spec:\n  modelRef:\n    name: chat\n  repeats: 1\n  sleep:\n    iterations: 5\n$`,
		"--version": `^kubectl catnap version dev\n$`,

		"__complete status ch":        `^chat\n:4\n$`,
		"__complete status pool/":     `^pool/chat\n:4\n$`,
		"__complete sleep chat ":      `^busy\n:4\n$`,
		"__complete bench b":          `^busy\n:4\n$`,
		"__complete bench --follow m": `^missed\n:4\n$`,
	} {
		code, stdout, stderr := run(connect, "", "kubectl-catnap "+args)
		g.Expect(code).To(BeZero(), stderr)
		g.Expect(stdout).To(MatchRegexp(want), args)
	}
}

func TestCommandsSayWhatIsWrong(t *testing.T) {
	g := NewWithT(t)
	connect := withoutOperator(g, interceptor.Funcs{})
	for args, want := range map[string]string{
		"status chat nope":     `namespace team-a has no model or pool named "nope"`,
		"status pod/chat":      `no model or pool named "pod/chat"`,
		"status chat -A":       "a name cannot be given with",
		"status -l ===":        "--selector: ",
		"status -o csv":        `unknown format "csv"`,
		"savings -o yaml":      `unknown format "yaml"`,
		"savings --price NaN":  "--price must be a plain number",
		"savings --price 2,50": `such as 2.50, above 0 and at most 1e+12, and is "2,50"`,
		"savings --price -1":   "above 0",
		"sleep":                "name a model",
		"sleep chat --all":     "give only one of",
		"sleep -l a=b":         "no models found in namespace team-a",
		"sleep pool/chat":      `"pool/chat" is not the name of a ModelDeployment`,
		"sleep code":           `namespace team-a has no ModelDeployment named "code"`,
		"sleep busy":           "busy cannot sleep: the benchmark running is measuring it",
		"restart busy":         "busy cannot restart: the benchmark running is measuring it",
		"wake a --timeout=-1s": "--timeout must not be negative",
		"wake chat --timeout=10ms": "timed out after 10ms\nchat: the operator has not answered; is it running?\n" +
			"The request stands. Until a pod has it, this takes it back: kubectl annotate -n team-a mdep/chat catnap.dev/wake-requested-at-",

		"bench":                                            "give one of",
		"bench chat -f b.yaml":                             "give one of",
		"bench -f b.yaml --rates 1":                        "--rates can only be given with a model's name",
		"bench chat --suites nap":                          "--suites takes any of sleep, phases, serving",
		"bench chat --sleep-checkpoint":                    "--sleep-checkpoint needs sleep in --suites",
		"bench chat --sleep-iterations 2":                  "--sleep-iterations needs sleep in --suites",
		"bench chat --suites sleep --input-tokens 2":       "--input-tokens needs phases or serving",
		"bench chat --suites swap":                         "needs --neighbour",
		"bench chat --neighbour busy":                      "--neighbour needs swap in --suites",
		"bench chat --suites swap --neighbour nope":        `namespace team-a has no ModelDeployment named "nope"`,
		"bench chat --suites swap --neighbour team-b/chat": "must be in the model's namespace",
		"bench nope":                                       `namespace team-a has no ModelDeployment named "nope"`,
		"bench chat --name passed":                         "ModelBenchmark passed exists, and a benchmark runs once",
		"bench chat --name new --timeout 10ms":             "ModelBenchmark new goes on (waiting for the operator to take it up; is the operator running?)",
		"bench --follow nope":                              `no ModelBenchmark named "nope"`,
		"bench --follow missed":                            "ModelBenchmark missed missed its thresholds: too slow",
		"bench --follow failed":                            `ModelBenchmark failed failed: no\nroom`,
	} {
		code, _, stderr := run(connect, "", "kubectl-catnap "+args)
		g.Expect(code).To(Equal(1), args)
		g.Expect(stderr).To(ContainSubstring(want), args)
	}
}

func TestFollowOutlastsItsWatches(t *testing.T) {
	g := NewWithT(t)
	refusal := apierrors.NewUnauthorized("starting")
	g.Expect(snapshot[client.Object]{err: refusal}.fatal()).To(MatchError(refusal))
	first, attempts := watch.NewFake(), 0
	c, _ := withoutOperator(g, interceptor.Funcs{
		Watch: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) (watch.Interface, error) {
			switch attempts++; attempts {
			case 1:
				return first, nil
			case 2:
				return nil, refusal
			}
			return watch.NewFake(), nil
		},
	})()
	changes := follow[*v1alpha1.ModelDeployment](t.Context(), c, selection{kind: modelKind, namespace: "team-a"})
	next := func() (names []string, _ error) {
		now := <-changes
		g.Expect(now.fatal()).To(Succeed())
		for _, model := range now.objects {
			names = append(names, model.Name+" "+string(model.Status.Phase))
		}
		return names, now.err
	}
	g.Expect(next()).To(HaveExactElements("busy Awake", "chat Sleeping"))
	first.Add(modelIn("team-a", "cat", v1alpha1.PhasePending))
	g.Expect(next()).To(HaveExactElements("busy Awake", "cat Pending", "chat Sleeping"))
	first.Modify(modelIn("team-a", "chat", v1alpha1.PhaseAwake))
	g.Expect(next()).To(HaveExactElements("busy Awake", "cat Pending", "chat Awake"))
	first.Delete(modelIn("team-a", "busy", v1alpha1.PhaseAwake))
	g.Expect(next()).To(HaveExactElements("cat Pending", "chat Awake"))
	first.Error(&apierrors.NewResourceExpired("too old").ErrStatus)
	g.Expect(next()).Error().To(MatchError(refusal))
	g.Expect(next()).To(HaveExactElements("busy Awake", "chat Sleeping"))
}

func TestAPipedWatchHasOnlyWhatChanged(t *testing.T) {
	g := NewWithT(t)
	var log changeLog
	entry := func(models ...*v1alpha1.ModelDeployment) string {
		var out strings.Builder
		g.Expect(log.write(&out, fleet{models: models}, time.Unix(0, 0))).To(Succeed())
		return out.String()
	}
	a, b := modelIn("", "a", v1alpha1.PhaseAwake), modelIn("", "b", v1alpha1.PhaseAwake)
	g.Expect(entry(a, b)).To(MatchRegexp(`^--- 1970-01-01T00:00:00Z\nMODEL .*\na .*\nb .*\n$`))
	g.Expect(entry(a, b)).To(BeEmpty())
	g.Expect(entry(a, modelIn("", "b", v1alpha1.PhaseSleeping))).To(MatchRegexp(`^--- .*\nMODEL .*\nb +Sleeping .*\n$`))
	g.Expect(entry(a)).To(HaveSuffix("Z\nModel b has gone\n"))
}
