package cli

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/report"
	"catnap.dev/catnap/internal/screen"
)

const notStarted = "waiting for the operator to take it up"

// await follows a benchmark to its end, and prints its report.
func (o *benchOptions) await(cmd *cobra.Command, c *cluster, benchmark metav1.Object) error {
	ended, err := o.followProgress(cmd, c, benchmark)
	if err != nil {
		return err
	}
	// A benchmark can end with no report, as when the API server refused the report. Status still has the
	// cause.
	if ended.Status.LatestReport == "" {
		return cmp.Or(benchmarkError(ended), fmt.Errorf("ModelBenchmark %s has no report", ended.Name))
	}
	stored, err := c.latestReport(cmd.Context(), ended.Name)
	if err == nil {
		err = writeReports(cmd, o.format, stored)
	}
	return errors.Join(explain(err), benchmarkError(ended))
}

func (o *benchOptions) followProgress(cmd *cobra.Command, c *cluster, benchmark metav1.Object) (*v1alpha1.ModelBenchmark, error) {
	ctx, stop := interruptible(cmd.Context(), o.timeout)
	defer stop()
	meter := screen.NewMeter(cmd.ErrOrStderr(), cmd.ErrOrStderr())
	defer meter.Clear()

	name, text := benchmark.GetName(), notStarted
	leave := func(cause error) error {
		if text == notStarted {
			text += "; is the operator running?"
		}
		return fmt.Errorf(`%w. ModelBenchmark %s goes on (%s)
To follow it again: kubectl catnap bench -n %[4]s --follow %[2]s
To stop it, with no report: kubectl delete -n %[4]s modelbenchmark %[2]s`, cause, name, report.Printable(text), c.namespace)
	}
	changes := follow[*v1alpha1.ModelBenchmark](ctx, c, selection{kind: benchmarkKind, namespace: c.namespace, names: []string{name}})
	for {
		select {
		case <-ctx.Done():
			return nil, leave(whyEnded(ctx, o.timeout))
		case now := <-changes:
			switch live := now.named(name); {
			case now.fatal() != nil:
				return nil, leave(now.fatal())
			case now.err != nil:
				text = unreachableMessage(now.err)
			case live == nil || live.UID != benchmark.GetUID():
				return nil, fmt.Errorf("ModelBenchmark %s was deleted before it ended", name)
			case live.HasEnded():
				return live, nil
			default:
				text = cmp.Or(live.Status.Progress, string(live.Status.Phase), notStarted)
			}
			meter.Show(text, time.Now())
		}
	}
}

// benchmarkError says why a benchmark failed or missed its thresholds. It is nil if the benchmark passed.
func benchmarkError(benchmark *v1alpha1.ModelBenchmark) error {
	conditions := benchmark.Status.Conditions
	if c := meta.FindStatusCondition(conditions, v1alpha1.ConditionFailed); c != nil && c.Status == metav1.ConditionTrue {
		return fmt.Errorf("ModelBenchmark %s failed: %s", benchmark.Name, report.Printable(c.Message))
	}
	if c := meta.FindStatusCondition(conditions, v1alpha1.ConditionPassed); c != nil && c.Status != metav1.ConditionTrue {
		return fmt.Errorf("ModelBenchmark %s missed its thresholds: %s", benchmark.Name, report.Printable(c.Message))
	}
	return nil
}
