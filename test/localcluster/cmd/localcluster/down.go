package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// stopTimeout is how long the server gets to obey each signal.
const stopTimeout = 20 * time.Second

func down(ctx context.Context, state state) error {
	pid, err := state.serverLock().holder()
	if err != nil {
		return err
	}
	if pid == 0 {
		fmt.Println("The local cluster is not running.")
		return os.RemoveAll(state.envFile())
	}
	err = stopHolder(ctx, state.serverLock(), pid, syscall.SIGTERM)
	if wait.Interrupted(err) && ctx.Err() == nil {
		// The cluster's processes end with the server, whatever ends it.
		err = errors.Join(stopHolder(ctx, state.serverLock(), pid, syscall.SIGKILL), os.RemoveAll(state.envFile()))
	}
	if err != nil {
		return fmt.Errorf("stopping process %d: %w", pid, err)
	}
	fmt.Println("The local cluster has stopped.")
	return nil
}

// stopHolder signals a lock's holder, and waits until it has let go.
func stopHolder(ctx context.Context, l lock, pid int, signal syscall.Signal) error {
	// The handle stays with one process even if its id is reused. Asking again
	// after taking it proves that this process is the holder.
	handle, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	if holder, err := l.holder(); err != nil || holder != pid {
		return err
	}
	if err := handle.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return l.awaitRelease(ctx, pid, stopTimeout)
}
