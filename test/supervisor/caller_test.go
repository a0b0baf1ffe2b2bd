package supervisor_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gcustom"
	"github.com/onsi/gomega/types"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/test/sim/engine"
)

var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// outcome is a request as its caller saw it.
type outcome struct {
	Status int
	Header http.Header
	Body   string
	// Broken is the error of a connection that broke.
	Broken error

	Text, Finish string
	// Cause and Code are those of an error in the body or in an event.
	Cause, Code string
	// Ended means that the answer had its proper end.
	Ended bool
}

func (o outcome) isWhole() bool {
	return o.Status == http.StatusOK && o.Broken == nil && o.Cause == "" && o.Ended && o.Finish == "stop" && o.Text == engine.Answer(modelName)
}

func beWhole() types.GomegaMatcher {
	return gcustom.MakeMatcher(func(o outcome) (bool, error) { return o.isWhole(), nil }).WithMessage("be the whole, right answer")
}

func beDeclined(code string) types.GomegaMatcher {
	return And(HaveField("Code", code), HaveField("Header", HaveKey("Catnap-Declined")), HaveField("Header", HaveKey("Retry-After")))
}

func (p *pod) call(ctx context.Context, method string, port int, path, body, token string) outcome {
	request, err := http.NewRequestWithContext(ctx, method, fmt.Sprintf("http://%s:%d%s", p.ip, port, path), strings.NewReader(body))
	if err != nil {
		return outcome{Broken: err}
	}
	request.Header.Set("Content-Type", "application/json")
	// It tells the engine a caller's request from a probe.
	request.Header.Set("X-Request-Id", "from-a-caller")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := client.Do(request)
	if err != nil {
		return outcome{Broken: err}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	o := outcome{Status: response.StatusCode, Header: response.Header, Body: string(text), Broken: err}
	if !strings.HasPrefix(o.Header.Get("Content-Type"), "text/event-stream") {
		o.Ended = o.take(o.Body)
		return o
	}
	for line := range strings.SplitSeq(o.Body, "\n") {
		if data, ok := strings.CutPrefix(line, "data: "); ok {
			o.Ended = data == "[DONE]"
			o.take(data)
		}
	}
	return o
}

func (o *outcome) take(data string) (isJSON bool) {
	var reply struct {
		Choices []struct {
			Text   string
			Finish string `json:"finish_reason"`
		}
		Error *struct {
			Message string
			Code    any
		}
	}
	if json.Unmarshal([]byte(data), &reply) != nil {
		return false
	}
	for _, choice := range reply.Choices {
		o.Text, o.Finish = o.Text+choice.Text, choice.Finish
	}
	if reply.Error != nil {
		o.Cause, o.Code = reply.Error.Message, fmt.Sprint(reply.Error.Code)
	}
	return true
}

func (p *pod) complete(ctx context.Context, stream bool, key string) outcome {
	body := fmt.Sprintf(`{"model":%q,"prompt":"hello","max_tokens":64,"stream":%t}`, modelName, stream)
	return p.call(ctx, http.MethodPost, control.ServingPort, "/v1/completions", body, key)
}

func (p *pod) ask() outcome { return p.complete(p.t.Context(), false, "") }

// stream asks in the background.
func (p *pod) stream(ctx context.Context) <-chan outcome {
	done := make(chan outcome, 1)
	go func() { done <- p.complete(ctx, true, "") }()
	return done
}

// stallStream returns a stream that has begun, and goes on when the engine is released.
func (p *pod) stallStream() <-chan outcome {
	p.t.Helper()
	p.holdAt(engine.PointSecondToken)
	running := p.stream(p.t.Context())
	p.awaitHeldAt(engine.PointSecondToken)
	return running
}

func (p *pod) probe(path string) int {
	return p.call(p.t.Context(), http.MethodGet, control.Port, path, "", "").Status
}
