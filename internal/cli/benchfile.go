package cli

import (
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"catnap.dev/catnap/api/v1alpha1"
)

// parseBenchmark takes one ModelBenchmark, which kubectl get may have saved.
func parseBenchmark(data []byte) (*unstructured.Unstructured, error) {
	items, err := decodeStrictly(data)
	if err != nil {
		return nil, err
	}
	switch {
	case len(items) == 0:
		return nil, errors.New("it holds no ModelBenchmark")
	case len(items) > 1:
		return nil, fmt.Errorf("it holds %d objects, not one ModelBenchmark; apply it with kubectl, and use --follow", len(items))
	}
	// The untyped accessors would pass over metadata of the wrong type in silence.
	var header metav1.PartialObjectMetadata
	manifest := new(unstructured.Unstructured)
	switch {
	case manifest.UnmarshalJSON(items[0]) != nil:
		return nil, errors.New("it holds no ModelBenchmark, nor any other Kubernetes object")
	case manifest.GetKind() != benchmarkKind.name:
		return nil, fmt.Errorf("it holds a %s, not a ModelBenchmark", manifest.GetKind())
	case manifest.GetAPIVersion() != v1alpha1.GroupVersion.String():
		return nil, fmt.Errorf("its apiVersion is %q, but this plugin reads %s", manifest.GetAPIVersion(), v1alpha1.GroupVersion)
	}
	if err := json.Unmarshal(items[0], &header); err != nil {
		return nil, fmt.Errorf("its metadata: %w", err)
	}
	if manifest.Object["metadata"] == nil {
		manifest.Object["metadata"] = map[string]any{}
	}
	delete(manifest.Object, "status")
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "ownerReferences", "finalizers"} {
		unstructured.RemoveNestedField(manifest.Object, "metadata", field)
	}
	unstructured.RemoveNestedField(manifest.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	return manifest, nil
}
