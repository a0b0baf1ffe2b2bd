// Package vllm holds all that Catnap knows of vLLM: its command line, routes, wire format,
// log and defects.
package vllm

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// DefaultImage holds the release that the tests run against.
const DefaultImage = "vllm/vllm-openai:v0.35.0"

// Adapter is a LoRA adapter.
type Adapter struct {
	Name string
	Path string
}

// Launch describes how to start one engine.
type Launch struct {
	// Command is the user's command, model and flags.
	Command   []string
	Socket    string
	SleepMode bool
	// SleepBackend is the backend that the spec asks for. Empty means BackendAuto.
	SleepBackend string
	Names        []string
	// Adapters are loaded by the start. With LoadsAdapters, the engine can be given others while it runs.
	Adapters      []Adapter
	LoadsAdapters bool
	// Nodes is the number of pods that the engine spans, Rank is this pod's, and Leader is the host of rank 0.
	Nodes, Rank int
	Leader      string

	// extensionDir holds the worker extension, if the engine is to load it.
	extensionDir string
	// logKey is a secret that the extension signs its lines with, so that a caller's text in the log cannot pass for them.
	logKey string
	// hasFreeTools is set by WithToolFlags.
	hasFreeTools bool
	// frontEnd is set by WithFrontEndFlags.
	frontEnd frontEnd
	// isBeforeTurn is set by BeforeTurn.
	isBeforeTurn bool
}

// Argv returns the command line. Catnap's flags come last, so that they override the same
// flags in the user's arguments or config file.
func (l Launch) Argv() []string {
	argv := slices.Clone(l.Command)
	if l.Rank == 0 {
		argv = append(argv, "--uds", l.Socket)
	} else {
		// Every pod gets the user's flags, and vLLM refuses a count of API servers beside --headless.
		argv = append(argv, "--headless", "--api-server-count", "0")
	}
	if l.Rank == 0 && l.frontEnd.storesResponses {
		// Each API server has a store of its own, and they share one socket.
		argv = append(argv, "--api-server-count", "1")
	}
	if l.Nodes > 1 {
		argv = append(argv, "--nnodes", strconv.Itoa(l.Nodes), "--node-rank", strconv.Itoa(l.Rank), "--master-addr", l.Leader)
	}
	if l.frontEnd.hidesErrorStack && l.hasDevMode() {
		argv = append(argv, "--no-log-error-stack")
	}
	if l.SleepMode {
		argv = append(argv, "--enable-sleep-mode")
	}
	if l.extensionDir != "" {
		argv = append(argv, "--worker-extension-cls", extensionClass)
	}
	argv = append(append(argv, "--served-model-name"), l.Names...)
	if l.LoadsAdapters || len(l.Adapters) > 0 {
		argv = append(argv, "--enable-lora")
	}
	if len(l.Adapters) > 0 {
		argv = append(argv, "--lora-modules")
		for _, adapter := range l.Adapters {
			argv = append(argv, adapter.Name+"="+adapter.Path)
		}
	}
	return argv
}

// Environ returns the engine's environment, given the container's.
func (l Launch) Environ(inherited []string) ([]string, error) {
	env := make([]string, 0, len(inherited)+1)
	for _, entry := range inherited {
		// Ignoring the key would leave a model open that its owner believes is protected.
		if key, ok := strings.CutPrefix(entry, "VLLM_API_KEY="); ok && key != "" {
			return nil, errors.New("VLLM_API_KEY is set, but Catnap checks the key itself; remove it and use spec.apiKeySecretRef")
		}
		if name, _, _ := strings.Cut(entry, "="); !slices.Contains([]string{devModeVariable, backendVariable, keyVariable, turnVariable}, name) {
			env = append(env, entry)
		}
	}
	if l.extensionDir != "" {
		env = append(withPythonPath(env, l.extensionDir), l.backendEnviron()...)
	}
	if l.isBeforeTurn {
		env = append(withPythonPath(env, l.turnDir()), turnVariable+"="+l.turnDir())
	}
	if l.hasDevMode() {
		env = append(env, devModeVariable+"=1")
	}
	if l.LoadsAdapters {
		env = slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, adaptersVariable+"=") })
		env = append(env, adaptersVariable+"=1")
	}
	return env, nil
}

func (l Launch) hasDevMode() bool {
	return l.SleepMode || l.extensionDir != "" || l.frontEnd.hasDevMode
}

// AllNames returns the model's names, then its adapters'.
func (l Launch) AllNames() []string {
	names := slices.Clone(l.Names)
	for _, adapter := range l.Adapters {
		names = append(names, adapter.Name)
	}
	return names
}
