package bench

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"catnap.dev/catnap/internal/bench/dataset"
)

const (
	// The bounds, in tokens, of the ShareGPT conversations that vllm bench serve keeps.
	minTurnTokens   = 4
	maxPromptTokens = 1024
	maxTotalTokens  = 2048
	// shareGPTSurplus is how many conversations are sampled for each one needed, since some will be out of
	// bounds.
	shareGPTSurplus = 4
	minShareGPT     = 1000
	tokenizeWorkers = 8
)

// keepConversations returns the first count conversations that are within bounds, each with its answer's
// length.
func (r *runner) keepConversations(ctx context.Context, candidates []dataset.Record, count int) ([]dataset.Record, error) {
	if !r.features.tokenizes() {
		r.warn(fmt.Sprintf("The server has no /tokenize, so ShareGPT's lengths are estimated at %d bytes a token.", bytesPerToken))
	}
	var kept []dataset.Record
	for len(kept) < count && len(candidates) > 0 {
		batch := candidates[:min(count-len(kept), len(candidates))]
		candidates = candidates[len(batch):]
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(tokenizeWorkers)
		for i := range batch {
			group.Go(func() (err error) {
				batch[i], err = r.measureConversation(ctx, batch[i])
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, fmt.Errorf("calling /tokenize: %w", err)
		}
		kept = append(kept, slices.DeleteFunc(batch, func(record dataset.Record) bool { return record.Prompt == "" })...)
	}
	if len(kept) == 0 {
		return nil, fmt.Errorf("%s: no conversation has a prompt of %d to %d tokens, an answer of %[2]d or more, and %[4]d at most in all",
			r.datasetName(), minTurnTokens, maxPromptTokens, maxTotalTokens)
	}
	return kept, nil
}

// measureConversation sets a record's output length. It returns an empty record if the conversation is out of
// bounds.
func (r *runner) measureConversation(ctx context.Context, record dataset.Record) (dataset.Record, error) {
	input, err := r.countTokens(ctx, record.Prompt)
	if err != nil || input < minTurnTokens || input > maxPromptTokens {
		return dataset.Record{}, err
	}
	output := record.OutputTokens
	if output == 0 {
		if output, err = r.countTokens(ctx, record.Answer); err != nil || output < minTurnTokens {
			return dataset.Record{}, err
		}
	}
	if input+output > maxTotalTokens {
		return dataset.Record{}, nil
	}
	return dataset.Record{Prompt: record.Prompt, OutputTokens: output}, nil
}

func (r *runner) countTokens(ctx context.Context, text string) (int, error) {
	// A huge text is only estimated too: the server may refuse it, and it is out of bounds anyway.
	if !r.features.tokenizes() || text == "" || len(text) > 8*bytesPerToken*maxTotalTokens {
		return (len(text) + bytesPerToken - 1) / bytesPerToken, nil
	}
	ids, err := r.client.Tokenize(ctx, text)
	return len(ids), err
}
