package standalone

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"

	"catnap.dev/catnap/api/v1alpha1"
)

// serve lists one model, and calls a function with the number of each completion.
func serve(t *testing.T, onCompletion func(n int32)) string {
	t.Setenv(keyVariable, "key\r\n")
	var completions atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer key":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/v1/models":
			_, _ = io.WriteString(w, `{"data":[{"id":"cat"}]}`)
		case r.URL.Path == "/v1/completions":
			onCompletion(completions.Add(1))
			_, _ = io.WriteString(w, `data: {"choices":[{"finish_reason":"length"}]}`+"\n\n")
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func run(ctx context.Context, t *testing.T, args string) (v1alpha1.Report, error) {
	g, flags := NewWithT(t), pflag.NewFlagSet("", pflag.ContinueOnError)
	options := NewOptions(flags)
	g.Expect(flags.Parse(strings.Fields("-o json " + args))).To(Succeed())
	var stdout, stderr bytes.Buffer
	err := Run(ctx, options, &stdout, &stderr)
	g.Expect(stderr.String()).To(BeEmpty(), "only a terminal gets a bar")
	var written v1alpha1.BenchmarkReport
	if stdout.Len() > 0 {
		g.Expect(json.Unmarshal(stdout.Bytes(), &written)).To(Succeed())
	}
	return written.Report, err
}

func TestRepeatsOfBothSuites(t *testing.T) {
	g := NewWithT(t)
	report, err := run(t.Context(), t, "--url "+serve(t, func(int32) {})+" --suites serving,phases --requests 3 --rates 500.5,inf --repeats 2 --seed 0 --goodput-e2e 1h")
	g.Expect(report, err).To(And(HaveField("Outcome", v1alpha1.BenchmarkComplete), HaveField("Seed", BeZero())))
	g.Expect(report.Runs).To(HaveExactElements(HaveField("Repeat", int32(1)), HaveField("Repeat", int32(2))))
	g.Expect(report.Runs).To(HaveEach(And(HaveField("Environment.Model", "cat"), HaveField("Phases.Prefill.Latency.Count", int64(10)),
		HaveField("Serving", HaveExactElements(HaveField("Rate", "500.5"), HaveField("GoodRequestsPerSecond", Not(BeEmpty())))))))
}

func TestAReportSaysWhereItsDatasetWas(t *testing.T) {
	g, path := NewWithT(t), filepath.Join(t.TempDir(), "p.jsonl")
	g.Expect(os.WriteFile(path, []byte(`{"prompt": "one two three"}`), 0o644)).To(Succeed())
	g.Expect(run(t.Context(), t, "--url "+serve(t, func(int32) {})+" --requests 1 --jsonl "+path)).To(
		HaveField("Spec.Serving.Dataset.JSONLines.Volume", And(HaveField("HostPath.Path", filepath.Dir(path)), HaveField("Path", "p.jsonl"))))
}

func TestFlagsSetTheRouteAndTheSampling(t *testing.T) {
	g, url := NewWithT(t), serve(t, func(int32) {})
	report, err := run(t.Context(), t, "--url "+url+" --requests 1 --temperature 0.7 --repetition-penalty 2 --ignore-eos=false")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(json.Marshal(report.Runs[0].Sampling)).To(MatchJSON(`{"temperature": "0.7", "repetitionPenalty": 2}`))
	_, err = run(t.Context(), t, "--url "+url+" --route Chat")
	g.Expect(err).To(MatchError(ContainSubstring("the server lacks the route /v1/chat/completions")))
}

func TestAnInterruptKeepsWhatHadFinished(t *testing.T) {
	g := NewWithT(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	const warmUps, requests = 2, 3
	url := serve(t, func(n int32) {
		if n > warmUps+requests {
			interrupt()
		}
	})
	report, err := run(ctx, t, "--url "+url+"/v1/ --requests 3 --rates inf,inf")
	g.Expect(err).To(MatchError(errInterrupted))
	g.Expect(report).To(And(HaveField("Outcome", v1alpha1.BenchmarkFailed), HaveField("Runs", HaveExactElements(HaveField("Serving", HaveLen(1))))))
}

func TestErrorsNameTheFlag(t *testing.T) {
	url := serve(t, func(int32) { t.Error("a request was sent") })
	for args, want := range map[string]string{
		"--url=":                            "--url must be",
		"--url " + url + "/v1/completions":  "--url must end in /v1",
		"--url " + url + "/v1?key=1":        "--url must have no",
		"-o pdf":                            "--output: ",
		"-o vllm-json --suites phases":      "--output vllm-json needs",
		"--suites sleep":                    "--suites takes",
		"--batch-size 2":                    "--batch-size needs phases",
		"--suites phases --rates 1":         "--rates needs serving",
		"--suites phases --output-tokens 1": "--output-tokens must be 2",
		"--requests 0":                      "--requests must be from 1 to 1000000",
		"--max-concurrency 10001":           "--max-concurrency must be from 1 to 10000",
		"--seed -1":                         "--seed must be",
		"--rates 1,0":                       `--rates: "0" must be`,
		"--rates NaN":                       `--rates: "NaN" must be`,
		"--burstiness 0.0001":               "--burstiness: ",
		"--goodput-ttft 0s":                 "--goodput-ttft must be above 0",
		"--jsonl a --sharegpt b":            "give only one of --sharegpt and --jsonl",
		"--jsonl a --input-tokens 4":        "--input-tokens is for made-up prompts",
		"--route responses":                 "--route takes",
		"--suites phases --route chat":      "--route needs serving",
		"--temperature 2.5":                 "--temperature must be",
		"--repetition-penalty 0":            "--repetition-penalty must be",
		"--route embeddings --ignore-eos":   "--ignore-eos is not for --route embeddings",
		"--jsonl absent":                    "absent: no such file",
	} {
		_, err := run(t.Context(), t, "--url "+url+" "+args)
		NewWithT(t).Expect(err).To(MatchError(HavePrefix(want)), args)
	}
}

// Routes are appended to the base, and errors may quote it.
func FuzzBaseURL(f *testing.F) {
	for _, given := range []string{"http://localhost:8000", "https://host/team/v1/", "http://host/v1?", "http://host/a%2Fv1", "http://user:key@host"} {
		f.Add(given)
	}
	f.Fuzz(func(t *testing.T, given string) {
		if base, err := (&Options{url: given}).baseURL(); err == nil {
			g := NewWithT(t)
			g.Expect(base).To(MatchRegexp(`^https?://[^/?#@]+(/[^?#]*)?/v1$`))
			g.Expect((&Options{url: base}).baseURL()).To(Equal(base))
		}
	})
}
