package convert

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"catnap.dev/catnap/api/v1alpha1"
)

var (
	// workloadInText matches a workload as kubectl's arguments or a PromQL selector name it, and finds its kind and its name.
	workloadInText = regexp.MustCompile(`\b(deploy|sts|statefulset)(?:ment)?s?(?:\.apps)?(?:/| +|=~?["'])([a-z0-9][a-z0-9-]*)`)
	kindsInText    = map[string]string{"deploy": "Deployment", "sts": "StatefulSet", "statefulset": "StatefulSet"}
)

// reviewReferences notes the fields that name a converted workload by its kind, as a VPA's or a Canary's do.
func (in *input) reviewReferences(o *object) {
	for path, value := range walk("spec", get(o.fields, "spec")) {
		kind, _ := get(value, "kind").(string)
		if !slices.Contains(workloadKinds, kind) {
			continue
		}
		// An Application of Argo CD's lives in another namespace than its objects.
		name, namespace := getText(value, "name"), cmp.Or(getText(value, "namespace"), o.namespace)
		if !slices.ContainsFunc(in.conversions, func(c *conversion) bool {
			return c.kind == kind && c.name == name && (c.isIn(namespace) || o.kind == "Application")
		}) {
			continue
		}
		edit := fmt.Sprintf("set its apiVersion to %s and its kind to ModelDeployment", v1alpha1.GroupVersion)
		switch o.kind {
		case "VerticalPodAutoscaler":
			o.change(path, "names the old %s; %s, and name the container %s. Keep the mode Off: a sleep needs more memory than an engine has used before", kind, edit, v1alpha1.EngineContainer)
		case "Canary":
			o.change(path, "names the old %s, and Flagger cannot update a model; delete it, and see spec.update", kind)
		default:
			o.change(path, "names the old %s; %s, if its controller takes any kind", kind, edit)
		}
	}
}

// reviewMentions notes the commands and queries that name a converted workload, as a CronJob's or an alert's do.
func (in *input) reviewMentions(o *object) {
	if o.isCopy() {
		return
	}
	paths := map[identity][]string{}
	for _, top := range []string{"spec", "data"} {
		for path, value := range walk(top, get(o.fields, top)) {
			for _, match := range workloadInText.FindAllStringSubmatch(lineAt(path, value), -1) {
				named := identity{kind: kindsInText[match[1]], name: match[2]}
				paths[named] = append(paths[named], path)
			}
		}
	}
	for _, c := range in.conversions {
		o.noteAll(Change, paths[identity{kind: c.kind, name: c.name}],
			"names the old %s %s; have a command use mdep/%[2]s, and a query Catnap's metrics. For hours in which the model must be awake, see spec.sleep.schedules", c.kind, c.name)
	}
}

// lineAt returns a field's text. A list's words count only together, since a command may have a kind and a name in two.
func lineAt(path string, value any) string {
	if text, isText := value.(string); isText && !strings.HasSuffix(path, "]") {
		return text
	}
	var words []string
	items, _ := value.([]any)
	for _, item := range items {
		word, _ := item.(string)
		words = append(words, word)
	}
	return strings.Join(words, " ")
}
