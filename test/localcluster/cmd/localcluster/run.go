package main

import (
	"context"
	"errors"
	"os"
	"time"

	"catnap.dev/catnap/test/localcluster"
	"catnap.dev/catnap/test/localcluster/internal/process"
)

// commandGracePeriod is how long an interrupted command may take to clean up.
const commandGracePeriod = 10 * time.Second

// run runs a command against a private cluster. Only a cluster that failed leaves its logs behind.
func run(ctx context.Context, options localcluster.Options, command []string) error {
	dir, err := os.MkdirTemp("", "catnap-run-")
	if err != nil {
		return err
	}
	options.Dir = dir
	cluster, err := localcluster.Start(ctx, options)
	if err != nil && ctx.Err() != nil {
		return errors.Join(context.Cause(ctx), os.RemoveAll(dir))
	}
	if err != nil {
		_ = os.Remove(dir) // This succeeds only if there is no log to keep.
		return err
	}

	status, err := runCommand(ctx, command, environmentOf(options.Root, cluster))
	if err := errors.Join(cluster.Err(), cluster.Stop()); err != nil {
		return err
	}
	if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
		return err
	}
	return exitStatus(status)
}

func runCommand(ctx context.Context, command []string, env environment) (int, error) {
	child, err := process.Start(process.Spec{Args: command, Env: append(os.Environ(), env.variables()...), Foreground: true})
	if err != nil {
		return 0, err
	}
	select {
	case <-child.Done():
	case <-ctx.Done():
		if cause, ok := errors.AsType[interruption](context.Cause(ctx)); ok {
			_ = child.Signal(cause.signal) // The terminal's own signal may have ended it.
		}
		defer time.AfterFunc(commandGracePeriod, child.Kill).Stop()
	}
	return child.Wait(), nil
}
