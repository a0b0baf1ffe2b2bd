package convert

import (
	"encoding/json"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"catnap.dev/catnap/internal/units"
)

const maxWorkloadBytes = units.MiB

var (
	quantity      = regexp.MustCompile(`^\s*[+-]?[0-9.]{1,32}([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?\s*$`)
	quantityField = regexp.MustCompile(`^spec\.(.*\.)?((resources\.(limits|requests)|overhead)\..*|sizeLimit|divisor)$`)
	// goName matches the name of an embedded Go struct, which the decoder puts in a field's path and no
	// manifest has.
	goName = regexp.MustCompile(`\b[A-Z]\w*\.`)
	// controllerField matches the fields that say how a workload's controller selects, counts and replaces pods.
	controllerField = regexp.MustCompile(`^spec\.(selector|\w*[sS]trategy|\w+(Seconds|Limit|Policy)|paused|serviceName|ordinals|` +
		`parallelism|completions|completionMode|manualSelector|suspend|ttlSecondsAfterFinished|triggers|test|analysis|workloadRef|traffic|networkConfig|` +
		`leaderWorkerTemplate\.\w+Policy|template\.spec\.(containerConcurrency|\w*[tT]imeoutSeconds))$`)
)

// manifest is an object of any kind.
type manifest[Spec any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
	Status            any  `json:"status"`
}

// decode decodes the workload as the API server would, and notes the fields that target lacks. It reports
// whether that worked.
func (c *conversion) decode(target any) bool {
	if len(c.json) > maxWorkloadBytes {
		c.refuse("spec", "is larger than the limit of %d MiB", maxWorkloadBytes/units.MiB)
		return false
	}
	// The decoder would give no path for a malformed quantity, and would work for minutes on a huge exponent.
	for path, value := range walk("", c.fields) {
		if text, isText := value.(string); isText && quantityField.MatchString(path) && !quantity.MatchString(text) {
			c.refuse(path, "must be a quantity, such as 2, 500m or 16Gi")
		}
	}
	if c.isRefused() {
		return false
	}
	// The decoder stops listing fields at this many.
	const mostListed = 100
	failures, err := kjson.UnmarshalStrict(c.json, target)
	switch mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err); {
	case isMismatch:
		found, _, _ := strings.Cut(mismatch.Value, " ")
		c.refuse(goName.ReplaceAllString(mismatch.Field, ""), "has a value of type %s, but must be %s", found, describeType(mismatch.Type))
	case err != nil:
		// The decoder's error is not shown, since it may quote a secret value.
		c.refuse("spec", "has a malformed quantity, port or time; kubectl apply --dry-run=server says which")
	case len(failures) >= mostListed:
		c.refuse("spec", "has %d or more unknown fields", mostListed)
	}
	var paths []string
	for _, failure := range failures {
		if field, ok := errors.AsType[kjson.FieldError](failure); ok {
			paths = append(paths, field.FieldPath())
		}
	}
	c.unknown = slices.DeleteFunc(slices.Clone(paths), controllerField.MatchString)
	c.noteAll(Detail, slices.DeleteFunc(paths, func(path string) bool { return !controllerField.MatchString(path) }),
		"left out: Catnap selects its own pods, and replaces them one at a time, old pod first (spec.update)")
	return !c.isRefused()
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "text; put it in quotes"
	case reflect.Bool:
		return "true or false, without quotes"
	case reflect.Int32, reflect.Int64:
		return "a whole number, without quotes"
	case reflect.Slice:
		return "a list"
	}
	return "a map"
}
