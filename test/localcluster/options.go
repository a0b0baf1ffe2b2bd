package localcluster

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

const (
	defaultKustomization = "config/default"
	defaultGPUs          = 32
	claimGPUs            = 32
	installScript        = "hack/kubernetes/install.sh"
)

// Options configure a cluster.
type Options struct {
	// Dir receives the kubeconfig and the logs, in place of an earlier cluster's. It is required.
	Dir string
	// Root is the checkout whose bin folder holds the programs. The default is the one around the working directory.
	Root string
	// Kustomization is the folder to apply, absolute or relative to Root. The default is config/default.
	Kustomization string
	// Programs is a folder whose programs containers run in place of those in bin.
	Programs string
	// GPUs is the node's number of simulated GPUs. The default is 32.
	GPUs int
	// WithoutDRA turns off the resource.k8s.io API. With it, the node has 32 more GPUs for ResourceClaims.
	WithoutDRA bool
}

// FindRoot returns the checkout that holds dir.
func FindRoot(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	for root := dir; ; root = filepath.Dir(root) {
		if _, err := os.Stat(filepath.Join(root, installScript)); err == nil {
			return root, nil
		}
		if root == filepath.Dir(root) {
			return "", fmt.Errorf("%s is not inside a checkout of Catnap", dir)
		}
	}
}

// complete fills in defaults, makes paths absolute, and checks that the control plane is installed.
func (o Options) complete() (Options, error) {
	if o.Dir == "" {
		return o, errors.New("the cluster needs a folder in Options.Dir")
	}
	if o.GPUs < 0 {
		return o, fmt.Errorf("the node cannot have %d GPUs", o.GPUs)
	}
	var err error
	if o.Dir, err = filepath.Abs(o.Dir); err != nil {
		return o, err
	}
	if o.Root == "" {
		o.Root, err = FindRoot(".")
	} else {
		o.Root, err = filepath.Abs(o.Root)
	}
	if err != nil {
		return o, err
	}
	if !filepath.IsAbs(o.Kustomization) {
		o.Kustomization = filepath.Join(o.Root, cmp.Or(o.Kustomization, defaultKustomization))
	}
	o.GPUs = cmp.Or(o.GPUs, defaultGPUs)

	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"} {
		if _, err := exec.LookPath(o.program(name)); err != nil {
			return o, fmt.Errorf("%s is not installed (run `%s bin/kubernetes`): %w", name, installScript, err)
		}
	}
	return o, nil
}

func (o Options) claimGPUs() int {
	if o.WithoutDRA {
		return 0
	}
	return claimGPUs
}

// featureFlags are for the API server, the scheduler and the controller manager alike.
func (o Options) featureFlags() []string {
	if !o.WithoutDRA {
		return nil
	}
	return []string{
		// Later versions lock DRA's gate open.
		"--emulated-version=1.34",
		"--feature-gates=DynamicResourceAllocation=false,DRAAdminAccess=false,DRAPrioritizedList=false,DRASchedulerFilterTimeout=false",
	}
}

func (o Options) program(name string) string {
	return filepath.Join(o.Root, "bin", "kubernetes", name)
}

// containerEnv is all that a container gets from the host.
func (o Options) containerEnv() map[string]string {
	bin, sim := filepath.Join(o.Root, "bin"), filepath.Join(o.Root, "bin", "sim")
	env := map[string]string{
		"PATH":            strings.Join([]string{bin, sim, os.Getenv("PATH")}, ":"),
		"LD_LIBRARY_PATH": sim,
	}
	if o.Programs != "" {
		env["PATH"] = o.Programs + ":" + env["PATH"]
	}
	for _, name := range []string{"HOME", "TMPDIR", "GORACE"} {
		if value, set := os.LookupEnv(name); set {
			env[name] = value
		}
	}
	return env
}

// A volume's path goes into shell scripts unquoted, and must leave room for a Unix socket's name.
var shortPlainPath = regexp.MustCompile(`^/[\w./-]{0,40}$`)

func scratchParent(tempDir string) string {
	if shortPlainPath.MatchString(tempDir) {
		return tempDir
	}
	return "/tmp"
}
