package cli

import (
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
)

// kind is one of Catnap's kinds, and the words for it that may come before /NAME.
type kind struct {
	name    string
	aliases []string
	newList func() client.ObjectList
}

var (
	modelKind     = kind{"ModelDeployment", []string{"mdep", "model"}, func() client.ObjectList { return new(v1alpha1.ModelDeploymentList) }}
	poolKind      = kind{"GPUPool", []string{"pool"}, func() client.ObjectList { return new(v1alpha1.GPUPoolList) }}
	benchmarkKind = kind{"ModelBenchmark", []string{"mbench"}, func() client.ObjectList { return new(v1alpha1.ModelBenchmarkList) }}
	reportKind    = kind{"BenchmarkReport", []string{"breport"}, func() client.ObjectList { return new(v1alpha1.BenchmarkReportList) }}
)

func (k kind) isCalled(word string) bool {
	word = strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(word), "."+v1alpha1.GroupVersion.Group), "s")
	return word == strings.ToLower(k.name) || slices.Contains(k.aliases, word)
}

// nameIn takes NAME, or KIND/NAME as kubectl get -o name prints it.
func (k kind) nameIn(arg string) (string, error) {
	word, name, qualified := strings.Cut(arg, "/")
	if !qualified {
		name = arg
	}
	if name == "" || strings.Contains(name, "/") || qualified && !k.isCalled(word) {
		return "", fmt.Errorf("%q is not the name of a %s", arg, k.name)
	}
	return name, nil
}

func (k kind) missing(namespace, name string) error {
	return fmt.Errorf("namespace %s has no %s named %q", namespace, k.name, name)
}
