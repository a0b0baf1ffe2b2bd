// Package localcluster runs Catnap on a real Kubernetes control plane and a
// simulated node, on Linux, without root or a container runtime.
//
// A cluster listens on loopback only, shares a machine with other clusters, and
// leaves no process behind however its owner ends. Services do not route in it.
package localcluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"catnap.dev/catnap/test/localcluster/node"
)

// startTimeout leaves room for a machine that is busy compiling.
const startTimeout = 3 * time.Minute

// Cluster is a running cluster.
type Cluster struct {
	// Config reaches the API server as an administrator, with no client-side rate limit.
	Config *rest.Config
	// Kubeconfig is the path of a file with the same credentials.
	Kubeconfig string
	// Kubectl is the path of kubectl.
	Kubectl string
	// GatewayURL is the base URL of Catnap's gateway. It stays the same while the gateway's pods come and go.
	GatewayURL string
	// GPUDir holds the simulated GPUs. Containers see it as SIM_GPU_DIR.
	GPUDir string
	// LogDir holds the logs of the control plane and of every container that has run. It outlives the cluster.
	LogDir string

	options Options
	// scratch is a private folder that goes with the cluster.
	scratch     string
	network     netip.Prefix
	credentials *credentials
	client      kubernetes.Interface
	node        *node.Node
	programs    map[string]*program

	// healthy ends, with the cause, when a program of the control plane exits.
	healthy context.Context
	fail    context.CancelCauseFunc

	cleanups []func() error
	stop     func() error
}

// Start starts a cluster, applies the manifests and waits until their Deployments
// are available. ctx bounds only the start. After an error nothing is left running.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	options, err := options.complete()
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		Kubeconfig: filepath.Join(options.Dir, "kubeconfig"),
		Kubectl:    options.program("kubectl"),
		LogDir:     filepath.Join(options.Dir, "logs"),
		options:    options,
		programs:   map[string]*program{},
	}
	c.healthy, c.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	c.stop = sync.OnceValue(c.cleanUp)

	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	defer context.AfterFunc(c.healthy, func() { abort(c.Err()) })()
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("timed out after %s", startTimeout))
	defer cancel()

	for _, step := range []func(context.Context) error{
		c.makeFolders,
		c.reserveNetwork,
		c.startAPIServer,
		// The garbage collector looks for new kinds only twice a minute, so CRDs go in before it starts.
		c.applyManifests,
		c.startControllers,
		c.startNode,
		c.startGatewayBalancer,
		c.awaitDeployments,
	} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("%w\nThe cluster's logs are in %s", err, c.LogDir), c.Stop())
		}
	}
	return c, nil
}

// Stop kills all of the cluster's processes and waits until they are gone. It may be called more than once.
func (c *Cluster) Stop() error { return c.stop() }

// Done is closed when the cluster has stopped, or its control plane has failed.
func (c *Cluster) Done() <-chan struct{} { return c.healthy.Done() }

// Err says why Done was closed.
func (c *Cluster) Err() error { return context.Cause(c.healthy) }

// PodLog returns all that a container has printed, across restarts, even after its pod is deleted.
func (c *Cluster) PodLog(namespace, pod, container string) (string, error) {
	return c.podLogs().Read(namespace, pod, container)
}

// FaultSigns returns the texts that show a data race or a panic in a log, even one that a server recovered from.
func FaultSigns() []string {
	return []string{"DATA RACE", "panic:", "a panic", "panic serving", "handler panicked"}
}

// LogsContaining returns the paths of the containers' logs that hold the text. It also works after Stop.
func (c *Cluster) LogsContaining(text string) ([]string, error) {
	var paths []string
	err := filepath.WalkDir(string(c.podLogs()), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		log, err := os.ReadFile(path)
		if strings.Contains(string(log), text) {
			paths = append(paths, path)
		}
		return err
	})
	return paths, err
}

func (c *Cluster) podLogs() node.LogStore { return node.LogStore(filepath.Join(c.LogDir, "pods")) }

// onStop adds a clean-up. They run in reverse order.
func (c *Cluster) onStop(cleanup func() error) { c.cleanups = append(c.cleanups, cleanup) }

func (c *Cluster) cleanUp() error {
	c.fail(errors.New("the cluster was stopped"))
	var errs []error
	for _, cleanup := range slices.Backward(c.cleanups) {
		errs = append(errs, cleanup())
	}
	return errors.Join(errs...)
}

func (c *Cluster) makeFolders(context.Context) error {
	if err := os.RemoveAll(c.LogDir); err != nil {
		return err
	}
	if err := os.MkdirAll(string(c.podLogs()), 0o755); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(scratchParent(os.TempDir()), "catnap-")
	if err != nil {
		return err
	}
	c.onStop(func() error { return os.RemoveAll(scratch) })
	c.scratch, c.GPUDir = scratch, filepath.Join(scratch, "gpus")
	return nil
}

func (c *Cluster) createLog(name string) (*os.File, error) {
	log, err := os.Create(filepath.Join(c.LogDir, name+".log"))
	if err == nil {
		c.onStop(log.Close)
	}
	return log, err
}

func (c *Cluster) startNode(ctx context.Context) error {
	log, err := c.createLog("node")
	if err != nil {
		return err
	}
	c.node, err = node.Start(ctx, node.Config{
		API:       c.Config,
		Network:   c.network,
		TLS:       c.credentials.nodeTLS(),
		GPUs:      c.options.GPUs,
		GPUDir:    c.GPUDir,
		ClaimGPUs: c.options.claimGPUs(),
		Env:       c.options.containerEnv(),
		VolumeDir: filepath.Join(c.scratch, "pods"),
		Logs:      c.podLogs(),
		Log:       slog.New(slog.NewTextHandler(log, nil)),
	})
	if err != nil {
		return err
	}
	c.onStop(func() error {
		c.node.Stop()
		return nil
	})
	return nil
}
