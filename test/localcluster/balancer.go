package localcluster

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// balancer hands TCP connections to its backends in turn.
type balancer struct {
	listener *net.TCPListener
	backends func() []string
	cancel   context.CancelFunc
	tasks    sync.WaitGroup
}

func startBalancer(ctx context.Context, backends func() []string) (*balancer, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	b := &balancer{listener: listener, backends: backends, cancel: cancel}
	b.tasks.Go(func() { b.accept(life) })
	return b, nil
}

func (b *balancer) close() error {
	b.cancel()
	defer b.tasks.Wait()
	return b.listener.Close()
}

func (b *balancer) accept(ctx context.Context) {
	for turn := 0; ; turn++ {
		client, err := b.listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(pollInterval) // Out of descriptors, until a connection closes.
			continue
		}
		b.tasks.Go(func() { b.forward(ctx, client, turn) })
	}
}

// forward skips a backend that refuses, since a pod's readiness lags behind its death.
func (b *balancer) forward(ctx context.Context, client *net.TCPConn, turn int) {
	backends := b.backends()
	for i := range backends {
		if backend, err := new(net.Dialer).DialContext(ctx, "tcp", backends[(turn+i)%len(backends)]); err == nil {
			splice(ctx, client, backend.(*net.TCPConn))
			return
		}
	}
	reset(client)
}

// splice passes on a close as a close and a break as a break, so that a cut answer never looks complete.
func splice(ctx context.Context, client, backend *net.TCPConn) {
	abort := func() {
		reset(client)
		reset(backend)
	}
	defer context.AfterFunc(ctx, abort)()
	pipe := func(to, from *net.TCPConn) {
		if _, err := io.Copy(to, from); err != nil {
			abort()
			return
		}
		_ = to.CloseWrite() // The other direction sees any failure.
	}
	var upload sync.WaitGroup
	upload.Go(func() { pipe(backend, client) })
	pipe(client, backend)
	upload.Wait()
	_, _ = client.Close(), backend.Close()
}

func reset(conn *net.TCPConn) {
	_, _ = conn.SetLinger(0), conn.Close()
}
