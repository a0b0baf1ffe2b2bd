package convert

import (
	"cmp"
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

const localHost = `localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]|%%host%%`

var (
	// localAddress matches an address in the pod itself. It finds the host, and then the port or the name of its variable.
	localAddress = regexp.MustCompile(`(` + localHost + `):(?:(\d+)\b|\$(\w+)|\$\((\w+)\)|\$\{(\w+)(?::?-\d+)?\})`)
	// namesConfigMap matches the path of a ConfigMap's name in a volume or a container's variables.
	namesConfigMap = regexp.MustCompile(`\.configMap(Ref|KeyRef)?\.name$`)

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
	number := regexp.MustCompile(`\b` + old + `\b`)
	var moved, stillOld []string
	moveIn := func(field, value string, vars map[string]variable, isPort bool) string {
		changed := c.moveAddresses(value, vars)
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
		env := c.variablesOf(container).defined
		for _, t := range c.textsOf(path, container) {
			vars := env
			if c.script != nil && t.field == c.inEngine("command") {
				vars = c.script.variables()
			}
			*t.value = moveIn(t.field, *t.value, vars, false)
		}
	}
	moveAll := func(field string, entries map[string]string) {
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			entries[key] = moveIn(c.templatePrefix+field+key, entries[key], nil, portKey.MatchString(key))
		}
	}
	moveAll("metadata.labels.", c.model.Spec.Template.Labels)
	moveAll("metadata.annotations.", c.model.Spec.Template.Annotations)
	c.noteAll(Detail, moved, "port %s is changed to %s", old, serving)
	c.noteAll(Change, stillOld, "still has the number %s; if anything reaches vLLM by it, change it to %s", old, serving)
}

// moveAddresses changes the local addresses in a text that have vLLM's old port, as a number or in a variable.
func (c *conversion) moveAddresses(text string, vars map[string]variable) string {
	return localAddress.ReplaceAllStringFunc(text, func(address string) string {
		match := localAddress.FindStringSubmatch(address)
		if cmp.Or(match[2], vars[cmp.Or(match[3:]...)].value) != strconv.Itoa(int(c.port)) {
			return address
		}
		return fmt.Sprintf("%s:%d", match[1], control.ServingPort)
	})
}

// reviewConfigMaps notes vLLM's old address in the ConfigMaps that the pod reads, such as a proxy's.
func (c *conversion) reviewConfigMaps() {
	if c.port == control.ServingPort {
		return
	}
	var seen []*object
	for path, name := range walk("spec", get(c.fields, "spec")) {
		if !namesConfigMap.MatchString(path) {
			continue
		}
		configMap := c.find("ConfigMap", fmt.Sprint(name))
		if slices.Contains(seen, configMap) {
			continue
		}
		seen = append(seen, configMap)
		var fields []string
		for field, value := range walk("data", get(configMap.fields, "data")) {
			// The start script is now in the model, with its addresses moved.
			if text, _ := value.(string); c.moveAddresses(text, nil) != text && !mentionsServer.MatchString(text) {
				fields = append(fields, field)
			}
		}
		configMap.noteAll(Stop, fields, "has vLLM's old port %d; give the model %s a copy with port %d", c.port, c.name, control.ServingPort)
	}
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
		if container != c.engine {
			c.reviewUndeclaredPorts(path, container)
		}
	}
}

// reviewUndeclaredPorts notes a sidecar that seems to listen on one of Catnap's ports, which it need not declare.
func (c *conversion) reviewUndeclaredPorts(path string, container *corev1.Container) {
	for _, taken := range []int32{control.ServingPort, control.Port} {
		if taken == c.port {
			continue
		}
		number := strconv.Itoa(int(taken))
		// With any other host, the port is another pod's.
		listens := regexp.MustCompile(`((^|[\s=]):?|(` + localHost + `):)` + number + `\b`)
		var fields []string
		for _, t := range c.textsOf(path, container) {
			if listens.MatchString(*t.value) {
				fields = append(fields, t.field)
			}
		}
		for _, a := range actionsOf(container) {
			if port := a.port(); port != nil && port.String() == number {
				fields = append(fields, path+"."+a.field)
			}
		}
		c.noteAll(Stop, fields, "seems to use port %d of the pod, on which Catnap listens; if so, move it to another", taken)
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
