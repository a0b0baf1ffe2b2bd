// Package convert turns the manifests of plain vLLM workloads into ModelDeployments, with no I/O.
//
// Whatever it leaves out or changes gets a note. A note holds names, paths and numbers, and never
// the value of a flag or a variable, any of which may be a secret.
package convert

import (
	"cmp"
	"encoding/json"
	"slices"

	"catnap.dev/catnap/api/v1alpha1"
)

// Document is one Kubernetes object.
type Document struct {
	// Source says where the object was read, for errors about one that has no name.
	Source string
	JSON   json.RawMessage
}

// Options apply to the whole input.
type Options struct {
	// Namespace is that of objects which have none. Image replaces that of every engine.
	Namespace, Image string
}

// Result holds the models in the order of their workloads, and the notes in the order of their ranks.
type Result struct {
	Models []*v1alpha1.ModelDeployment
	Notes  []Note
}

// Convert converts every workload that runs vLLM, and says what becomes of the objects around it. A workload
// that cannot be converted gets a Refusal for each cause. The error is for an input that cannot be read at all.
func Convert(documents []Document, options Options) (Result, error) {
	in, err := readInput(documents, options)
	if err != nil {
		return Result{}, err
	}
	var result Result
	for _, o := range in.objects {
		if c := convertWorkload(in, o); c != nil {
			in.conversions, result.Models = append(in.conversions, c), append(result.Models, c.model)
		}
	}
	in.reviewNeighbours()
	isEmpty := len(result.Models) == 0 && !slices.ContainsFunc(in.objects, (*object).isRefused)
	// Within a rank, what stops a model comes before what stops one of its callers.
	isWorkload := func(o *object) bool { return slices.Contains(workloadKinds, o.kind) && o.passedOver == "" }
	others := slices.DeleteFunc(slices.Clone(in.objects), isWorkload)
	for _, o := range append(slices.DeleteFunc(in.objects, func(o *object) bool { return !isWorkload(o) }), others...) {
		switch {
		case isEmpty && o.passedOver != "":
			o.refuse("", "%s", o.passedOver)
		case o.mayRunVLLM:
			o.change("", "not converted: %s", o.passedOver)
		case o.passedOver != "" || len(o.notes) == 0:
			o.detail("", "not converted: %s", cmp.Or(o.passedOver, "keep it as it is"))
		}
		result.Notes = append(result.Notes, o.notes...)
	}
	slices.SortStableFunc(result.Notes, func(a, b Note) int { return cmp.Compare(a.Rank, b.Rank) })
	return result, nil
}
