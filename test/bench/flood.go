package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/units"
	"catnap.dev/catnap/test/bench/engine/script"
)

// A flood fills every limit of one gateway at once.
type flood struct {
	// path leads to the awake model.
	path
	podless []string
	// open and bytes count the requests that the gateway has not answered, and their bodies.
	open, bytes atomic.Int64
	// heads and uploads count what was sent only to be dropped.
	heads, uploads atomic.Int64
}

var spaces = bytes.Repeat([]byte(" "), int(proxy.DefaultLimits().MaxBodyBytes))

// floodHead has as many short headers as it can without counting as a further request.
func (f *flood) floodHead(target, framing string) string {
	var head strings.Builder
	fmt.Fprintf(&head, "POST %s%s HTTP/1.1\r\nHost: gateway\r\nAuthorization: Bearer %s\r\nExpect: 100-continue\r\n%s\r\n", f.prefix, target, floodKey, framing)
	for i := range floodHeaders {
		fmt.Fprintf(&head, "X-Flood-%02d: %s\r\n", i, "0123456789abcdef")
	}
	return head.String() + "\r\n"
}

const floodHeaders = 44

func (f *flood) isRouted(ctx context.Context) (bool, error) {
	c, err := f.dial(ctx)
	if err != nil {
		return false, err
	}
	defer c.hangUp()
	list, err := c.call(fmt.Appendf(nil, "GET %s/v1/models HTTP/1.1\r\nHost: gateway\r\nAuthorization: Bearer %s\r\n\r\n", f.prefix, floodKey))
	return err == nil && strings.Count(string(list), `"id":"podless-`) == len(f.podless) && strings.Contains(string(list), `"id":"`+f.model), nil
}

// run fills the open requests first. The held bodies then grow while uploads and heads make garbage.
func (f *flood) run(ctx context.Context) error {
	for range floodStreams {
		c, err := f.send(ctx, script.Path+"?"+string(script.EndlessStream), f.model, 100)
		if err != nil {
			return err
		}
		if resp, err := http.ReadResponse(c.reader, nil); err != nil || resp.StatusCode != http.StatusOK { //nolint:bodyclose // Closing would wait for its end.
			return errors.Join(err, errors.New("a stream was refused"))
		}
		f.open.Add(1)
	}
	for _, model := range f.podless[:floodedModels] {
		if err := f.holdUntil(ctx, "too_many_open_requests", model, 100); err != nil {
			return err
		}
	}
	for _, model := range f.podless[floodedModels:] {
		if err := f.churn(ctx); err != nil {
			return err
		}
		for size := len(spaces); size >= units.MiB; size /= 2 {
			if err := f.holdUntil(ctx, "too_many_held_bytes", model, size); err != nil {
				return err
			}
		}
	}
	return f.churn(ctx)
}

// send waits until the gateway has read the head, so that the flood does not run ahead of it.
func (f *flood) send(ctx context.Context, target, model string, size int) (*caller, error) {
	c, err := f.sendHead(ctx, target, fmt.Sprint("Content-Length: ", size))
	if err != nil {
		return nil, err
	}
	start := fmt.Appendf(nil, `{"model":%q}`, model)
	_, err = (&net.Buffers{start, spaces[:size-len(start)]}).WriteTo(c.conn)
	return c, err
}

func (f *flood) sendHead(ctx context.Context, target, framing string) (*caller, error) {
	c, err := f.dial(ctx)
	if err != nil {
		return nil, err
	}
	resp, err := c.begin([]byte(f.floodHead(target, framing))) //nolint:bodyclose // An interim answer has none.
	if err == nil && resp.StatusCode != http.StatusContinue {
		err = fmt.Errorf("a head was refused with status %d", resp.StatusCode)
	}
	return c, err
}

// holdUntil sends a model requests until one is refused, which must be with this code.
func (f *flood) holdUntil(ctx context.Context, code, model string, size int) error {
	refusals := make(chan string, 1)
	for len(refusals) == 0 {
		c, err := f.send(ctx, script.Path, model, size)
		if err != nil {
			return err
		}
		f.open.Add(1)
		f.bytes.Add(int64(size))
		go func() {
			defer c.hangUp()
			_, err := c.call(nil)
			f.open.Add(-1)
			f.bytes.Add(-int64(size))
			select {
			case refusals <- fmt.Sprint(err):
			default:
			}
		}()
	}
	if refusal := <-refusals; !strings.Contains(refusal, code) {
		return fmt.Errorf("%s should have refused with %s: %s", model, code, refusal)
	}
	return nil
}

// churn sends what the gateway reads and then drops: the largest uploads in chunks, for a model that does not
// exist, and enough of the largest heads to overfill the lobby, which are never finished.
func (f *flood) churn(ctx context.Context) error {
	const uploaders, rounds = 8, 2
	var group errgroup.Group
	for range uploaders {
		group.Go(func() (err error) {
			for round := 0; round < rounds && err == nil; round++ {
				err = f.uploadInVain(ctx)
			}
			return err
		})
	}
	group.Go(func() error {
		head := "GET /" + string(spaces[:63<<10])
		for range proxy.LobbyBytes / len(head) / 2 {
			c, err := f.dial(ctx)
			if err != nil {
				return err
			}
			_, _ = io.WriteString(c.conn, head) // The gateway may drop it.
			f.heads.Add(1)
			go func() {
				_, _ = io.Copy(io.Discard, c.conn) // This ends when the gateway drops it.
				c.hangUp()
			}()
		}
		return nil
	})
	return group.Wait()
}

// uploadInVain fails only if the gateway takes no connection. A full lobby may drop the upload at any point.
func (f *flood) uploadInVain(ctx context.Context) error {
	c, err := f.sendHead(ctx, script.Path, "Transfer-Encoding: chunked")
	if c == nil {
		return err
	}
	defer c.hangUp()
	const start = `{"model":"unknown"}`
	body := net.Buffers{fmt.Appendf(nil, "%x\r\n%s", len(spaces), start), spaces[len(start):], []byte("\r\n0\r\n\r\n")}
	if _, err := body.WriteTo(c.conn); err == nil {
		_, _ = c.call(nil) // It is refused, for its model or for lack of room.
		f.uploads.Add(1)
	}
	return nil
}
