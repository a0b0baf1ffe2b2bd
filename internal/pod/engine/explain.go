package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"catnap.dev/catnap/internal/units"
	"catnap.dev/catnap/internal/vllm"
)

const maxMessageBytes = 1024

// Explain says why an engine that has been given up on ended, in words that are fit for status.
// It knows most after Stop.
func (e *Engine) Explain() string {
	cause, log := context.Cause(e.Ctx), e.output.read()
	exited := e.vanished() && e.hasExited()
	switch served := e.output.isServing(); {
	case !served && exited:
		return Publishable(rootCause(e.withCause("the engine "+e.child.Outcome()+" before it served", log.StartupError()), e.startErrors))
	case !served:
		return Publishable(rootCause(cause.Error(), e.startErrors))
	case exited:
		return Publishable(e.withCause("the engine "+e.child.Outcome(), log.ServingError()))
	}
	return Publishable(e.withCause(cause.Error(), log.ServingError()))
}

// gatherStartErrors asks each pod of a group what it has logged, if the start has ended with the loss of a peer.
// A node that fails takes the others with it, and one of those is often the first to exit.
func (e *Engine) gatherStartErrors() {
	own := e.output.read().StartCause
	if len(e.Followers) == 0 || e.output.isServing() || !vllm.IsLossOfPeer(fmt.Sprint(context.Cause(e.Ctx))) && !vllm.IsLossOfPeer(own) {
		return
	}
	if own != "" {
		e.startErrors = []string{"the engine failed before it served: " + own}
	}
	e.startErrors = append(e.startErrors, e.Followers.StartErrors()...)
}

// rootCause returns the first error, unless that is the loss of a peer and one of the others is not.
func rootCause(first string, others []string) string {
	all := append([]string{first}, others...)
	return all[max(slices.IndexFunc(all, func(cause string) bool { return !vllm.IsLossOfPeer(cause) }), 0)]
}

// withCause appends a cause from the log, unless the message has it already. It adds none after
// SIGKILL, which comes from outside and has nothing to do with the log.
func (e *Engine) withCause(message, cause string) string {
	_, detail, _ := strings.Cut(cause, ": ")
	if cause == "" || detail != "" && strings.Contains(message, detail) || e.hasExited() && e.child.WasKilled() {
		return message
	}
	return message + ": " + cause
}

func (e *Engine) hasExited() bool { return e.exited || errors.Is(context.Cause(e.Ctx), errExited) }

// vanished reports whether the engine was given up on because it was gone, rather than for an error that it gave.
func (e *Engine) vanished() bool {
	cause := context.Cause(e.Ctx)
	return errors.Is(cause, errExited) || errors.Is(cause, ErrUnreachable) || errors.Is(cause, vllm.ErrNoAnswer)
}

var secretVariable = regexp.MustCompile(`(?i)(^|_)(TOKEN|KEY|SECRET|PASSWORD|PASSWD)($|_)`)

// Publishable shortens an engine's words and removes the container's secrets from them, since more
// people can read status than logs.
func Publishable(message string) string { return publishable(message, os.Environ()) }

func publishable(message string, environ []string) string {
	const shortestSecret = 6
	names := map[string]string{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		if value = strings.TrimSpace(value); len(value) >= shortestSecret && secretVariable.MatchString(name) {
			names[value] = "$" + name
		}
	}
	// The longest goes first, or one that lies inside it would leave the rest of it showing.
	for _, value := range slices.SortedFunc(maps.Keys(names), func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) }) {
		message = strings.ReplaceAll(message, value, names[value])
	}
	return units.Clip(message, maxMessageBytes)
}
