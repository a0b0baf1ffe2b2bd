// Package node is a stand-in for the kubelet that needs no privileges. It
// ignores images, and runs each container's command as a process of the host.
//
// It is faithful in what an operator can observe: environment, volumes, probes,
// restarts, status and graceful deletion. Three things replace namespaces. Each
// pod has a loopback address of its own, given in CATNAP_BIND_ADDRESS. And where
// a command, an argument or a variable names a mount path, the volume's folder
// on the host takes its place. So does a pod's address, where a variable holds
// its name under a headless Service.
package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"catnap.dev/catnap/test/localcluster/internal/process"
)

// Name is the name of the Node object.
const Name = "simulated"

// Config describes a node.
type Config struct {
	// API reaches the API server, with the right to do anything.
	API *rest.Config
	// Network is the node's own loopback range. The node takes its first address, and pods the rest.
	Network netip.Prefix
	// TLS secures the endpoint behind `kubectl logs`.
	TLS *tls.Config
	// GPUs is the number of simulated GPUs, and GPUDir the folder that holds them.
	GPUs   int
	GPUDir string
	// ClaimGPUs is the number of further GPUs, which ResourceClaims can have.
	ClaimGPUs int
	// Env is what every container starts with, in place of an image's environment.
	Env map[string]string
	// VolumeDir holds the pods' volumes. It must be short, since they hold Unix sockets.
	VolumeDir string
	// Logs keeps the containers' output.
	Logs LogStore
	// Log receives the node's own messages.
	Log *slog.Logger
}

// Node is a running node.
type Node struct {
	config  Config
	client  kubernetes.Interface
	objects objects
	gpus    *gpuPool
	// claimGPUs maps the names of DRA devices to UUIDs.
	claimGPUs map[string]string
	// runs numbers the starts of all containers, which orders their logs.
	runs atomic.Int64

	cancel    context.CancelFunc
	informers informers.SharedInformerFactory
	tasks     sync.WaitGroup

	mu          sync.Mutex
	pods        map[types.UID]*pod
	lastAddress netip.Addr
}

// objects are the cached API objects that pods refer to.
type objects struct {
	secrets    corelisters.SecretLister
	configMaps corelisters.ConfigMapLister
	services   corelisters.ServiceLister
}

// Start registers the node and runs its pods until Stop. ctx bounds only the start.
func Start(ctx context.Context, config Config) (*Node, error) {
	client, err := kubernetes.NewForConfig(config.API)
	if err != nil {
		return nil, err
	}
	gpus, err := newGPUPool(config.GPUDir, config.GPUs)
	if err != nil {
		return nil, err
	}
	// client-go logs through the context, and would otherwise print to the owner's terminal.
	life, cancel := context.WithCancel(logr.NewContextWithSlogLogger(context.WithoutCancel(ctx), config.Log))
	n := &Node{
		config:    config,
		client:    client,
		gpus:      gpus,
		cancel:    cancel,
		informers: informers.NewSharedInformerFactory(client, 0),
		pods:      map[types.UID]*pod{},
	}
	n.lastAddress = n.address()
	if err := n.start(ctx, life); err != nil {
		n.Stop()
		return nil, fmt.Errorf("starting the node: %w", err)
	}
	return n, nil
}

func (n *Node) start(ctx, life context.Context) error {
	core := n.informers.Core().V1()
	n.objects = objects{core.Secrets().Lister(), core.ConfigMaps().Lister(), core.Services().Lister()}
	pods := core.Pods().Informer()
	n.informers.StartWithContext(life)
	n.informers.WaitForCacheSync(ctx.Done())
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	port, err := n.serveLogs(life)
	if err != nil {
		return err
	}
	if err := n.register(ctx, port); err != nil {
		return err
	}
	if err := n.publishDevices(ctx); err != nil {
		return err
	}
	n.tasks.Go(func() { n.sendHeartbeats(life) })

	_, err = pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { n.observe(life, object.(*corev1.Pod)) },
		UpdateFunc: func(_, object any) { n.observe(life, object.(*corev1.Pod)) },
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			n.forget(object.(*corev1.Pod).UID)
		},
	})
	return err
}

// Stop kills every container and waits until they are gone.
func (n *Node) Stop() {
	n.cancel()
	n.informers.Shutdown()
	n.tasks.Wait()
}

// Pods lists the cluster's pods from the node's cache.
func (n *Node) Pods() corelisters.PodLister {
	return n.informers.Core().V1().Pods().Lister()
}

// Process returns a container's latest run, which may have ended.
func (n *Node) Process(namespace, podName, containerName string) (*process.Process, error) {
	c, err := n.findContainer(namespace, podName, containerName)
	if err != nil {
		return nil, err
	}
	if latest := c.snapshot().latest; latest != nil && latest.process != nil {
		return latest.process, nil
	}
	return nil, fmt.Errorf("container %q of pod %s/%s has no process", containerName, namespace, podName)
}

func (n *Node) findContainer(namespace, podName, containerName string) (*container, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.pods {
		if p.manifest.Namespace != namespace || p.manifest.Name != podName {
			continue
		}
		for _, c := range p.allContainers() {
			if c.spec.Name == containerName {
				return c, nil
			}
		}
	}
	return nil, fmt.Errorf("the node has no pod %s/%s with a container %q", namespace, podName, containerName)
}

func (n *Node) address() netip.Addr { return n.config.Network.Addr().Next() }

func (n *Node) observe(ctx context.Context, object *corev1.Pod) {
	if object.Spec.NodeName != Name {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if p, known := n.pods[object.UID]; known {
		p.observe(object)
		return
	}
	// Addresses are not reused, so a new pod never meets an old pod's sockets.
	address := n.lastAddress.Next()
	if !n.config.Network.Contains(address) {
		n.report(ctx, "admitting a pod", errors.New("no address is left"))
		return
	}
	n.lastAddress = address
	p := newPod(ctx, n, object, address)
	n.pods[object.UID] = p
	n.tasks.Go(func() { p.run(ctx) })
}

func (n *Node) forget(uid types.UID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if p, known := n.pods[uid]; known {
		p.forget()
		delete(n.pods, uid)
	}
}

// report logs an error that nobody waits for, unless the end of ctx caused it.
func (n *Node) report(ctx context.Context, action string, err error) {
	if err != nil && ctx.Err() == nil {
		n.config.Log.ErrorContext(ctx, action, "error", err)
	}
}
