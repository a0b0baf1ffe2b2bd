package report

import (
	"encoding/json"
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/equality"

	"catnap.dev/catnap/api/v1alpha1"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestGoldenFiles(t *testing.T) {
	slower := reportOf("nightly-d", runOf("", 1, 1.1))
	slower.Report.Spec.Serving.Requests, slower.Report.Runs[0].Environment.VLLMVersion = 400, "0.36.0"
	slower.Report.Runs[0].Serving = slower.Report.Runs[0].Serving[:1]
	oneRate := runOf("", 1, 1)
	oneRate.Sleep, oneRate.Phases, oneRate.Serving = nil, nil, oneRate.Serving[1:]

	formats := map[string]string{".txt": FormatTable, ".md": FormatMarkdown, ".csv": FormatCSV, ".jsonl": FormatVLLMJSON, ".html": FormatHTML}
	for file, reports := range map[string][]*v1alpha1.BenchmarkReport{
		"plain.md":       {plainReport()},
		"variants.txt":   {variantsReport()},
		"failed.txt":     {failedReport()},
		"failed.csv":     {failedReport()},
		"failed.html":    {failedReport()},
		"empty.md":       {{}},
		"serving.jsonl":  {reportOf("nightly-e", oneRate)},
		"comparison.txt": {plainReport(), slower},
	} {
		t.Run(file, func(t *testing.T) {
			g := NewWithT(t)
			got, path := render(g, formats[filepath.Ext(file)], reports...), filepath.Join("testdata", file)
			if *update {
				g.Expect(os.WriteFile(path, []byte(got), 0o644)).To(Succeed())
			}
			want, err := os.ReadFile(path)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(got).To(BeComparableTo(string(want)), "if the change is meant, run go test ./internal/bench/report -update")
		})
	}
}

func TestEveryFormatNamesWhatWasMeasured(t *testing.T) {
	for _, format := range Formats {
		g := NewWithT(t)
		r := plainReport()
		g.Expect(render(g, format, r)).To(And(ContainSubstring("Simulated GPU"), ContainSubstring("0.35.0")), format)

		const marked = `figures are simulated|,true,sleep|"simulated":true|simulated engine`
		environment := &r.Report.Runs[0].Environment
		environment.GPU = "NVIDIA L4"
		Finish(&r.Report)
		g.Expect(render(g, format, r)).NotTo(MatchRegexp(marked), format)
		environment.VLLMVersion = "0.35.0+simulated"
		Finish(&r.Report)
		g.Expect(render(g, format, r)).To(MatchRegexp(marked), format)
		g.Expect(render(g, format, failedReport(), r)).To(MatchRegexp(marked), format)
	}
}

func TestSparseReportsRender(t *testing.T) {
	hollow := reportOf("hollow", v1alpha1.Run{
		Sleep: &v1alpha1.SleepResult{Memory: &v1alpha1.MemoryStatus{Awake: mib(0), Freed: mib(0)}}, Phases: &v1alpha1.PhasesResult{},
		Serving: []v1alpha1.ServingResult{{Rate: "inf"}}, Swap: &v1alpha1.SwapResult{},
	})
	reports := []*v1alpha1.BenchmarkReport{{}, reportOf("bare", v1alpha1.Run{}), hollow, failedReport(), variantsReport()}
	for _, format := range Formats {
		g := NewWithT(t)
		for _, a := range reports {
			for _, text := range []string{render(g, format, a), render(g, format, a, hollow), render(g, format, reports[0], a)} {
				g.Expect(text).NotTo(Or(ContainSubstring("NaN"), ContainSubstring("+Inf"), ContainSubstring("%!")), format)
			}
		}
	}
}

func TestAbsentFiguresAreNotZero(t *testing.T) {
	g := NewWithT(t)
	r := plainReport()
	r.Report.Runs[0].Serving = []v1alpha1.ServingResult{{Rate: "4", Failed: 200, RequestsPerSecond: "0", TTFT: &v1alpha1.Distribution{}}}
	g.Expect(render(g, FormatMarkdown, r)).To(ContainSubstring("| kitten_qps_04 | Simulated GPU | 0 | 0 |" + strings.Repeat(" n/a |", 11)))
	g.Expect(render(g, FormatCSV, r)).NotTo(ContainSubstring(",ttft_"))
	g.Expect(render(g, FormatVLLMJSON, r)).To(ContainSubstring(`"mean_ttft_ms":null`))
}

func TestEveryFormatWithSleepFiguresShowsCheckpoints(t *testing.T) {
	g, r := NewWithT(t), plainReport()
	sleep := r.Report.Runs[0].Sleep
	sleep.Backend, sleep.Cycles[0].Checkpoint, sleep.Cycles[0].Restore = "Stock", ms(777), ms(555)
	sleep.Checkpoint = &v1alpha1.CheckpointResult{Duration: *distributionOf(1, 777), Restore: *distributionOf(1, 555), GPUMemory: mib(0), HostRAM: mib(333)}
	rows := []string{
		`GPU memory checkpointed \(MiB\)[^\d]+0\b`, `Host RAM of a checkpoint \(MiB\)[^\d]+333`, `Mean checkpoint \(ms\)[^\d]+777`, `Mean restore \(ms\)[^\d]+555`,
		`Sleep backend.+Stock`, `cycle 1[^\d]+420.+777.+555`, "includes the restore",
	}
	for format, wants := range map[string][]string{
		FormatTable: rows, FormatMarkdown: rows, FormatHTML: rows,
		FormatCSV: {
			",memory_checkpointed,0,bytes", ",checkpoint_host_ram,349175808,bytes", ",checkpoint_mean,0.777,s", ",cycle_1_restore,0.555,s", ",backend,,,Stock",
		},
		FormatJSON: {`"gpuMemory": "0"`},
	} {
		for _, want := range wants {
			g.Expect(render(g, format, r)).To(MatchRegexp(want), format)
		}
		g.Expect(render(g, format, plainReport())).NotTo(MatchRegexp("(?i)checkpoint|restore|backend"), format)
	}
	g.Expect(render(g, FormatTable, plainReport(), r)).To(MatchRegexp(`Mean restore \(ms\) +n/a +555`))
}

func TestPyTorchsPeaksSayWhatTheyLeaveOut(t *testing.T) {
	g, r := NewWithT(t), plainReport()
	r.Report.Runs[0].Phases.Decode.Memory.MaxReserved = mib(1200)
	for _, format := range []string{FormatTable, FormatMarkdown, FormatHTML, FormatCSV} {
		g.Expect(render(g, format, r)).To(MatchRegexp(`(?s)KV\scache.+data-parallel.+resets`), format)
		g.Expect(render(g, format, plainReport())).NotTo(ContainSubstring("PyTorch"), format)
	}
}

func TestARateThatIsListedTwiceKeepsBothResults(t *testing.T) {
	g := NewWithT(t)
	r := plainReport()
	r.Report.Runs[0].Serving = []v1alpha1.ServingResult{servingOf("4", 50, 3, 0), servingOf("4.0", 50, 1, 0)}
	r.Report.Spec.Thresholds = &v1alpha1.Thresholds{MaxP99TTFT: ms(100)}
	Finish(&r.Report)
	g.Expect(r.Report.MissedThresholds).To(ConsistOf("maxP99TTFT is 100ms, but the P99 TTFT was 282ms (rate 4)"))
	g.Expect(render(g, FormatTable, r)).To(MatchRegexp(`Median TTFT at rate 4 \(ms\) +90.0 ±63.6`))
	g.Expect(render(g, FormatVLLMJSON, r)).To(MatchRegexp(`"median_ttft_ms":135,.*\n.*"median_ttft_ms":45,`))
}

func TestJSONCanBeApplied(t *testing.T) {
	g := NewWithT(t)
	r := variantsReport()
	r.UID, r.ResourceVersion, r.Labels = "1234", "56", map[string]string{v1alpha1.LabelBenchmark: "nightly"}
	text := render(g, FormatJSON, r)
	var back v1alpha1.BenchmarkReport
	g.Expect(json.Unmarshal([]byte(text), &back)).To(Succeed())
	g.Expect(back.GroupVersionKind()).To(Equal(v1alpha1.GroupVersion.WithKind("BenchmarkReport")))
	g.Expect(back.Labels).To(Equal(r.Labels))
	g.Expect(text).NotTo(MatchRegexp(`"(uid|resourceVersion|namespace)"`))
	back.Report.Spec.Variants = r.Report.Spec.Variants // Their patches come back indented.
	g.Expect(equality.Semantic.DeepEqual(back.Report, r.Report)).To(BeTrue())
}

func TestUnknownFormat(t *testing.T) {
	NewWithT(t).Expect(Write(io.Discard, "pdf", plainReport())).To(MatchError(`unknown format "pdf"; use one of table, markdown, csv, json, vllm-json, html`))
}

func TestWeightsAreSaidToLeaveOnlyIfTheyDid(t *testing.T) {
	for want, change := range map[string]func(*v1alpha1.Run){
		"600MB | Weights offloaded to CPU":                        func(*v1alpha1.Run) {},
		"600MB | Weights off the GPU":                             func(r *v1alpha1.Run) { r.Sleep.Level = 2 },
		"600MB | Asleep at level 1":                               func(r *v1alpha1.Run) { r.Sleep.Memory.Weights = nil },
		"1900MB | Asleep at level 1":                              func(r *v1alpha1.Run) { r.Sleep.Memory.Sleeping = mib(1900) },
		"600MB | This vLLM release leaves the weights on the GPU": func(r *v1alpha1.Run) { r.Environment.VLLMVersion = "0.14.1" },
	} {
		g := NewWithT(t)
		r := plainReport()
		change(&r.Report.Runs[0])
		g.Expect(render(g, FormatMarkdown, r)).To(ContainSubstring("| Sleeping | " + want + " |"))
	}
}

func TestSpreadIsNeverRoundedAway(t *testing.T) {
	for want, s := range map[string]sample{"200": {200, 200}, "200 ±14": {190, 210}, "200 ±0.01": {199.99, 200.01}, absent: nil} {
		NewWithT(t).Expect(count.number(s)).To(Equal(want))
	}
}

func TestSignificantDigits(t *testing.T) {
	for value, want := range map[float64]string{0: "0", 0.00123456: "0.00123", 9.996: "10.0", 1000: "1000", 123456.7: "123457", -45.67: "-45.7"} {
		NewWithT(t).Expect(significant(3)(value)).To(Equal(want))
	}
}
