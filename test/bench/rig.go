package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/test/localcluster"
)

// rig is the cluster and the programs that sections measure with.
type rig struct {
	cluster *localcluster.Cluster
	client  client.WithWatch
	// dir holds the logs and the bench's own programs.
	dir string
	// nginx is empty if it is not installed.
	nginx string
	// cleanups undo what the running section has started.
	cleanups []func() error
	failed   bool
}

func startRig(ctx context.Context) (*rig, error) {
	ctrllog.SetLogger(logr.Discard())
	if err := shareFileLimit(); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "catnap-bench-")
	if err != nil {
		return nil, err
	}
	r := &rig{dir: dir, nginx: findNginx()}
	if r.nginx == "" {
		log.Print("Leaving out nginx, which is not installed. On Debian: apt-get install nginx-light")
	}
	if err := r.buildPrograms(ctx); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return r, r.startCluster(ctx)
}

func (r *rig) startCluster(ctx context.Context) error {
	cluster, err := localcluster.Start(ctx, localcluster.Options{Dir: r.dir})
	if err != nil {
		return err
	}
	r.cluster = cluster
	scheme := runtime.NewScheme()
	if err = errors.Join(corev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err == nil {
		r.client, err = client.NewWithWatch(r.cluster.Config, client.Options{Scheme: scheme})
	}
	if err != nil {
		return errors.Join(err, r.cluster.Stop())
	}
	return nil
}

// replaceCluster also undoes all that the section has started so far.
func (r *rig) replaceCluster(ctx context.Context) error {
	if err := errors.Join(r.cleanUp(), r.cluster.Stop()); err != nil {
		return err
	}
	return r.startCluster(ctx)
}

// shareFileLimit lets children open as many files as Go lets this process. Unless the limit is
// set explicitly, they get the low one that it started with.
func shareFileLimit() error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}

func (r *rig) buildPrograms(ctx context.Context) error {
	const parent = "catnap.dev/catnap/test/bench/"
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", r.dir, parent+"engine", parent+"bareproxy").CombinedOutput(); err != nil {
		return fmt.Errorf("building the bench's programs: %w\n%s", err, output)
	}
	return nil
}

func (r *rig) program(name string) string { return filepath.Join(r.dir, name) }

// run measures a section, and then removes what it started, so that it weighs on no other.
func (r *rig) run(ctx context.Context, s section) ([]figure, error) {
	ctx, cancel := context.WithTimeout(ctx, sectionTimeout)
	defer cancel()
	figures, err := s.measure(ctx, r)
	err = errors.Join(err, r.cleanUp())
	r.failed = r.failed || err != nil
	return figures, err
}

func (r *rig) cleanUp() (err error) {
	for _, cleanup := range slices.Backward(r.cleanups) {
		err = errors.Join(err, cleanup())
	}
	r.cleanups = nil
	return err
}

func (r *rig) afterSection(cleanup func() error) { r.cleanups = append(r.cleanups, cleanup) }

func (r *rig) stop() error {
	err := r.cluster.Stop()
	if r.failed {
		log.Print("The logs are in ", r.cluster.LogDir)
		return err
	}
	return errors.Join(err, os.RemoveAll(r.dir))
}

func await(ctx context.Context, what string, done wait.ConditionWithContextFunc) error {
	if err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 2*time.Minute, true, done); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}
