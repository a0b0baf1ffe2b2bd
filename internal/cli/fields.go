package cli

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/units"
)

const maxQuoteBytes = 60

var decimal = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?$`)

// checkFields does for a file what the API server does for an object. Decoding alone would read a
// missing figure as 0, and would not say which time or size is malformed.
func checkFields(t reflect.Type, value any, path string) error {
	if value == nil {
		return fmt.Errorf("%s is missing; is the file cut short?", path)
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	object, isObject := value.(map[string]any)
	items, isArray := value.([]any)
	switch {
	case isObject && t.Kind() == reflect.Struct && t.PkgPath() == reflect.TypeFor[v1alpha1.Report]().PkgPath():
		for field := range t.Fields() {
			name, omission, _ := strings.Cut(field.Tag.Get("json"), ",")
			// Go writes an empty list and a zero time as null.
			if member, present := object[name]; member == nil && (omission != "" || present && takesNull(field.Type)) {
				continue
			}
			if err := checkFields(field.Type, object[name], path+"."+name); err != nil {
				return err
			}
		}
		return nil
	case isArray && t.Kind() == reflect.Slice:
		for i, item := range items {
			if err := checkFields(t.Elem(), item, fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return err
			}
		}
		return nil
	}
	return checkValue(t, value, path)
}

func takesNull(t reflect.Type) bool {
	return t.Kind() == reflect.Slice || t == reflect.TypeFor[metav1.Time]()
}

func checkValue(t reflect.Type, value any, path string) error {
	if text, isText := value.(string); t == reflect.TypeFor[v1alpha1.Decimal]() && (!isText || !decimal.MatchString(text)) {
		return fmt.Errorf(`%s is %s, but must be a number in quotes, such as "139.014"`, path, units.Clip(fmt.Sprint(value), maxQuoteBytes))
	}
	encoded, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(encoded, reflect.New(t).Interface())
	}
	if err != nil {
		return fmt.Errorf("%s is %s: %w", path, units.Clip(string(encoded), maxQuoteBytes), err)
	}
	return nil
}
