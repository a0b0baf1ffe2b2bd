package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/dataset"
	"catnap.dev/catnap/internal/bench/openai"
)

const (
	warmUpTokens = 10
	// uniqueTokens is how many unseeded random tokens begin a synthetic prompt. They lie in the first KV
	// block, and each block's hash covers the blocks before it, so the prompt never hits the prefix cache.
	uniqueTokens = 12
	// minVocabulary is the narrowest range of token ids that is taken for a real tokenizer's.
	minVocabulary = 64

	// ordinaryText is tokenized to find a range of ordinary token ids. Special tokens lie below or above all
	// ordinary ones, so every id between this text's least and greatest is ordinary. Its rare words make the
	// range wide.
	ordinaryText = "A quick look! The zoologist's kaleidoscope shimmered; quarantined archipelagos " +
		"improvise bureaucratic lullabies. Überraschung, développement, 数据库, привет."
)

// commonWords are one token each in the usual vocabularies.
var commonWords = strings.Fields(`the of and to in is that it was for on are as with his they at be this from have or by
	one had not but what all were when we there can an your which their said if do will each about how up out them then
	she many some so these would other into has more her two like him see time could no make than first been its who now`)

// features are what a server supports on one route, beyond the basic OpenAI API.
type features struct {
	route            v1alpha1.Route
	ignoreEOS, usage bool
	// extras are vLLM's repetition_penalty and truncate_prompt_tokens.
	extras       bool
	oldChatLimit bool
	// templateTokens is the length of a very short prompt, so no less than what the server adds to each.
	templateTokens int
	// firstID and vocabulary give a range of ordinary token ids. It is empty without /tokenize.
	firstID, vocabulary int
}

// featureSets are tried in order, until the server accepts one.
var featureSets = []features{
	{ignoreEOS: true, extras: true, usage: true}, {ignoreEOS: true, usage: true}, {extras: true, usage: true}, {usage: true},
	{ignoreEOS: true, usage: true, oldChatLimit: true}, {usage: true, oldChatLimit: true}, {oldChatLimit: true},
}

// detectFeatures tries requests to learn what the server supports. The requests also wake the engine and warm
// it up.
func detectFeatures(ctx context.Context, client *openai.Client, route v1alpha1.Route) (f features, err error) {
	var answer openai.Completion
	for _, f = range featureSets {
		f.route = route
		probe := f.request(probePrompt, warmUpTokens, true)
		if f.extras {
			probe.RepetitionPenalty = new(1.0)
		}
		if answer, err = client.Complete(ctx, probe); !openai.Refused(err) {
			break
		}
	}
	if openai.LacksRoute(err) {
		err = fmt.Errorf("%w; only the serving suite can use another route, by serving.route or --route", err)
	}
	if err != nil {
		return f, fmt.Errorf("calling %s: %w", route.Path(), err)
	}
	// Some servers ignore a limit that they do not know.
	f.oldChatLimit, f.templateTokens = f.oldChatLimit || answer.OutputTokens > warmUpTokens, answer.InputTokens
	ids, err := client.Tokenize(ctx, ordinaryText)
	if err != nil && !errors.Is(err, openai.ErrNoTokenizer) {
		return f, fmt.Errorf("calling /tokenize: %w", err)
	}
	if len(ids) > 0 && slices.Min(ids) >= 0 && slices.Max(ids)-slices.Min(ids) >= minVocabulary {
		f.firstID, f.vocabulary = slices.Min(ids), slices.Max(ids)-slices.Min(ids)
	}
	return f, nil
}

func (f features) tokenizes() bool { return f.vocabulary > 0 }

// takesIDs reports whether a made-up prompt can be token ids, which give it an exact length.
func (f features) takesIDs() bool { return f.tokenizes() && f.route != v1alpha1.RouteChat }

// request returns a greedy request. On the route Chat, a text becomes a user's turn.
func (f features) request(prompt any, maxTokens int, fullLength bool) openai.Request {
	if text, isText := prompt.(string); isText && f.route == v1alpha1.RouteChat {
		prompt = dataset.Record{Prompt: text}.Conversation()
	}
	return openai.Request{
		Route: f.route, Prompt: prompt, MaxTokens: maxTokens, Temperature: new(0.0), IgnoreEOS: fullLength && f.ignoreEOS,
		Truncate: f.extras, WithoutUsage: !f.usage, OldChatLimit: f.oldChatLimit,
	}
}

// synthetic returns a request with exact input and output lengths. Its tokens count up through the vocabulary
// from offset.
func (f features) synthetic(offset, inputTokens, outputTokens int) openai.Request {
	size := len(commonWords)
	if f.takesIDs() {
		size = f.vocabulary
	}
	token := func(i int) int {
		if i < uniqueTokens {
			return rand.IntN(size)
		}
		return (offset + i) % size
	}
	var prompt any
	if f.takesIDs() {
		ids := make([]int, inputTokens)
		for i := range ids {
			ids[i] = f.firstID + token(i)
		}
		prompt = ids
	} else {
		text := make([]byte, 0, inputTokens*(bytesPerToken+1))
		for i := range inputTokens {
			text = append(append(text, ' '), commonWords[token(i)]...)
		}
		prompt = string(text[1:])
	}
	request := f.request(prompt, outputTokens, true)
	request.InputTokens = inputTokens
	return request
}

const (
	warningNoTokenizer = "The server has no /tokenize, so prompts are common words, each taken for one token."
	warningNoIgnoreEOS = "The server refuses ignore_eos, so answers may be shorter than was asked for."
)

// syntheticWarnings says which lengths of a synthetic request this server cannot make exact.
func (f features) syntheticWarnings() (warnings []string) {
	if !f.tokenizes() {
		warnings = append(warnings, warningNoTokenizer)
	}
	if !f.ignoreEOS {
		warnings = append(warnings, warningNoIgnoreEOS)
	}
	return warnings
}
