//go:build chart

package chart

import (
	"fmt"
	"maps"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"catnap.dev/catnap/internal/proxy"
)

// essence leaves out Helm's bookkeeping, and the defaults that only the chart spells out.
func essence(all objects, key string) any {
	switch object := all[key]; object.GetKind() {
	case "Deployment":
		spec := typed[appsv1.Deployment](all, key).Spec
		container := &spec.Template.Spec.Containers[0]
		container.Args = slices.DeleteFunc(container.Args, isDefaultLimit)
		if container.ImagePullPolicy == corev1.PullIfNotPresent {
			container.ImagePullPolicy = ""
		}
		return spec
	case "Service":
		spec := typed[corev1.Service](all, key).Spec
		if spec.Type == corev1.ServiceTypeClusterIP {
			spec.Type = ""
		}
		return spec
	default:
		unstructured.RemoveNestedField(object.Object, "metadata")
		return object.Object
	}
}

func isDefaultLimit(arg string) (is bool) {
	flags, limits := pflag.NewFlagSet("", pflag.PanicOnError), proxy.DefaultLimits()
	limits.AddFlags(flags)
	flags.VisitAll(func(f *pflag.Flag) { is = is || arg == fmt.Sprintf("--%s=%s", f.Name, f.DefValue) })
	return is
}

func expectSameAsChart(kustomization, namespace string, values ...string) {
	GinkgoHelper()
	kustomized, charted := parse(must(kubectl("kustomize", kustomization))), parse(must(template(namespace, values...)))
	// Helm makes its namespace by itself.
	Expect(slices.Collect(maps.Keys(kustomized))).To(ConsistOf(append(slices.Collect(maps.Keys(charted)), "Namespace//"+namespace)))
	for key := range charted {
		Expect(essence(kustomized, key)).To(BeComparableTo(essence(charted, key)), key)
	}
}

var _ = Describe("Kustomize makes what the chart does", func() {
	It("by default", func() { expectSameAsChart("config/default", "catnap-system") })

	It("with the install page's overlay", func() {
		expectSameAsChart(overlay(), "inference", "--set", "image.repository=registry.example.com/team/catnap,image.tag=0.1.0")
	})
})
