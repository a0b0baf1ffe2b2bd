// Command kubectl-catnap is Catnap's kubectl plugin.
package main

import (
	"os"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	// As in kubectl, a kubeconfig may name an auth provider.
	_ "k8s.io/client-go/plugin/pkg/client/auth"

	"catnap.dev/catnap/internal/cli"
)

func main() {
	os.Exit(cli.Run(os.Args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
