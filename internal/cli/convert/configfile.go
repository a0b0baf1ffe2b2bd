package convert

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// readConfigFile adds to given the owned flags that only the --config file sets. Otherwise Catnap's own flags
// would silently override them.
func (c *conversion) readConfigFile(flags []flag, given settings) {
	at := slices.IndexFunc(flags, func(f flag) bool { return f.name() == "--config" })
	if at < 0 {
		return
	}
	var text string
	var found bool
	if values, _ := flags[at].split(oneValue); len(values) == 1 {
		file, _ := c.vars.resolve(values[0].text)
		text, _, found = c.mountedFile(c.engine, file)
	}
	if !found {
		if !given.has("--model") || !given.has("--served-model-name") || !given.has("--port") {
			c.refuse("--config", "may set the model, its names and its port, and its file is not in the input; add its ConfigMap with -f, or give the model, --served-model-name and --port as arguments")
		}
		c.change("--config", "is kept, but its file is not in the input; see that it sets no api-key, lora-modules or ssl-*")
		return
	}
	entries, ok := parseConfig(text)
	if !ok {
		c.refuse("--config", "its file is not a YAML map of %d KiB at most", maxTextBytes>>10)
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		f := configFlag(key, entries[key])
		if f == nil {
			continue
		}
		switch owned, isOwned := findOwned(f.name()); {
		case !isOwned:
			c.reviewFlag(f)
		case owned.name == "--api-key":
			c.refuse("--config", "its file sets api-key, which Catnap checks in vLLM's place; move it to %s, from a Secret", apiKeyVariable)
		case !given.has(owned.name) && (len(f) > 1 || owned.arity == noValue):
			given[owned.name] = f[1:]
			c.change("--config", "%s was read from its file, where a change to it no longer has any effect", owned.name)
		}
	}
}

func parseConfig(text string) (entries map[string]any, ok bool) {
	if len(text) > maxTextBytes || strings.ContainsAny(text, marks) {
		return nil, false
	}
	encoded, err := yaml.YAMLToJSON([]byte(text))
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	ok = err == nil && decoder.Decode(&entries) == nil
	return entries, ok
}

// configFlag returns the flag that vLLM makes of a config file's entry, or nil if vLLM skips the entry.
func configFlag(key string, entry any) flag {
	f := flag{{text: "--" + key}}
	values, isList := entry.([]any)
	if !isList {
		values = []any{entry}
	}
	for _, value := range values {
		switch v := value.(type) {
		case nil:
			return nil
		case bool:
			if !v {
				return nil
			}
		case map[string]any:
			encoded, _ := json.Marshal(v) // It was decoded from JSON.
			f = append(f, word{text: string(encoded)})
		default:
			f = append(f, word{text: fmt.Sprint(v)})
		}
	}
	return f
}
