package openai

import (
	"encoding/json"

	"catnap.dev/catnap/api/v1alpha1"
)

// Message is a turn of a chat.
type Message struct {
	Role string `json:"role"`
	// Content is a string, or the parts as a []json.RawMessage.
	Content    any             `json:"content"`
	ToolCalls  json.RawMessage `json:"tool_calls,omitempty"`
	ToolCallID string          `json:"tool_call_id,omitempty"`
}

// Request asks for one answer.
type Request struct {
	Route v1alpha1.Route
	// Prompt is a []Message for a chat. For the other routes it is text, or token ids.
	Prompt    any
	MaxTokens int
	// InputTokens is the length that a made-up prompt is meant to have, or 0. It is not sent.
	InputTokens int
	// Temperature and RepetitionPenalty are left to the server if they are nil.
	Temperature, RepetitionPenalty *float64
	IgnoreEOS                      bool
	Logprobs                       int
	// Truncate has the server cut a text to embed at the model's context.
	Truncate bool
	// WithoutUsage leaves out stream_options, for a server that refuses the field.
	WithoutUsage bool
	// OldChatLimit sends a chat's MaxTokens as max_tokens, for a server that lacks max_completion_tokens.
	OldChatLimit bool
	// KeepAnswer fills Completion.Answer. Requests that only make load leave it off, to save CPU.
	KeepAnswer bool
}

type requestBody struct {
	Model               string          `json:"model"`
	Prompt              any             `json:"prompt,omitempty"`
	Messages            any             `json:"messages,omitempty"`
	Input               any             `json:"input,omitempty"`
	Truncate            int             `json:"truncate_prompt_tokens,omitempty"`
	MaxTokens           int             `json:"max_tokens,omitempty"`
	MaxCompletionTokens int             `json:"max_completion_tokens,omitempty"`
	Temperature         *float64        `json:"temperature,omitempty"`
	RepetitionPenalty   *float64        `json:"repetition_penalty,omitempty"`
	IgnoreEOS           bool            `json:"ignore_eos,omitempty"`
	Logprobs            int             `json:"logprobs,omitempty"`
	Stream              bool            `json:"stream,omitempty"`
	StreamOptions       map[string]bool `json:"stream_options,omitempty"`
}

func (r Request) body(model string) requestBody {
	if r.Route == v1alpha1.RouteEmbeddings {
		body := requestBody{Model: model, Input: r.Prompt}
		if r.Truncate {
			body.Truncate = -1
		}
		return body
	}
	body := requestBody{
		Model: model, Temperature: r.Temperature, RepetitionPenalty: r.RepetitionPenalty, IgnoreEOS: r.IgnoreEOS, Logprobs: r.Logprobs, Stream: true,
	}
	switch {
	case r.Route != v1alpha1.RouteChat:
		body.Prompt, body.MaxTokens = r.Prompt, r.MaxTokens
	case r.OldChatLimit:
		body.Messages, body.MaxTokens = r.Prompt, r.MaxTokens
	default:
		body.Messages, body.MaxCompletionTokens = r.Prompt, r.MaxTokens
	}
	if !r.WithoutUsage {
		body.StreamOptions = map[string]bool{"include_usage": true}
	}
	return body
}
