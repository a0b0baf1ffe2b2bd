package standalone

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench"
	"catnap.dev/catnap/internal/report"
)

const (
	suiteServing = "serving"
	suitePhases  = "phases"

	maxRates = 16
)

// Options are the command's flags. Their defaults and limits are those of a ModelBenchmark.
type Options struct {
	flags  *pflag.FlagSet
	bounds []bounds

	url, model, format        string
	suites                    []string
	repeats, seed             int32
	inputTokens, outputTokens int32

	iterations, batchSize int32

	requests, maxConcurrency, rangePercent int32
	rates                                  []string
	burstiness, shareGPT, jsonLines        string
	goodTTFT, goodTPOT, goodE2E            time.Duration
}

type bounds struct {
	flag        string
	value       *int32
	least, most int32
}

var flagsOfSuite = map[string][]string{
	suitePhases: {"iterations", "batch-size"},
	suiteServing: {"requests", "rates", "burstiness", "max-concurrency", "range-percent", "sharegpt", "jsonl",
		"goodput-ttft", "goodput-tpot", "goodput-e2e"},
}

// NewOptions adds the command's flags to a set.
func NewOptions(flags *pflag.FlagSet) *Options {
	o := &Options{flags: flags}
	number := func(value *int32, name string, preset, least, most int32, usage string) {
		flags.Int32Var(value, name, preset, usage)
		o.bounds = append(o.bounds, bounds{name, value, least, most})
	}
	flags.SortFlags = false
	flags.StringVar(&o.url, "url", "", "the API's base, such as http://localhost:8000/v1")
	flags.StringVar(&o.model, "model", "", "the model's name (default: the only one that the server lists)")
	flags.StringSliceVar(&o.suites, "suites", []string{suiteServing}, "what to run: serving, phases or both")
	number(&o.repeats, "repeats", 1, 1, 10, "how often to run the suites; from 2, tables show the spread")
	number(&o.seed, "seed", 0, 0, math.MaxInt32, "decides arrivals, lengths and the choice of prompts (default: a new one)")
	number(&o.inputTokens, "input-tokens", 0, 1, 1<<20, "length of a made-up prompt (default: 1024 in serving, 128 in phases)")
	number(&o.outputTokens, "output-tokens", 0, 1, 32768, "length of an answer (default: the file's, 128 in serving, 64 in phases)")
	flags.StringVarP(&o.format, "output", "o", report.FormatTable, "one of "+strings.Join(report.Formats, ", "))

	number(&o.requests, "requests", 200, 1, 1_000_000, "serving: requests at each rate")
	flags.StringSliceVar(&o.rates, "rates", []string{"inf"}, "serving: requests a second, such as 0.5,4,inf")
	flags.StringVar(&o.burstiness, "burstiness", "1", "serving: 1 is Poisson, less is burstier, inf is even")
	number(&o.maxConcurrency, "max-concurrency", 0, 1, 10_000, "serving: the most requests in flight (default: no cap)")
	number(&o.rangePercent, "range-percent", 0, 0, 99, "serving: spreads made-up lengths this far to either side")
	flags.StringVar(&o.shareGPT, "sharegpt", "", "serving: a ShareGPT `file` to take prompts from")
	flags.StringVar(&o.jsonLines, "jsonl", "", "serving: a JSON Lines `file`, with \"prompt\" and optionally \"output_tokens\"")
	flags.DurationVar(&o.goodTTFT, "goodput-ttft", 0, "serving: a good request's longest time to the first token")
	flags.DurationVar(&o.goodTPOT, "goodput-tpot", 0, "serving: a good request's longest time per output token")
	flags.DurationVar(&o.goodE2E, "goodput-e2e", 0, "serving: a good request's longest time to the last token")

	number(&o.iterations, "iterations", 10, 1, 1000, "phases: timed batches")
	number(&o.batchSize, "batch-size", 1, 1, 256, "phases: prompts in a batch")
	return o
}

func (o *Options) runs(suite string) bool { return slices.Contains(o.suites, suite) }

// baseURL adds /v1 to a URL without a path. Its errors leave out the URL, which may hold a secret.
func (o *Options) baseURL() (string, error) {
	base, err := url.Parse(strings.TrimRight(o.url, "/"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return "", errors.New("--url must be the API's base, such as http://localhost:8000/v1")
	}
	if base.User != nil || base.RawQuery != "" || base.Fragment != "" {
		return "", errors.New("--url must have no user, query or fragment; put a key in " + keyVariable)
	}
	if base.Path = cmp.Or(base.Path, "/v1"); !strings.HasSuffix(base.Path, "/v1") {
		return "", errors.New("--url must end in /v1")
	}
	return base.String(), nil
}

func (o *Options) validate() error {
	if err := report.CheckFormat(o.format); err != nil {
		return fmt.Errorf("--output: %w", err)
	}
	if len(o.suites) == 0 || slices.ContainsFunc(o.suites, func(suite string) bool { return flagsOfSuite[suite] == nil }) {
		return errors.New("--suites takes serving and phases; the sleep suite needs a ModelBenchmark")
	}
	for suite, names := range flagsOfSuite {
		if i := slices.IndexFunc(names, o.flags.Changed); i >= 0 && !o.runs(suite) {
			return fmt.Errorf("--%s needs %s in --suites", names[i], suite)
		}
	}
	for _, b := range o.bounds {
		if o.flags.Changed(b.flag) && (*b.value < b.least || *b.value > b.most) {
			return fmt.Errorf("--%s must be from %d to %d", b.flag, b.least, b.most)
		}
	}
	switch {
	case o.runs(suitePhases) && o.outputTokens == 1:
		return errors.New("--output-tokens must be 2 at least for the phases suite, whose prefill takes the first")
	case o.format == report.FormatVLLMJSON && !o.runs(suiteServing):
		return errors.New("--output vllm-json needs serving in --suites")
	}
	return cmp.Or(o.validateLoad(), o.validateDataset())
}

func (o *Options) validateLoad() error {
	if len(o.rates) == 0 || len(o.rates) > maxRates {
		return fmt.Errorf("--rates takes from 1 to %d rates", maxRates)
	}
	for _, rate := range o.rates {
		if _, err := bench.ParseRate(strings.TrimSpace(rate)); err != nil {
			return fmt.Errorf("--rates: %w", err)
		}
	}
	if _, err := bench.ParseRate(o.burstiness); err != nil {
		return fmt.Errorf("--burstiness: %w", err)
	}
	for name, limit := range map[string]time.Duration{"goodput-ttft": o.goodTTFT, "goodput-tpot": o.goodTPOT, "goodput-e2e": o.goodE2E} {
		if o.flags.Changed(name) && limit <= 0 {
			return fmt.Errorf("--%s must be above 0", name)
		}
	}
	return nil
}

func (o *Options) validateDataset() error {
	hasFile := o.flags.Changed("sharegpt") || o.flags.Changed("jsonl")
	switch {
	case !hasFile:
	case o.flags.Changed("sharegpt") && o.flags.Changed("jsonl"):
		return errors.New("give only one of --sharegpt and --jsonl")
	case o.shareGPT+o.jsonLines == "":
		return errors.New("--sharegpt and --jsonl take a file's path")
	case o.flags.Changed("range-percent"):
		return errors.New("--range-percent is for made-up prompts, not a file's")
	case o.flags.Changed("input-tokens") && !o.runs(suitePhases):
		return errors.New("--input-tokens is for made-up prompts, not a file's")
	}
	return nil
}

// plan needs options that are valid.
func (o *Options) plan() bench.Plan {
	plan := bench.Plan{Spec: &v1alpha1.ModelBenchmarkSpec{Repeats: o.repeats}, Seed: rand.Int32(), DatasetPath: o.shareGPT + o.jsonLines}
	if o.flags.Changed("seed") {
		plan.Seed, plan.Spec.Seed = o.seed, new(o.seed)
	}
	if o.runs(suitePhases) {
		plan.Spec.Phases = &v1alpha1.PhasesSuite{
			Iterations: o.iterations, BatchSize: o.batchSize, InputTokens: cmp.Or(o.inputTokens, 128), OutputTokens: cmp.Or(o.outputTokens, 64),
		}
	}
	if o.runs(suiteServing) {
		plan.Spec.Serving = o.serving()
	}
	return plan
}

func (o *Options) serving() *v1alpha1.ServingSuite {
	suite := &v1alpha1.ServingSuite{Requests: o.requests, Burstiness: new(intstr.Parse(o.burstiness)), MaxConcurrency: unlessZero(o.maxConcurrency)}
	for _, rate := range o.rates {
		suite.Rates = append(suite.Rates, intstr.Parse(strings.TrimSpace(rate)))
	}
	suite.Goodput = unlessZero(v1alpha1.GoodputLimits{TTFT: limit(o.goodTTFT), TPOT: limit(o.goodTPOT), E2E: limit(o.goodE2E)})
	switch {
	case o.shareGPT != "":
		suite.Dataset.ShareGPT = o.fileDataset(o.shareGPT)
	case o.jsonLines != "":
		suite.Dataset.JSONLines = o.fileDataset(o.jsonLines)
	default:
		suite.Dataset.Random = &v1alpha1.RandomDataset{
			InputTokens: cmp.Or(o.inputTokens, 1024), OutputTokens: cmp.Or(o.outputTokens, 128), RangePercent: o.rangePercent,
		}
	}
	return suite
}

// fileDataset calls a local file a hostPath, since the API takes no report whose dataset lies nowhere.
func (o *Options) fileDataset(path string) *v1alpha1.FileDataset {
	return &v1alpha1.FileDataset{
		Volume:       &v1alpha1.VolumeFile{HostPath: &corev1.HostPathVolumeSource{Path: filepath.Dir(path)}, Path: filepath.Base(path)},
		OutputTokens: unlessZero(o.outputTokens),
	}
}

func limit(d time.Duration) *metav1.Duration { return unlessZero(metav1.Duration{Duration: d}) }

func unlessZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}
