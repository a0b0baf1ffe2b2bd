package openai

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"
)

// Pinger sends a model the least request that wakes it: for one token or, to a pooling model, for one embedding.
// The request is not streamed, since a held stream's keep-alive comment would send the headers before Server-Timing is known.
type Pinger struct {
	*Client
	Prompt string
	embeds bool
}

// Ping is how long a Pinger's request took.
type Ping struct {
	Took time.Duration
	// Held has Catnap's entries of Server-Timing, by stage, such as "wake". It is empty if the request was not held.
	Held map[string]time.Duration
}

// Ping sends the request. The first call may have to try both routes, so it should not be a timed one.
func (p *Pinger) Ping(ctx context.Context) (Ping, error) {
	embed := func() (Ping, error) {
		return p.post(ctx, "/embeddings", map[string]any{"model": p.model, "input": p.Prompt})
	}
	if p.embeds {
		return embed()
	}
	ping, err := p.post(ctx, "/completions", map[string]any{"model": p.model, "prompt": p.Prompt, "max_tokens": 1})
	if LacksRoute(err) || Refused(err) {
		if ping, other := embed(); other == nil {
			p.embeds = true
			return ping, nil
		}
	}
	return ping, err
}

func (p *Pinger) post(ctx context.Context, route string, body any) (Ping, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, SilenceTimeout, ErrSilent)
	defer cancel()
	response, sent, err := p.send(ctx, http.MethodPost, p.baseURL+route, body)
	if err != nil {
		return Ping{}, explain(err, p.Prompt, p.key)
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, io.LimitReader(response.Body, maxReplyBytes)); err != nil {
		return Ping{}, transportFailure(ctx, causeCut, err)
	}
	return Ping{Took: time.Since(sent), Held: heldStages(response.Header.Values("Server-Timing"))}, nil
}

// heldStages reads entries such as catnap-wake;dur=1630.2, and skips those of any other form.
func heldStages(serverTiming []string) map[string]time.Duration {
	stages := map[string]time.Duration{}
	for entry := range strings.SplitSeq(strings.Join(serverTiming, ","), ",") {
		name, milliseconds, _ := strings.Cut(strings.TrimSpace(entry), ";dur=")
		stage, isCatnaps := strings.CutPrefix(name, "catnap-")
		if took, err := time.ParseDuration(milliseconds + "ms"); isCatnaps && err == nil && took > 0 {
			stages[stage] = took
		}
	}
	return stages
}
