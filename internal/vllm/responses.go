package vllm

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
)

// PathResponses is the route that makes a response. vLLM stores that in the RAM of its front end.
const PathResponses = "/v1/responses"

// A response's id is its prefix, and then these numbers of hexadecimal digits. Some clients allow only 64 characters.
const (
	responsePrefix                        = "resp_"
	podDigits, engineDigits, secretDigits = 16, 8, 32
)

// Home is the engine that stores a response. It is part of the response's id, so nobody has to remember it.
type Home struct {
	// Pod is a PodTag, and Engine is from NewEngineTag.
	Pod, Engine string
}

// PodTag names a pod to callers. They must not learn its UID, by which a pod knows a gateway.
func PodTag(uid string) string {
	sum := sha256.Sum256([]byte(uid))
	return hex.EncodeToString(sum[:podDigits/2])
}

// NewEngineTag tells one of a pod's engines from the others.
func NewEngineTag() string { return randomDigits(engineDigits) }

// NewResponseID returns an id that nobody can guess.
func (h Home) NewResponseID() string {
	return responsePrefix + h.Pod + h.Engine + randomDigits(secretDigits)
}

func randomDigits(count int) string {
	random := make([]byte, count/2)
	_, _ = rand.Read(random) // It never fails.
	return hex.EncodeToString(random)
}

// HomeOf returns the home in an id, or the zero Home for an id that NewResponseID cannot have made.
func HomeOf(id string) Home {
	digits, hasPrefix := strings.CutPrefix(id, responsePrefix)
	if !hasPrefix || len(digits) != podDigits+engineDigits+secretDigits || strings.Trim(digits, "0123456789abcdef") != "" {
		return Home{}
	}
	return Home{Pod: digits[:podDigits], Engine: digits[podDigits : podDigits+engineDigits]}
}

// WithResponseID returns the two parts of a body that has vLLM use the id for its response. The body must
// be a JSON object. The id comes last, so it overrides one by which a caller could replace another's response.
func WithResponseID(body []byte, id string) (kept []byte, added string) {
	kept = bytes.TrimRight(body[:bytes.LastIndexByte(body, '}')], " \t\r\n")
	if added = `"request_id":"` + id + `"}`; !bytes.HasSuffix(kept, []byte("{")) {
		added = "," + added
	}
	return kept, added
}

// ResponseNotFound returns the body of vLLM's 404 for an id that it does not have.
func ResponseNotFound(id string) []byte {
	body, _ := json.Marshal(map[string]any{"error": map[string]any{ // Strings always encode.
		"message": "Response with id '" + id + "' not found.", "type": "invalid_request_error", "param": "response_id", "code": http.StatusNotFound,
	}})
	return body
}

// ErrNoResponse means that the engine has no response with an id.
var ErrNoResponse = errors.New("the engine has no such response")

// StoredResponse is what Catnap reads of a stored response.
type StoredResponse struct {
	Status   string
	HasEnded bool
	// Tokens is nil if the response has no usage.
	Tokens *Tokens
}

// Response reads a stored response.
func (c *Client) Response(ctx context.Context, id string) (StoredResponse, error) {
	var reply struct {
		Status string
		Usage  *struct {
			Prompt     int64 `json:"input_tokens"`
			Completion int64 `json:"output_tokens"`
		}
	}
	err := c.callJSON(ctx, http.MethodGet, PathResponses+"/"+id, nil, &reply)
	if refusal, ok := errors.AsType[*ReplyError](err); ok && refusal.Status == http.StatusNotFound {
		err = ErrNoResponse
	}
	if err != nil {
		return StoredResponse{}, err
	}
	return StoredResponse{Status: reply.Status, HasEnded: reply.Status != "queued" && reply.Status != "in_progress", Tokens: (*Tokens)(reply.Usage)}, nil
}

// CancelResponse ends a response that runs in the background.
func (c *Client) CancelResponse(ctx context.Context, id string) error {
	_, err := c.call(ctx, http.MethodPost, PathResponses+"/"+id+"/cancel", nil)
	return err
}
