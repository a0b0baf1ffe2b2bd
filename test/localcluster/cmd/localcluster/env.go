package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"catnap.dev/catnap/test/localcluster"
)

// environment is what a shell needs to use a cluster.
type environment struct {
	kubeconfig, gateway string
	// pathPrefix goes in front of the user's PATH.
	pathPrefix string
}

func environmentOf(root string, cluster *localcluster.Cluster) environment {
	return environment{
		kubeconfig: cluster.Kubeconfig,
		gateway:    cluster.GatewayURL,
		pathPrefix: filepath.Join(root, "bin") + ":" + filepath.Dir(cluster.Kubectl),
	}
}

func (e environment) variables() []string {
	return []string{
		"KUBECONFIG=" + e.kubeconfig,
		"PATH=" + e.pathPrefix + ":" + os.Getenv("PATH"),
		"CATNAP_GATEWAY=" + e.gateway,
	}
}

func (e environment) script() string {
	return fmt.Sprintf("export KUBECONFIG=%s\nexport PATH=%s:\"$PATH\"\nexport CATNAP_GATEWAY=%s\n",
		shellQuote(e.kubeconfig), shellQuote(e.pathPrefix), shellQuote(e.gateway))
}

func shellQuote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
