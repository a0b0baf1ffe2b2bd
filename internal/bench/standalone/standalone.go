// Package standalone benchmarks any OpenAI-compatible URL, without a cluster.
package standalone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/apikey"
	"catnap.dev/catnap/internal/bench"
	"catnap.dev/catnap/internal/bench/openai"
	"catnap.dev/catnap/internal/bench/report"
	"catnap.dev/catnap/internal/screen"
	"catnap.dev/catnap/internal/units"
)

const (
	keyVariable = "OPENAI_API_KEY"
	reportName  = "bench"
)

var errInterrupted = errors.New("interrupted")

// Run writes a report to stdout. If it fails or ctx ends, it still writes what had finished.
func Run(ctx context.Context, o *Options, stdout, stderr io.Writer) error {
	baseURL, err := o.baseURL()
	if err = cmp.Or(err, o.validate()); err != nil {
		return err
	}
	target := bench.Target{BaseURL: baseURL, Model: o.model, APIKey: apikey.Trim(os.Getenv(keyVariable))}
	plan := o.plan()
	if err := bench.CheckDataset(ctx, plan); err != nil {
		return err
	}
	if target.Model == "" {
		if target.Model, err = onlyModel(ctx, target); err != nil {
			return err
		}
	}
	plan.Spec.ModelRef.Name = target.Model

	result := v1alpha1.Report{Benchmark: reportName, Spec: *plan.Spec, Seed: plan.Seed, StartTime: metav1.Now(), Outcome: v1alpha1.BenchmarkComplete}
	if result.Runs, err = repeat(ctx, target, plan, screen.NewMeter(stderr, io.Discard)); err != nil {
		result.Outcome, result.Failure = v1alpha1.BenchmarkFailed, err.Error()
	}
	if len(result.Runs) == 0 {
		return err
	}
	result.CompletionTime = metav1.Now()
	report.Finish(&result)
	return errors.Join(err, report.Write(stdout, o.format, &v1alpha1.BenchmarkReport{ObjectMeta: metav1.ObjectMeta{Name: reportName}, Report: result}))
}

// repeat runs the plan once for each repeat, and returns the runs that have a result.
func repeat(ctx context.Context, target bench.Target, plan bench.Plan, meter *screen.Meter) ([]v1alpha1.Run, error) {
	defer meter.Clear()
	var runs []v1alpha1.Run
	for i := range plan.Spec.Repeats {
		run, err := bench.Run(ctx, target, plan, func(p bench.Progress) {
			if plan.Spec.Repeats > 1 {
				p.Step = fmt.Sprintf("run %d: %s", i+1, p.Step)
			}
			meter.Show(p.String(), time.Now())
		})
		if run.HasResults() {
			run.Repeat, run.Environment.Model = i+1, target.Model
			runs = append(runs, run)
		}
		if err != nil && ctx.Err() != nil {
			return runs, errInterrupted
		} else if err != nil {
			return runs, err
		}
	}
	return runs, nil
}

func onlyModel(ctx context.Context, target bench.Target) (string, error) {
	client := openai.NewClient(target.BaseURL, "", target.APIKey)
	defer client.Close()
	names, err := client.Models(ctx)
	if err != nil {
		return "", fmt.Errorf("listing the models at %s, since --model is not set: %w", target.BaseURL, err)
	}
	if len(names) != 1 {
		return "", fmt.Errorf("set --model, since the server lists %d models: %s", len(names), units.Clip(fmt.Sprintf("%q", names), 500))
	}
	return names[0], nil
}
