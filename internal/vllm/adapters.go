package vllm

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// adaptersVariable gives the engine its routes for loading and unloading adapters.
const adaptersVariable = "VLLM_ALLOW_RUNTIME_LORA_UPDATING"

var (
	loraFlag       = flag{"--enable-lora"}
	noLoRAFlag     = flag{"--disable-lora", "--no-enable-lora"}
	apiServersFlag = flag{"--api-s|erver-count", "-asc"}

	// kubeletVariable matches what the kubelet expands in a container's arguments.
	kubeletVariable = regexp.MustCompile(`\$\$|\$\([^)]*\)`)
)

// CanLoadAdapters reports whether a command is known, from its words alone, to run one API server. With several,
// vLLM refuses to start if adapters may be loaded at run time.
func CanLoadAdapters(command []string) bool {
	given, err := flagsInWords(command)
	if servers, found := given.value(apiServersFlag); found {
		return servers == "1"
	}
	// A config file, a variable or a program other than vLLM may add flags.
	_, hasConfig := given.value(configFlag)
	isVariable := func(word string) bool { return strings.HasPrefix(word, "$") }
	isOpaque := func(call []string) bool {
		return !slices.Contains(call, "serve") || slices.ContainsFunc(call, isVariable)
	}
	if err != nil || hasConfig || slices.ContainsFunc(given.calls, isOpaque) {
		return false
	}
	// By default, each data-parallel engine has an API server.
	engines, found := given.value(dataParallelSizeFlag)
	return !found || engines == "1"
}

// EnablesLoRA reports whether a command's own words turn LoRA on.
func EnablesLoRA(command []string) bool {
	given, _ := flagsInWords(command) // What cannot be read turns nothing on.
	values, on := given.values(loraFlag, "")
	_, off := given.value(noLoRAFlag)
	return on && !off && first(values) != unknownWord
}

// flagsInWords reads a command outside its container, where no variable or file is known.
func flagsInWords(command []string) (flags, error) {
	return findCalls(command, func(string) string { return unknownWord })
}

// HasSeveralWorkers reports whether the model may be split across workers. After a call that fails in
// them, vLLM reads only the first one's error, and takes the others' for the answers to later calls.
func (l Launch) HasSeveralWorkers() bool {
	given := l.givenFlags()
	return l.Nodes > 1 || slices.ContainsFunc([]flag{tensorParallelFlag, pipelineParallelFlag, contextParallelFlag}, func(parallel flag) bool {
		size, found := given.value(parallel)
		return found && size != "1"
	})
}

// Expanded returns the adapter with each $(VARIABLE) in its path replaced, as in a container's arguments.
func (a Adapter) Expanded(lookupEnv func(string) (string, bool)) Adapter {
	a.Path = kubeletVariable.ReplaceAllStringFunc(a.Path, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, isSet := lookupEnv(match[2 : len(match)-1]); isSet {
			return value
		}
		return match
	})
	return a
}

// LoadAdapter has an awake engine read an adapter, and serve it under a name that is not in use. The
// engine computes no token meanwhile. A ReplyError means that it has refused the adapter, or has died.
func (c *Client) LoadAdapter(ctx context.Context, adapter Adapter) error {
	_, err := c.call(ctx, http.MethodPost, "/v1/load_lora_adapter", map[string]string{"lora_name": adapter.Name, "lora_path": adapter.Path})
	return err
}

// TryAdapter has the workers read an adapter and drop it again, in a call that does not fail in them. It
// returns why they refuse the adapter, or "". It needs an awake engine whose Log has HasExtension.
func (c *Client) TryAdapter(ctx context.Context, adapter Adapter) (refusal string, err error) {
	var reply struct{ Results []struct{ Error string } }
	request := map[string]any{"method": "catnap_try_adapter", "args": []string{adapter.Name, adapter.Path}}
	if err := c.callJSON(ctx, http.MethodPost, "/collective_rpc", request, &reply); err != nil {
		return "", err
	}
	for _, worker := range reply.Results {
		if worker.Error != "" {
			return worker.Error, nil
		}
	}
	return "", nil
}

// UnloadAdapter frees an adapter's name. The requests that run on the adapter go on with it to their end.
func (c *Client) UnloadAdapter(ctx context.Context, name string) error {
	_, err := c.call(ctx, http.MethodPost, "/v1/unload_lora_adapter", map[string]string{"lora_name": name})
	if reply, ok := errors.AsType[*ReplyError](err); ok && reply.Status == http.StatusNotFound {
		return nil
	}
	return err
}

// ResetPrefixCache empties the prefix cache, unless requests hold blocks of it.
func (c *Client) ResetPrefixCache(ctx context.Context) error {
	_, err := c.call(ctx, http.MethodPost, "/reset_prefix_cache", nil)
	return err
}
