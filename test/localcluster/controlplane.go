package localcluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"catnap.dev/catnap/test/localcluster/internal/process"
)

const (
	// etcd has no authentication, so it listens on Unix sockets in the private
	// folder. It wants their names in the form of a host and a port.
	etcdClientURL = "unix://localhost:2379"
	etcdPeerURL   = "unix://localhost:2380"
	// serviceRange is set aside for benchmarks, so a Service's address is nobody's real one.
	serviceRange = "198.18.0.0/16"

	apiServer    = "kube-apiserver"
	pollInterval = 50 * time.Millisecond
)

func (c *Cluster) startAPIServer(ctx context.Context) error {
	if err := c.launch("etcd",
		"--data-dir=etcd",
		"--listen-client-urls="+etcdClientURL,
		"--advertise-client-urls="+etcdClientURL,
		"--listen-peer-urls="+etcdPeerURL,
		"--enable-grpc-gateway=false",
		"--unsafe-no-fsync",
		// A lone member still waits out an election.
		"--heartbeat-interval=20",
		"--election-timeout=100",
	); err != nil {
		return err
	}

	address, err := c.freePort(ctx)
	if err != nil {
		return err
	}
	if c.credentials, err = newCredentials(c.scratch, address.Addr()); err != nil {
		return err
	}
	if err := c.credentials.writeKubeconfig(c.Kubeconfig, "https://"+address.String()); err != nil {
		return err
	}
	c.onStop(func() error { return os.RemoveAll(c.Kubeconfig) })
	if c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig); err != nil {
		return err
	}
	c.Config.QPS = -1
	if c.client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(c.scratch, auditPolicyFile), []byte(auditPolicy), 0o600); err != nil {
		return err
	}

	if err := c.launch(apiServer, append(c.options.featureFlags(),
		"--etcd-servers="+etcdClientURL,
		"--bind-address="+address.Addr().String(),
		"--advertise-address="+address.Addr().String(),
		fmt.Sprintf("--secure-port=%d", address.Port()),
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range="+serviceRange,
		"--tls-cert-file="+certificateFile,
		"--tls-private-key-file="+keyFile,
		"--token-auth-file="+tokenFile,
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+signingKeyFile,
		"--service-account-signing-key-file="+signingKeyFile,
		"--kubelet-certificate-authority="+certificateFile,
		"--kubelet-client-certificate="+certificateFile,
		"--kubelet-client-key="+keyFile,
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		// The node is ready from its first moment, and need not wait for a taint to be lifted.
		"--disable-admission-plugins=TaintNodesByCondition",
		"--allow-privileged",
		fmt.Sprintf("--runtime-config=resource.k8s.io/v1=%t", !c.options.WithoutDRA),
		"--audit-policy-file="+auditPolicyFile,
		"--audit-log-path="+c.auditLog(),
	)...); err != nil {
		return err
	}
	return c.awaitAPIServer(ctx)
}

func (c *Cluster) awaitAPIServer(ctx context.Context) error {
	return await(ctx, "the API server", func() error {
		return c.client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
}

func (c *Cluster) startControllers(context.Context) error {
	common := append(c.options.featureFlags(),
		"--kubeconfig="+c.Kubeconfig,
		"--leader-elect=false",
		"--secure-port=0",
		"--kube-api-qps=1000",
		"--kube-api-burst=2000",
	)
	if err := c.launch("kube-scheduler", common...); err != nil {
		return err
	}
	return c.launch("kube-controller-manager", append(common,
		// The API refuses loopback addresses as endpoints, and these would retry without end.
		"--controllers=*,-endpoints-controller,-endpointslice-controller,-endpointslice-mirroring-controller",
		"--root-ca-file="+certificateFile,
		"--service-account-private-key-file="+signingKeyFile,
		"--flex-volume-plugin-dir=flex-volumes",
	)...)
}

// program is a program of the control plane.
type program struct {
	name string
	spec process.Spec
	log  *os.File
	// running is nil while the program is down on purpose.
	running atomic.Pointer[process.Process]
}

// launch runs a program of the control plane in the scratch folder.
func (c *Cluster) launch(name string, args ...string) error {
	log, err := c.createLog(name)
	if err != nil {
		return err
	}
	p := &program{name: name, log: log, spec: process.Spec{
		Args:   append([]string{c.options.program(name)}, args...),
		Env:    []string{"GOGC=" + os.Getenv("GOGC")},
		Dir:    c.scratch,
		Output: log,
	}}
	c.programs[name] = p
	c.onStop(func() error {
		p.kill()
		return nil
	})
	return c.run(p)
}

// run starts a program, whose exit fails the cluster.
func (c *Cluster) run(p *program) error {
	started, err := process.Start(p.spec)
	if err != nil {
		return fmt.Errorf("starting %s: %w", p.name, err)
	}
	p.running.Store(started)
	go func() {
		if code := started.Wait(); p.running.Load() == started {
			c.fail(fmt.Errorf("%s exited with status %d; %s ends with: %s", p.name, code, p.log.Name(), lastLineOf(p.log.Name())))
		}
	}()
	return nil
}

func (p *program) kill() {
	if running := p.running.Swap(nil); running != nil {
		running.Kill()
	}
}

func lastLineOf(path string) string {
	log, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return lastLine(string(log))
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// await polls until check passes. When ctx ends first, the error says why, and what was still wrong.
func await(ctx context.Context, what string, check func() error) error {
	var pending error
	for {
		err := check()
		if err == nil {
			return nil
		}
		if ctx.Err() == nil || pending == nil {
			pending = err
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w\nThe last check said: %w", what, context.Cause(ctx), pending)
		}
	}
}
