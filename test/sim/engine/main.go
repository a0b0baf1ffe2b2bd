// Package engine simulates vLLM. It is strict: it dies, hangs or talks nonsense
// wherever the real one does, and the suite in test/contract holds the two
// together. Tests steer it, and see what it did, through a [Control].
//
// It shares no code with Catnap, so that it can judge Catnap.
package engine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	keepAliveTimeout = 5 * time.Second
	// watchdogDelay is how long the server outlives its core. vLLM takes up to 5 s.
	watchdogDelay = 250 * time.Millisecond
	// lastWordsTimeout bounds the wait for failed requests to send their errors.
	lastWordsTimeout = time.Second
)

var (
	errTerminated = errors.New("terminated by a signal")
	errCoreFailed = raisef("RuntimeError", "Engine core initialization failed. See root cause above. Failed core proc(s): {}")
)

// Main runs the engine with a program's whole command line, and returns its exit status.
func Main(argv []string) int {
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()

	h, err := openHarness()
	if err != nil {
		uncaught(err)
		return 1
	}
	if argv[0] == coreTitle {
		runCore(terminated, h)
		return 0
	}

	apiLog().infof("This engine is simulated: it imitates vLLM %s and runs no model.", h.behaviour().Version)
	h.record(Event{Kind: KindStart, GPUs: os.Getenv("NVIDIA_VISIBLE_DEVICES"), Argv: argv})
	status := 0
	opts, err := parseOptions(argv[1:])
	if err != nil {
		fmt.Fprintf(os.Stderr, "usage: vllm [-h] [-v] {serve} ...\nvllm: error: %v\n", err)
		status = 2
	} else if err = serve(terminated, opts, h); err != nil {
		uncaught(err)
		status = 1
	}
	h.record(Event{}.ended(KindExit, err))
	return status
}

// serve returns nil once the engine has served, even if it then died, as vLLM exits with status 0.
func serve(terminated context.Context, opts options, h *harness) (err error) {
	var listen func() (net.Listener, error)
	if !opts.headless {
		if listen, err = bind(terminated, opts); err != nil {
			return err
		}
	}
	if err := checkSettings(opts); err != nil {
		return err
	}
	c, err := startCore(opts, h)
	if err != nil {
		return err
	}
	defer c.stop()
	context.AfterFunc(terminated, func() { c.end(errTerminated) })

	if err := c.load(); errors.Is(err, errTerminated) {
		return nil
	} else if err != nil {
		c.log.exception("EngineCore failed to start.", err)
		if c.end(err); len(c.peers) > 0 && !opts.headless {
			// A leader has more processes to end, so its followers exit first.
			_ = pause(terminated, Duration(watchdogDelay))
		}
		return errCoreFailed
	}
	if opts.headless {
		c.follow()
		return nil
	}
	listener, err := listen()
	if err != nil {
		return err
	}
	c.serveHTTP(terminated, listener)
	return nil
}

// serveHTTP returns once the core has died, or the server is told to stop.
func (c *core) serveHTTP(terminated context.Context, listener net.Listener) {
	httpServer := &http.Server{Handler: newServer(c), IdleTimeout: keepAliveTimeout}
	fmt.Fprintln(os.Stderr, "INFO:     Application startup complete.")
	c.record(Event{Kind: KindReady, CorePID: c.pid()})
	go func() { c.end(httpServer.Serve(listener)) }()

	<-c.life.Done()
	if cause := context.Cause(c.life); !errors.Is(cause, errTerminated) {
		c.log.exception("EngineCore encountered a fatal error.", cause)
		apiLog().exception("AsyncLLM output_handler failed.", errEngineDead)
		_ = pause(terminated, Duration(watchdogDelay))
	}
	fmt.Fprintln(os.Stderr, "INFO:     Shutting down")
	ctx, cancel := context.WithTimeout(context.Background(), lastWordsTimeout)
	defer cancel()
	_ = httpServer.Shutdown(ctx) // exiting cuts whatever is left
}

func checkSettings(opts options) error {
	if port, set := os.LookupEnv("VLLM_PORT"); set {
		if strings.Contains(port, "://") {
			return raisef("ValueError", "VLLM_PORT '%s' appears to be a URI. This may be caused by a Kubernetes service discovery issue", port)
		}
		if _, err := strconv.Atoi(port); err != nil {
			return raisef("ValueError", "VLLM_PORT '%s' must be a valid integer", port)
		}
	}
	switch {
	case opts.utilization < 0 || opts.utilization > 1:
		return raisef("ValueError", "gpu_memory_utilization should be greater than 0 and at most 1, got %v", opts.utilization)
	case opts.tensorParallel < 1:
		return raisef("ValueError", "tensor_parallel_size should be at least 1, got %d", opts.tensorParallel)
	case opts.nodes < 1 || opts.tensorParallel*opts.pipelineParallel%opts.nodes != 0:
		return raisef("ValueError", "Invalid data-parallel launch options: `--nnodes %d` must evenly divide the total world size (%d).", opts.nodes, opts.tensorParallel*opts.pipelineParallel)
	case opts.nodeRank < 0 || opts.nodeRank >= opts.nodes:
		return raisef("ValueError", "Invalid data-parallel launch options: `--node-rank` must be between 0 and %d", opts.nodes-1)
	case opts.headless && opts.apiServers > 0:
		return raisef("ValueError", "--api-server-count=%d cannot be used with --headless", opts.apiServers)
	case opts.headless != (opts.nodeRank > 0):
		return raisef("AssertionError", "the simulated engine serves on rank 0, and is --headless on all others")
	case opts.checkpointsItself() && (opts.nodes > 1 || opts.pipelineParallel > 1):
		return raisef("ValueError", "CUDA checkpoint requires single-node tensor parallelism")
	case opts.checkpointsItself() && !opts.sleepMode:
		return raisef("ValueError", "CUDA checkpoint requires enable_sleep_mode=True")
	case opts.apiServers > 1 && loadsAdapters():
		return raisef("ValueError", "VLLM_ALLOW_RUNTIME_LORA_UPDATING cannot be used with api_server_count > 1")
	case len(opts.adapters) > 0 && !opts.lora:
		return raisef("ValueError", "Cannot load adapter %s: LoRA is not enabled", opts.adapters[0].Name)
	}
	return nil
}
