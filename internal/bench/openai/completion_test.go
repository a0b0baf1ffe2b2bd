package openai

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/api/v1alpha1"
)

const (
	token     = `data: {"choices":[{"text":" a","finish_reason":null}],"usage":null}` + "\n\n"
	last      = `data: {"choices":[{"text":"","finish_reason":"stop"}]}` + "\n\n"
	usageOnly = `data: {"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":3}}` + "\n\n"
	done      = "data: [DONE]\n\n"
	whole     = token + token + last + usageOnly + done
	secret    = "hunter2"
)

func read(stream io.Reader, request Request) (Completion, error) {
	var now time.Duration
	return readCompletion(stream, request, func() time.Duration { now++; return now })
}

func TestSpellingsOfOneStream(t *testing.T) {
	for name, stream := range map[string]string{
		"plain":      whole,
		"CRLF":       strings.ReplaceAll(whole, "\n", "\r\n"),
		"no space":   strings.ReplaceAll(whole, "data: ", "data:"),
		"comments":   strings.ReplaceAll(whole, "data: ", ": waking\n\nevent: message\ndata: "),
		"split data": strings.ReplaceAll(whole, `"choices":`, "\"choices\":\ndata: "),
		"no [DONE]":  strings.TrimSuffix(whole, done),
	} {
		t.Run(name, func(t *testing.T) {
			got, err := read(iotest.OneByteReader(strings.NewReader(stream)), Request{MaxTokens: 9})
			NewWithT(t).Expect(got, err).To(Equal(Completion{Chunks: []time.Duration{1, 2, 3}, InputTokens: 7, OutputTokens: 3}))
		})
	}
}

func TestFailuresAreClassedAndQuoteNoSecret(t *testing.T) {
	quoting := `{"error":{"message":"` + secret + `","code":"` + secret + `"}}`
	for name, c := range map[string]struct {
		status     int
		body, want string
		cut        bool
	}{
		"cut":                  {body: token, cut: true, want: "cut stream"},
		"cut after finishing":  {body: token + last, cut: true, want: "cut stream"},
		"clean early end":      {body: token, want: "no finish reason"},
		"early [DONE]":         {body: token + done, want: "no finish reason"},
		"error event":          {body: token + last + "data: " + quoting + "\n\n" + done, want: "error event"},
		"old error event":      {body: token + `data: {"object":"error"}` + "\n\n", want: "error event"},
		"abort":                {body: token + strings.Replace(last, "stop", "abort", 1), want: "aborted"},
		"not streamed":         {body: `{"choices":[]}`, want: "no chunk"},
		"not JSON":             {body: "data: " + secret + "\n\n", want: "malformed answer"},
		"endless line":         {body: strings.Repeat("x", 2*maxEventBytes), want: "malformed answer"},
		"endless event":        {body: strings.Repeat("data: 1234567\n", maxEventBytes/8), want: "malformed answer"},
		"endless stream":       {body: strings.Repeat(token, spareChunks+9), want: "malformed answer"},
		"wrong key":            {status: 401, body: quoting, want: "HTTP 401 (the API key"},
		"bad request":          {status: 400, body: quoting, want: "HTTP 400"},
		"too long":             {status: 400, body: "maximum context length is 512 tokens " + secret, want: "HTTP 400 (maximum context length is 512 tokens …)"},
		"held too long":        {status: 503, body: `{"error":{"code":"wake_timeout"}}`, want: "HTTP 503 (wake_timeout)"},
		"no route":             {status: 404, body: `{"detail":"Not Found"}`, want: "HTTP 404 (the server lacks the route /v1/completions, or the model: Not Found)"},
		"a reason in a stream": {body: token + `data: {"error":{"message":"EngineCore died"}}` + "\n\n", want: "error event (EngineCore died)"},
		"a reason and a code":  {status: 429, body: `{"error":{"code":"queue_full","message":"try\nlater"}}`, want: "HTTP 429 (queue_full: try later)"},
		"an old reason":        {status: 400, body: `{"object":"error","message":"no template","code":400}`, want: "HTTP 400 (no template)"},
		"a bare reason":        {status: 422, body: `{"error":"bad input"}`, want: "HTTP 422 (bad input)"},
		"FastAPI's reason":     {status: 422, body: `{"detail":[{"msg":"Field required","input":"` + secret + `"}]}`, want: "HTTP 422 (Field required)"},
		"redirect":             {status: 307, want: "HTTP 307"},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Location", "/")
				w.WriteHeader(max(c.status, http.StatusOK))
				_, _ = io.WriteString(w, c.body)
				if c.cut {
					w.(http.Flusher).Flush()
					panic(http.ErrAbortHandler)
				}
			}))
			defer server.Close()
			_, err := NewClient(server.URL+"/v1", "m", secret).Complete(t.Context(), Request{Route: v1alpha1.RouteCompletions, Prompt: secret, MaxTokens: 1})
			NewWithT(t).Expect(err).To(MatchError(And(HavePrefix(c.want), Not(ContainSubstring(secret)))))
		})
	}
}

func TestARefusalOfEmbeddingsWithTheStatus200KeepsItsReason(t *testing.T) {
	refusal := strings.NewReader(`{"error":{"message":"The model does not support Embeddings API","code":400}}`)
	_, err := readEmbeddings(refusal, Request{}, func() time.Duration { return 1 })
	NewWithT(t).Expect(explain(err, "a", "")).To(MatchError("no embedding (The model does not support Embeddings API)"))
}

func TestARequestWaitsForAsLongAsOthersAreAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		client := NewClient("", "", "")
		ctx, stop := client.withSilenceTimeout(t.Context())
		defer stop()
		time.Sleep(time.Minute)
		client.lastChunk.Store(int64(time.Minute))
		<-ctx.Done()
		g.Expect(time.Since(client.created)).To(Equal(time.Minute + SilenceTimeout))
		g.Expect(transportFailure(ctx, causeCut, io.EOF)).To(MatchError(ErrSilent))
	})
}

// FuzzStream also holds the template to the decoder, which KeepAnswer uses for every chunk.
func FuzzStream(f *testing.F) {
	f.Add(whole)
	f.Add(token + strings.Replace(token, " a", `\"\u00e9\\`, 1) + strings.Replace(token, " a", `\x`, 1) + last)
	f.Add(token + strings.Replace(token, " a", `","finish_reason":"stop"}],"error":1,"x":[{"y":"`, 1) + last)
	f.Add(strings.Repeat(`data: {"a, \"text": "b", "choices": [{"text": "c"}]}`+"\n\n", 2) + last)
	f.Add(chat(`{"role":"assistant","content":"a"}`, `{"role":"assistant","content":""}`, `{"reasoning":"b"}`, `{"reasoning":""}`, `{"content":""}`))
	f.Fuzz(func(t *testing.T, stream string) {
		g := NewWithT(t)
		for _, route := range []v1alpha1.Route{v1alpha1.RouteCompletions, v1alpha1.RouteChat} {
			fast, fastErr := read(strings.NewReader(stream), Request{Route: route, MaxTokens: 4})
			slow, slowErr := read(iotest.HalfReader(strings.NewReader(stream)), Request{Route: route, MaxTokens: 4, KeepAnswer: true})
			slow.Answer = fast.Answer
			g.Expect([]any{fast, fastErr}).To(Equal([]any{slow, slowErr}))
			_, isFailure := errors.AsType[*Failure](fastErr)
			g.Expect(isFailure).To(Equal(len(fast.Chunks) == 0))
		}
	})
}

// chat streams some deltas, and then one that only ends the answer.
func chat(deltas ...string) (stream string) {
	for _, delta := range deltas {
		stream += `data: {"choices":[{"delta":` + delta + `,"finish_reason":null}]}` + "\n\n"
	}
	return stream + `data: {"choices":[{"delta":{},"finish_reason":"stop"}]}` + "\n\n" + usageOnly + done
}

func TestOnlyAChatsTokensAreTimed(t *testing.T) {
	const opening = `{"role":"assistant","content":""}`
	for name, c := range map[string]struct {
		deltas []string
		want   []time.Duration
	}{
		"text":                {[]string{opening, `{"content":"a"}`, `{"content":"b"}`}, []time.Duration{2, 3}},
		"a bare role":         {[]string{`{"role":"assistant"}`, `{"content":"a"}`}, []time.Duration{2}},
		"a role with a token": {[]string{`{"role":"assistant","content":"a"}`, opening}, []time.Duration{1}},
		"a special token":     {[]string{opening, `{"content":""}`, `{"content":null}`}, []time.Duration{2}},
		"vLLM's reasoning":    {[]string{opening, `{"reasoning":"a"}`, `{"reasoning":""}`, `{"content":"b"}`}, []time.Duration{2, 4}},
		"SGLang's reasoning":  {[]string{opening, `{"content":null,"reasoning_content":"a"}`}, []time.Duration{2}},
		"tool calls":          {[]string{`{"tool_calls":[]}`, `{"tool_calls":[{"index":0}]}`, `{"function_call":{"name":"f"}}`}, []time.Duration{2, 3}},
	} {
		got, err := read(strings.NewReader(chat(c.deltas...)), Request{Route: v1alpha1.RouteChat, MaxTokens: 9})
		NewWithT(t).Expect(got, err).To(Equal(Completion{Chunks: c.want, InputTokens: 7, OutputTokens: 3}), name)
	}
	_, err := read(strings.NewReader(chat(opening)), Request{Route: v1alpha1.RouteChat})
	NewWithT(t).Expect(err).To(MatchError(errNoChunk))
}

func TestTemplateTakesOnlyAnotherText(t *testing.T) {
	g := NewWithT(t)
	var plain template
	plain.learn([]byte(`{"choices":[{"text":"a"}]}`))
	for _, text := range []string{"b", "\n\"\\", "é猫<"} {
		quoted, err := json.Marshal(text)
		g.Expect(plain.matches([]byte(`{"choices":[{"text":`+string(quoted)+`}]}`)), err).To(BeTrue(), text)
	}
	g.Expect(plain.matches([]byte(`{"choices":[{"text":"a","finish_reason":"stop"}]}`))).To(BeFalse())
}
