// Package crowd is a simulated node that holds a thousand models' pods in one process. It starts
// no program: each pod is a stand-in for the supervisor behind the real control server.
package crowd

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationapply "k8s.io/client-go/applyconfigurations/coordination/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

const (
	// NodeName goes into a pod's spec. The node offers no resources, so the scheduler sends it nothing.
	NodeName = "crowd"

	heartbeatInterval    = 10 * time.Second
	leaseDurationSeconds = 40
)

// Node runs the pods that name it. It never ends one before Stop.
type Node struct {
	client kubernetes.Interface
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	mu          sync.Mutex
	supervisors []*supervisor
}

// Start registers the node. Its pods get the loopback addresses that follow base.
func Start(ctx context.Context, client kubernetes.Interface, base netip.Addr) (*Node, error) {
	if _, err := client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: NodeName},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{
			Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
		}}},
	}, metav1.CreateOptions{}); err != nil {
		return nil, fmt.Errorf("registering the crowd's node: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	n := &Node{client: client, cancel: cancel}
	address := base
	_, pods := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.CoreV1().RESTClient(), "pods", metav1.NamespaceAll, fields.OneTermEqualSelector("spec.nodeName", NodeName)),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
			address = address.Next()
			pod, ip := object.(*corev1.Pod).DeepCopy(), address.String()
			n.tasks.Go(func() { complain(ctx, "running pod "+pod.Name, n.run(ctx, pod, ip)) })
		}},
	})
	n.tasks.Go(func() { pods.RunWithContext(ctx) })
	n.tasks.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) { complain(ctx, "renewing the lease", n.renewLease(ctx)) }, heartbeatInterval)
	})
	return n, nil
}

// Stop ends every pod, and leaves the API's objects as they are.
func (n *Node) Stop() {
	n.cancel()
	n.tasks.Wait()
}

// ForgetSettings has every pod report that its settings are out of date, which an operator mends as it reconciles.
func (n *Node) ForgetSettings() {
	for _, s := range n.all() {
		s.forgetSettings()
	}
}

// HasSettings reports whether every pod has been sent them since.
func (n *Node) HasSettings() bool {
	return !slices.ContainsFunc(n.all(), func(s *supervisor) bool { return s.Report().SettingsSerial == 0 })
}

func (n *Node) all() []*supervisor {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.supervisors
}

func (n *Node) run(ctx context.Context, pod *corev1.Pod, ip string) error {
	settings, err := n.readSettings(ctx, pod)
	if err != nil {
		return err
	}
	s, err := newSupervisor(string(pod.UID), settings)
	if err != nil {
		return err
	}
	n.mu.Lock()
	n.supervisors = append(n.supervisors, s)
	n.mu.Unlock()
	return s.serve(ctx, ip, func() error {
		if err := n.publish(ctx, pod, ip, corev1.ConditionFalse); err != nil {
			return err
		}
		s.startEngine()
		return n.publish(ctx, pod, ip, corev1.ConditionTrue)
	})
}

// readSettings reads what a kubelet would mount.
func (n *Node) readSettings(ctx context.Context, pod *corev1.Pod) ([]byte, error) {
	for _, volume := range pod.Spec.Volumes {
		if volume.Secret == nil {
			continue
		}
		secret, err := n.client.CoreV1().Secrets(pod.Namespace).Get(ctx, volume.Secret.SecretName, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		if text, ok := secret.Data["settings.json"]; ok {
			return text, nil
		}
	}
	return nil, errors.New("it mounts no settings")
}

// publish gives a pod as full a status as a kubelet would, since the operator caches all of it.
func (n *Node) publish(ctx context.Context, pod *corev1.Pod, ip string, ready corev1.ConditionStatus) error {
	now, status := metav1.Now(), &pod.Status
	status.Phase, status.StartTime, status.PodIP, status.PodIPs = corev1.PodRunning, &pod.CreationTimestamp, ip, []corev1.PodIP{{IP: ip}}
	status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: now},
		{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionTrue, LastTransitionTime: now},
		{Type: corev1.PodInitialized, Status: corev1.ConditionTrue, LastTransitionTime: now},
		{Type: corev1.ContainersReady, Status: ready, LastTransitionTime: now},
		{Type: corev1.PodReady, Status: ready, LastTransitionTime: now},
	}
	status.InitContainerStatuses = statuses(pod.Spec.InitContainers, true, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed"}})
	status.ContainerStatuses = statuses(pod.Spec.Containers, ready == corev1.ConditionTrue, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}})
	pod.ResourceVersion = "" // Nobody else writes the status.
	_, err := n.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

func statuses(containers []corev1.Container, ready bool, state corev1.ContainerState) (all []corev1.ContainerStatus) {
	for _, c := range containers {
		status := corev1.ContainerStatus{Name: c.Name, Image: c.Image, Ready: ready, State: state, Resources: &c.Resources, AllocatedResources: c.Resources.Requests}
		for _, mount := range c.VolumeMounts {
			status.VolumeMounts = append(status.VolumeMounts, corev1.VolumeMountStatus{Name: mount.Name, MountPath: mount.MountPath})
		}
		all = append(all, status)
	}
	return all
}

func (n *Node) renewLease(ctx context.Context) error {
	lease := coordinationapply.Lease(NodeName, corev1.NamespaceNodeLease).WithSpec(coordinationapply.LeaseSpec().
		WithHolderIdentity(NodeName).WithLeaseDurationSeconds(leaseDurationSeconds).WithRenewTime(metav1.NowMicro()))
	_, err := n.client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Apply(ctx, lease, metav1.ApplyOptions{FieldManager: NodeName})
	return err
}

func complain(ctx context.Context, action string, err error) {
	if err != nil && ctx.Err() == nil {
		log.Printf("The crowd's node, %s: %v", action, err)
	}
}
