package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
)

const howToSave = "save one with kubectl catnap report NAME -o json"

// parseReports takes reports by themselves, in an array or in a List. It returns one at least.
func parseReports(data []byte) ([]*v1alpha1.BenchmarkReport, error) {
	objects, err := decodeStrictly(data)
	if err != nil {
		return nil, err
	}
	var reports []*v1alpha1.BenchmarkReport
	for _, object := range objects {
		r, err := parseReport(object)
		if err != nil {
			return nil, err
		}
		reports = append(reports, r)
	}
	if len(reports) == 0 {
		return nil, errors.New("it holds no report; " + howToSave)
	}
	return reports, nil
}

// parseReport ignores fields that it does not know, which a later release may have written.
func parseReport(object json.RawMessage) (*v1alpha1.BenchmarkReport, error) {
	var kind metav1.TypeMeta
	switch err := json.Unmarshal(object, &kind); {
	case err != nil || kind.Kind == "":
		return nil, errors.New("it holds no BenchmarkReport, nor any other Kubernetes object; " + howToSave)
	case kind.Kind != "BenchmarkReport":
		return nil, fmt.Errorf("it holds a %s, not a BenchmarkReport; %s", kind.Kind, howToSave)
	case kind.APIVersion != v1alpha1.GroupVersion.String():
		return nil, fmt.Errorf("its apiVersion is %q, but this plugin reads %s", kind.APIVersion, v1alpha1.GroupVersion)
	}
	var fields map[string]any
	if err := json.Unmarshal(object, &fields); err != nil {
		return nil, err
	}
	if err := checkFields(reflect.TypeFor[v1alpha1.Report](), fields["report"], "report"); err != nil {
		return nil, err
	}
	var r v1alpha1.BenchmarkReport
	return &r, recode(fields, &r)
}
