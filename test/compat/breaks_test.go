package compat

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"
)

// breaks lists the changes under which something that fitted before may not fit, or be read
// whole, after. A field that is new cannot break anything.
func breaks(before, after shape) (found []string) {
	for path, was := range before {
		is, kept := after[path]
		if !kept {
			found = append(found, path+": removed")
			continue
		}
		keywords := maps.Clone(was)
		maps.Copy(keywords, is)
		for keyword := range keywords {
			for _, change := range harmfulChanges(keyword, was[keyword], is[keyword]) {
				found = append(found, fmt.Sprintf("%s: %s %s", path, keyword, change))
			}
		}
	}
	slices.Sort(found)
	return found
}

// harmfulChanges takes nil for a keyword that is absent. It holds any change of one that it
// does not know to be harmful.
func harmfulChanges(keyword string, was, is any) []string {
	bothSet := was != nil && is != nil
	isMax, isMin := strings.HasPrefix(keyword, "max"), strings.HasPrefix(keyword, "min")
	switch {
	case reflect.DeepEqual(was, is):
		return nil
	case keyword == "required" || keyword == celRules:
		return onlyIn(is, was, "gained ")
	case keyword == "shortNames" || keyword == "enum" && bothSet:
		return onlyIn(was, is, "lost ")
	case is == nil && (isMax || isMin || keyword == "enum" || keyword == "pattern"):
		return nil
	case bothSet && (isMax && is.(float64) > was.(float64) || isMin && is.(float64) < was.(float64)):
		return nil
	}
	return []string{compact(was) + " became " + compact(is)}
}

func onlyIn(list, other any, verb string) (found []string) {
	values, _ := list.([]any)
	others, _ := other.([]any)
	for _, value := range values {
		if !slices.Contains(others, value) {
			found = append(found, verb+compact(value))
		}
	}
	return found
}

func TestBreaksAreToldFromHarmlessChanges(t *testing.T) {
	g := NewWithT(t)
	shapeOf := func(text string) shape {
		var schema map[string]any
		g.Expect(yaml.Unmarshal([]byte("{"+text+"}"), &schema)).To(Succeed())
		s := shape{}
		s.addSchema("x", schema)
		stored, err := parseShape(s.String())
		g.Expect(err).NotTo(HaveOccurred())
		return stored
	}
	for _, c := range []struct{ before, after, want string }{
		{`properties: {a: {}}`, `properties: {b: {}}`, `x.a: removed`},
		{`items: {type: string}`, `items: {type: integer}`, `x[]: type "string" became "integer"`},
		{`additionalProperties: {maxLength: 9}`, `additionalProperties: {maxLength: 8}`, `x[]: maxLength 9 became 8`},
		{``, `maxItems: 8`, `x: maxItems null became 8`},
		{`minimum: 0`, `minimum: 1`, `x: minimum 0 became 1`},
		{`required: [a]`, `required: [a, b]`, `x: required gained "b"`},
		{`enum: [1, 2]`, `enum: [2, 3]`, `x: enum lost 1`},
		{``, `enum: [1]`, `x: enum null became [1]`},
		{`pattern: a`, `pattern: b`, `x: pattern "a" became "b"`},
		{`default: 1`, ``, `x: default 1 became null`},
		{`x-kubernetes-preserve-unknown-fields: true`, ``, `x: x-kubernetes-preserve-unknown-fields true became null`},
		{``, `x-kubernetes-list-type: set`, `x: x-kubernetes-list-type null became "set"`},
		{``, celRules + `: [{rule: self > 0}]`, `x: ` + celRules + ` gained "self > 0"`},

		{`description: a`, `description: b`, ``},
		{``, `properties: {a: {required: [b], maxLength: 1}}`, ``},
		{`maximum: 1, minLength: 2, enum: [1]`, `maximum: 2, minLength: 1, enum: [1, 2]`, ``},
		{`maximum: 1, pattern: a, enum: [1], required: [a], ` + celRules + `: [{rule: a}]`, ``, ``},
		{celRules + `: [{rule: a, message: b}]`, celRules + `: [{rule: a, message: c}]`, ``},
	} {
		g.Expect(strings.Join(breaks(shapeOf(c.before), shapeOf(c.after)), "\n")).To(Equal(c.want), "{%s} to {%s}", c.before, c.after)
	}
}
