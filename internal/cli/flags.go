package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"catnap.dev/catnap/internal/bench/report"
)

// formatFlag is a flag that takes one of some formats.
type formatFlag struct {
	chosen  *string
	formats []string
}

func (f formatFlag) String() string { return *f.chosen }
func (formatFlag) Type() string     { return "string" }

func (f formatFlag) Set(format string) error {
	*f.chosen = format
	return report.CheckFormat(format, f.formats)
}

// addOutputFlag adds --output. The first format is the default.
func addOutputFlag(cmd *cobra.Command, format *string, formats ...string) {
	*format = formats[0]
	cmd.Flags().VarP(formatFlag{format, formats}, "output", "o", "one of "+strings.Join(formats, ", "))
	utilruntime.Must(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)))
}

// filter holds the flags that choose which objects a command shows.
type filter struct {
	selector      string
	allNamespaces bool
}

func (f *filter) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "show every namespace")
	addSelectorFlag(cmd, &f.selector)
}

// selection returns what the flags choose of a kind, and the words for where that is looked for.
func (f filter) selection(k kind, namespace string) (_ selection, where string, _ error) {
	labels, err := parseSelector(f.selector)
	if f.allNamespaces {
		return selection{kind: k, labels: labels}, "any namespace", err
	}
	return selection{kind: k, namespace: namespace, labels: labels}, "namespace " + namespace, err
}

func addSelectorFlag(cmd *cobra.Command, selector *string) {
	cmd.Flags().StringVarP(selector, "selector", "l", "", "a label query, such as team=search")
}

// givenNamespace returns --namespace, or "" if the flag is not set. It ignores the kubeconfig.
func givenNamespace(cmd *cobra.Command) string {
	if flag := cmd.Flag("namespace"); flag != nil {
		return flag.Value.String()
	}
	return ""
}

func parseSelector(selector string) (labels.Selector, error) {
	parsed, err := labels.Parse(selector)
	if err != nil {
		return nil, fmt.Errorf("--selector: %w", err)
	}
	return parsed, nil
}

func checkTimeout(timeout time.Duration) error {
	if timeout < 0 {
		return errors.New("--timeout must not be negative; 0 waits for ever")
	}
	return nil
}
