package main

import (
	"github.com/spf13/cobra"

	"catnap.dev/catnap/internal/bench/standalone"
)

func benchCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "bench --url URL",
		Short: "Benchmark an OpenAI-compatible server, without a cluster",
		Long: `Benchmark an OpenAI-compatible server, without a cluster.

The API key comes from $OPENAI_API_KEY. Ctrl-C prints what has finished.`,
		Example: `  catnap bench --url http://localhost:8000/v1 --rates 1,4,inf
  catnap bench --url http://localhost:8000/v1 --suites phases -o markdown`,
		Args: cobra.NoArgs,
	}
	options := standalone.NewOptions(command.Flags())
	command.RunE = func(command *cobra.Command, _ []string) error {
		return standalone.Run(command.Context(), options, command.OutOrStdout(), command.ErrOrStderr())
	}
	return command
}
