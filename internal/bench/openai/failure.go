package openai

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"catnap.dev/catnap/internal/units"
)

// Failure is how a request failed. It quotes no prompt and no key.
type Failure struct {
	// Cause is a short class, such as "HTTP 503".
	Cause string
	// Status is 0 unless the server refused the request.
	Status int
	advice string
	// said is the server's message, until explain has moved what is safe of it into advice.
	said string
}

func (f *Failure) Error() string {
	if f.advice == "" {
		return f.Cause
	}
	return f.Cause + " (" + f.advice + ")"
}

const (
	causeNoAnswer = "no answer"
	causeCut      = "cut stream"
	maxErrorBytes = 1 << 20
)

// ErrSilent means that the server sent nothing for SilenceTimeout.
var ErrSilent = &Failure{Cause: "timed out", advice: "the server sent nothing for " + SilenceTimeout.String()}

var (
	errMalformed  = &Failure{Cause: "malformed answer", advice: "it is not what OpenAI's API sends"}
	errNoChunk    = &Failure{Cause: "no chunk", advice: "the server streamed no token"}
	errUnfinished = &Failure{Cause: "no finish reason"}
	errAborted    = &Failure{Cause: "aborted", advice: "the engine gave up on the request"}
)

// Refused reports whether the server rejected a request's fields as invalid.
func Refused(err error) bool {
	f, ok := errors.AsType[*Failure](err)
	return ok && (f.Status == http.StatusBadRequest || f.Status == http.StatusUnprocessableEntity)
}

// LacksRoute reports whether the server answered as it does for a route, or a model, that it does not have.
func LacksRoute(err error) bool {
	f, ok := errors.AsType[*Failure](err)
	return ok && (f.Status == http.StatusNotFound || f.Status == http.StatusMethodNotAllowed || f.Status == http.StatusNotImplemented)
}

// lasting reports whether another try would fail too.
func (f *Failure) lasting() bool {
	return f == errMalformed || f.Status == http.StatusNotImplemented ||
		f.Status != 0 && f.Status < http.StatusInternalServerError && f.Status != http.StatusTooManyRequests
}

func statusFailure(status int, path string, body io.Reader) *Failure {
	text, _ := io.ReadAll(io.LimitReader(body, maxErrorBytes)) // The status says enough without it.
	f := &Failure{Cause: fmt.Sprintf("HTTP %d", status), Status: status}
	f.advice, f.said = reasonOf(text)
	switch {
	case status == http.StatusUnauthorized:
		f.advice, f.said = "the API key is missing or wrong", ""
	case status == http.StatusForbidden:
		f.advice = cmp.Or(f.advice, "the API key is missing or wrong")
	case LacksRoute(f):
		f.advice = cmp.Or(f.advice, "the server lacks the route "+path+", or the model")
	}
	return f
}

// explain adds the server's own reason to a failure, less what it quotes of the prompt or the key.
func explain(err error, prompt any, key string) error {
	f, ok := errors.AsType[*Failure](err)
	if !ok || f.said == "" {
		return err
	}
	reason := redact(f.said, prompt, key)
	if f.advice != "" {
		reason = f.advice + ": " + reason
	}
	return &Failure{Cause: f.Cause, Status: f.Status, advice: units.Clip(reason, maxReasonBytes/2)}
}

func transportFailure(ctx context.Context, cause string, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// Only these kinds of error are shown, since others may quote what the server sent.
	f := &Failure{Cause: cause}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		f.advice = network.Error()
	} else if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		f.advice = certificate.Error()
	} else if errors.Is(err, http.ErrSchemeMismatch) {
		f.advice = http.ErrSchemeMismatch.Error()
	}
	return f
}
