package engine

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// flagNames lists the long flags of vLLM 0.35.0's `vllm serve`.
//
//go:embed flags.txt
var flagNames string

var shortFlags = map[string]string{
	"-q": "quantization", "-n": "nnodes", "-r": "node-rank", "-O": "optimization-level",
	"-tp": "tensor-parallel-size", "-pp": "pipeline-parallel-size", "-dp": "data-parallel-size",
	"-ep": "enable-expert-parallel", "-cc": "compilation-config", "-sc": "speculative-config",
}

// options is the part of the command line that the simulation honours.
type options struct {
	model            string
	servedNames      []string
	adapters         []adapter
	apiKeys          []string
	extension        string
	executor         string
	uds, host        string
	port             int
	tensorParallel   int
	pipelineParallel int
	nodes, nodeRank  int
	masterAddr       string
	masterPort       int
	headless         bool
	apiServers       int
	maxModelLen      int
	maxLogprobs      int
	utilization      float64 // 0 when not given
	sleepMode        bool
	lora             bool
	pooling          bool
	noStats          bool
	scaleOut         bool
	tokenizerInfo    bool
	omni             bool
	origins          []string
}

// workers is the number on this node.
func (o options) workers() int { return o.tensorParallel * o.pipelineParallel / o.nodes }

type adapter struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

// parseOptions reads the arguments after the program's name. Its errors are worded as argparse's.
func parseOptions(args []string) (options, error) {
	if len(args) == 0 || args[0] != "serve" {
		return options{}, errors.New("argument subparser: invalid choice (the simulated engine has only 'serve')")
	}
	o := options{
		model: "Qwen/Qwen3-0.6B", host: "127.0.0.1", port: 8000, tensorParallel: 1, maxModelLen: 32768, maxLogprobs: 20,
		pipelineParallel: 1, nodes: 1, masterAddr: "127.0.0.1", masterPort: 29501,
		apiKeys: strings.Fields(os.Getenv("VLLM_API_KEY")), scaleOut: hasDevMode(),
	}
	// vLLM hands such a command line to vLLM-Omni.
	o.omni = slices.Contains(args, "--omni")
	args = slices.DeleteFunc(slices.Clone(args[1:]), func(arg string) bool { return arg == "--omni" })
	if len(args) > 0 && !isFlag(args[0]) {
		o.model, args = args[0], args[1:]
	}
	var unknown []string
	for len(args) > 0 {
		end := 1
		for end < len(args) && !isFlag(args[end]) {
			end++
		}
		spelling, inline, hasInline := strings.Cut(args[0], "=")
		values := args[1:end]
		if hasInline {
			values = append([]string{inline}, values...)
		}
		if name, known := resolveFlag(spelling); !known {
			unknown = append(unknown, args[:end]...)
		} else if err := o.set(name, values); err != nil {
			return options{}, fmt.Errorf("argument --%s: %w", name, err)
		}
		args = args[end:]
	}
	if len(unknown) > 0 {
		return options{}, fmt.Errorf("unrecognized arguments: %s", strings.Join(unknown, " "))
	}
	if len(o.servedNames) == 0 {
		o.servedNames = []string{o.model}
	}
	return o, nil
}

func isFlag(arg string) bool {
	_, err := strconv.ParseFloat(arg, 64)
	return strings.HasPrefix(arg, "-") && err != nil
}

// resolveFlag undoes short forms, underscores, dotted keys and abbreviations.
func resolveFlag(spelling string) (name string, known bool) {
	spelling, _, _ = strings.Cut(spelling, ".")
	name, long := strings.CutPrefix(strings.ReplaceAll(spelling, "_", "-"), "--")
	if !long {
		name, known = shortFlags[strings.TrimRight(spelling, "0123")] // as in -O3
		return name, known
	}
	names := strings.Fields(flagNames)
	if slices.Contains(names, strings.TrimPrefix(name, "no-")) {
		return name, true
	}
	names = slices.DeleteFunc(names, func(full string) bool { return !strings.HasPrefix(full, name) })
	if len(names) != 1 {
		return "", false
	}
	return names[0], true
}

func (o *options) set(name string, values []string) (err error) {
	switch name {
	case "enable-sleep-mode", "no-enable-sleep-mode":
		o.sleepMode = name == "enable-sleep-mode"
	case "enable-lora", "no-enable-lora":
		o.lora = name == "enable-lora"
	case "enable-scale-out", "no-enable-scale-out":
		o.scaleOut = name == "enable-scale-out"
	case "enable-tokenizer-info-endpoint":
		o.tokenizerInfo = true
	case "allowed-origins":
		o.origins, err = one(values, "loads", func(s string) (list []string, err error) {
			err = json.Unmarshal([]byte(s), &list)
			return list, err
		})
	case "disable-log-stats":
		o.noStats = true
	case "served-model-name":
		o.servedNames, err = atLeastOne(values)
	case "api-key":
		o.apiKeys, err = atLeastOne(values)
	case "lora-modules":
		o.adapters, err = parseAdapters(values)
	case "model":
		o.model, err = one(values, "str", asIs)
	case "worker-extension-cls":
		o.extension, err = one(values, "str", asIs)
	case "distributed-executor-backend":
		o.executor, err = one(values, "str", asIs)
	case "uds":
		o.uds, err = one(values, "str", asIs)
	case "host":
		o.host, err = one(values, "str", asIs)
	case "port":
		o.port, err = one(values, "int", strconv.Atoi)
	case "tensor-parallel-size":
		o.tensorParallel, err = one(values, "int", strconv.Atoi)
	case "pipeline-parallel-size":
		o.pipelineParallel, err = one(values, "int", strconv.Atoi)
	case "nnodes":
		o.nodes, err = one(values, "int", strconv.Atoi)
	case "node-rank":
		o.nodeRank, err = one(values, "int", strconv.Atoi)
	case "master-port":
		o.masterPort, err = one(values, "int", strconv.Atoi)
	case "api-server-count":
		o.apiServers, err = one(values, "int", strconv.Atoi)
	case "master-addr":
		o.masterAddr, err = one(values, "str", asIs)
	case "max-logprobs":
		o.maxLogprobs, err = one(values, "int", strconv.Atoi)
	case "headless":
		o.headless = true
	case "max-model-len":
		var length int
		length, err = one(values, "human_readable_int_or_auto", parseLength)
		o.maxModelLen = cmp.Or(length, o.maxModelLen)
	case "gpu-memory-utilization", "device-memory-utilization":
		o.utilization, err = one(values, "float", func(s string) (float64, error) { return strconv.ParseFloat(s, 64) })
	case "runner", "convert":
		var kind string
		kind, err = one(values, "str", asIs)
		o.pooling = o.pooling || kind == "pooling" || kind == "embed"
	}
	return err
}

func one[T any](values []string, typeName string, parse func(string) (T, error)) (T, error) {
	if len(values) != 1 {
		var zero T
		return zero, errors.New("expected one argument")
	}
	value, err := parse(values[0])
	if err != nil {
		return value, fmt.Errorf("invalid %s value: '%s'", typeName, values[0])
	}
	return value, nil
}

func atLeastOne(values []string) ([]string, error) {
	if len(values) == 0 {
		return nil, errors.New("expected at least one argument")
	}
	return values, nil
}

func asIs(s string) (string, error) { return s, nil }

// parseLength returns 0 for a length that is left to the model.
func parseLength(s string) (int, error) {
	if s == "auto" || s == "-1" {
		return 0, nil
	}
	for suffix, unit := range map[string]float64{"k": 1e3, "K": 1 << 10, "m": 1e6, "M": 1 << 20} {
		if number, found := strings.CutSuffix(s, suffix); found {
			n, err := strconv.ParseFloat(number, 64)
			return int(n * unit), err
		}
	}
	return strconv.Atoi(s)
}

func parseAdapters(values []string) ([]adapter, error) {
	adapters := make([]adapter, len(values))
	for i, value := range values {
		if name, path, found := strings.Cut(value, "="); found && !strings.Contains(value, ",") {
			adapters[i] = adapter{Name: name, Path: path}
		} else if json.Unmarshal([]byte(value), &adapters[i]) != nil {
			return nil, fmt.Errorf("invalid format: %s", value)
		}
	}
	return adapters, nil
}
