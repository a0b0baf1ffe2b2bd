package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/report"
	"catnap.dev/catnap/internal/bench/specflags"
)

type benchOptions struct {
	connect                    connector
	spec                       *specflags.Flags
	file, follow, name, format string
	dryRun                     bool
	timeout                    time.Duration
}

func benchCommand(connect connector) *cobra.Command {
	o := benchOptions{connect: connect}
	cmd := &cobra.Command{
		Use:   "bench (MODEL | -f FILE | --follow BENCHMARK)",
		Short: "Run a benchmark, follow it, and show its report",
		Long: `Run a benchmark, follow it, and show its report.

It creates a ModelBenchmark from flags, or from a file, which can also give datasets, variants and
thresholds. Progress goes to standard error, and the report to standard output. The exit status is
1 if the benchmark fails or misses a threshold.

Ctrl-C and --timeout end only the wait. The benchmark runs on until it is deleted.`,
		Example: `  kubectl catnap bench qwen --suites sleep
  kubectl catnap bench qwen --rates 1,4,inf -o html > qwen.html
  kubectl catnap bench qwen --suites swap --neighbour llama
  kubectl catnap bench -f benchmark.yaml
  kubectl catnap bench --follow nightly`,
		Args: cobra.MaximumNArgs(1),
		ValidArgsFunction: func(cmd *cobra.Command, given []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(given) > 0 || o.file+o.follow != "" {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return completeObjects(connect, modelKind)(cmd, given, prefix)
		},
		RunE: o.run,
	}
	flags, suites := cmd.Flags(), []string{specflags.Sleep, specflags.Phases, specflags.Serving, specflags.Swap}
	flags.SortFlags = false
	flags.StringVarP(&o.file, "filename", "f", "", "a ModelBenchmark in YAML or JSON, or - for standard input")
	flags.StringVar(&o.follow, "follow", "", "a `benchmark` that exists, to follow in place of a new one")
	flags.StringVar(&o.name, "name", "", "the new benchmark's name (default: the file's, or the model's and a random ending)")
	flags.BoolVar(&o.dryRun, "dry-run", false, "print the ModelBenchmark, and create nothing")
	flags.DurationVar(&o.timeout, "timeout", 0, "how long to wait (default: for ever)")
	addOutputFlag(cmd, &o.format, report.Formats...)
	o.spec = specflags.Add(flags, suites...)
	utilruntime.Must(cmd.RegisterFlagCompletionFunc("follow", completeObjects(connect, benchmarkKind)))
	utilruntime.Must(cmd.RegisterFlagCompletionFunc("neighbour", completeObjects(connect, modelKind)))
	utilruntime.Must(cmd.RegisterFlagCompletionFunc("suites", cobra.FixedCompletions(suites, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func (o *benchOptions) validate(cmd *cobra.Command, args []string) error {
	switch given := o.spec.Given(); {
	case len(args)+min(len(o.file), 1)+min(len(o.follow), 1) != 1:
		return errors.New("give one of a model's name, -f FILE and --follow BENCHMARK")
	case len(args) == 0 && len(given) > 0:
		return fmt.Errorf("%s can only be given with a model's name; a file or a benchmark has its own spec", strings.Join(given, " and "))
	case o.follow != "" && (o.name != "" || o.dryRun):
		return errors.New("--name and --dry-run are for a new benchmark, not for --follow")
	case o.dryRun && cmd.Flags().Changed("output"):
		return errors.New("--output is the report's format, and --dry-run makes no report")
	case len(args) > 0 && o.format == report.FormatVLLMJSON && !o.spec.Runs(specflags.Serving):
		return errors.New("--output vllm-json needs serving in --suites")
	}
	return errors.Join(checkTimeout(o.timeout), o.spec.Validate())
}

func (o *benchOptions) run(cmd *cobra.Command, args []string) error {
	if err := o.validate(cmd, args); err != nil {
		return err
	}
	if o.follow != "" {
		return o.followExisting(cmd)
	}
	manifest, err := o.manifest(cmd, args)
	if err != nil {
		return err
	}
	if namespace := givenNamespace(cmd); namespace != "" {
		if own := manifest.GetNamespace(); own != "" && own != namespace {
			return fmt.Errorf("%s is for namespace %s, but --namespace is %s", fileName(o.file), own, namespace)
		}
		manifest.SetNamespace(namespace)
	}
	if o.dryRun {
		encoded, err := yaml.Marshal(manifest.Object)
		if err == nil {
			_, err = cmd.OutOrStdout().Write(encoded)
		}
		return err
	}
	c, err := o.connect()
	if err != nil {
		return err
	}
	c.namespace = cmp.Or(manifest.GetNamespace(), c.namespace)
	if err := c.createBenchmark(cmd.Context(), manifest); err != nil {
		return explain(err)
	}
	cmd.PrintErrf("Created ModelBenchmark %s. Ctrl-C leaves it running.\n", manifest.GetName())
	return o.await(cmd, c, manifest)
}

func (o *benchOptions) followExisting(cmd *cobra.Command) error {
	name, err := benchmarkKind.nameIn(o.follow)
	if err != nil {
		return err
	}
	c, err := o.connect()
	if err != nil {
		return err
	}
	var existing v1alpha1.ModelBenchmark
	switch err := c.Get(cmd.Context(), client.ObjectKey{Namespace: c.namespace, Name: name}, &existing); {
	case apierrors.IsNotFound(err):
		return benchmarkKind.missing(c.namespace, name)
	case err != nil:
		return explain(err)
	}
	return o.await(cmd, c, &existing)
}

// manifest returns the ModelBenchmark to create. It is unstructured, so that the API server sees a file's
// misspelt fields and refuses them.
func (o *benchOptions) manifest(cmd *cobra.Command, args []string) (manifest *unstructured.Unstructured, err error) {
	if o.file != "" {
		manifest, err = parseFile(o.file, cmd.InOrStdin(), parseBenchmark)
	} else {
		manifest, err = o.manifestFromFlags(args[0])
	}
	switch {
	case err != nil:
		return nil, err
	case o.name != "":
		manifest.SetGenerateName("")
		manifest.SetName(o.name)
	case manifest.GetName()+manifest.GetGenerateName() == "" && modelOf(manifest) != "":
		manifest.SetGenerateName(modelOf(manifest) + "-")
	}
	return manifest, nil
}

func (o *benchOptions) manifestFromFlags(model string) (_ *unstructured.Unstructured, err error) {
	benchmark := &v1alpha1.ModelBenchmark{Spec: *o.spec.Spec()}
	benchmark.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(benchmarkKind.name))
	if benchmark.Spec.ModelRef.Name, err = modelKind.nameIn(model); err != nil {
		return nil, err
	}
	if swap := benchmark.Spec.Swap; swap != nil {
		if swap.NeighbourRef.Name, err = modelKind.nameIn(swap.NeighbourRef.Name); err != nil {
			return nil, fmt.Errorf("--neighbour: %w; the neighbour must be in the model's namespace", err)
		}
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(benchmark)
	return &unstructured.Unstructured{Object: fields}, err
}

func modelOf(manifest *unstructured.Unstructured) string {
	name, _, _ := unstructured.NestedString(manifest.Object, "spec", "modelRef", "name") // The API server reports a name of the wrong type.
	return name
}

// createBenchmark creates the benchmark if its models exist. A benchmark of a misspelt model would wait for
// ever.
func (c *cluster) createBenchmark(ctx context.Context, manifest *unstructured.Unstructured) error {
	neighbour, _, _ := unstructured.NestedString(manifest.Object, "spec", "swap", "neighbourRef", "name")
	for _, model := range []string{modelOf(manifest), neighbour} {
		if model != "" && apierrors.IsNotFound(c.Get(ctx, client.ObjectKey{Namespace: c.namespace, Name: model}, new(v1alpha1.ModelDeployment))) {
			return modelKind.missing(c.namespace, model)
		}
	}
	manifest.SetNamespace(c.namespace)
	err := c.Create(ctx, manifest, fieldManager, client.FieldValidation(metav1.FieldValidationStrict))
	if name := manifest.GetName(); apierrors.IsAlreadyExists(err) && name != "" {
		return fmt.Errorf("ModelBenchmark %[1]s exists, and a benchmark runs once; see it with --follow %[1]s, or run another with --name", name)
	}
	return err
}
