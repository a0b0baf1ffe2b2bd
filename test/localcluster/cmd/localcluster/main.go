// Command localcluster starts and stops a local Kubernetes cluster that runs Catnap.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"catnap.dev/catnap/test/localcluster"
)

// exitStatus ends the program with that status and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// interruption is the cause of a context that a signal ended.
type interruption struct{ signal syscall.Signal }

func (i interruption) Error() string { return "stopped by a signal: " + i.signal.String() }

func main() {
	os.Exit(execute())
}

func execute() int {
	err := newCommand().ExecuteContext(interruptibleContext())
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	fmt.Fprintln(os.Stderr, "localcluster:", err)
	if cause, ok := errors.AsType[interruption](err); ok {
		return 128 + int(cause.signal)
	}
	return 1
}

func interruptibleContext() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	go func() { cancel(interruption{(<-signals).(syscall.Signal)}) }()
	return ctx
}

func newCommand() *cobra.Command {
	var options localcluster.Options
	root := &cobra.Command{
		Use:               "localcluster",
		Short:             "Run Catnap on a real control plane and a simulated node",
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		PersistentPreRunE: func(*cobra.Command, []string) (err error) {
			options.Root, err = findRoot(options.Root)
			return err
		},
	}
	flags := root.PersistentFlags()
	flags.StringVar(&options.Root, "root", "", "the checkout (default: the one around this program, else the working directory's)")
	flags.StringVar(&options.Kustomization, "kustomization", "", "the folder to apply, relative to the checkout (default config/default)")
	flags.IntVar(&options.GPUs, "gpus", 0, "the number of simulated GPUs (default 32)")

	runCommand := &cobra.Command{
		Use:   "run -- COMMAND [ARGUMENT...]",
		Short: "Run a command against a private cluster, then remove the cluster",
		Args:  cobra.MinimumNArgs(1),
		RunE:  func(cmd *cobra.Command, args []string) error { return run(cmd.Context(), options, args) },
	}
	runCommand.Flags().SetInterspersed(false)
	root.AddCommand(runCommand, &cobra.Command{
		Use:   "up",
		Short: "Start the checkout's cluster in the background, and write .local/env",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return up(cmd.Context(), options) },
	}, &cobra.Command{
		Use:   "down",
		Short: "Stop the checkout's cluster",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return down(cmd.Context(), stateOf(options.Root)) },
	}, &cobra.Command{
		Use:    "serve",
		Short:  "Own the cluster that up starts",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(cmd *cobra.Command, _ []string) error { return serve(cmd.Context(), options) },
	})
	return root
}

func findRoot(flag string) (string, error) {
	if flag != "" {
		return filepath.Abs(flag)
	}
	if program, err := os.Executable(); err == nil {
		if root, err := localcluster.FindRoot(filepath.Dir(program)); err == nil {
			return root, nil
		}
	}
	return localcluster.FindRoot(".")
}
