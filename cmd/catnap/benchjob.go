package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	ctrl "sigs.k8s.io/controller-runtime"

	"catnap.dev/catnap/internal/apikey"
	"catnap.dev/catnap/internal/bench/job"
)

func benchJobCommand(shared *shared) *cobra.Command {
	var config job.Config
	var spec string
	command := &cobra.Command{
		Use:    "job",
		Short:  "Run a ModelBenchmark for the operator",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := json.Unmarshal([]byte(spec), &config.Plan.Spec); err != nil {
				return fmt.Errorf("--spec: %w", err)
			}
			config.APIKey, config.BindAddress = apikey.Trim(os.Getenv(job.KeyVariable)), shared.bindAddress
			config.NeighbourAPIKey = apikey.Trim(os.Getenv(job.NeighbourKeyVariable))
			return job.Run(command.Context(), config, ctrl.Log.WithName("runner"))
		},
	}
	flags := command.Flags()
	flags.StringVar(&spec, "spec", "", "the ModelBenchmark's spec, as JSON")
	flags.Int32Var(&config.Plan.Seed, "seed", 0, "the seed")
	flags.StringVar(&config.Plan.DatasetPath, "dataset-path", "", "where the dataset is mounted")
	flags.StringVar(&config.Plan.DatasetName, "dataset-name", "", "what errors call the dataset")
	flags.BoolVar(&config.NeighbourWasAwake, "neighbour-was-awake", false, "leave the swap suite's neighbour awake, though a copy's start has evicted it")
	flags.StringVar(&config.SettingsPath, "settings", "", "file with the operator's public keys")
	flags.StringVar(&config.PodUID, "pod-uid", "", "this pod's UID, which the operator's tokens must name")
	shared.addServerFlags(command)
	return command
}
