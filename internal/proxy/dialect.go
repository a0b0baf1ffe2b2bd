package proxy

import (
	"net/http"
	"strings"

	"catnap.dev/catnap/internal/vllm"
)

// anthropicTypes are the types that vLLM gives the errors of Anthropic's routes, by status.
var anthropicTypes = map[int]string{
	http.StatusUnauthorized:          "authentication_error",
	http.StatusForbidden:             "permission_error",
	http.StatusNotFound:              "not_found_error",
	http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusServiceUnavailable:    "overloaded_error",
}

// inDialect returns the error as the caller's SDK reads it. It goes by the URL, since the route may be unknown.
func (x *Exchange) inDialect(err *Error) *Error {
	if !strings.Contains(x.r.URL.Path, vllm.PathMessages) {
		return err
	}
	translated := *err
	translated.isAnthropic = true
	return &translated
}

// body returns the error in OpenAI's shape, or in Anthropic's with the same fields beside its own.
func (e *Error) body() map[string]any {
	kind := "invalid_request_error"
	switch {
	case e.Status == http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case e.isAnthropic && anthropicTypes[e.Status] != "":
		kind = anthropicTypes[e.Status]
	case e.isAnthropic && e.Status >= http.StatusInternalServerError:
		kind = "api_error"
	case e.Status >= http.StatusInternalServerError:
		kind = "server_error"
	}
	body := map[string]any{"error": map[string]any{"message": e.Message, "type": kind, "param": nil, "code": e.Code}}
	if e.isAnthropic {
		body["type"] = "error"
	}
	return body
}
