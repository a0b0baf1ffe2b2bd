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
	"catnap.dev/catnap/internal/version"
)

// shared holds the flags that several subcommands have.
type shared struct {
	namespace   string
	bindAddress string
	// watched is empty for all namespaces.
	watched namespaces
}

func (s *shared) address(port int) string {
	return net.JoinHostPort(s.bindAddress, strconv.Itoa(port))
}

func main() {
	var flags shared
	var verbosity int
	root := &cobra.Command{
		Use: "catnap", Short: "Put idle vLLM pods to sleep, and wake them on a request", Version: version.Version, SilenceUsage: true,
		PersistentPreRun: func(*cobra.Command, []string) {
			log := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.Level(-verbosity)}))
			ctrl.SetLogger(log)
			klog.SetLogger(log)
		},
	}
	root.CompletionOptions.DisableDefaultCmd = true
	persistent := root.PersistentFlags()
	persistent.AddGoFlag(flag.Lookup("kubeconfig"))
	persistent.IntVarP(&verbosity, "verbosity", "v", 0, "how much to log")
	persistent.StringVar(&flags.namespace, "namespace", "catnap-system", "the namespace that the operator and the gateways run in")
	persistent.StringVar(&flags.bindAddress, "bind-address", os.Getenv("CATNAP_BIND_ADDRESS"), "address to listen on; default: $CATNAP_BIND_ADDRESS, or all")
	bench := benchCommand()
	bench.AddCommand(benchJobCommand(&flags))
	root.AddCommand(operatorCommand(&flags), gatewayCommand(&flags), bench, installSupervisorCommand())
	if root.ExecuteContext(ctrl.SetupSignalHandler()) != nil {
		os.Exit(1)
	}
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(v1alpha1.AddToScheme(scheme))
	return scheme
}
