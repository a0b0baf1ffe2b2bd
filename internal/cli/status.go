package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/report"
	"catnap.dev/catnap/internal/cli/overview"
)

type statusOptions struct {
	filter
	connect connector
	format  string
	watch   bool
}

// fleet is the models and pools that status shows.
type fleet struct {
	models []*v1alpha1.ModelDeployment
	pools  []*v1alpha1.GPUPool
}

func (f fleet) isEmpty() bool { return len(f.models)+len(f.pools) == 0 }

// scope is what the user asked status to show. A kind that was not asked for has a nil selection.
type scope struct {
	models, pools *selection
	layout        overview.Layout
	// nothing is the message to print when no object matches.
	nothing string
}

func statusCommand(connect connector) *cobra.Command {
	o := statusOptions{connect: connect}
	cmd := &cobra.Command{
		Use:   "status [NAME...]",
		Short: "Show models and pools, with their GPU memory",
		Long: `Show models and pools, with their GPU memory.

With no name, each model has a row. A NAME, which may be model/NAME or pool/NAME, is shown in full.
In a bar, # is in use and ~ is freed by a sleep. A figure that was not measured is -.`,
		Example: `  kubectl catnap status
  kubectl catnap status qwen
  kubectl catnap status pool/shared --watch
  kubectl catnap status -A -l team=search`,
		ValidArgsFunction: completeObjects(connect, modelKind, poolKind),
		RunE:              o.run,
	}
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "keep showing changes, until Ctrl-C")
	o.addFlags(cmd)
	addOutputFlag(cmd, &o.format, report.FormatTable, report.FormatJSON, "yaml")
	return cmd
}

func (o *statusOptions) run(cmd *cobra.Command, args []string) error {
	if len(args) > 0 && (o.allNamespaces || o.selector != "") {
		return errors.New("a name cannot be given with --all-namespaces or --selector")
	}
	c, err := o.connect()
	if err != nil {
		return err
	}
	asked, err := o.scope(c.namespace, args)
	if err != nil {
		return err
	}
	found, err := asked.fetch(cmd.Context(), c)
	if err != nil {
		return explain(err)
	}
	missing := found.missing(c.namespace, args)
	switch {
	case missing != nil && (o.watch || found.isEmpty()):
		return missing
	case o.watch:
		return o.watchFleet(cmd, c, asked)
	case o.format != report.FormatTable:
		return cmp.Or(found.encode(cmd.OutOrStdout(), o.format), missing)
	case found.isEmpty():
		return printLines(cmd.ErrOrStderr(), asked.nothing)
	}
	return cmp.Or(printLines(cmd.OutOrStdout(), asked.layout.Lines(found.models, found.pools)...), missing)
}

func (o *statusOptions) scope(namespace string, args []string) (scope, error) {
	all, where, err := o.selection(modelKind, namespace)
	pick := func(k kind) *selection {
		s := &selection{kind: k, namespace: all.namespace, labels: all.labels}
		for _, arg := range args {
			if name, err := k.nameIn(arg); err == nil {
				s.names = append(s.names, name)
			}
		}
		if len(args) > 0 && len(s.names) == 0 {
			return nil
		}
		return s
	}
	return scope{
		models: pick(modelKind), pools: pick(poolKind),
		layout:  overview.Layout{Namespaces: o.allNamespaces, Detailed: len(args) > 0},
		nothing: "No models or pools found in " + where + ".",
	}, err
}

func (s scope) fetch(ctx context.Context, c *cluster) (fleet, error) {
	var models snapshot[*v1alpha1.ModelDeployment]
	var pools snapshot[*v1alpha1.GPUPool]
	if s.models != nil {
		models = fetch[*v1alpha1.ModelDeployment](ctx, c, *s.models)
	}
	if s.pools != nil && models.err == nil {
		pools = fetch[*v1alpha1.GPUPool](ctx, c, *s.pools)
	}
	return fleet{models.objects, pools.objects}, cmp.Or(models.err, pools.err)
}

// missing returns an error for each argument that matches no object.
func (f fleet) missing(namespace string, args []string) error {
	var problems []error
	for _, arg := range args {
		if !includes(f.models, modelKind, arg) && !includes(f.pools, poolKind, arg) {
			problems = append(problems, fmt.Errorf("namespace %s has no model or pool named %q", namespace, arg))
		}
	}
	return errors.Join(problems...)
}

func includes[T client.Object](objects []T, k kind, arg string) bool {
	name, err := k.nameIn(arg)
	return err == nil && slices.ContainsFunc(objects, func(o T) bool { return o.GetName() == name })
}

// encode writes one List, as kubectl get does.
func (f fleet) encode(out io.Writer, format string) error {
	list := metav1.List{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"},
		Items:    append(appendItems([]runtime.RawExtension{}, f.models, modelKind), appendItems(nil, f.pools, poolKind)...),
	}
	if format == report.FormatJSON {
		return report.WriteJSON(out, list, "  ")
	}
	var encoded bytes.Buffer
	if err := report.WriteJSON(&encoded, list, ""); err != nil {
		return err
	}
	text, err := yaml.JSONToYAML(encoded.Bytes())
	if err == nil {
		_, err = fmt.Fprintf(out, "---\n%s", text)
	}
	return err
}

func appendItems[T client.Object](items []runtime.RawExtension, objects []T, k kind) []runtime.RawExtension {
	for _, object := range objects {
		item := object.DeepCopyObject().(T)
		item.GetObjectKind().SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(k.name))
		item.SetManagedFields(nil)
		items = append(items, runtime.RawExtension{Object: item})
	}
	return items
}
