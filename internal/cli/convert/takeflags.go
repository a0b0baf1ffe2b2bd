package convert

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
)

// splitsServing matches the settings of an engine that does only prefill, or only decode.
var splitsServing = regexp.MustCompile(`kv_producer|kv_consumer|NixlConnector`)

// placeholder matches what envsubst, a Go template or a person was meant to replace.
var placeholder = regexp.MustCompile(`\$[{(A-Z]|\{\{|<[\w-]+>|PLACEHOLDER`)

// placeholderValue matches a flag whose whole value is a placeholder. A longer value may be a chat template.
var placeholderValue = regexp.MustCompile(`^[^= ]+[= ](\$[{(]?[A-Z]\w*[})]?|\w*PLACEHOLDER\w*)$`)

const (
	unrendered     = "has a placeholder that nothing in the pod fills in; render the template first"
	sharedArgument = "shares one argument with its value, which vLLM cannot read; join them with ="
)

// settings holds the values of the owned flags. As in vLLM, the last of a repeated flag counts.
type settings map[string][]word

func (s settings) has(name string) bool {
	_, found := s[name]
	return found
}

// takeOwnedFlags moves what Catnap owns to the model's fields, and returns the other flags in order.
func (c *conversion) takeOwnedFlags(words []word) (others []flag) {
	given := settings{}
	var bare []word
	for _, f := range groupFlags(words) {
		name := f.name()
		owned, isOwned := findOwned(name)
		idleArity, isIdle := idleFlags[name]
		switch {
		case name == "":
			bare = append(bare, f...)
		case c.removedRay && c.choosesRay(f):
			c.detail(name, "left out: it chose Ray")
			_, rest := f.split(oneValue)
			bare = append(bare, rest...)
		case isIdle && c.retiredRank != Detail:
			c.change(name, "left out: vLLM no longer needs this flag, and a newer release may refuse it")
			_, rest := f.split(idleArity)
			bare = append(bare, rest...)
		case !isOwned:
			c.reviewFlag(f)
			others = append(others, f)
		case len(f[0].text) > len(name) && f[0].text[len(name)] != '=':
			c.refuse(owned.name, sharedArgument)
		default:
			values, rest := f.split(owned.arity)
			if len(values) == 0 && owned.arity != noValue {
				c.refuse(owned.name, "has no value")
				continue
			}
			if given.has(owned.name) {
				c.detail(owned.name, "is given more than once; only the last counts, as in vLLM")
			}
			given[owned.name], bare = values, append(bare, rest...)
		}
	}
	for _, w := range bare {
		switch {
		case !given.has("--model"):
			given["--model"] = []word{w}
		case w.source != "":
			others = append(others, flag{w})
		case w.text != given["--model"][0].text:
			c.refuse(c.inEngine("args"), "has a second model, or a value that belongs to no flag; remove it")
		}
	}
	c.readConfigFile(others, given)
	c.takeModel(given)
	c.takeAdapters(given["--lora-modules"])
	c.takeAPIKey(given["--api-key"])
	c.takeAddress(given)
	c.takeSleepMode(given)
	c.takeNodes(given)
	return others
}

// reviewFlag refuses, or adds a note about, a flag that Catnap does not own and that may not work under
// Catnap.
func (c *conversion) reviewFlag(f flag) {
	if !c.reviewRetired(f) {
		c.reviewSpelling(f)
	}
	name, _, _ := strings.Cut(f.name(), ".")
	text := c.vars.substitute(f.text(), func(string) bool { return true })
	switch {
	case strings.HasPrefix(name, "--ssl-"):
		c.refuse(name, "cannot work, as vLLM listens on a private socket; end TLS at your ingress or mesh, and remove the --ssl-* flags and the probes' HTTPS scheme")
	case name == "--kv-transfer-config" && splitsServing.MatchString(text):
		c.refuse(name, "splits prefill from decode, and Catnap cannot put the two to sleep together; leave these Deployments as they are")
	case name == "--data-parallel-address", name == "-dpa", name == "--data-parallel-rank", name == "-dpn":
		c.refuse(name, "joins this engine to those of other pods, which would sleep without it; use replicas, or spec.nodes")
	case c.nodes > 1 && c.choosesRay(f):
		c.refuse(name, "%v", errRay)
	case !f.needsShell() && placeholderValue.MatchString(text):
		c.stop(name, unrendered)
	case name == "--root-path":
		c.change(name, "is kept, but Catnap serves vLLM's routes with no prefix; have your ingress strip it")
	case name == "--middleware":
		c.change(name, "is kept, but gets no Authorization or x-api-key header, which Catnap removes; to check a key, use spec.apiKeySecretRef")
	case name == "--hf-token" && !strings.ContainsAny(f.text(), marks):
		c.change(name, "is kept, with its token in plain text; set HF_TOKEN from a Secret instead")
	}
}

func (c *conversion) takeModel(given settings) {
	spec := &c.model.Spec
	if !given.has("--model") || strings.Contains(given["--model"][0].text, openComputed) {
		c.refuse(c.inEngine("args"), `names no model that can be read here; write the command out, with the model straight after "vllm serve"`)
		return
	}
	model := given["--model"][0]
	spec.Model = c.vars.unmark(model.text)
	if model.source != "" {
		c.change("--model", "came from a shell variable whose value is not in the input; see that spec.model is right, and that the variable holds nothing else")
	}
	names, named := given["--served-model-name"]
	if !named && strings.Contains(spec.Model, "$") {
		// The model's name has a variable, so it needs a served name: Catnap routes by name, and expands no
		// variables there.
		names = []word{model}
	}
	for _, w := range names {
		name, known := c.vars.resolve(w.text)
		switch {
		case !known:
			c.refuse("--served-model-name", "the name that requests give is in a variable whose value is not in the input; write the name out with this flag, or add the variable's ConfigMap with -f")
			return
		case name != w.text || w.source != "":
			c.detail("--served-model-name", "spec.servedNames takes no variable, so it has today's value")
		}
		if !slices.Contains(spec.ServedNames, name) {
			spec.ServedNames = append(spec.ServedNames, name)
		}
	}
	if text, _ := c.vars.resolve(model.text); placeholder.MatchString(text + " " + strings.Join(spec.ServedNames, " ") + " " + spec.Image) {
		c.stop(c.enginePath, "the image, the model or its name %s", unrendered)
	}
}

func (c *conversion) takeAdapters(values []word) {
	for _, w := range values {
		var module struct {
			Name string `json:"name"`
			Path string `json:"path"`
		}
		// vLLM tells its two forms apart in this way.
		if strings.Contains(w.text, "=") && !strings.Contains(w.text, ",") {
			module.Name, module.Path, _ = strings.Cut(w.text, "=")
		} else if text, known := c.vars.resolve(w.text); known && !strings.HasPrefix(strings.TrimSpace(text), "{") {
			module.Name, module.Path, _ = strings.Cut(text, "=")
		} else {
			var fields map[string]any
			if json.Unmarshal([]byte(text), &fields) == nil && json.Unmarshal([]byte(text), &module) == nil && len(fields) > 2 {
				c.detail("--lora-modules", "an adapter keeps only its name and its path; base_model_name and the like are left out")
			}
		}
		name, known := c.vars.resolve(module.Name)
		if !known || name == "" || module.Path == "" || strings.Contains(module.Path, openComputed) {
			c.refuse("--lora-modules", "has an adapter that cannot be read here; write it out as NAME=PATH")
			return
		}
		c.model.Spec.Adapters = append(c.model.Spec.Adapters, v1alpha1.Adapter{Name: name, Path: c.vars.unmark(module.Path)})
	}
}

func (c *conversion) takeAddress(given settings) {
	const private = "kept vLLM private to its pod, but Catnap serves it on the pod's address, past any sidecar that guards it; remove the flag to accept that, and set an API key"
	if given.has("--uds") {
		c.refuse("--uds", private)
	}
	if given.has("--grpc") {
		c.refuse("--grpc", "turns off the HTTP server that Catnap needs")
	}
	if host := given["--host"]; host != nil {
		if name, _ := c.vars.resolve(host[0].text); name != "" && isLocal(name) {
			c.refuse("--host", private)
		}
		c.detail("--host", "left out: the model is served on every address of its pod")
	}
	c.port = control.ServingPort
	if port := given["--port"]; port != nil {
		text, _ := c.vars.resolve(port[0].text)
		number, err := strconv.ParseUint(text, 10, 16)
		if err != nil || number == 0 {
			c.refuse("--port", "is no port number that can be read here; write the number out, so that probes and hooks can follow the port")
			return
		}
		c.port = int32(number)
		c.detail("--port", "left out: the model is served on port %d", control.ServingPort)
	}
}

func (c *conversion) takeSleepMode(given settings) {
	if given.has("--enable-sleep-mode") {
		c.detail("--enable-sleep-mode", "left out: Catnap sets it, and refuses others' calls to /sleep and /wake_up")
	}
	for _, name := range []string{"--disable-sleep-mode", "--no-enable-sleep-mode"} {
		if given.has(name) {
			c.disableSleep(name, "turns sleep off")
		}
	}
}

func (c *conversion) disableSleep(field, reason string) {
	c.model.Spec.Sleep.Mode = v1alpha1.SleepDisabled
	c.change(field, "%s, so spec.sleep.mode is Disabled: an idle model's pods are removed, and a request to Catnap's Service or gateway starts one", reason)
}
