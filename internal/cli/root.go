// Package cli holds the kubectl plugin's subcommands.
package cli

import (
	"errors"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"catnap.dev/catnap/internal/bench/report"
	"catnap.dev/catnap/internal/version"
)

// completer is the program that kubectl runs to complete the plugin's arguments. It may be a symlink to the
// plugin.
const completer = "kubectl_complete-catnap"

// Run runs the plugin with a command line that begins with the program's name, and returns its exit code.
func Run(argv []string, streams genericiooptions.IOStreams) int {
	flags := genericclioptions.NewConfigFlags(true)
	toCluster := func() (*cluster, error) { return connect(flags) }
	root := newRoot(toCluster)
	flags.AddFlags(root.PersistentFlags())
	completeKubectlFlags(root, flags, toCluster)
	return execute(root, argv, streams)
}

func newRoot(connect connector) *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-catnap",
		Short:         "Work with Catnap's models, pools and benchmarks",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl catnap"},
		Version:       version.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	// Cobra's own version flag would claim -v, which in kubectl is the log level.
	root.Flags().Bool("version", false, "print the plugin's version")
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(statusCommand(connect), savingsCommand(connect), sleepCommand(connect), wakeCommand(connect), restartCommand(connect),
		benchCommand(connect), reportCommand(connect), convertCommand())
	return root
}

func execute(root *cobra.Command, argv []string, streams genericiooptions.IOStreams) int {
	args := argv[1:]
	if strings.TrimSuffix(filepath.Base(argv[0]), ".exe") == completer {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root.SetArgs(args)
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	err := root.Execute()
	if err == nil {
		return 0
	}
	// Escape the error, since it may quote a file or a status that someone else wrote.
	for line := range strings.SplitSeq(strings.TrimSpace("error: "+err.Error()), "\n") {
		root.PrintErrln(report.Printable(strings.ReplaceAll(line, "\t", "  ")))
	}
	if errors.Is(err, errInterrupted) {
		return exitInterrupted
	}
	return 1
}

func printLines(out io.Writer, lines ...string) error {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(report.Printable(line) + "\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}
