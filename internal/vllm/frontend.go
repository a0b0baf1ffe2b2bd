package vllm

import (
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"strings"

	"catnap.dev/catnap/internal/cors"
)

const devModeVariable, storeVariable = "VLLM_SERVER_DEV_MODE", "VLLM_ENABLE_RESPONSES_API_STORE"

var (
	originsFlag = flag{"--allowed-o|rigins"}
	methodsFlag = flag{"--allowed-met|hods"}
	headersFlag = flag{"--allowed-h|eaders"}

	credentialsSwitch = flagSwitch{on: flag{"--allow-c|redentials"}, off: flag{"--no-allow-c|redentials"}}
	errorStackSwitch  = flagSwitch{on: flag{"--log-e|rror-stack"}, off: flag{"--no-log-e|rror-stack"}}
	scaleOutSwitch    = flagSwitch{on: flag{"--enable-sc|ale-out"}, off: flag{"--disable-sc|ale-out", "--no-enable-sc|ale-out"}}
	tokensOnlySwitch  = flagSwitch{on: flag{"--tokens|-only"}, off: flag{"--no-tokens|-only"}}
)

// frontEnd is what the user's own flags and environment make of vLLM's HTTP server. Catnap needs
// development mode for its sleeps, and takes back all else that this mode turns on.
type frontEnd struct {
	cors *cors.Policy
	// hasDevMode means that the user has asked for development mode.
	hasDevMode                   bool
	hasScaleOut, hidesErrorStack bool
	storesResponses              bool
}

// WithFrontEndFlags reads what the user asks of the HTTP server, in this process's environment.
func (l Launch) WithFrontEndFlags() Launch {
	l.frontEnd = readFrontEnd(l.givenFlags())
	return l
}

func readFrontEnd(given flags) frontEnd {
	hasDevMode, store := isNonZero(given.getenv(devModeVariable)), given.getenv(storeVariable)
	return frontEnd{
		cors: given.cors(), hasDevMode: hasDevMode,
		// A store that may be on counts as on, since Catnap's ids do no harm without one.
		storesResponses: isNonZero(store) || strings.Contains(store, unknownWord),
		hasScaleOut:     given.isOn(scaleOutSwitch, hasDevMode) || given.isOn(tokensOnlySwitch, false),
		hidesErrorStack: !given.isOn(errorStackSwitch, hasDevMode),
	}
}

// getenv returns a variable as vLLM will see it.
func (f flags) getenv(name string) string {
	if value, isSet := f.variables[name]; isSet {
		return value
	}
	return os.Getenv(name)
}

// isNonZero reads a variable that vLLM takes as a number, where 0 is off.
func isNonZero(value string) bool {
	number, _ := strconv.Atoi(strings.TrimSpace(value)) // Unset is 0, and vLLM refuses what is no number.
	return number != 0
}

// CORS returns the policy that WithFrontEndFlags has read.
func (l Launch) CORS() *cors.Policy { return l.frontEnd.cors }

// StoresResponses reports whether the engine stores responses, as WithFrontEndFlags has read.
func (l Launch) StoresResponses() bool { return l.frontEnd.storesResponses }

// CORSOf returns the policy in a command line, as far as that shows outside its pod.
func CORSOf(command []string) *cors.Policy {
	given, _ := findCalls(command, func(string) string { return "" }) // What cannot be read allows nothing.
	return given.cors()
}

// cors returns nil if no origin is allowed.
func (f flags) cors() *cors.Policy {
	origins := f.list(originsFlag)
	if len(origins) == 0 {
		return nil
	}
	return &cors.Policy{Origins: origins, Methods: f.list(methodsFlag, "*"), Headers: f.list(headersFlag, "*"), Credentials: f.isOn(credentialsSwitch, false)}
}

// list returns the value of a flag that takes a JSON list of strings. vLLM also takes one string.
func (f flags) list(wanted flag, byDefault ...string) (items []string) {
	text, found := f.value(wanted)
	var one string
	switch {
	case !found:
		return byDefault
	case json.Unmarshal([]byte(text), &items) == nil:
		return items
	case json.Unmarshal([]byte(text), &one) == nil:
		return []string{one}
	}
	return nil
}

// A flagSwitch is a flag with no value, and the flag that undoes it.
type flagSwitch struct{ on, off flag }

// isOn reports whether a switch ends up on, in any of a script's calls.
func (f flags) isOn(wanted flagSwitch, byDefault bool) bool {
	return slices.ContainsFunc(f.calls, func(call []string) bool {
		words := slices.Concat(f.config, call)
		for i, word := range slices.Backward(words) {
			name := strings.ReplaceAll(word, "_", "-")
			// Only a config file gives a switch a value.
			isSet := i >= len(f.config) || meansTrue(first(f.config[i+1:]))
			if isOn := wanted.on.matches(name); isOn || isSet && wanted.off.matches(name) {
				return isOn && isSet
			}
		}
		return byDefault
	})
}
