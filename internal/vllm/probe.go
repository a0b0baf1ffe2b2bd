package vllm

import (
	"context"
	"errors"
	"net/http"
)

// The prompt is shorter than one KV block, so no answer to it comes from the prefix cache.
const (
	probePrompt       = "The three primary colours are"
	probeTokens       = 8
	probeAlternatives = 5
)

// ErrNoProbe means that the model takes no request that Catnap can make up, as with a speech model.
var ErrNoProbe = errors.New("the model answers neither completions nor embeddings")

// A Probe asks a model something whose answer depends only on its weights.
type Probe func(ctx context.Context, model string) (Answer, error)

// FindProbe returns the first probe that the model accepts, and its answer.
func (c *Client) FindProbe(ctx context.Context, model string) (Probe, Answer, error) {
	for _, probe := range []Probe{c.completeWithLogprobs, c.embed, c.pool, c.complete} {
		answer, err := probe(ctx, model)
		if reply, ok := errors.AsType[*ReplyError](err); ok && unsupported(reply.Status) {
			continue
		}
		return probe, answer, err
	}
	return nil, Answer{}, ErrNoProbe
}

func unsupported(status int) bool {
	return status/100 == 4 || status == http.StatusNotImplemented
}

func (c *Client) completeWithLogprobs(ctx context.Context, model string) (Answer, error) {
	return c.completion(ctx, model, new(probeAlternatives))
}

// complete serves engines that were started with --max-logprobs=0.
func (c *Client) complete(ctx context.Context, model string) (Answer, error) {
	return c.completion(ctx, model, nil)
}

func (c *Client) completion(ctx context.Context, model string, logprobs *int) (Answer, error) {
	request := map[string]any{
		"model": model, "prompt": probePrompt, "max_tokens": probeTokens, "temperature": 0, "logprobs": logprobs,
	}
	var reply struct {
		Choices []struct {
			Text     string
			Logprobs struct {
				Tokens []string
				Top    []map[string]float64 `json:"top_logprobs"`
			}
		}
	}
	if err := c.callJSON(ctx, http.MethodPost, "/v1/completions", request, &reply); err != nil {
		return Answer{}, err
	}
	if len(reply.Choices) == 0 {
		return Answer{}, errors.New("/v1/completions answered with no choice")
	}
	choice := reply.Choices[0]
	answer := Answer{Text: choice.Text}
	for i := range min(len(choice.Logprobs.Tokens), len(choice.Logprobs.Top)) {
		answer.Steps = append(answer.Steps, Step{Token: choice.Logprobs.Tokens[i], Logprobs: choice.Logprobs.Top[i]})
	}
	return answer, nil
}

func (c *Client) embed(ctx context.Context, model string) (Answer, error) {
	return c.vector(ctx, "/v1/embeddings", model, "embedding")
}

// pool serves classifiers and reward models.
func (c *Client) pool(ctx context.Context, model string) (Answer, error) {
	return c.vector(ctx, "/pooling", model, "data")
}

func (c *Client) vector(ctx context.Context, path, model, field string) (Answer, error) {
	var reply struct{ Data []map[string]any }
	request := map[string]any{"model": model, "input": probePrompt}
	if err := c.callJSON(ctx, http.MethodPost, path, request, &reply); err != nil {
		return Answer{}, err
	}
	var answer Answer
	for _, item := range reply.Data {
		answer.Vector = appendNumbers(answer.Vector, item[field])
	}
	if len(answer.Vector) == 0 {
		return Answer{}, errors.New(path + " answered with no numbers")
	}
	return answer, nil
}

func appendNumbers(numbers []float64, value any) []float64 {
	switch value := value.(type) {
	case float64:
		return append(numbers, value)
	case []any:
		for _, element := range value {
			numbers = appendNumbers(numbers, element)
		}
	}
	return numbers
}
