//go:build gpu

// Command engine gives the simulated engine real GPU memory. It stands in front of it, holds
// weights on the GPU, and offloads and restores them as the engine sleeps and wakes.
//
//	engine MIB COMMAND... --uds SOCKET ...
package main

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strconv"
)

func main() {
	if err := run(context.Background(), os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, sizeMiB string, command []string) error {
	size, err := strconv.Atoi(sizeMiB)
	if err != nil {
		return err
	}
	weights, err := loadWeights(size << 20)
	if err != nil {
		return err
	}
	socket := slices.Index(command, "--uds") + 1
	if socket == 0 {
		return errors.New("the command has no --uds")
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", command[socket])
	if err != nil {
		return err
	}
	command[socket] += ".inner"
	go func() { log.Fatal(http.Serve(listener, inFrontOf(command[socket], weights))) }()

	simulated := exec.CommandContext(ctx, command[0], command[1:]...)
	simulated.Stdout, simulated.Stderr = os.Stdout, os.Stderr
	return simulated.Run()
}

func inFrontOf(socket string, weights *weights) http.Handler {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "engine"})
	proxy.Transport = &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}
	moves := map[string]func() error{"/sleep": weights.offload, "/wake_up": weights.restore}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if move, ok := moves[r.URL.Path]; ok {
			if err := move(); err != nil {
				log.Fatal(err)
			}
		}
		proxy.ServeHTTP(w, r)
	})
}
