package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/report"
)

const maxReports = 2

type reportOptions struct {
	connect connector
	format  string
	files   []string
}

func reportCommand(connect connector) *cobra.Command {
	o := reportOptions{connect: connect}
	cmd := &cobra.Command{
		Use:   "report NAME [NAME2]",
		Short: "Show a benchmark's report, or compare two",
		Long: `Show a benchmark's report, or compare two.

NAME is a BenchmarkReport or, if there is none of that name, a ModelBenchmark. Saved reports need no
cluster. In a comparison the first report is the baseline, and files come before names.`,
		Example: `  kubectl catnap report qwen
  kubectl catnap report qwen -o html > qwen.html
  kubectl catnap report qwen -o json > baseline.json
  kubectl catnap report -f baseline.json qwen`,
		ValidArgsFunction: o.completeNames,
		RunE:              o.run,
	}
	addOutputFlag(cmd, &o.format, report.Formats...)
	cmd.Flags().StringArrayVarP(&o.files, "filename", "f", nil, "a saved report, in JSON or YAML, or - for standard input; may be repeated")
	return cmd
}

func (o *reportOptions) run(cmd *cobra.Command, names []string) error {
	reports, err := o.gather(cmd, names)
	if err != nil {
		return err
	}
	return writeReports(cmd, o.format, reports...)
}

// writeReports shows one report, or compares two.
func writeReports(cmd *cobra.Command, format string, reports ...*v1alpha1.BenchmarkReport) error {
	if format == report.FormatVLLMJSON && !slices.ContainsFunc(reports, hasServing) {
		cmd.PrintErrln("There are no serving results, which are all that vllm-json holds.")
	}
	if len(reports) == 1 {
		return report.Write(cmd.OutOrStdout(), format, reports[0])
	}
	return report.Compare(cmd.OutOrStdout(), format, reports[0], reports[1])
}

func hasServing(r *v1alpha1.BenchmarkReport) bool {
	return slices.ContainsFunc(r.Report.Runs, func(run v1alpha1.Run) bool { return len(run.Serving) > 0 })
}

func (o *reportOptions) gather(cmd *cobra.Command, names []string) ([]*v1alpha1.BenchmarkReport, error) {
	var reports []*v1alpha1.BenchmarkReport
	var sources []string
	for _, file := range o.files {
		saved, err := parseFile(file, cmd.InOrStdin(), parseReports)
		if err != nil {
			return nil, err
		}
		reports, sources = append(reports, saved...), append(sources, fmt.Sprintf("%d in %s", len(saved), fileName(file)))
	}
	switch given := len(reports) + len(names); {
	case given == 0:
		return nil, errors.New("name a BenchmarkReport or a ModelBenchmark, or give a saved report with -f")
	case given > maxReports:
		return nil, fmt.Errorf("give one report to show or two to compare, not %d (%s)", given, strings.Join(append(sources, names...), ", "))
	case len(names) == 0:
		return reports, nil
	}
	c, err := o.connect()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		r, err := c.findReport(cmd.Context(), name)
		if err != nil {
			return nil, explain(err)
		}
		reports = append(reports, r)
	}
	return reports, nil
}

// findReport fetches the named report or, failing that, the named benchmark's latest. The name may be
// KIND/NAME.
func (c *cluster) findReport(ctx context.Context, name string) (*v1alpha1.BenchmarkReport, error) {
	if word, bare, qualified := strings.Cut(name, "/"); qualified {
		switch {
		case reportKind.matches(word):
			return c.report(ctx, bare)
		case benchmarkKind.matches(word):
			return c.latestReport(ctx, bare)
		}
		return nil, fmt.Errorf("%q is neither a BenchmarkReport nor a ModelBenchmark; to read a file, use -f", name)
	}
	r, err := c.report(ctx, name)
	if apierrors.IsNotFound(err) {
		r, err = c.latestReport(ctx, name)
	}
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("namespace %s has no BenchmarkReport or ModelBenchmark named %q; to list the reports, run kubectl get benchmarkreports", c.namespace, name)
	}
	return r, err
}

func (c *cluster) report(ctx context.Context, name string) (*v1alpha1.BenchmarkReport, error) {
	var r v1alpha1.BenchmarkReport
	return &r, c.Get(ctx, client.ObjectKey{Namespace: c.namespace, Name: name}, &r)
}

func (c *cluster) latestReport(ctx context.Context, name string) (*v1alpha1.BenchmarkReport, error) {
	var benchmark v1alpha1.ModelBenchmark
	if err := c.Get(ctx, client.ObjectKey{Namespace: c.namespace, Name: name}, &benchmark); err != nil {
		return nil, err
	}
	latest := benchmark.Status.LatestReport
	if latest == "" {
		return nil, fmt.Errorf("ModelBenchmark %s has no report%s", name, report.Printable(whyNoReport(&benchmark.Status)))
	}
	r, err := c.report(ctx, latest)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("the report of ModelBenchmark %s, %s, has been deleted", name, latest)
	}
	return r, err
}

func whyNoReport(status *v1alpha1.ModelBenchmarkStatus) string {
	if failed := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionFailed); failed != nil && failed.Status == metav1.ConditionTrue {
		return ", and has failed: " + failed.Message
	}
	switch {
	case status.Phase == "":
		return " yet: the operator has not taken it up"
	case status.Progress == "":
		return fmt.Sprintf(" yet: it is %s", status.Phase)
	}
	return fmt.Sprintf(" yet: it is %s (%s)", status.Phase, status.Progress)
}

func (o *reportOptions) completeNames(cmd *cobra.Command, given []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(given)+len(o.files) >= maxReports {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return completeObjects(o.connect, reportKind, benchmarkKind)(cmd, given, prefix)
}
