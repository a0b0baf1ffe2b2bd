package convert

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// maxObjects bounds the work of comparing every object with every workload.
	maxObjects = 5000
	// maxDepth bounds the length of a path. No real object is nested half as deep.
	maxDepth = 64
)

type identity struct{ kind, namespace, name string }

// object is one Kubernetes object of the input, with its notes.
type object struct {
	identity
	apiVersion string
	json       json.RawMessage
	fields     any
	// owner is the controller that made the object, or nil.
	owner *metav1.OwnerReference
	notes []Note
	// passedOver says why an object that might have been a model is none.
	passedOver string
	// mayRunVLLM is set if passedOver may be wrong, so that the user must see it.
	mayRunVLLM bool
}

func (o *object) String() string {
	if o.namespace == "" {
		return o.kind + " " + o.name
	}
	return o.kind + " " + o.namespace + "/" + o.name
}

// isIn takes an object with no namespace to be in any, since a chart often sets it on only some objects.
func (o *object) isIn(namespace string) bool {
	return o.namespace == namespace || o.namespace == "" || namespace == ""
}

// input holds the objects of all the user's files, and the models made of them so far.
type input struct {
	Options
	objects     []*object
	byName      map[identity]*object
	conversions []*conversion
}

func readInput(documents []Document, options Options) (*input, error) {
	if len(documents) > maxObjects {
		return nil, fmt.Errorf("the input has %d objects, and the limit is %d", len(documents), maxObjects)
	}
	in := &input{Options: options, byName: map[identity]*object{}}
	for _, document := range documents {
		var head struct {
			APIVersion, Kind string
			Metadata         struct {
				Name, Namespace string
				OwnerReferences []metav1.OwnerReference
			}
		}
		o := &object{json: document.JSON}
		if cmp.Or(json.Unmarshal(o.json, &head), json.Unmarshal(o.json, &o.fields)) != nil || head.Kind == "" {
			return nil, fmt.Errorf("%s is no Kubernetes object, which has a kind and a name in text; for a chart, give the output of helm template", document.Source)
		}
		o.identity, o.apiVersion = identity{head.Kind, cmp.Or(head.Metadata.Namespace, in.Namespace), head.Metadata.Name}, head.APIVersion
		o.owner = metav1.GetControllerOf(&metav1.ObjectMeta{OwnerReferences: head.Metadata.OwnerReferences})
		if o.kind == "Namespace" {
			o.namespace = ""
		}
		if o.kind == "Service" && strings.HasPrefix(o.apiVersion, "serving.knative.dev/") {
			o.kind = knativeService
		}
		if !o.isIn(in.Namespace) {
			return nil, fmt.Errorf("%s is in the namespace %s, but --namespace says %s", document.Source, o.namespace, in.Namespace)
		}
		if earlier := in.byName[o.identity]; earlier != nil && earlier.apiVersion == o.apiVersion && o.name != "" {
			in.objects = slices.DeleteFunc(in.objects, func(other *object) bool { return other == earlier })
			o.change("", "is defined more than once; only the last counts, as with kubectl apply")
		}
		in.objects, in.byName[o.identity] = append(in.objects, o), o
	}
	return in, nil
}

// find returns an object that the workload refers to, or an empty one.
func (c *conversion) find(kind, name string) *object {
	return cmp.Or(c.in.byName[identity{kind, c.namespace, name}], c.in.byName[identity{kind, "", name}], &object{})
}

// lookUp returns the fields of such an object, or nil.
func (c *conversion) lookUp(kind, name string) any { return c.find(kind, name).fields }

// getMap returns a field whose keys may have dots in them, or nil.
func getMap(value any, path string) map[string]any {
	entries, _ := get(value, path).(map[string]any)
	return entries
}

// get returns the field of a JSON value at a dotted path, or nil. Like encoding/json, it ignores letter case.
func get(value any, path string) any {
	for step := range strings.SplitSeq(path, ".") {
		fields, _ := value.(map[string]any)
		if value = fields[step]; value != nil {
			continue
		}
		for name, field := range fields {
			if strings.EqualFold(name, step) {
				value = field
			}
		}
	}
	return value
}

// getText returns the first of the fields that is set, as text.
func getText(value any, paths ...string) string {
	for _, path := range paths {
		if field := get(value, path); field != nil {
			return fmt.Sprint(field)
		}
	}
	return ""
}

// walk yields a JSON value and all that is in it, with their paths.
func walk(path string, value any) iter.Seq2[string, any] {
	return func(yield func(string, any) bool) { visit(path, value, maxDepth, yield) }
}

func visit(path string, value any, depth int, yield func(string, any) bool) bool {
	if !yield(path, value) {
		return false
	}
	more := true
	if fields, isMap := value.(map[string]any); isMap && depth > 0 {
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			more = more && visit(strings.TrimPrefix(fmt.Sprintf("%s.%.256s", path, name), "."), fields[name], depth-1, yield)
		}
	}
	if items, isList := value.([]any); isList && depth > 0 {
		for i, item := range items {
			more = more && visit(fmt.Sprintf("%s[%d]", path, i), item, depth-1, yield)
		}
	}
	return more
}
