package bench

import (
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/dataset"
	"catnap.dev/catnap/internal/bench/openai"
)

const (
	// maxSampled is the most prompts taken from a file. A longer run uses them again.
	maxSampled          = 20000
	defaultOutputTokens = 256
	bytesPerToken       = 4
	bytesPerEncodedID   = 16
	// bytesPerVector fits an embedding of 4,096 numbers in JSON. An answer is held whole.
	bytesPerVector = 96 << 10
	// tagLength is the length of the tag before a file's prompts. It fits one KV block of 16 tokens, even at a
	// token a letter.
	tagLength = 8
)

// workload is the serving suite's requests.
type workload struct {
	features features
	// pass returns a function that makes the i-th request for one rate. Every pass has the same lengths, but
	// new prompts.
	pass func() func(i int) openai.Request
	// requestBytes is about what one request holds in memory.
	requestBytes int
	// exact means that answers are meant to run to their limit.
	exact bool
}

// servingRoute returns the spec's route, or else the one that suits the dataset.
func (r *runner) servingRoute() v1alpha1.Route {
	return cmp.Or(r.Spec.Serving.Route, r.prompts.Route, v1alpha1.RouteCompletions)
}

// firstRoute returns the route of the first suite. Those before the serving suite use completions.
func (r *runner) firstRoute() v1alpha1.Route {
	if r.Spec.Serving != nil && r.Spec.Sleep == nil && r.Spec.Phases == nil {
		return r.servingRoute()
	}
	return v1alpha1.RouteCompletions
}

func (r *runner) loadWorkload(ctx context.Context) (_ workload, err error) {
	suite, f := r.Spec.Serving, r.features
	if f.route != r.servingRoute() {
		if f, err = detectFeatures(ctx, r.client, r.servingRoute()); err != nil {
			return workload{}, err
		}
	}
	var work workload
	if random := suite.Dataset.Random; random != nil {
		work = randomWorkload(f, *random, r.Seed)
		if !f.tokenizes() && f.route != v1alpha1.RouteChat {
			r.warn(warningNoTokenizer)
		}
	} else if work, err = r.loadFileWorkload(ctx, f); err != nil {
		return workload{}, err
	}

	sampling, warnings := chooseSampling(suite.Sampling, f, work.exact)
	r.warn(warnings...)
	if limits := suite.Goodput; sampling == nil && limits != nil && (limits.TTFT != nil || limits.TPOT != nil) {
		r.warn("Embeddings have no TTFT and no TPOT, so goodput is absent. Limit only e2e.")
	}
	r.result.Route, r.result.Sampling = f.route, sampling
	if suite.Sampling != nil {
		work.exact = ptr.Deref(suite.Sampling.IgnoreEOS, work.exact)
	}
	greedy := work.pass
	work.pass = func() func(int) openai.Request { return withSampling(greedy(), sampling) }
	return work, nil
}

func (r *runner) loadFileWorkload(ctx context.Context, f features) (_ workload, err error) {
	suite, records := r.Spec.Serving, r.prompts.Records
	r.warn(r.prompts.Warnings...)
	if slices.ContainsFunc(records, func(record dataset.Record) bool { return record.Prompt == "" }) {
		r.warn("The dataset has records with lengths and no prompt, so their prompts are made up.")
	}
	if fixed := cmp.Or(suite.Dataset.ShareGPT, suite.Dataset.JSONLines).OutputTokens; fixed != nil {
		for i := range records {
			records[i].OutputTokens = int(*fixed)
		}
	}
	// The length of a ShareGPT answer is only a limit, as in vllm bench serve.
	exact := slices.ContainsFunc(records, func(record dataset.Record) bool { return record.OutputTokens > 0 })
	if suite.Dataset.ShareGPT != nil {
		if records, err = r.keepConversations(ctx, records, min(int(suite.Requests), maxSampled)); err != nil {
			return workload{}, err
		}
	}
	work := fileWorkload(f, records)
	work.exact = exact
	return work, nil
}

func randomWorkload(f features, spec v1alpha1.RandomDataset, seed int32) workload {
	request := func(i int) openai.Request {
		random := rand.New(rand.NewPCG(uint64(seed), uint64(i)))
		input, output := spread(random, spec.InputTokens, spec.RangePercent), spread(random, spec.OutputTokens, spec.RangePercent)
		return f.synthetic(random.IntN(1<<30)+i, input, output)
	}
	return workload{
		features: f, exact: true,
		pass:         func() func(int) openai.Request { return request },
		requestBytes: int(spec.InputTokens) * bytesPerEncodedID,
	}
}

// spread draws evenly from ⌊mean(1−r)⌋ to ⌈mean(1+r)⌉, and never 0.
func spread(random *rand.Rand, mean, percent int32) int {
	least, most := max(int(mean)*int(100-percent)/100, 1), (int(mean)*int(100+percent)+99)/100
	return least + random.IntN(most-least+1)
}

// fileWorkload sends a file's prompts, each behind a tag. The tag changes with each pass and each round
// through the records, so a repeated prompt misses the prefix cache. Within a round, prompts with the same
// start still share the cache, as they would in production.
func fileWorkload(f features, records []dataset.Record) workload {
	var bytes int
	for _, record := range records {
		bytes += 2*record.Size() + record.InputTokens*bytesPerEncodedID + len(record.Inputs)*bytesPerVector
	}
	return workload{features: f, requestBytes: bytes / len(records), pass: func() func(int) openai.Request {
		tag := strings.ToLower(cryptorand.Text()[:tagLength])
		return func(i int) openai.Request {
			record, round := records[i%len(records)], i/len(records)
			output := cmp.Or(record.OutputTokens, defaultOutputTokens)
			if record.Prompt == "" {
				return f.synthetic(i, record.InputTokens, output)
			}
			return f.request(record.Tagged(f.route, fmt.Sprintf("%s%x\n", tag, round)), output, false)
		}
	}}
}

// sampleFile samples the plan's prompt file. The sample is empty if the plan has no file.
func sampleFile(ctx context.Context, plan Plan) (dataset.Sample, error) {
	suite := plan.Spec.Serving
	if suite == nil || suite.Dataset.Random != nil {
		return dataset.Sample{}, nil
	}
	file := dataset.File{Path: plan.DatasetPath, Name: plan.datasetName(), ShareGPT: suite.Dataset.ShareGPT != nil}
	count := min(int(suite.Requests), maxSampled)
	if file.ShareGPT {
		count = max(count*shareGPTSurplus, minShareGPT)
	}
	return file.Sample(ctx, uint64(plan.Seed), count)
}

func (p Plan) datasetName() string { return cmp.Or(p.DatasetName, p.DatasetPath) }
