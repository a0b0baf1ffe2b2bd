package convert

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/apikey"
)

const apiKeyVariable = "VLLM_API_KEY"

var secretName = regexp.MustCompile(`(^|_)(TOKEN|PASSWORD|SECRET|API_KEY|ACCESS_KEY)$`)

// takeAPIKey turns the workload's API key into spec.apiKeySecretRef, so that a model that had a key always
// needs one. As in vLLM, --api-key overrides the variable.
func (c *conversion) takeAPIKey(keys []word) {
	field := "--api-key"
	if variable, defined := c.vars.defined[apiKeyVariable]; len(keys) == 0 && defined && (!variable.known || variable.value != "") {
		field, keys = apiKeyVariable, []word{{text: reference(apiKeyVariable)}}
	}
	if len(keys) == 0 {
		if len(c.vars.unseen) > 0 {
			c.change(c.inEngine("envFrom"), "is kept, but not all of its sources are in the input. If one sets %s the pod will not start; add it with -f, and convert again", apiKeyVariable)
		}
		return
	}
	// vLLM ignores an empty key.
	keys = slices.DeleteFunc(slices.Clone(keys), func(key word) bool {
		value, known := c.vars.resolve(key.text)
		return known && value == "" && key.source == ""
	})
	if len(keys) == 0 {
		c.detail(field, "left out: it is empty, so the model needs no key")
		return
	}
	if len(keys) > 1 {
		c.takeNamedKeys(field, keys)
		return
	}
	spec := &c.model.Spec
	// A reference that names no entry would make a key of every entry.
	if ref := c.vars.secretBehind(keys[0].text); ref != nil && ref.Key != "" {
		spec.APIKeySecretRef = ref
		c.change(field, "is now spec.apiKeySecretRef. The key also guards /tokenize and the other routes outside /v1, and its Secret must exist")
		return
	}
	spec.APIKeySecretRef = &v1alpha1.APIKeySecretRef{Name: c.name + "-api-key", Key: "api-key"}
	c.stop(field, "left out: Catnap takes the key only from a Secret, and refuses every request until you run: kubectl create secret generic %s --from-literal=%s=KEY",
		spec.APIKeySecretRef.Name+c.namespaceFlag(), spec.APIKeySecretRef.Key)
}

// takeNamedKeys asks for a new Secret even if the keys come from one, since every other entry there would become a key too.
func (c *conversion) takeNamedKeys(field string, keys []word) {
	if len(keys) > apikey.MaxKeys {
		c.refuse(field, "has %d keys, and a model takes %d; check the others at your ingress", len(keys), apikey.MaxKeys)
		return
	}
	ref := &v1alpha1.APIKeySecretRef{Name: c.name + "-api-keys"}
	c.model.Spec.APIKeySecretRef = ref
	var entries strings.Builder
	for i := range keys {
		fmt.Fprintf(&entries, " --from-literal=caller-%d=KEY%[1]d", i+1)
	}
	c.stop(field, "left out: Catnap takes these %d keys from a Secret of their own, whose entries name the callers. It refuses every request until you run: kubectl create secret generic %s%s",
		len(keys), ref.Name+c.namespaceFlag(), entries.String())
}

func (c *conversion) namespaceFlag() string {
	if c.namespace == "" {
		return ""
	}
	return " --namespace " + c.namespace
}

// secretBehind returns the Secret's entry behind a marked text that is exactly one reference, or nil.
func (v *variables) secretBehind(marked string) *v1alpha1.APIKeySecretRef {
	name := strings.Trim(marked, marks)
	if marked != reference(name) {
		return nil
	}
	if variable, defined := v.defined[name]; defined {
		return variable.secret
	}
	if len(v.unseen) == 1 && v.unseen[0].SecretRef != nil {
		if key, found := strings.CutPrefix(name, v.unseen[0].Prefix); found {
			return &v1alpha1.APIKeySecretRef{Name: v.unseen[0].SecretRef.Name, Key: key}
		}
	}
	return nil
}

// reviewVariable notes a variable of the engine's that works against Catnap, wherever it is set. An unknown value is empty.
func (c *conversion) reviewVariable(field, name, value string) {
	switch value = strings.ToLower(value); {
	case name == "VLLM_ALLOW_RUNTIME_LORA_UPDATING" && value != "0" && value != "false":
		c.stop(field, "%s is kept, but adapters that are loaded at run time will NOT be served; list them in spec.adapters, and remove the sidecar or job that loads them", name)
	case retiredVariables[name] != "" && c.retiredRank != Detail:
		c.change(field, "%s is kept, but vLLM %s no longer reads it; use %s in its place", name, testedVersion, retiredVariables[name])
	case strings.Contains(value, "expandable_segments:true"):
		c.change(field, "%s is kept, but with expandable segments a sleep may fail or free nothing; remove the setting", name)
	}
}

// carryEnv moves the engine's variables to spec.env. It keeps their order, since $(NAME) sees only earlier
// variables.
func (c *conversion) carryEnv() {
	spec := &c.model.Spec
	for i, env := range c.engine.Env {
		field := c.inEngine(fmt.Sprintf("env[%d]", i))
		c.reviewVariable(field, env.Name, cmp.Or(c.vars.defined[env.Name].value, env.Value))
		switch {
		case env.Name == apiKeyVariable:
			c.detail(field, "%s is left out: Catnap checks the key, so probes, hooks and other variables can no longer read it", env.Name)
			continue
		case env.Name == "VLLM_SERVER_DEV_MODE":
			c.detail(field, "%s is kept, for the /render routes and /inference/v1/generate. Catnap keeps /sleep and the other development routes to itself", env.Name)
		case secretName.MatchString(env.Name) && env.Value != "" && !strings.Contains(env.Value, "$("):
			c.change(field, "%s is kept, with its value in plain text; take it from a Secret instead", env.Name)
		}
		spec.Env = append(spec.Env, env)
	}
	for _, name := range slices.Sorted(maps.Keys(c.vars.defined)) {
		if !slices.ContainsFunc(c.engine.Env, func(env corev1.EnvVar) bool { return env.Name == name }) {
			c.reviewVariable(c.inEngine("envFrom"), name, c.vars.defined[name].value)
		}
	}
	c.engine.Env = nil
	// Override a key from envFrom with an empty value, since the supervisor refuses to start an engine that
	// would check a key itself.
	fromSecret := slices.ContainsFunc(c.vars.unseen, func(s corev1.EnvFromSource) bool { return s.SecretRef != nil })
	if c.vars.defined[apiKeyVariable].imported || fromSecret && spec.APIKeySecretRef != nil {
		c.engine.Env = []corev1.EnvVar{{Name: apiKeyVariable}}
		c.detail(c.inEngine("envFrom"), "is kept, with an empty %s over it, as Catnap checks the key", apiKeyVariable)
	}
}
