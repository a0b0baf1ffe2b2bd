package cli

import (
	"errors"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"catnap.dev/catnap/api/v1alpha1"
)

func benchmark(name string, status v1alpha1.ModelBenchmarkStatus) *v1alpha1.ModelBenchmark {
	return &v1alpha1.ModelBenchmark{ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: name}, Status: status}
}

func fakeCluster(g Gomega) connector {
	scheme := runtime.NewScheme()
	g.Expect(v1alpha1.AddToScheme(scheme)).To(Succeed())
	stored, _, _ := sample(g)
	elsewhere := stored.DeepCopy()
	elsewhere.Namespace, elsewhere.Name = "team-b", "nightly-other"
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(stored, elsewhere,
		benchmark("nightly", v1alpha1.ModelBenchmarkStatus{LatestReport: stored.Name}),
		benchmark("fresh", v1alpha1.ModelBenchmarkStatus{}),
		benchmark("busy", v1alpha1.ModelBenchmarkStatus{Phase: v1alpha1.BenchmarkRunning, Progress: "serving at 4/s: 120 of 200\x1b[2J"}),
		benchmark("old", v1alpha1.ModelBenchmarkStatus{LatestReport: "old-abc12"}),
		benchmark("broken", v1alpha1.ModelBenchmarkStatus{Conditions: []metav1.Condition{
			{Type: v1alpha1.ConditionFailed, Status: metav1.ConditionTrue, Message: "there is no\nsuch model"},
		}}),
	).Build()
	return func() (*cluster, error) { return &cluster{c, "team-a"}, nil }
}

func run(connect connector, stdin, commandLine string) (code int, stdout, stderr string) {
	streams, in, out, errOut := genericiooptions.NewTestIOStreams()
	in.WriteString(stdin)
	code = execute(newRoot(connect), strings.Split(commandLine, " "), streams)
	return code, out.String(), errOut.String()
}

func TestReportFindsWhatIsNamed(t *testing.T) {
	g := NewWithT(t)
	connect := fakeCluster(g)
	for args, want := range map[string]string{
		"nightly-abc12": "Benchmark report nightly-abc12\n",
		"nightly":       "Benchmark report nightly-abc12\n",
		"benchmarkreport.catnap.dev/nightly-abc12": "Benchmark report nightly-abc12\n",
		"mbench/nightly -o markdown":               "# Benchmark report nightly-abc12\n",
		"nightly -f " + samplePath:                 "Comparison of nightly-abc12 (A) and nightly-abc12 (B)\n",
	} {
		code, stdout, stderr := run(connect, "", "kubectl-catnap report "+args)
		g.Expect(code).To(BeZero(), stderr)
		g.Expect(stdout).To(HavePrefix(want))
	}
}

func TestReportSaysWhatIsWrong(t *testing.T) {
	g := NewWithT(t)
	connect := fakeCluster(g)
	for args, want := range map[string]string{
		"-o csv":               "name a BenchmarkReport or a ModelBenchmark, or give a saved report with -f",
		"nightly -o pdf":       `unknown format "pdf"`,
		"nightly-other":        `namespace team-a has no BenchmarkReport or ModelBenchmark named "nightly-other"`,
		"fresh":                "ModelBenchmark fresh has no report yet: the operator has not taken it up",
		"busy":                 `ModelBenchmark busy has no report yet: it is Running (serving at 4/s: 120 of 200\x1b[2J)`,
		"broken":               `ModelBenchmark broken has no report, and has failed: there is no\nsuch model`,
		"old":                  "the report of ModelBenchmark old, old-abc12, has been deleted",
		samplePath:             "to read a file, use -f",
		"-f testdata":          "testdata: is a directory",
		"-f none.json":         "none.json: no such file or directory",
		"a b -f " + samplePath: "not 3 (1 in testdata/report.yaml, a, b)",
	} {
		code, stdout, stderr := run(connect, "", "kubectl-catnap report "+args)
		g.Expect(code).To(Equal(1), args)
		g.Expect(stdout).To(BeEmpty())
		g.Expect(stderr).To(And(HavePrefix("error: "), ContainSubstring(want)))
	}
}

func TestSavedReportsNeedNoCluster(t *testing.T) {
	g := NewWithT(t)
	offline := func() (*cluster, error) { return nil, errors.New("no cluster") }
	_, direct, _ := run(offline, "", "kubectl-catnap report -f "+samplePath+" -f "+samplePath)
	_, saved, _ := run(offline, "", "kubectl-catnap report -o json -f "+samplePath+" -f "+samplePath)
	code, again, stderr := run(offline, saved, "kubectl-catnap report -f -")
	g.Expect(code).To(BeZero(), stderr)
	g.Expect(again).To(And(Equal(direct), ContainSubstring("Median TTFT at rate inf")))
}

func TestCompletion(t *testing.T) {
	g := NewWithT(t)
	connect := fakeCluster(g)
	for args, want := range map[string]string{
		"report ni":         "nightly\nnightly-abc12\n:4\n",
		"report nightly ni": "nightly-abc12\n:4\n",
		"report a b ":       ":4\n",
		"report -o ":        "table\nmarkdown\ncsv\njson\nvllm-json\nhtml\n:4\n",
	} {
		_, stdout, _ := run(connect, "", "/usr/local/bin/"+completer+" "+args)
		g.Expect(stdout).To(Equal(want), args)
	}
}
