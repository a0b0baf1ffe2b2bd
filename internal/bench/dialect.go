package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"catnap.dev/catnap/internal/bench/openai"
)

const (
	warmUpTokens = 10
	// A made-up prompt opens with tokens that no seed decides. They are within its first KV
	// block, and each block's hash covers those before it, so none of it is ever found cached.
	uniqueTokens = 12
	// Real vocabularies are far larger. A narrower range of ids is no sign of one.
	minVocabulary = 64

	// Tokenizers keep their special tokens below or above all ordinary ones, so the ids between
	// this text's least and greatest are safe. Its rare words reach high into a vocabulary.
	ordinaryText = "A quick look! The zoologist's kaleidoscope shimmered; quarantined archipelagos " +
		"improvise bureaucratic lullabies. Überraschung, développement, 数据库, привет."
)

// commonWords are one token each in the usual vocabularies.
var commonWords = strings.Fields(`the of and to in is that it was for on are as with his they at be this from have or by
	one had not but what all were when we there can an your which their said if do will each about how up out them then
	she many some so these would other into has more her two like him see time could no make than first been its who now`)

// dialect is what a server understands beyond OpenAI's least.
type dialect struct {
	ignoreEOS, usage bool
	// firstID and vocabulary give a range of ordinary token ids. It is empty without /tokenize.
	firstID, vocabulary int
}

// learnDialect warms the engine up, which also wakes it.
func learnDialect(ctx context.Context, client *openai.Client) (d dialect, err error) {
	for _, d = range []dialect{{ignoreEOS: true, usage: true}, {usage: true}, {}} {
		if _, err = client.Complete(ctx, d.request(probePrompt, warmUpTokens, true)); !openai.Refused(err) {
			break
		}
	}
	if err != nil {
		return d, fmt.Errorf("asking for a completion: %w", err)
	}
	ids, err := client.Tokenize(ctx, ordinaryText)
	if err != nil && !errors.Is(err, openai.ErrNoTokenizer) {
		return d, fmt.Errorf("calling /tokenize: %w", err)
	}
	if len(ids) > 0 && slices.Min(ids) >= 0 && slices.Max(ids)-slices.Min(ids) >= minVocabulary {
		d.firstID, d.vocabulary = slices.Min(ids), slices.Max(ids)-slices.Min(ids)
	}
	return d, nil
}

func (d dialect) tokenizes() bool { return d.vocabulary > 0 }

func (d dialect) request(prompt any, maxTokens int, fullLength bool) openai.Request {
	return openai.Request{Prompt: prompt, MaxTokens: maxTokens, IgnoreEOS: fullLength && d.ignoreEOS, WithoutUsage: !d.usage}
}

// madeUp returns a request of exact lengths, whose tokens count up through the vocabulary from offset.
func (d dialect) madeUp(offset, inputTokens, outputTokens int) openai.Request {
	ids := make([]int, inputTokens)
	size := d.vocabulary
	if !d.tokenizes() {
		size = len(commonWords)
	}
	for i := range ids {
		ids[i] = d.firstID + (offset+i)%size
		if i < uniqueTokens {
			ids[i] = d.firstID + rand.IntN(size)
		}
	}
	if d.tokenizes() {
		return d.request(ids, outputTokens, true)
	}
	words := make([]string, len(ids))
	for i, id := range ids {
		words[i] = commonWords[id]
	}
	return d.request(strings.Join(words, " "), outputTokens, true)
}

// madeUpWarnings say where made-up requests cannot be exact.
func (d dialect) madeUpWarnings() (warnings []string) {
	if !d.tokenizes() {
		warnings = append(warnings, "The server has no /tokenize, so prompts are common words, each taken for one token.")
	}
	if !d.ignoreEOS {
		warnings = append(warnings, "The server refuses ignore_eos, so answers may be shorter than was asked for.")
	}
	return warnings
}
