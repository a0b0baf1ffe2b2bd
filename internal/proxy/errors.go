// Package proxy is the request path that the gateway and the supervisor share: it reads a
// request under limits, holds it, forwards it, and never lets a cut answer look whole.
package proxy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"catnap.dev/catnap/internal/apikey"
	"catnap.dev/catnap/internal/units"
)

// headerDeclined marks an error answer to a request that never reached the engine. The gateway
// may send such a request to another replica.
const headerDeclined = "Catnap-Declined"

const (
	retrySoon  = time.Second
	retryLater = 10 * time.Second
	maxEchoed  = 256
	// statusCallerLeft is nginx's status for a cancelled request. HTTP defines none.
	statusCallerLeft = 499
)

// Error codes that share status 503 with failures, but count under other outcomes.
const (
	codeAsleep      = "model_asleep"
	codeStopped     = "model_stopped"
	codeWakeTimeout = "wake_timeout"
)

// Error is an answer in the shape that the caller's SDK reads, given in place of the engine's.
type Error struct {
	Status  int
	Code    string
	Message string
	// RetryAfter is 0 where retrying does not help.
	RetryAfter time.Duration
	// Declined lets the gateway try another replica.
	Declined bool

	isAnthropic bool
	// verbatim, if set, is the answer that vLLM would give.
	verbatim []byte
}

func (e *Error) Error() string { return e.Message }

// Write answers with the error.
func (e *Error) Write(w http.ResponseWriter) {
	body := e.json()
	e.describe(w.Header())
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(e.Status)
	_, _ = w.Write(body) // The caller may have left.
}

func (e *Error) describe(header http.Header) {
	header.Set("Content-Type", "application/json")
	header.Set("X-Content-Type-Options", "nosniff")
	if e.RetryAfter > 0 {
		header.Set("Retry-After", strconv.Itoa(int(e.RetryAfter/time.Second)))
	}
	if e.Declined {
		header.Set(headerDeclined, "true")
	}
	if e.Status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", "Bearer")
	}
}

func (e *Error) json() []byte {
	if e.verbatim != nil {
		return e.verbatim
	}
	body, _ := json.Marshal(e.body()) // Strings always encode.
	return body
}

func newError(status int, code string, retryAfter time.Duration, format string, args ...any) *Error {
	return &Error{Status: status, Code: code, RetryAfter: retryAfter, Message: fmt.Sprintf(format, args...)}
}

// InvalidRequest refuses a request that cannot be read or routed.
func InvalidRequest(cause string) *Error {
	return newError(http.StatusBadRequest, "invalid_request", 0, "The request cannot be served: %s.", cause)
}

// RouteNotFound refuses a path that is not on the list.
func RouteNotFound(path, hint string) *Error {
	return newError(http.StatusNotFound, codeNoRoute, 0, "There is no route %q. %s", units.Clip(path, maxEchoed), hint)
}

// ModelNotFound refuses a name that is not served.
func ModelNotFound(name string) *Error {
	return newError(http.StatusNotFound, "model_not_found", 0, "The model %q does not exist here; GET /v1/models lists those that do.", units.Clip(name, maxEchoed))
}

// Authorize checks a caller's API key against a model's keys, and returns the key's name. A nil set
// means that the model needs no key, and gives no name.
func Authorize(keys *apikey.Set, header http.Header) (string, *Error) {
	if keys == nil {
		return "", nil
	}
	if name, ok := keys.Match(header); ok {
		return name, nil
	}
	if len(keys.Keys) == 0 {
		return "", newError(http.StatusServiceUnavailable, "api_key_unavailable", retryLater, "No key can be checked: the Secret that spec.apiKeySecretRef names %s.", keys.Cause())
	}
	refusal := newError(http.StatusUnauthorized, "invalid_api_key", 0, "The model's API key is missing or wrong; send it as \"Authorization: Bearer KEY\" or \"x-api-key: KEY\".")
	if len(keys.Faults) > 0 {
		refusal.Message += " If the key is right, see the model's status: its Secret " + keys.Cause() + "."
	}
	return "", refusal
}

// KeptAsleep refuses a request to a model whose spec.sleep.mode is Asleep.
func KeptAsleep() *Error {
	return newError(http.StatusServiceUnavailable, codeAsleep, 0, "The model does not wake, because its spec.sleep.mode is Asleep.")
}

// Stopped refuses a request to a model whose spec.replicas is 0.
func Stopped() *Error {
	return newError(http.StatusServiceUnavailable, codeStopped, 0, "The model is stopped, because its spec.replicas is 0.")
}

// ModelFailed refuses a request to a failing model, since holding the request would not help.
func ModelFailed(cause string) *Error {
	return newError(http.StatusServiceUnavailable, "model_failed", retryLater, "The model is failing: %s", withoutAddresses(cause))
}

// AdapterFailed refuses a request for an adapter that could not be loaded.
func AdapterFailed(name, cause string) *Error {
	return newError(http.StatusServiceUnavailable, "adapter_failed", retryLater, "The adapter %q could not be loaded: %s", name, withoutAddresses(cause))
}

// PodStopping refuses a request because its pod is shutting down.
func PodStopping() *Error {
	return newError(http.StatusServiceUnavailable, "pod_stopping", retrySoon, "The model's pod is stopping.")
}

// Unavailable refuses a request that no engine can answer now, and that is not to be held.
func Unavailable(cause string) *Error {
	return newError(http.StatusServiceUnavailable, "engine_unavailable", retryLater, "The engine does not answer: %s.", withoutAddresses(cause))
}

// TooManyHeld refuses a request past the limit on held requests.
func TooManyHeld(limit int) *Error {
	return newError(http.StatusTooManyRequests, "too_many_held_requests", retrySoon, "%d requests already wait for this model, which is its spec.wake.maxHeld.", limit)
}

// HoldTimeout ends a request that was held for as long as it may be.
func HoldTimeout(limit time.Duration, cause string) *Error {
	return newError(http.StatusServiceUnavailable, codeWakeTimeout, retryLater, "The model was not ready within its spec.wake.timeout of %s: %s.", limit, withoutAddresses(cause))
}

// Decline returns the error marked so that the gateway tries another replica.
func (e Error) Decline() *Error {
	e.Declined = true
	return &e
}

func connectionLost(peer string, cause error) *Error {
	return newError(http.StatusBadGateway, "connection_lost", retrySoon, "The connection to %s broke before its answer was complete: %s.", peer, withoutAddresses(cause.Error()))
}

// callerLeft ends a cancelled request. A caller that closed only the sending half of its connection
// still reads the answer, and without this error would get an empty 200.
func callerLeft() *Error {
	return newError(statusCallerLeft, "request_cancelled", 0, "The request was cancelled, because the caller closed its side of the connection.")
}
