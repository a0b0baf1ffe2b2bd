// Package openai times completions, chats and embeddings from an OpenAI-compatible server.
package openai

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"catnap.dev/catnap/internal/instrument"
	"catnap.dev/catnap/internal/vllm"
)

const (
	// SilenceTimeout fails a request once the server has sent nothing on any stream for this long. A request
	// may therefore queue for longer behind others. The timeout is longer than the default spec.wake.timeout.
	SilenceTimeout = 15 * time.Minute

	// MaxConnections is the most idle connections that a client keeps for reuse.
	MaxConnections = 10000

	connectTimeout = 30 * time.Second
	maxReplyBytes  = 16 << 20
)

// Client calls one model. It is safe for concurrent use.
type Client struct {
	baseURL, model, key string
	http                *http.Client
	created             time.Time
	// lastChunk is when the latest chunk of any stream arrived, in nanoseconds since created.
	lastChunk atomic.Int64
}

// NewClient returns a client of the API at baseURL, which ends in /v1.
func NewClient(baseURL, model, key string) *Client {
	return &Client{
		baseURL: strings.TrimRight(baseURL, "/"), model: model, key: key, created: time.Now(),
		http: &http.Client{
			// This transport uses only HTTP/1.1, so each stream has its own connection and waits behind no
			// other.
			Transport: &http.Transport{
				Proxy:               http.ProxyFromEnvironment,
				DialContext:         dial,
				TLSHandshakeTimeout: connectTimeout,
				IdleConnTimeout:     vllm.IdleTimeout,
				MaxIdleConnsPerHost: MaxConnections,
				DisableCompression:  true,
			},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return withRawReads(conn.(*net.TCPConn))
}

// Close ends the connections that are kept for reuse.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Models returns the names that the server serves.
func (c *Client) Models(ctx context.Context) ([]string, error) {
	var reply struct{ Data []struct{ ID string } }
	err := c.call(ctx, http.MethodGet, c.baseURL+"/models", nil, &reply)
	names := make([]string, len(reply.Data))
	for i, model := range reply.Data {
		names[i] = model.ID
	}
	return names, explain(err, nil, c.key)
}

// Version returns the release that vLLM gives for itself, or "" if the server does not.
func (c *Client) Version(ctx context.Context) string {
	var reply struct{ Version string }
	_ = c.call(ctx, http.MethodGet, c.root()+vllm.PathVersion, nil, &reply) // Only vLLM has the route.
	return reply.Version
}

// root returns the base URL without /v1. It keeps any prefix, such as the gateway's namespace.
func (c *Client) root() string { return strings.TrimSuffix(c.baseURL, "/v1") }

// ErrNoTokenizer means that the server lacks vLLM's /tokenize.
var ErrNoTokenizer = errors.New("the server has no /tokenize")

// Tokenize returns the ids of a text that is not empty, without special tokens.
func (c *Client) Tokenize(ctx context.Context, text string) ([]int, error) {
	var reply struct {
		Count  *int
		Tokens []int
	}
	request := map[string]any{"model": c.model, "prompt": text, "add_special_tokens": false}
	err := c.call(ctx, http.MethodPost, c.root()+"/tokenize", request, &reply)
	failure, _ := errors.AsType[*Failure](err)
	if err == nil && reply.Count == nil || failure != nil && failure.lasting() {
		return nil, ErrNoTokenizer
	}
	return reply.Tokens, explain(err, text, c.key)
}

func (c *Client) call(ctx context.Context, method, url string, request, reply any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, SilenceTimeout, ErrSilent)
	defer cancel()
	response, _, err := c.send(ctx, method, url, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if err != nil {
		return transportFailure(ctx, causeCut, err)
	}
	if json.Unmarshal(body, reply) != nil {
		return errMalformed
	}
	return nil
}

// send makes a request, and returns the response and the time of sending. Any status but 200 is an error.
func (c *Client) send(ctx context.Context, method, url string, body any) (*http.Response, time.Time, error) {
	var payload []byte
	if body != nil {
		var err error
		if payload, err = json.Marshal(body); err != nil {
			return nil, time.Now(), err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(payload))
	if err != nil {
		return nil, time.Now(), err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(instrument.HeaderOwnRequest, "true")
	if c.key != "" {
		request.Header.Set("Authorization", "Bearer "+c.key)
	}
	sent := time.Now()
	response, err := c.http.Do(request)
	if err != nil {
		return nil, sent, transportFailure(ctx, causeNoAnswer, err)
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		return nil, sent, statusFailure(response.StatusCode, request.URL.Path, response.Body)
	}
	return response, sent, nil
}

// withSilenceTimeout returns a context that ends once the server has been silent for SilenceTimeout.
func (c *Client) withSilenceTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	var timer atomic.Pointer[time.Timer]
	timer.Store(time.AfterFunc(SilenceTimeout, func() {
		if silence := time.Since(c.created) - time.Duration(c.lastChunk.Load()); silence >= SilenceTimeout {
			cancel(ErrSilent)
		} else if ctx.Err() == nil {
			timer.Load().Reset(SilenceTimeout - silence)
		}
	}))
	return ctx, func() {
		cancel(nil)
		timer.Load().Stop()
	}
}
