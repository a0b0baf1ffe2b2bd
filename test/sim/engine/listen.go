package engine

import (
	"context"
	"errors"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// backlog is uvicorn's.
const backlog = 2048

// bind returns the function that opens the server's address. Like vLLM it makes
// a socket file at once, refuses connections until the model is loaded, and
// never removes the file.
func bind(ctx context.Context, opts options) (listen func() (net.Listener, error), err error) {
	if opts.uds == "" {
		return func() (net.Listener, error) {
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(opts.host, strconv.Itoa(opts.port)))
			return listener, osError(err)
		}, nil
	}
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, osError(err)
	}
	socket := os.NewFile(uintptr(fd), opts.uds)
	if err := syscall.Bind(fd, &syscall.SockaddrUnix{Name: opts.uds}); err != nil {
		_ = socket.Close()
		return nil, osError(err)
	}
	return func() (net.Listener, error) {
		defer func() { _ = socket.Close() }() // the listener has its own copy
		if err := syscall.Listen(fd, backlog); err != nil {
			return nil, osError(err)
		}
		return net.FileListener(socket)
	}, nil
}

// osError words a system call's error as Python does.
func osError(err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok {
		return err
	}
	text := errno.Error()
	return raisef("OSError", "[Errno %d] %s", int(errno), strings.ToUpper(text[:1])+text[1:])
}
