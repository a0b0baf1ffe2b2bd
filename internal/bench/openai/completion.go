package openai

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/vllm"
)

const (
	// spareChunks is how many chunks past max_tokens a stream may have before it is taken to be endless.
	spareChunks = 1 << 16
	// maxEmbeddingsBytes fits the 2,048 vectors that OpenAI's API allows in one answer.
	maxEmbeddingsBytes = 256 << 20
)

// Completion is an answer as it arrived.
type Completion struct {
	Sent time.Time
	// Chunks are the arrival times, after Sent, of the chunks that had a token. A complete answer has one at
	// least.
	Chunks []time.Duration
	// InputTokens and OutputTokens are 0 if the server did not tell.
	InputTokens, OutputTokens int
	Answer                    vllm.Answer
}

// TTFT is the time to the first chunk.
func (c Completion) TTFT() time.Duration { return c.Chunks[0] }

// E2E is the time to the last chunk.
func (c Completion) E2E() time.Duration { return c.Chunks[len(c.Chunks)-1] }

// Gaps are the times between chunks.
func (c Completion) Gaps() []time.Duration {
	gaps := make([]time.Duration, len(c.Chunks)-1)
	for i := range gaps {
		gaps[i] = c.Chunks[i+1] - c.Chunks[i]
	}
	return gaps
}

// Complete sends a request, and times its answer. Sent is set even with an error.
func (c *Client) Complete(ctx context.Context, request Request) (Completion, error) {
	ctx, stop := c.withSilenceTimeout(ctx)
	defer stop()
	response, sent, err := c.send(ctx, http.MethodPost, c.root()+request.Route.Path(), request.body(c.model))
	if err != nil {
		return Completion{Sent: sent}, explain(err, request.Prompt, c.key)
	}
	defer response.Body.Close()
	read := readCompletion
	if request.Route == v1alpha1.RouteEmbeddings {
		read = readEmbeddings
	}
	completion, err := read(response.Body, request, func() time.Duration {
		elapsed := time.Since(sent)
		c.lastChunk.Store(int64(sent.Sub(c.created) + elapsed))
		return elapsed
	})
	completion.Sent = sent
	if _, isFailure := errors.AsType[*Failure](err); err != nil && !isFailure {
		err = transportFailure(ctx, causeCut, err)
	}
	return completion, explain(err, request.Prompt, c.key)
}

// readEmbeddings reads an answer that comes whole, and so counts as one chunk.
func readEmbeddings(body io.Reader, _ Request, elapsed func() time.Duration) (Completion, error) {
	text, err := io.ReadAll(io.LimitReader(body, maxEmbeddingsBytes))
	if err != nil {
		return Completion{}, err
	}
	at := elapsed()
	var reply struct {
		Data  []struct{}
		Usage usage
	}
	if json.Unmarshal(text, &reply) != nil || len(reply.Data) == 0 {
		// Older releases of vLLM refuse a request with the status 200.
		if _, said := reasonOf(text); said != "" && json.Valid(text) {
			return Completion{}, &Failure{Cause: "no embedding", said: said}
		}
		return Completion{}, errMalformed
	}
	return Completion{Chunks: []time.Duration{at}, InputTokens: int(reply.Usage.Input)}, nil
}

// readCompletion reads a stream of events. It calls elapsed to time each chunk as it arrives.
func readCompletion(body io.Reader, request Request, elapsed func() time.Duration) (Completion, error) {
	a := assembly{request: request}
	for data, err := range events(body) {
		if errors.Is(err, bufio.ErrTooLong) {
			err = errMalformed
		}
		if err != nil {
			return Completion{}, err
		}
		if string(data) == "[DONE]" {
			// Read the body to its end, so that the connection can be reused.
			_, _ = io.CopyN(io.Discard, body, maxEventBytes)
			break
		}
		if err := a.add(data, elapsed()); err != nil {
			return Completion{}, err
		}
	}
	return a.whole()
}

// assembly puts a completion together from its chunks.
type assembly struct {
	Completion
	request      Request
	events       int
	finishReason string
	// plain matches chunks like the latest one that had only a token: no usage and no finish reason.
	plain template
}

type usage struct {
	Input  uint32 `json:"prompt_tokens"`
	Output uint32 `json:"completion_tokens"`
}

type chunk struct {
	Choices []struct {
		Text         string
		Delta        delta
		FinishReason string `json:"finish_reason"`
		Logprobs     struct {
			Tokens []string
			Top    []map[string]float64 `json:"top_logprobs"`
		}
	}
	Usage *usage
	Error any
	// Object is "error" in the error events of older releases.
	Object string
}

// delta is what a chunk adds to a chat's answer.
type delta struct {
	Role, Reasoning  string
	Content          any
	ReasoningContent string         `json:"reasoning_content"`
	ToolCalls        []struct{}     `json:"tool_calls"`
	FunctionCall     map[string]any `json:"function_call"`
}

// hasToken follows vllm bench serve. A special token decodes to no text, so empty content counts, except in the
// opening chunk, which has the role.
func (d delta) hasToken() bool {
	return d.Content != nil && (d.Content != "" || d.Role == "") ||
		d.Reasoning != "" || d.ReasoningContent != "" || len(d.ToolCalls) > 0 || len(d.FunctionCall) > 0
}

func (a *assembly) add(data []byte, at time.Duration) error {
	if a.events++; a.events > a.request.MaxTokens+spareChunks {
		return errMalformed
	}
	if a.plain.matches(data) {
		a.Chunks = append(a.Chunks, at)
		return nil
	}
	var next chunk
	if json.Unmarshal(data, &next) != nil {
		return errMalformed
	}
	if next.Error != nil || next.Object == "error" {
		f := &Failure{Cause: "error event"}
		f.advice, f.said = reasonOf(data)
		return f
	}
	if next.Usage != nil {
		a.InputTokens, a.OutputTokens = int(next.Usage.Input), int(next.Usage.Output)
	}
	if len(next.Choices) == 0 {
		return nil
	}
	choice := next.Choices[0]
	a.finishReason = cmp.Or(choice.FinishReason, a.finishReason)
	if a.request.Route == v1alpha1.RouteChat && !choice.Delta.hasToken() {
		return nil
	}
	a.Chunks = append(a.Chunks, at)
	if !a.request.KeepAnswer && next.Usage == nil && choice.FinishReason == "" {
		a.plain.learn(data)
	}
	if a.request.KeepAnswer && len(a.Chunks) <= a.request.MaxTokens {
		a.Answer.Text += choice.Text
		for i := range min(len(choice.Logprobs.Tokens), len(choice.Logprobs.Top)) {
			a.Answer.Steps = append(a.Answer.Steps, vllm.Step{Token: choice.Logprobs.Tokens[i], Logprobs: choice.Logprobs.Top[i]})
		}
	}
	return nil
}

func (a *assembly) whole() (Completion, error) {
	switch {
	case a.finishReason == "abort" || a.finishReason == "error":
		return Completion{}, errAborted
	case len(a.Chunks) == 0:
		return Completion{}, errNoChunk
	case a.finishReason == "":
		return Completion{}, errUnfinished
	case a.finishReason == "length" && a.OutputTokens == 0:
		a.OutputTokens = a.request.MaxTokens
	}
	return a.Completion, nil
}
