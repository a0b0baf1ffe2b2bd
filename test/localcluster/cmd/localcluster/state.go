package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const pollInterval = 50 * time.Millisecond

// state is the folder of a checkout's background cluster.
type state string

func stateOf(root string) state { return state(filepath.Join(root, ".local")) }

func (s state) envFile() string    { return filepath.Join(string(s), "env") }
func (s state) clusterDir() string { return filepath.Join(string(s), "cluster") }
func (s state) serverLog() string  { return filepath.Join(s.clusterDir(), "localcluster.log") }

// serverLock is held by the process that owns the cluster.
func (s state) serverLock() lock { return lock(filepath.Join(s.clusterDir(), "server.lock")) }

// upLock makes a second `up` wait for the outcome of the first.
func (s state) upLock() lock { return lock(filepath.Join(s.clusterDir(), "up.lock")) }

// lock is a file with a POSIX lock. Unlike a pid file it cannot go stale: the
// kernel names its holder, and releases it when the holder dies.
type lock string

var errLocked = errors.New("another process holds the lock")

// tryAcquire takes the lock until the returned file is closed.
func (l lock) tryAcquire() (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(string(l)), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(string(l), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}); err != nil {
		if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) {
			err = errLocked
		}
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (l lock) acquire(ctx context.Context) (*os.File, error) {
	for {
		file, err := l.tryAcquire()
		if !errors.Is(err, errLocked) {
			return file, err
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// holder returns the id of the process that holds the lock, or 0.
func (l lock) holder() (int, error) {
	file, err := os.Open(string(l))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	query := syscall.Flock_t{Type: syscall.F_WRLCK}
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &query); err != nil || query.Type == syscall.F_UNLCK {
		return 0, err
	}
	if query.Pid <= 0 {
		return 0, errors.New("the cluster was started from another container or machine")
	}
	return int(query.Pid), nil
}

// awaitRelease waits until the given process no longer holds the lock.
func (l lock) awaitRelease(ctx context.Context, pid int, timeout time.Duration) error {
	return wait.PollUntilContextTimeout(ctx, pollInterval, timeout, true, func(context.Context) (bool, error) {
		holder, err := l.holder()
		return holder != pid, err
	})
}
