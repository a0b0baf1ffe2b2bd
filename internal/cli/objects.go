package cli

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"
)

// wrongType matches the only error of kubectl's reader that is sure to quote no value.
var wrongType = regexp.MustCompile(`cannot unmarshal \w+ into Go struct field \w*\.(\S+) of type (\S+)`)

var errNoObject = errors.New("is no Kubernetes object, which has a kind and well-formed metadata, under keys in lower case")

// objectFile is the content of a file of Kubernetes objects.
type objectFile struct {
	objects []*unstructured.Unstructured
	// repeats has an error for each key that is given twice. The objects have the last value.
	repeats []error
}

// parseObjects reads JSON values or YAML documents with kubectl's own reader, and unpacks lists.
func parseObjects(text []byte) (file objectFile, err error) {
	// The reader takes no array, such as jq prints, and splits documents only at a line feed.
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) {
		text = slices.Concat([]byte(`{"kind": "List", "items": `), text, []byte("}"))
	}
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)) + "\n"
	if file.repeats, err = checkSyntax(text); err == nil {
		builder := resource.NewLocalBuilder().Unstructured().Stream(strings.NewReader(lines), "").Flatten()
		err = builder.Do().Visit(func(info *resource.Info, err error) error {
			if err == nil && info.Object.GetObjectKind().GroupVersionKind().Kind != "List" {
				file.objects = append(file.objects, info.Object.(*unstructured.Unstructured))
			}
			return err
		})
		err = withoutValues(err, len(file.objects)+1)
	}
	if err != nil && bytes.Contains(text, []byte("{{")) {
		err = fmt.Errorf("%w; if it is a chart's template, give the output of helm template", err)
	}
	return file, err
}

// withoutValues rewords an error of kubectl's reader, which may quote a whole Secret.
func withoutValues(err error, number int) error {
	if err == nil {
		return nil
	}
	if match := wrongType.FindStringSubmatch(err.Error()); match != nil {
		return fmt.Errorf("object %d: its %s must be of type %s", number, match[1], match[2])
	}
	if strings.HasPrefix(err.Error(), "error parsing") {
		return fmt.Errorf("object %d has a key, a tag, an alias or a --- line that kubectl cannot read", number)
	}
	return fmt.Errorf("object %d %w", number, errNoObject)
}

// parseObjectsStrictly is parseObjects for a file in which a repeated key is an error.
func parseObjectsStrictly(text []byte) ([]*unstructured.Unstructured, error) {
	file, err := parseObjects(text)
	if err == nil && len(file.repeats) > 0 {
		err = fmt.Errorf("%w; keep one", file.repeats[0])
	}
	return file.objects, err
}
