package convert

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/vllm"
)

var (
	generatesText  = regexp.MustCompile(`/v1/(chat/completions|completions|embeddings|responses|messages)`)
	callsDevRoutes = regexp.MustCompile(`/(v1/(un)?load_lora_adapter|wake_up|is_sleeping|reset_prefix_cache|collective_rpc)\b|:\d+/sleep\b`)
	// portKey matches the key of a label or an annotation that holds ports.
	portKey = regexp.MustCompile(`(\bport|Port)s?\b|_port\b`)
)

// text is a string in the pod's spec that may contain vLLM's address.
type text struct {
	field string
	value *string
}

func (c *conversion) textsOf(path string, container *corev1.Container) (texts []text) {
	add := func(field string, values []string) {
		for i := range values {
			texts = append(texts, text{path + "." + field, &values[i]})
		}
	}
	add("command", container.Command)
	add("args", container.Args)
	if container == c.engine {
		add("command", c.model.Spec.Command)
	}
	for i := range container.Env {
		texts = append(texts, text{fmt.Sprintf("%s.env[%d]", path, i), &container.Env[i].Value})
	}
	for _, a := range actionsOf(container) {
		if a.exec != nil {
			add(a.field, a.exec.Command)
		}
	}
	return texts
}

// movePort changes every use of vLLM's old port to the port on which Catnap serves.
func (c *conversion) movePort() {
	c.checkPortsAreFree()
	if c.port == control.ServingPort {
		return
	}
	old, serving := strconv.Itoa(int(c.port)), strconv.Itoa(control.ServingPort)
	address := regexp.MustCompile(`(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]|%%host%%):` + old + `\b`)
	number := regexp.MustCompile(`\b` + old + `\b`)
	var moved, stillOld []string
	moveIn := func(field, value string, isPort bool) string {
		changed := address.ReplaceAllString(value, "${1}:"+serving)
		if isPort {
			changed = number.ReplaceAllString(changed, serving)
		}
		if changed != value {
			moved = append(moved, field)
		}
		if number.MatchString(changed) {
			stillOld = append(stillOld, field)
		}
		return changed
	}
	for path, container := range c.containers {
		for i := range container.Ports {
			if port := &container.Ports[i]; port.ContainerPort == c.port {
				port.ContainerPort, moved = control.ServingPort, append(moved, fmt.Sprintf("%s.ports[%d]", path, i))
				if c.pod.HostNetwork && port.HostPort != 0 {
					port.HostPort = control.ServingPort
				}
			}
		}
		for _, a := range actionsOf(container) {
			if port := a.port(); port != nil && port.String() == old {
				*port, moved = intstr.FromInt32(control.ServingPort), append(moved, path+"."+a.field)
			}
		}
		for _, t := range c.textsOf(path, container) {
			*t.value = moveIn(t.field, *t.value, false)
		}
	}
	moveAll := func(field string, entries map[string]string) {
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			entries[key] = moveIn(c.templatePrefix+field+key, entries[key], portKey.MatchString(key))
		}
	}
	moveAll("metadata.labels.", c.model.Spec.Template.Labels)
	moveAll("metadata.annotations.", c.model.Spec.Template.Annotations)
	c.noteAll(Detail, moved, "port %s is changed to %s", old, serving)
	c.noteAll(Change, stillOld, "still has the number %s; if anything reaches vLLM by it, change it to %s", old, serving)
}

func (c *conversion) checkPortsAreFree() {
	declaresOld := slices.ContainsFunc(c.engine.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == c.port })
	for path, container := range c.containers {
		for i, port := range container.Ports {
			field, isEngine := fmt.Sprintf("%s.ports[%d]", path, i), container == c.engine
			switch {
			case port.ContainerPort == c.port:
			case port.ContainerPort == control.Port, port.ContainerPort == control.ServingPort && (!isEngine || declaresOld):
				c.refuse(field, "Catnap listens on port %d; move what uses it to another", port.ContainerPort)
			case isEngine && port.Name == "http" && port.ContainerPort != control.ServingPort:
				c.change(field, "Catnap points the name http at port %d; rename this one if something else listens on it", control.ServingPort)
			}
		}
	}
}

// reviewCalls notes the calls to vLLM from within its pod that no longer do what they did.
func (c *conversion) reviewCalls() {
	for path, container := range c.containers {
		for _, t := range c.textsOf(path, container) {
			if generatesText.MatchString(*t.value) {
				c.change(t.field, "seems to send inference requests, each of which wakes the model and keeps it awake; ask %s instead", vllm.PathHealth)
			}
			if callsDevRoutes.MatchString(*t.value) {
				c.stop(t.field, "seems to call a route of vLLM's that Catnap keeps to itself; remove the call")
			}
		}
	}
}
