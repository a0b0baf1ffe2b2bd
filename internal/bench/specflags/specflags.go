// Package specflags builds a benchmark's spec from a command's flags.
package specflags

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench"
)

// The suites, as --suites names them.
const (
	Sleep   = "sleep"
	Phases  = "phases"
	Serving = "serving"
	Swap    = "swap"
)

const maxRates = 16

// Flags have the defaults and the limits of a ModelBenchmark.
type Flags struct {
	// set holds only the spec's flags. The command's flag set has the same flags, and others.
	set     *pflag.FlagSet
	offered []string
	bounds  []bounds

	suites                    []string
	repeats, seed             int32
	inputTokens, outputTokens int32

	sleepIterations int32
	sleepCheckpoint bool

	neighbour      string
	swapIterations int32

	iterations, batchSize int32

	requests, maxConcurrency, rangePercent int32
	rates                                  []string
	burstiness                             string
	goodTTFT, goodTPOT, goodE2E            time.Duration
	request                                requestFlags
}

type bounds struct {
	flag        string
	value       *int32
	least, most int32
}

// needs lists groups of flags, each with the suites of which one must run for the flags to have an effect.
var needs = []struct{ suites, flags []string }{
	{[]string{Sleep}, []string{"sleep-iterations", "sleep-checkpoint"}},
	{[]string{Swap}, []string{"neighbour", "swap-iterations"}},
	{[]string{Phases}, []string{"iterations", "batch-size"}},
	{[]string{Serving}, []string{"requests", "rates", "burstiness", "max-concurrency", "range-percent", "goodput-ttft", "goodput-tpot", "goodput-e2e"}},
	{[]string{Serving}, []string{"route", "temperature", "repetition-penalty", "ignore-eos"}},
	{[]string{Phases, Serving}, []string{"input-tokens", "output-tokens"}},
}

// Add adds the flags to a command that offers Phases, Serving and perhaps Sleep and Swap.
func Add(command *pflag.FlagSet, offered ...string) *Flags {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SortFlags = false
	f := &Flags{set: set, offered: offered}
	number := func(value *int32, name string, preset, least, most int32, usage string) {
		set.Int32Var(value, name, preset, usage)
		f.bounds = append(f.bounds, bounds{name, value, least, most})
	}
	set.StringSliceVar(&f.suites, "suites", []string{Serving}, "what to run: any of "+strings.Join(offered, ", "))
	number(&f.repeats, "repeats", 1, 1, 10, "how often to run the suites; from 2, tables show the spread")
	number(&f.seed, "seed", 0, 0, math.MaxInt32, "decides arrivals, lengths and the choice of prompts (default: a new one)")
	number(&f.inputTokens, "input-tokens", 0, 1, 1<<20, "length of a made-up prompt (default: 1024 in serving, 128 in phases)")
	number(&f.outputTokens, "output-tokens", 0, 1, 32768, "length of an answer (default: a dataset's own, 128 in serving, 64 in phases)")

	if slices.Contains(offered, Sleep) {
		number(&f.sleepIterations, "sleep-iterations", 3, 1, 100, "sleep: timed sleeps and wakes")
		set.BoolVar(&f.sleepCheckpoint, "sleep-checkpoint", false, "sleep: also checkpoint the engine in each sleep, and time that and the restore")
	}

	if slices.Contains(offered, Swap) {
		set.StringVar(&f.neighbour, "neighbour", "", "swap: the `model` to take the GPU from, in the same pool and namespace")
		number(&f.swapIterations, "swap-iterations", 3, 1, 100, "swap: timed swaps")
	}

	number(&f.iterations, "iterations", 10, 1, 1000, "phases: timed batches")
	number(&f.batchSize, "batch-size", 1, 1, 256, "phases: prompts in a batch")

	number(&f.requests, "requests", 200, 1, 1_000_000, "serving: requests at each rate")
	set.StringSliceVar(&f.rates, "rates", []string{"inf"}, "serving: requests a second, such as 0.5,4,inf")
	set.StringVar(&f.burstiness, "burstiness", "1", "serving: 1 is Poisson, less is burstier, inf is even")
	number(&f.maxConcurrency, "max-concurrency", 0, 1, 10_000, "serving: the most requests in flight (default: no cap)")
	number(&f.rangePercent, "range-percent", 0, 0, 99, "serving: spreads made-up lengths this far to either side")
	set.DurationVar(&f.goodTTFT, "goodput-ttft", 0, "serving: a good request's longest time to the first token")
	set.DurationVar(&f.goodTPOT, "goodput-tpot", 0, "serving: a good request's longest time per output token")
	set.DurationVar(&f.goodE2E, "goodput-e2e", 0, "serving: a good request's longest time to the last token")
	f.request.add(set)
	command.AddFlagSet(set)
	return f
}

// Runs reports whether a suite was chosen.
func (f *Flags) Runs(suite string) bool { return slices.Contains(f.suites, suite) }

// Given names the flags that the user set.
func (f *Flags) Given() (names []string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			names = append(names, "--"+flag.Name)
		}
	})
	return names
}

// OutputTokens returns --output-tokens, or nil if the flag is not set.
func (f *Flags) OutputTokens() *int32 { return unlessZero(f.outputTokens) }

// Validate names the first flag that is wrong.
func (f *Flags) Validate() error {
	switch {
	case (f.Runs(Sleep) || f.Runs(Swap)) && !slices.Contains(f.offered, Sleep):
		return errors.New("--suites takes serving and phases; sleep and swap need a ModelBenchmark")
	case len(f.suites) == 0 || slices.ContainsFunc(f.suites, func(suite string) bool { return !slices.Contains(f.offered, suite) }):
		return errors.New("--suites takes any of " + strings.Join(f.offered, ", "))
	case f.Runs(Swap) && f.neighbour == "":
		return errors.New("the swap suite needs --neighbour, the model to take the GPU from")
	}
	for _, need := range needs {
		if i := slices.IndexFunc(need.flags, f.set.Changed); i >= 0 && !slices.ContainsFunc(need.suites, f.Runs) {
			return fmt.Errorf("--%s needs %s in --suites", need.flags[i], strings.Join(need.suites, " or "))
		}
	}
	for _, b := range f.bounds {
		if f.set.Changed(b.flag) && (*b.value < b.least || *b.value > b.most) {
			return fmt.Errorf("--%s must be from %d to %d", b.flag, b.least, b.most)
		}
	}
	if f.Runs(Phases) && f.outputTokens == 1 {
		return errors.New("--output-tokens must be 2 at least for the phases suite, whose prefill takes the first")
	}
	return cmp.Or(f.validateLoad(), f.validateRequests())
}

func (f *Flags) validateLoad() error {
	if len(f.rates) == 0 || len(f.rates) > maxRates {
		return fmt.Errorf("--rates takes from 1 to %d rates", maxRates)
	}
	for _, rate := range f.rates {
		if _, err := bench.ParseRate(strings.TrimSpace(rate)); err != nil {
			return fmt.Errorf("--rates: %w", err)
		}
	}
	if _, err := bench.ParseRate(f.burstiness); err != nil {
		return fmt.Errorf("--burstiness: %w", err)
	}
	for _, name := range []string{"goodput-ttft", "goodput-tpot", "goodput-e2e"} {
		if limit, _ := f.set.GetDuration(name); f.set.Changed(name) && limit <= 0 {
			return fmt.Errorf("--%s must be above 0", name)
		}
	}
	return nil
}

// Spec builds a spec from flags that passed Validate. The spec names no model, and has synthetic prompts.
func (f *Flags) Spec() *v1alpha1.ModelBenchmarkSpec {
	spec := &v1alpha1.ModelBenchmarkSpec{Repeats: f.repeats}
	if f.set.Changed("seed") {
		spec.Seed = new(f.seed)
	}
	if f.Runs(Sleep) {
		spec.Sleep = &v1alpha1.SleepSuite{Iterations: f.sleepIterations, Checkpoint: f.sleepCheckpoint}
	}
	if f.Runs(Swap) {
		spec.Swap = &v1alpha1.SwapSuite{NeighbourRef: v1alpha1.LocalRef{Name: f.neighbour}, Iterations: f.swapIterations}
	}
	if f.Runs(Phases) {
		spec.Phases = &v1alpha1.PhasesSuite{
			Iterations: f.iterations, BatchSize: f.batchSize, InputTokens: cmp.Or(f.inputTokens, 128), OutputTokens: cmp.Or(f.outputTokens, 64),
		}
	}
	if f.Runs(Serving) {
		spec.Serving = f.serving()
	}
	return spec
}

func (f *Flags) serving() *v1alpha1.ServingSuite {
	suite := &v1alpha1.ServingSuite{Requests: f.requests, Burstiness: new(intstr.Parse(f.burstiness)), MaxConcurrency: unlessZero(f.maxConcurrency)}
	for _, rate := range f.rates {
		suite.Rates = append(suite.Rates, intstr.Parse(strings.TrimSpace(rate)))
	}
	suite.Route, suite.Sampling = f.routeAndSampling()
	suite.Goodput = unlessZero(v1alpha1.GoodputLimits{TTFT: limit(f.goodTTFT), TPOT: limit(f.goodTPOT), E2E: limit(f.goodE2E)})
	suite.Dataset.Random = &v1alpha1.RandomDataset{
		InputTokens: cmp.Or(f.inputTokens, 1024), OutputTokens: cmp.Or(f.outputTokens, 128), RangePercent: f.rangePercent,
	}
	return suite
}

func limit(d time.Duration) *metav1.Duration { return unlessZero(metav1.Duration{Duration: d}) }

func unlessZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}
