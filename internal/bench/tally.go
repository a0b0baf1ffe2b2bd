package bench

import (
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/openai"
	"catnap.dev/catnap/internal/stats"
)

// tally sums up the requests at one rate.
type tally struct {
	goodput *v1alpha1.GoodputLimits
	// embeds means that answers have no tokens, and come whole.
	embeds bool

	mu                             sync.Mutex
	lastEnd                        time.Time
	ttft, tpot, itl, e2e, lateness stats.Series
	lengths
	good     int64
	failures failures
}

// tokenSum adds up token counts. The sum is unknown if any count is 0, which means that the server gave none.
type tokenSum struct {
	tokens  int64
	unknown bool
}

func (s *tokenSum) add(tokens int) {
	s.tokens, s.unknown = s.tokens+int64(tokens), s.unknown || tokens == 0
}

func (t *tally) add(request openai.Request, c openai.Completion, late time.Duration, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastEnd = time.Now()
	t.lateness.Add(late)
	if err != nil {
		if t.failures == nil {
			t.failures = failures{}
		}
		t.failures.add(err)
		return
	}
	t.requests++
	t.e2e.Add(c.E2E())
	t.input.asked += int64(request.InputTokens)
	t.input.got.add(c.InputTokens)
	var tpot time.Duration
	if !t.embeds {
		t.ttft.Add(c.TTFT())
		t.itl.Add(c.Gaps()...)
		t.output.asked += int64(request.MaxTokens)
		t.output.got.add(c.OutputTokens)
	}
	if c.OutputTokens > 1 {
		tpot = (c.E2E() - c.TTFT()) / time.Duration(c.OutputTokens-1)
		t.tpot.Add(tpot)
	}
	if limits := t.goodput; limits != nil && within(c.TTFT(), limits.TTFT) && within(tpot, limits.TPOT) && within(c.E2E(), limits.E2E) {
		t.good++
	}
}

func within(d time.Duration, limit *metav1.Duration) bool { return limit == nil || d <= limit.Duration }

func (t *tally) result(rate string, took time.Duration) v1alpha1.ServingResult {
	result := v1alpha1.ServingResult{
		Rate: rate, Duration: duration(took), RequestsPerSecond: perSecond(t.requests, took),
		Completed: int32(t.requests), Failed: int32(t.lateness.Count - t.requests), Failures: t.failures.counts(),
		TTFT: distribution(&t.ttft), ITL: distribution(&t.itl), E2E: distribution(&t.e2e), Lateness: distribution(&t.lateness),
	}
	input, output := t.input.got, t.output.got
	hasOutput := !t.embeds && !output.unknown
	if !input.unknown {
		result.InputTokens = new(input.tokens)
	}
	if hasOutput {
		result.OutputTokens, result.OutputTokensPerSecond = new(output.tokens), perSecond(output.tokens, took)
		result.TPOT = distribution(&t.tpot)
	}
	if !input.unknown && !output.unknown {
		result.TotalTokensPerSecond = perSecond(input.tokens+output.tokens, took)
	}
	if t.goodput != nil && (t.goodput.TPOT == nil || hasOutput) && (t.goodput.TTFT == nil || !t.embeds) {
		result.GoodRequestsPerSecond = perSecond(t.good, took)
	}
	return result
}
