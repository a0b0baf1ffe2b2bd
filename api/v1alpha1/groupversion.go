// Package v1alpha1 holds the types of the catnap.dev/v1alpha1 API.
//
// +kubebuilder:object:generate=true
// +groupName=catnap.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: "catnap.dev", Version: "v1alpha1"}

// AddToScheme registers this API's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&ModelDeployment{}, &ModelDeploymentList{},
		&GPUPool{}, &GPUPoolList{},
		&ModelBenchmark{}, &ModelBenchmarkList{},
		&BenchmarkReport{}, &BenchmarkReportList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
