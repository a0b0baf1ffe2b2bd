package node

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"time"
)

// serveLogs serves the part of the kubelet's API behind `kubectl logs` until ctx ends, and returns its port.
func (n *Node) serveLogs(ctx context.Context) (int32, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", netip.AddrPortFrom(n.address(), 0).String())
	if err != nil {
		return 0, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", n.handleLogs)
	server := &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 10 * time.Second,
		ErrorLog:          slog.NewLogLogger(n.config.Log.Handler(), slog.LevelWarn),
	}
	n.tasks.Go(func() { n.report(ctx, "serving logs", server.Serve(tls.NewListener(listener, n.config.TLS))) })
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return int32(listener.Addr().(*net.TCPAddr).Port), nil
}

func (n *Node) handleLogs(w http.ResponseWriter, r *http.Request) {
	c, err := n.findContainer(r.PathValue("namespace"), r.PathValue("pod"), r.PathValue("container"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	query := r.URL.Query()
	if query.Get("timestamps") == "true" || query.Has("sinceSeconds") || query.Has("sinceTime") {
		http.Error(w, "the simulated node keeps no times in its logs", http.StatusBadRequest)
		return
	}
	run, err := c.snapshot().loggedInstance(query.Get("previous") == "true")
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	log, err := os.Open(run.logPath)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer func() { _ = log.Close() }()
	backlog, err := io.ReadAll(log)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}

	if lines, err := strconv.Atoi(query.Get("tailLines")); err == nil {
		backlog = lastLines(backlog, lines)
	}
	rest := &io.LimitedReader{R: bytes.NewReader(backlog), N: math.MaxInt64}
	if limit, err := strconv.ParseInt(query.Get("limitBytes"), 10, 64); err == nil {
		rest.N = limit
	}
	if _, err := io.Copy(w, rest); err == nil && query.Get("follow") == "true" {
		rest.R = log
		follow(r.Context(), w, rest, run.ended)
	}
}

// loggedInstance picks the run that `kubectl logs` shows. "Previous" is the one in the last state.
func (s containerState) loggedInstance(previous bool) (*instance, error) {
	switch waiting := s.status.State.Waiting; {
	case previous && s.status.LastTerminationState.Terminated == nil:
		return nil, fmt.Errorf("previous terminated container %q not found", s.status.Name)
	case previous && waiting == nil:
		return s.previous, nil
	case s.latest == nil:
		return nil, fmt.Errorf("container %q is waiting to start: %s", s.status.Name, waiting.Reason)
	default:
		return s.latest, nil
	}
}

// follow copies a growing log until it has ended.
func follow(ctx context.Context, w http.ResponseWriter, log *io.LimitedReader, ended <-chan struct{}) {
	for last := false; !last && log.N > 0; {
		if err := http.NewResponseController(w).Flush(); err != nil {
			return
		}
		select {
		case <-time.After(retryInterval):
		case <-ended:
			last = true
		case <-ctx.Done():
			return
		}
		if _, err := io.Copy(w, log); err != nil {
			return
		}
	}
}
