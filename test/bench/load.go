package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"catnap.dev/catnap/test/bench/engine/script"
)

const (
	kibibyte    = 1 << 10
	connections = 32
)

// request returns a POST as it goes on the wire.
func (p path) request(target, body string) []byte {
	return fmt.Appendf(nil, "POST %s%s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		p.prefix, target, p.address, len(body), body)
}

// chat returns a request to the trivial engine, with a body of exactly size bytes.
func (p path) chat(kind script.Kind, size int) []byte {
	const words, tail = "the quick brown fox jumps over it ", `"}]}`
	head := fmt.Sprintf(`{"model":%q,"stream":%t,"messages":[{"role":"user","content":"`, p.model, kind != script.Plain)
	body := head + strings.Repeat(words, size/len(words))[:size-len(head)-len(tail)] + tail
	if kind == script.Plain {
		return p.request(script.Path, body)
	}
	return p.request(script.Path+"?"+string(kind), body)
}

// A caller is one connection. Unlike http.Client it costs little, and never retries.
type caller struct {
	conn    net.Conn
	reader  *bufio.Reader
	answer  bytes.Buffer
	unwatch func() bool
}

func (p path) dial(ctx context.Context) (*caller, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.address)
	if err != nil {
		return nil, err
	}
	c := &caller{conn: conn, reader: bufio.NewReader(conn)}
	c.unwatch = context.AfterFunc(ctx, func() { _ = conn.Close() })
	return c, nil
}

func (c *caller) hangUp() {
	c.unwatch()
	_ = c.conn.Close() // Nothing more is wanted of it.
}

// begin returns an answer whose body is still to be read.
func (c *caller) begin(request []byte) (*http.Response, error) {
	if _, err := c.conn.Write(request); err != nil {
		return nil, err
	}
	return http.ReadResponse(c.reader, nil)
}

// call returns a whole, successful answer, which is valid until the next call.
func (c *caller) call(request []byte) ([]byte, error) {
	resp, err := c.begin(request)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	c.answer.Reset()
	if _, err := c.answer.ReadFrom(resp.Body); err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %d: %s", resp.StatusCode, &c.answer)
	}
	return c.answer.Bytes(), nil
}

// A load repeats one request on all the connections, until either bound is reached.
type load struct {
	request  []byte
	want     string
	count    int64
	duration time.Duration
}

// A tally counts each request that was sent, as whole or as failed.
type tally struct {
	whole, failed int64
	lastFailure   error
}

func (p path) drive(ctx context.Context, l load) (tally, error) {
	var started atomic.Int64
	deadline := time.Now().Add(l.duration)
	more := func() bool { return started.Add(1) <= l.count && time.Now().Before(deadline) }

	tallies, errs := make([]tally, connections), make([]error, connections)
	var group sync.WaitGroup
	for i := range connections {
		group.Go(func() { tallies[i], errs[i] = p.repeat(ctx, l, more) })
	}
	group.Wait()

	var sum tally
	for i, t := range tallies {
		if errs[i] != nil {
			return tally{}, fmt.Errorf("%s: %w", p.name, errs[i])
		}
		if sum.whole += t.whole; t.failed > 0 {
			sum.failed, sum.lastFailure = sum.failed+t.failed, t.lastFailure
		}
	}
	return sum, nil
}

func (p path) repeat(ctx context.Context, l load, more func() bool) (t tally, err error) {
	c, err := p.dial(ctx)
	for err == nil && more() {
		answer, failure := c.call(l.request)
		if failure == nil && string(answer) != l.want {
			failure = errors.New("the answer differs from the engine's")
		}
		if failure == nil {
			t.whole++
			continue
		}
		t.failed, t.lastFailure = t.failed+1, failure
		c.hangUp()
		c, err = p.dial(ctx)
	}
	if err == nil {
		c.hangUp()
	}
	return t, err
}
