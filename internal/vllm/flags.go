package vllm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A flag lists the spellings of one of vLLM's flags. vLLM takes abbreviations, so a "|" marks how
// much of a spelling must be written.
type flag []string

var (
	configFlag      = flag{"--config"}
	utilizationFlag = flag{"--gp|u-memory-utilization", "--device-m|emory-utilization"}
	extensionFlag   = flag{"--worker-e|xtension-cls"}

	modelFlag       = flag{"--model"}
	revisionFlag    = flag{"--rev|ision"}
	downloadDirFlag = flag{"--dow|nload-dir"}
	ignoreFlag      = flag{"--ig|nore-patterns"}
	workerFlag      = flag{"--worker-c|ls"}

	tensorParallelFlag      = flag{"--te|nsor-parallel-size", "-tp"}
	pipelineParallelFlag    = flag{"--pi|peline-parallel-size", "-pp"}
	contextParallelFlag     = flag{"--prefill-c|ontext-parallel-size", "-pcp"}
	dataParallelBackendFlag = flag{"--data-parallel-b|ackend", "-dpb"}
	dataParallelSizeFlag    = flag{"--data-parallel-size", "-dp"}
	dataParallelLocalFlag   = flag{"--data-parallel-size-|local", "-dpl"}
	dataParallelRankFlag    = flag{"--data-parallel-ra|nk", "-dpn"}

	loadFormatFlag  = flag{"--loa|d-format"}
	executorFlag    = flag{"--distributed-e|xecutor-backend"}
	kvTransferFlag  = flag{"--kv-t|ransfer-config"}
	speculativeFlag = flag{"--specu|lative-config", "-sc"}
	specMethodFlag  = flag{"--spec-me|thod"}
	specModelFlag   = flag{"--spec-mo|del"}
	backendFlag     = flag{"--sleep-mode-b|ackend"}
	preserveFlag    = flag{"--sleep-p|reserve-parameter-names"}

	kvOffloadingFlag     = flag{"--kv-offloading-s|ize"}
	ecTransferFlag       = flag{"--ec-t|ransfer-config"}
	logitsProcessorsFlag = flag{"--logit|s-processors"}
	diffusionFlag        = flag{"--dif|fusion-config", "-dc"}
	schedulerFlag        = flag{"--scheduler-c|ls"}
	policyFlag           = flag{"--scheduli|ng-policy"}
	longPrefillFlag      = flag{"--long-prefill-token-threshold"}
	toolParserFlag       = flag{"--tool-c|all-parser"}
	toolPluginFlag       = flag{"--tool-p|arser-plugin"}
	toolStrictFlag       = flag{"--tool-st|rict-level"}
)

func (f flag) matches(name string) bool {
	return slices.ContainsFunc(f, func(spelling string) bool {
		shortest, tail, _ := strings.Cut(spelling, "|")
		return strings.HasPrefix(name, shortest) && strings.HasPrefix(shortest+tail, name)
	})
}

// String returns the flag's usual name.
func (f flag) String() string { return strings.Replace(f[0], "|", "", 1) }

// flags are what the user gives vLLM.
type flags struct {
	// calls holds the words of each command that may start vLLM. Only a script can have several.
	calls [][]string
	// config holds the --config file, as the words that vLLM turns it into.
	config []string
	// variables are those that a script sets, over the container's.
	variables map[string]string
}

// readFlags reads the command and its config file. With an error, it returns what could be read.
func (l Launch) readFlags(getenv func(string) string, readFile func(string) ([]byte, error)) (flags, error) {
	f, err := findCalls(l.Command, getenv)
	if err != nil {
		return f, fmt.Errorf("its script cannot be read: %w", err)
	}
	path, found := f.value(configFlag)
	if !found {
		return f, nil
	}
	text, err := readFile(path)
	if err == nil {
		f.config, err = configWords(text)
	}
	if err != nil {
		return f, fmt.Errorf("%w: %w", errConfig, err)
	}
	return f, nil
}

// givenFlags reads the flags in this process's environment, as far as it can. The shell or vLLM
// will say what is wrong with the rest.
func (l Launch) givenFlags() flags {
	f, _ := l.readFlags(os.Getenv, os.ReadFile)
	return f
}

var errConfig = errors.New("its --config cannot be read")

func configWords(text []byte) ([]string, error) {
	var settings map[string]yaml.Node
	if err := yaml.Unmarshal(text, &settings); err != nil {
		return nil, err
	}
	inFileOrder := func(a, b string) int {
		return cmp.Or(settings[a].Line-settings[b].Line, settings[a].Column-settings[b].Column)
	}
	var words []string
	for _, key := range slices.SortedFunc(maps.Keys(settings), inFileOrder) {
		var value any
		node := settings[key]
		if err := node.Decode(&value); err != nil {
			return nil, err
		}
		words = append(words, "--"+key)
		items, isList := value.([]any)
		if !isList {
			items = []any{value}
		}
		for _, item := range items {
			words = append(words, asWord(item))
		}
	}
	return words, nil
}

// asWord returns text as it is, and any other value as JSON.
func asWord(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	text, err := json.Marshal(value)
	if err != nil {
		return unknownWord
	}
	return string(text)
}

// value returns the first of a flag's values, which most flags have only one of.
func (f flags) value(wanted flag) (string, bool) {
	values, found := f.values(wanted, "")
	return first(values), found
}

// field returns a key of a flag that takes a JSON object, which --flag.key can also set.
func (f flags) field(wanted flag, key string) string {
	if values, found := f.values(wanted, key); found {
		return first(values)
	}
	text, _ := f.value(wanted)
	var object map[string]any
	if json.Unmarshal([]byte(text), &object) != nil || object[key] == nil {
		return ""
	}
	return asWord(object[key])
}

// hasField reports whether any key of a flag is set in the form --flag.key.
func (f flags) hasField(wanted flag) bool {
	return slices.ContainsFunc(slices.Concat(f.config, slices.Concat(f.calls...)), func(word string) bool {
		name, _, isField := strings.Cut(word, ".")
		return isField && wanted.matches(strings.ReplaceAll(name, "_", "-"))
	})
}

// values returns the values of a flag's last use, where the command line comes after the config
// file. If a script's calls differ in them, the one value is unknownWord.
func (f flags) values(wanted flag, key string) (values []string, found bool) {
	for i, call := range f.calls {
		these, has := lastUse(slices.Concat(f.config, call), wanted, key)
		if i > 0 && (has != found || !slices.Equal(these, values)) {
			return []string{unknownWord}, true
		}
		values, found = these, has
	}
	return values, found
}

func lastUse(words []string, wanted flag, wantedKey string) (values []string, found bool) {
	for i, word := range slices.Backward(words) {
		spelling, value, joined := strings.Cut(word, "=")
		name, key, _ := strings.Cut(spelling, ".")
		if key != wantedKey || !wanted.matches(strings.ReplaceAll(name, "_", "-")) {
			continue
		}
		if joined {
			return []string{value}, true
		}
		values = words[i+1:]
		if end := slices.IndexFunc(values, func(w string) bool { return strings.HasPrefix(w, "-") }); end >= 0 {
			values = values[:end]
		}
		return values, true
	}
	return nil, false
}

func first(words []string) string {
	if len(words) == 0 {
		return ""
	}
	return words[0]
}
