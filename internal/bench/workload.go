package bench

import (
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/dataset"
	"catnap.dev/catnap/internal/bench/openai"
)

const (
	// A longer run goes round its sample again.
	maxSampled          = 20000
	defaultOutputTokens = 256
	tokenizeWorkers     = 8
	bytesPerToken       = 4
	bytesPerEncodedID   = 16
	// tagLength keeps a tag under one KV block of 16 tokens, even at a token a letter.
	tagLength = 8

	// vllm bench serve keeps the ShareGPT conversations that are within these, in tokens.
	minTurnTokens   = 4
	maxPromptTokens = 1024
	maxTotalTokens  = 2048
	// Up to this many are sampled for each that is needed, since some will be out of bounds.
	shareGPTSurplus = 4
	minShareGPT     = 1000
)

// workload is the serving suite's requests.
type workload struct {
	// pass returns the requests for one rate, by their number. Every pass has the same lengths,
	// and prompts that no other pass has sent.
	pass func() func(i int) openai.Request
	// requestBytes is about what one request holds in memory.
	requestBytes int
}

func (r *runner) loadWorkload(ctx context.Context) (workload, error) {
	suite := r.Spec.Serving
	if random := suite.Dataset.Random; random != nil {
		r.warn(r.dialect.madeUpWarnings()...)
		return randomWorkload(r.dialect, *random, r.Seed), nil
	}
	r.begin("reading the dataset", 1)
	records, err := sampleFile(ctx, r.Plan)
	if err != nil {
		return workload{}, err
	}
	if fixed := cmp.Or(suite.Dataset.ShareGPT, suite.Dataset.JSONLines).OutputTokens; fixed != nil {
		for i := range records {
			records[i].OutputTokens = int(*fixed)
		}
	}
	if suite.Dataset.ShareGPT != nil {
		if records, err = r.keepConversations(ctx, records, min(int(suite.Requests), maxSampled)); err != nil {
			return workload{}, err
		}
	}
	r.progress.advance()
	return fileWorkload(r.dialect, records), nil
}

func randomWorkload(d dialect, spec v1alpha1.RandomDataset, seed int32) workload {
	request := func(i int) openai.Request {
		random := rand.New(rand.NewPCG(uint64(seed), uint64(i)))
		input, output := spread(random, spec.InputTokens, spec.RangePercent), spread(random, spec.OutputTokens, spec.RangePercent)
		return d.madeUp(random.IntN(1<<30)+i, input, output)
	}
	return workload{
		pass:         func() func(int) openai.Request { return request },
		requestBytes: int(spec.InputTokens) * bytesPerEncodedID,
	}
}

// spread draws evenly from ⌊mean(1−r)⌋ to ⌈mean(1+r)⌉, and never 0.
func spread(random *rand.Rand, mean, percent int32) int {
	least, most := max(int(mean)*int(100-percent)/100, 1), (int(mean)*int(100+percent)+99)/100
	return least + random.IntN(most-least+1)
}

// fileWorkload puts a tag before the prompts, which is new for each pass and each lap of the
// records. Within a lap, prompts that open alike still share the cache, as they would in service.
func fileWorkload(d dialect, records []dataset.Record) workload {
	var bytes int
	for _, record := range records {
		bytes += len(record.Prompt)
	}
	return workload{requestBytes: 2 * bytes / len(records), pass: func() func(int) openai.Request {
		tag := strings.ToLower(cryptorand.Text()[:tagLength])
		return func(i int) openai.Request {
			record, lap := records[i%len(records)], i/len(records)
			return d.request(fmt.Sprintf("%s%x\n%s", tag, lap, record.Prompt), cmp.Or(record.OutputTokens, defaultOutputTokens), false)
		}
	}}
}

// sampleFile returns nothing if the plan has no file.
func sampleFile(ctx context.Context, plan Plan) ([]dataset.Record, error) {
	suite := plan.Spec.Serving
	if suite == nil || suite.Dataset.Random != nil {
		return nil, nil
	}
	file := dataset.File{Path: plan.DatasetPath, Name: plan.datasetName(), Format: dataset.JSONLines}
	count := min(int(suite.Requests), maxSampled)
	if suite.Dataset.ShareGPT != nil {
		file.Format, count = dataset.ShareGPT, max(count*shareGPTSurplus, minShareGPT)
	}
	return file.Sample(ctx, uint64(plan.Seed), count)
}

func (p Plan) datasetName() string { return cmp.Or(p.DatasetName, p.DatasetPath) }

// keepConversations returns the first that are within bounds, up to count, with their answers' lengths.
func (r *runner) keepConversations(ctx context.Context, candidates []dataset.Record, count int) ([]dataset.Record, error) {
	if !r.dialect.tokenizes() {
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

// measureConversation returns an empty record for one that is out of bounds.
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
	// A server may refuse a huge text, which is out of bounds by any count.
	if !r.dialect.tokenizes() || text == "" || len(text) > 8*bytesPerToken*maxTotalTokens {
		return (len(text) + bytesPerToken - 1) / bytesPerToken, nil
	}
	ids, err := r.client.Tokenize(ctx, text)
	return len(ids), err
}
