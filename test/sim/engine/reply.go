package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
)

type object = map[string]any

// apiError is an error in OpenAI's shape.
type apiError struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Param   *string `json:"param"`
	Code    int     `json:"code"`
}

func (e *apiError) Error() string { return e.Message }

func badRequestf(format string, args ...any) error {
	return &apiError{Message: fmt.Sprintf(format, args...), Type: "BadRequestError", Code: http.StatusBadRequest}
}

// malformedf is the refusal of a request that does not fit the route's schema.
func malformedf(format string, args ...any) error {
	return &apiError{Message: fmt.Sprintf(format, args...), Type: "Bad Request", Code: http.StatusBadRequest}
}

func toAPIError(err error) *apiError {
	if refusal, ok := errors.AsType[*apiError](err); ok {
		return refusal
	}
	message := "Call to collective_rpc method failed: " + err.Error()
	if errors.Is(err, errEngineDead) {
		message = "The server had an error while processing your request."
	}
	return &apiError{Message: message, Type: "InternalServerError", Code: http.StatusInternalServerError}
}

func (s *server) replyError(w http.ResponseWriter, err error) {
	if errors.Is(err, errClientLeft) {
		return
	}
	answer := toAPIError(err)
	if answer.Code != http.StatusInternalServerError || errors.Is(err, errEngineDead) {
		_ = replyStatus(w, answer.Code, object{"error": answer})
		return
	}
	s.log.exception("Invocation of a worker's method failed", err)
	if s.traits.plainErrors {
		write(w, answer.Code, "text/plain; charset=utf-8", []byte(http.StatusText(answer.Code)))
	} else {
		_ = replyStatus(w, answer.Code, object{"error": answer})
	}
	// After an unexpected exception uvicorn drops the connection, without having said that it would.
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

func reply(w http.ResponseWriter, body any) error {
	return replyStatus(w, http.StatusOK, body)
}

func replyStatus(w http.ResponseWriter, status int, body any) error {
	text, err := json.Marshal(body)
	if err != nil {
		return err
	}
	write(w, status, "application/json", text)
	return nil
}

func write(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // nobody is left to tell of a failure
}

// eventStream sends server-sent events. It ignores failed writes, because the
// request's context is what tells that the client has left.
type eventStream struct {
	w http.ResponseWriter
}

func openStream(w http.ResponseWriter) eventStream {
	w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	_ = http.NewResponseController(w).Flush()
	return eventStream{w: w}
}

func (s eventStream) send(chunk object) {
	text, err := json.Marshal(chunk)
	if err != nil {
		panic(err)
	}
	s.sendText(text)
}

func (s eventStream) close() { s.sendText([]byte("[DONE]")) }

func (s eventStream) sendText(data []byte) {
	_, _ = fmt.Fprintf(s.w, "data: %s\n\n", data)
	_ = http.NewResponseController(s.w).Flush()
}
