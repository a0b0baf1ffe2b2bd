package cli

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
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

// forms says what the types that are written as text look like.
var forms = map[reflect.Type]string{
	reflect.TypeFor[v1alpha1.Decimal]():  `a number in quotes, such as "139.014"`,
	reflect.TypeFor[metav1.Time]():       `a time such as "2026-03-01T12:00:00Z"`,
	reflect.TypeFor[metav1.Duration]():   `a length of time with its unit, such as "250ms"`,
	reflect.TypeFor[resource.Quantity](): `a size such as "5272Mi"`,
	reflect.TypeFor[int32]():             "a whole number, without quotes",
	reflect.TypeFor[int64]():             "a whole number, without quotes",
	reflect.TypeFor[string]():            "text; put it in quotes",
}

func checkValue(t reflect.Type, value any, path string) error {
	target := reflect.New(t).Interface()
	encoded, _ := json.Marshal(value) // It was JSON before.
	err := json.Unmarshal(units.DefuseNumbers(encoded), target)
	if number, isDecimal := target.(*v1alpha1.Decimal); err == nil && (!isDecimal || decimal.MatchString(string(*number))) {
		return nil
	}
	quote := fmt.Sprint(value)
	if text, isText := value.(string); isText {
		quote = strconv.Quote(text)
	}
	if form, known := forms[t]; known {
		return fmt.Errorf("%s is %s, but must be %s", path, units.Clip(quote, maxQuoteBytes), form)
	}
	return fmt.Errorf("%s: %w", path, err)
}

// recode decodes a generic value into target. On the way a count written as 4.0 becomes 4.
func recode(value, target any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, target)
}
