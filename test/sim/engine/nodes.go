package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"sync"
	"time"
)

// An engine on several nodes is as helpless as vLLM's: a node that fails in its start takes the others
// with it, and after the start neither side notices the other's death.
// A leader that has lost a follower stays healthy while its requests hang, and a follower that has
// lost its leader keeps its memory for good.

const meetInterval = 20 * time.Millisecond

// What a leader asks of its followers.
const (
	methodStep  = "step"
	methodSleep = "sleep"
	methodWake  = "wake"
)

type call struct {
	Method string
	Parts  parts
}

// hello holds what all nodes must agree on, and the sender's rank.
type hello struct {
	Settings string
	Rank     int
}

func (o options) hello() hello {
	return hello{fmt.Sprint(o.model, o.tensorParallel, o.pipelineParallel, o.nodes, o.sleepMode, o.lora), o.nodeRank}
}

type peer struct {
	mu  sync.Mutex
	in  *json.Decoder
	out *json.Encoder
}

func newPeer(conn net.Conn) *peer {
	return &peer{in: json.NewDecoder(conn), out: json.NewEncoder(conn)}
}

// meetPeers returns once the leader has all its followers, or a follower its leader.
func (c *core) meetPeers() error {
	address := net.JoinHostPort(c.opts.masterAddr, strconv.Itoa(c.opts.masterPort))
	switch {
	case c.opts.nodes == 1:
		return nil
	case c.opts.nodeRank == 0:
		return c.meetFollowers(address)
	}
	for pause(c.life, Duration(meetInterval)) == nil {
		if conn, err := new(net.Dialer).DialContext(c.life, "tcp", address); err == nil {
			context.AfterFunc(c.life, func() { _ = conn.Close() })
			c.peers = []*peer{newPeer(conn)}
			return c.peers[0].out.Encode(c.opts.hello())
		}
	}
	return context.Cause(c.life)
}

func (c *core) meetFollowers(address string) error {
	listener, err := new(net.ListenConfig).Listen(c.life, "tcp", address)
	if err != nil {
		return osError(err)
	}
	defer func() { _ = listener.Close() }()
	context.AfterFunc(c.life, func() { _ = listener.Close() })
	for ranks := map[int]bool{0: true}; len(ranks) < c.opts.nodes; {
		conn, err := listener.Accept()
		if err != nil {
			return errors.Join(context.Cause(c.life), err)
		}
		context.AfterFunc(c.life, func() { _ = conn.Close() })
		follower := newPeer(conn)
		var theirs hello
		if err := follower.in.Decode(&theirs); err != nil || ranks[theirs.Rank] || theirs.Settings != c.opts.hello().Settings {
			return raisef("torch.distributed.DistNetworkError", "rank %d does not fit this process group", theirs.Rank)
		}
		ranks[theirs.Rank], c.peers = true, append(c.peers, follower)
	}
	return nil
}

// awaitPeers returns once every node has loaded. It fails if one has ended.
func (c *core) awaitPeers() error {
	for _, other := range c.peers {
		if errors.Join(other.out.Encode(true), other.in.Decode(new(bool))) != nil {
			return cmp.Or(context.Cause(c.life), raisef("RuntimeError", "[gloo/transport/tcp/pair.cc] Connection closed by peer"))
		}
	}
	return nil
}

// callFollowers hangs, until ctx ends, on a follower that has died.
func (c *core) callFollowers(ctx context.Context, request call) error {
	if c.opts.nodeRank > 0 {
		return nil
	}
	for _, follower := range c.peers {
		var failure string
		follower.mu.Lock()
		err := errors.Join(follower.out.Encode(request), follower.in.Decode(&failure))
		follower.mu.Unlock()
		if err != nil {
			<-ctx.Done()
			return context.Cause(ctx)
		}
		if failure != "" {
			return parseException(failure)
		}
	}
	return nil
}

// follow is all that a follower does once it has loaded. It opens no HTTP server.
func (c *core) follow() {
	c.record(Event{Kind: KindReady, CorePID: c.pid()})

	leader := c.peers[0]
	for request := (call{}); leader.in.Decode(&request) == nil; {
		failure := ""
		if err := c.obey(request); err != nil {
			failure = err.Error()
		}
		_ = leader.out.Encode(failure) // The next read fails too.
	}
	<-c.life.Done()
	if errors.Is(context.Cause(c.life), errTerminated) {
		return
	}
	// A follower's child process stands for its worker.
	_ = c.process.Kill() // it may be dead already
	<-c.reaped
	logger{process: "MainProcess", pid: os.Getpid()}.log("ERROR", fmt.Sprintf(
		"Worker proc VllmWorker-%d died unexpectedly (exit code: %d), shutting down executor.", c.opts.nodeRank*c.opts.workers(), c.exitCode))
}

func (c *core) obey(request call) error {
	switch request.Method {
	case methodSleep:
		before, err := c.readGPUs()
		if err == nil {
			err = c.remap(everything)
		}
		after, readErr := c.readGPUs()
		if err = errors.Join(err, readErr); err != nil {
			return err
		}
		return c.logSleep(before, after)
	case methodWake:
		return c.remap(c.snapshot().unmapped &^ request.Parts)
	}
	return nil
}
