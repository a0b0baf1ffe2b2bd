package main

import (
	"os"
	"time"

	"github.com/spf13/cobra"
	ctrl "sigs.k8s.io/controller-runtime"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"catnap.dev/catnap/internal/accesslog"
	"catnap.dev/catnap/internal/gateway"
	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/tracing"
)

func gatewayCommand(flags *shared) *cobra.Command {
	config := gateway.Config{Limits: proxy.DefaultLimits(), Metrics: runtimemetrics.Registry}
	var logsRequests bool
	command := &cobra.Command{
		Use:   "gateway",
		Short: "Route requests to models by name",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := config.Limits.Validate(); err != nil {
				return err
			}
			cluster, err := ctrl.GetConfig()
			if err != nil {
				return err
			}
			config.BindAddress, config.MetricsAccess = flags.bindAddress, flags.metrics
			log := ctrl.Log.WithName("gateway")
			config.Tracer = tracing.FromEnvironment(command.Context(), "catnap-gateway", log)
			defer config.Tracer.Close()
			if logsRequests {
				config.AccessLog = accesslog.New(os.Stdout, log)
				defer config.AccessLog.Flush()
			}
			return gateway.Run(command.Context(), config, gateway.Watch(cluster, newScheme(), flags.namespace, flags.watched, log), log)
		},
	}
	command.Flags().StringVar(&config.PodUID, "pod-uid", "", "this pod's UID, which the operator's tokens must name")
	command.Flags().DurationVar(&config.ShutdownDelay, "shutdown-delay", 5*time.Second, "time after SIGTERM in which new requests are still taken")
	command.Flags().BoolVar(&logsRequests, "access-log", false, "write a line of JSON for each request to standard output")
	config.Limits.AddFlags(command.Flags())
	flags.addServerFlags(command)
	flags.addClusterFlags(command)
	cobra.CheckErr(command.MarkFlagRequired("pod-uid"))
	return command
}
