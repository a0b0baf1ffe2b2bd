package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	kubectlyaml "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"
	sigsyaml "sigs.k8s.io/yaml"

	"catnap.dev/catnap/internal/convert"
	"catnap.dev/catnap/internal/units"
)

// syntaxError matches the YAML errors that give a line. The others may quote a value, and so a secret.
var syntaxError = regexp.MustCompile(`^yaml: (line \d+: .*)`)

// manifests are the objects of one file.
type manifests struct {
	name      string
	documents []convert.Document
	notes     []convert.Note
}

func readManifests(path string, stdin io.Reader) (*manifests, error) {
	data, err := readFile(path, stdin)
	if err != nil {
		return nil, err
	}
	text, err := decodeText(data)
	if err != nil {
		return nil, err
	}
	m := &manifests{name: fileName(path)}
	var values []json.RawMessage
	if bytes.IndexAny(bytes.TrimSpace(text), "{[") != 0 {
		values, err = m.readYAML(text)
	} else if values, err = jsonValues(text); err != nil {
		// YAML's flow style begins as JSON does.
		if flow, yamlErr := m.readYAML(text); yamlErr == nil {
			values, err = flow, nil
		}
	}
	if err != nil && bytes.Contains(text, []byte("{{")) {
		return nil, fmt.Errorf("%w; if it is a chart's template, give the output of helm template", err)
	}
	for _, value := range values {
		for _, item := range withKinds(value) {
			m.documents = append(m.documents, convert.Document{Source: fmt.Sprintf("%s: object %d", m.name, len(m.documents)+1), JSON: item})
		}
	}
	return m, err
}

// withKinds returns a document's objects. In the API's own lists, such as a DeploymentList, only
// the list has a kind.
func withKinds(document json.RawMessage) []json.RawMessage {
	var list struct{ APIVersion, Kind string }
	_ = json.Unmarshal(document, &list) // An array has no kind.
	items := itemsOf(document)
	kind, isList := strings.CutSuffix(list.Kind, "List")
	for i, item := range items {
		var fields map[string]any
		if isList && kind != "" && json.Unmarshal(item, &fields) == nil && fields != nil && fields["kind"] == nil {
			fields["apiVersion"], fields["kind"] = list.APIVersion, kind
			items[i], _ = json.Marshal(fields) // It was JSON before.
		}
	}
	return items
}

// readYAML reads values with kubectl's own parser, for which yes is true and a date is text.
func (m *manifests) readYAML(text []byte) (values []json.RawMessage, _ error) {
	if err := m.surveyYAML(text); err != nil {
		return nil, err
	}
	decoder := kubectlyaml.NewDecoder(bytes.NewReader(text))
	for number := 1; ; number++ {
		var value any
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return values, nil
		}
		var encoded []byte
		if err == nil {
			encoded, err = kubectlyaml.Marshal(value)
		}
		if err == nil {
			encoded, err = sigsyaml.YAMLToJSON(encoded)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d has a key, a tag or an alias that Kubernetes cannot take", number)
		}
		if value != nil {
			values = append(values, encoded)
		}
	}
}

// surveyYAML finds what that parser keeps quiet about: a key that hides another, and aliases that
// multiply a file past the limit.
func (m *manifests) surveyYAML(text []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	anchored := map[*yaml.Node]int{}
	for total := 0; total <= maxFileBytes; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			if match := syntaxError.FindStringSubmatch(err.Error()); match != nil {
				return errors.New("it is neither JSON nor YAML: " + match[1])
			}
			return errors.New("it is neither JSON nor YAML: look for a fault in the first line, a control character, or an alias with no anchor")
		}
		total += m.survey(&document, anchored)
	}
	return fmt.Errorf("with its aliases written out, it is larger than the limit of %d MiB", maxFileBytes/units.MiB)
}

// survey returns about the size of a node with its aliases written out.
func (m *manifests) survey(node *yaml.Node, anchored map[*yaml.Node]int) int {
	if node.Alias != nil {
		return anchored[node.Alias]
	}
	size := len(node.Value) + 1
	lines := map[string]int{}
	for i, child := range node.Content {
		size = min(size+m.survey(child, anchored), maxFileBytes+1)
		if node.Kind != yaml.MappingNode || i%2 == 1 || child.Kind != yaml.ScalarNode || child.Value == "<<" {
			continue
		}
		if earlier, repeated := lines[child.Value]; repeated {
			m.notes = append(m.notes, convert.Note{Object: m.name, Text: fmt.Sprintf("line %d is left out: line %d has the same key, and kubectl too reads only the last", earlier, child.Line)})
		}
		lines[child.Value] = child.Line
	}
	if node.Anchor != "" {
		anchored[node] = size
	}
	return size
}
