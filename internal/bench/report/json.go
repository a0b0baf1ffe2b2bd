package report

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"catnap.dev/catnap/api/v1alpha1"
)

func nameOf(r *v1alpha1.BenchmarkReport) string {
	return cmp.Or(r.Name, r.Report.Benchmark, "unnamed")
}

// portable drops what ties a report to one cluster and namespace, so that kubectl apply takes it anywhere.
func portable(r *v1alpha1.BenchmarkReport) *v1alpha1.BenchmarkReport {
	annotations := maps.Clone(r.Annotations)
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	return &v1alpha1.BenchmarkReport{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "BenchmarkReport"},
		ObjectMeta: metav1.ObjectMeta{Name: nameOf(r), Labels: r.Labels, Annotations: annotations},
		Report:     r.Report,
	}
}

// asObject returns one report as itself, and several as a list.
func asObject(reports []*v1alpha1.BenchmarkReport) any {
	if len(reports) == 1 {
		return portable(reports[0])
	}
	list := metav1.List{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}}
	for _, r := range reports {
		list.Items = append(list.Items, runtime.RawExtension{Object: portable(r)})
	}
	return list
}
