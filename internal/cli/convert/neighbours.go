package convert

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/workload"
)

// portField matches the path of a field that holds a port's number.
var portField = regexp.MustCompile(`(?i)port(s\[\d+\](\.number)?|number)?$`)

// reviewNeighbours says what becomes of all that pointed at the old workloads.
func (in *input) reviewNeighbours() {
	others := slices.DeleteFunc(slices.Clone(in.objects), func(o *object) bool { return o.isRefused() || len(o.json) > maxWorkloadBytes })
	// Autoscalers come first, since they decide whether a model scales to zero.
	scalers := map[*object]bool{}
	for _, o := range others {
		// KEDA keeps an HPA of its own for each ScaledObject.
		if o.owner != nil && o.kind == "HorizontalPodAutoscaler" && in.byName[identity{o.owner.Kind, o.namespace, o.owner.Name}] != nil {
			scalers[o], o.passedOver = true, fmt.Sprintf("it is made by %s %s", o.owner.Kind, o.owner.Name)
			continue
		}
		scalers[o] = slices.ContainsFunc(in.conversions, func(c *conversion) bool { return c.isIn(o.namespace) && c.reviewAutoscaler(o) })
	}
	services := in.reviewServices()
	for _, c := range in.conversions {
		c.reviewModel()
		c.reviewConfigMaps()
	}
	for _, o := range others {
		in.reviewOtherKind(o)
		in.reviewAddresses(o, services)
		in.reviewMentions(o)
		if !scalers[o] && !slices.Contains(workloadKinds, o.kind) && o.kind != "Service" && !o.isRefused() {
			in.reviewReferences(o)
			in.reviewSelectors(o, services)
		}
	}
}

// reviewModel notes what keeps the model from starting, or from being found, among the input's other objects.
func (c *conversion) reviewModel() {
	spec, base := &c.model.Spec, workload.BaseName(c.model)
	if spec.KeptReplicas() == 0 {
		c.stop("spec.replicas", "is 0, so the model is stopped and refuses requests. To have a request start it, set spec.replicas to 1 and spec.sleep.scaleToZeroAfter to 5m, or add its autoscaler with -f")
	}
	for replica := range max(spec.KeptReplicas(), 1) {
		if o := c.in.byName[identity{"Deployment", c.namespace, fmt.Sprintf("%s-%d", base, replica)}]; o != nil && c.nodes == 1 {
			c.stop("metadata.name", "Catnap needs the name of %s, and the model will be Stalled until that is deleted; to run both at once, rename the ModelDeployment", o)
		}
	}
	if base == c.name && (c.kind == "LeaderWorkerSet" || c.kind == knativeService) {
		c.stop("metadata.name", "the old %s keeps a Service of this name, and the model will be Stalled until both are gone; to run both at once, rename the ModelDeployment", c.kind)
	}
	name := spec.BaseNames()[0]
	if twin := c.in.conversions[slices.IndexFunc(c.in.conversions, func(other *conversion) bool {
		return other.isIn(c.namespace) && other.model.Spec.BaseNames()[0] == name
	})]; twin != c {
		c.change("", "serves the same name as %s, and the gateway sends its requests only to the older model; change spec.servedNames, or use each model's Service", twin.object)
	}
}

// selectsIn reports whether an object's selector applies in a namespace. A monitor may list others than its own.
func (o *object) selectsIn(namespace string) bool {
	if names, _ := get(o.fields, "spec.namespaceSelector.matchNames").([]any); slices.Contains(names, any(namespace)) {
		return true
	}
	return o.isIn(namespace) || get(o.fields, "spec.namespaceSelector.any") == true
}

// selectorOf reads a selector in either of its forms. It returns nil for anything else.
func selectorOf(value any) labels.Selector {
	fields, isMap := value.(map[string]any)
	if !isMap {
		return nil
	}
	if get(fields, "matchLabels") == nil && get(fields, "matchExpressions") == nil {
		value = map[string]any{"matchLabels": fields}
	}
	encoded, _ := json.Marshal(value) // It was decoded from JSON.
	var given metav1.LabelSelector
	if json.Unmarshal(encoded, &given) != nil {
		return nil
	}
	selector, _ := metav1.LabelSelectorAsSelector(&given) // A malformed one gives nil.
	return selector
}

// selectedBy reports whether a selector takes the old pods, and the new ones. These lack the labels that the
// old controller added.
func (c *conversion) selectedBy(selector labels.Selector) (old, now bool) {
	if selector == nil {
		return false, false
	}
	kept := labels.Set(c.model.Spec.Template.Labels)
	requirements, _ := selector.Requirements()
	isOwnName := func(value string) bool {
		number, isPrefixed := strings.CutPrefix(value, c.name+"-")
		return value == c.name || isPrefixed && strings.Trim(number, "0123456789") == ""
	}
	old = selector.Empty()
	for _, r := range requirements {
		isAdded, isName := controllerLabel.MatchString(r.Key()), strings.HasSuffix(r.Key(), "name")
		if isAdded && !isName {
			continue // The value of a hash or an index is not in the input.
		}
		if old = r.Matches(kept) || isAdded && slices.ContainsFunc(r.ValuesUnsorted(), isOwnName); !old {
			break
		}
	}
	return old, selector.Matches(kept)
}

// oldPorts returns the paths of the fields that hold vLLM's old port, if that has moved.
func (c *conversion) oldPorts(path string, value any) (paths []string) {
	for field, port := range walk(path, value) {
		if c.port != control.ServingPort && portField.MatchString(field) && fmt.Sprint(port) == strconv.Itoa(int(c.port)) {
			paths = append(paths, field)
		}
	}
	return paths
}

// reviewSelectors notes the policies, budgets, monitors and the like that select a model's pods by label.
func (in *input) reviewSelectors(o *object, services []*service) {
	spec := get(o.fields, "spec")
	if o.kind == "NetworkPolicy" {
		in.reviewPolicy(o)
		return
	}
	selector := cmp.Or(selectorOf(get(spec, "selector")), selectorOf(get(spec, "endpointSelector")))
	if o.kind == "ServiceMonitor" || o.kind == "VMServiceScrape" {
		for _, s := range services {
			if selector != nil && selector.Matches(labels.Set(s.labels)) {
				o.change("", "scrapes through %s, which will be gone or leave out sleeping pods; use a PodMonitor with the selector {%s: %s, %s: %s} and portNumber: %d",
					s.object, v1alpha1.LabelModel, workload.BaseName(s.model.model), v1alpha1.LabelRole, v1alpha1.RoleModel, control.ServingPort)
			}
		}
		return
	}
	rank := Stop
	if o.kind == "PodDisruptionBudget" || strings.Contains(o.kind, "Monitor") || strings.HasSuffix(o.kind, "Scrape") {
		rank = Change
	}
	for _, c := range in.conversions {
		old, now := c.selectedBy(selector)
		if !old || !o.selectsIn(c.namespace) {
			continue
		}
		o.noteAll(rank, c.oldPorts("spec", spec), "is vLLM's old port; set it to %d for the pods of the model %s", control.ServingPort, c.name)
		switch {
		case !now:
			o.note(rank, "spec.selector", "selects none of the new pods; set its labels to {%s: %s}", v1alpha1.LabelModel, workload.BaseName(c.model))
		case o.kind == "PodDisruptionBudget":
			o.change("", "covers the pods of the model %s too, asleep or not, so Catnap makes no budget of its own; delete it to get one that never blocks a drain for ever", c.name)
		case o.kind == "InferencePool":
			o.change("", "sends requests to sleeping pods too, which wakes them, and starts no model that is at zero; add %s: \"true\" to its selector", v1alpha1.LabelTraffic)
		case o.kind == "PeerAuthentication" || o.kind == "AuthorizationPolicy" || strings.HasPrefix(o.kind, "Cilium") && get(spec, "ingress") != nil:
			o.stop("", "covers the pods of the model %s too; let the namespace of Catnap reach their ports %d and %d", c.name, control.ServingPort, control.Port)
		}
	}
}

// reviewPolicy notes where a NetworkPolicy keeps Catnap, or the pods' callers, from a model.
func (in *input) reviewPolicy(o *object) {
	spec := get(o.fields, "spec")
	types := getText(spec, "policyTypes")
	selector, closes := selectorOf(get(spec, "podSelector")), types == "" || strings.Contains(types, "Ingress")
	rules, _ := get(spec, "egress").([]any)
	for _, c := range in.conversions {
		var ports []string
		if old, now := c.selectedBy(selector); old && c.isIn(o.namespace) {
			ports = c.oldPorts("spec.ingress", get(spec, "ingress"))
			if !now {
				o.change("spec.podSelector", "guards none of the new pods; set its labels to {%s: %s}", v1alpha1.LabelModel, workload.BaseName(c.model))
			}
			if closes && !slices.ContainsFunc(in.objects, c.isOpenedBy) {
				closes = false
				o.stop("spec.ingress", "keeps the operator and the gateway from the model's pods; add {from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: catnap-system}}}, {podSelector: {matchLabels: {%s: runner}}}], ports: [{port: %d}, {port: %d}]}",
					v1alpha1.LabelRole, control.ServingPort, control.Port)
			}
		}
		for i, rule := range rules {
			peers, _ := get(rule, "to").([]any)
			if slices.ContainsFunc(peers, func(peer any) bool { old, _ := c.selectedBy(selectorOf(get(peer, "podSelector"))); return old }) {
				ports = append(ports, c.oldPorts(fmt.Sprintf("spec.egress[%d]", i), rule)...)
			}
		}
		o.noteAll(Stop, ports, "is vLLM's old port; add port %d beside it, for the pods of the model %s", control.ServingPort, c.name)
	}
}

// isOpenedBy reports whether an object is a policy that opens the control port of the model's pods, or every port
// to every namespace. Policies add up, so one such serves for all.
func (c *conversion) isOpenedBy(o *object) bool {
	if o.kind != "NetworkPolicy" || !o.isIn(c.namespace) {
		return false
	}
	selector := selectorOf(get(o.fields, "spec.podSelector"))
	rules, _ := get(o.fields, "spec.ingress").([]any)
	return selector != nil && selector.Matches(labels.Merge(c.model.Spec.Template.Labels, workload.ServingSelector(c.model))) &&
		slices.ContainsFunc(rules, func(rule any) bool {
			from, ports := getText(rule, "from"), getText(rule, "ports")
			return strings.Contains(ports, "port:"+strconv.Itoa(control.Port)) || ports == "" && (from == "" || strings.Contains(from, "map[namespaceSelector:map[]]"))
		})
}
