// Command catnap runs Catnap's operator, its gateway or a benchmark.
package main

import (
	"flag"
	"log/slog"
	"net"
	"os"
	"strconv"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/metrics"
	"catnap.dev/catnap/internal/version"
)

// shared holds the flags that several subcommands have.
type shared struct {
	namespace   string
	bindAddress string
	// watched is empty for all namespaces.
	watched namespaces
	metrics metrics.Access
}

func (s *shared) address(port int) string {
	return net.JoinHostPort(s.bindAddress, strconv.Itoa(port))
}

// addServerFlags is for the subcommands that run in a pod.
func (s *shared) addServerFlags(command *cobra.Command) {
	verbosity := command.Flags().IntP("verbosity", "v", 0, "how much to log")
	command.Flags().StringVar(&s.bindAddress, "bind-address", os.Getenv("CATNAP_BIND_ADDRESS"), "address to listen on; default: $CATNAP_BIND_ADDRESS, or all")
	command.PreRun = func(*cobra.Command, []string) {
		log := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.Level(-*verbosity)}))
		ctrl.SetLogger(log)
		klog.SetLogger(log)
	}
}

// addClusterFlags is for those that watch a cluster.
func (s *shared) addClusterFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.AddGoFlag(flag.Lookup("kubeconfig"))
	flags.StringVar(&s.namespace, "namespace", "catnap-system", "the namespace that the operator and the gateways run in")
	flags.Var(&s.watched, "watch-namespaces", "the only namespaces to look for models in, separated by commas; default: all")
	flags.StringVar(&s.metrics.TokenFile, "metrics-token-file", "", "a file with the bearer token that a scraper must send")
	flags.BoolVar(&s.metrics.Anonymous, "metrics-allow-anonymous", false, "serve metrics to anyone, with every namespace's model names")
}

func main() {
	if rootCommand().ExecuteContext(ctrl.SetupSignalHandler()) != nil {
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{Use: "catnap", Short: "Put idle vLLM pods to sleep, and wake them on a request", Version: version.Version, SilenceUsage: true}
	root.CompletionOptions.DisableDefaultCmd = true
	var flags shared
	bench := benchCommand()
	bench.AddCommand(benchJobCommand(&flags))
	root.AddCommand(operatorCommand(&flags), gatewayCommand(&flags), bench, installSupervisorCommand())
	return root
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(v1alpha1.AddToScheme(scheme))
	return scheme
}
