package compat

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

type (
	// A shape has each field by its path, such as ModelDeployment/v1alpha1.spec.args[].
	shape map[string]constraints
	// constraints are the keywords of a JSON schema, as encoding/json decodes them.
	constraints map[string]any
)

const celRules = "x-kubernetes-validations"

func (s shape) addCRD(crd map[string]any) {
	spec := crd["spec"].(map[string]any)
	names := spec["names"].(map[string]any)
	kind := names["kind"].(string)
	s[kind] = constraints{"group": spec["group"], "scope": spec["scope"], "plural": names["plural"], "shortNames": names["shortNames"]}
	for _, version := range spec["versions"].([]any) {
		version := version.(map[string]any)
		if version["served"] != true {
			continue
		}
		path := fmt.Sprint(kind, "/", version["name"])
		s.addSchema(path, version["schema"].(map[string]any)["openAPIV3Schema"].(map[string]any))
		subresources, _ := version["subresources"].(map[string]any)
		for name, subresource := range subresources {
			s[path+"/"+name] = subresource.(map[string]any)
		}
	}
}

func (s shape) addSchema(path string, schema map[string]any) {
	s[path] = constraints{}
	for keyword, value := range schema {
		switch keyword {
		case "description":
		case "properties", "definitions":
			for name, property := range value.(map[string]any) {
				s.addSchema(path+"."+name, property.(map[string]any))
			}
		case "items", "additionalProperties":
			if element, isSchema := value.(map[string]any); isSchema {
				s.addSchema(path+"[]", element)
			}
		case celRules:
			var rules []any
			for _, rule := range value.([]any) {
				rules = append(rules, rule.(map[string]any)["rule"])
			}
			s[path][keyword] = rules
		default:
			s[path][keyword] = value
		}
	}
}

// addMessage adds a Go type as encoding/json sees it.
func (s shape) addMessage(path string, t reflect.Type) {
	switch {
	case t.Kind() == reflect.Pointer:
		s.addMessage(path, t.Elem())
	case encodesItself(t):
		s[path] = constraints{"type": t.String()}
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Map:
		s[path] = constraints{"type": t.Kind().String()}
		s.addMessage(path+"[]", t.Elem())
	case t.Kind() == reflect.Struct:
		s[path] = constraints{"type": "object"}
		for _, field := range reflect.VisibleFields(t) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if field.IsExported() && name != "-" && (name != "" || !field.Anonymous) {
				s.addMessage(path+"."+cmp.Or(name, field.Name), field.Type)
			}
		}
	default:
		s[path] = constraints{"type": t.Kind().String()}
		var values []any
		for _, value := range enumerated {
			if reflect.TypeOf(value) == t {
				values = append(values, fmt.Sprint(value))
				s[path]["enum"] = values
			}
		}
	}
}

func encodesItself(t reflect.Type) bool {
	t = reflect.PointerTo(t)
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

func (s shape) String() string {
	var text strings.Builder
	for _, path := range slices.Sorted(maps.Keys(s)) {
		fmt.Fprintln(&text, path, compact(s[path]))
	}
	return text.String()
}

func parseShape(text string) (shape, error) {
	s := shape{}
	for line := range strings.Lines(text) {
		path, encoded, _ := strings.Cut(line, " ")
		var c constraints
		if err := json.Unmarshal([]byte(encoded), &c); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		s[path] = c
	}
	return s, nil
}

func compact(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err) // It came from JSON.
	}
	return strings.TrimSpace(text.String())
}
