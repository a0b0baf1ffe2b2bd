package node

import (
	"context"
	"runtime"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationapply "k8s.io/client-go/applyconfigurations/coordination/v1"
)

const (
	heartbeatInterval    = 10 * time.Second
	leaseDurationSeconds = 40
)

// allocatable is ample, so that only GPUs ever keep a pod from being scheduled.
func (n *Node) allocatable() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("1024"),
		corev1.ResourceMemory:           resource.MustParse("4Ti"),
		corev1.ResourceEphemeralStorage: resource.MustParse("16Ti"),
		corev1.ResourcePods:             resource.MustParse("1024"),
		gpuResource:                     *resource.NewQuantity(int64(n.config.GPUs), resource.DecimalSI),
	}
}

func (n *Node) register(ctx context.Context, logPort int32) error {
	_, err := n.client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:        Name,
			Annotations: map[string]string{GPUDirAnnotation: n.config.GPUDir},
			Labels: map[string]string{
				corev1.LabelHostname:   Name,
				corev1.LabelOSStable:   runtime.GOOS,
				corev1.LabelArchStable: runtime.GOARCH,
			},
		},
		Status: corev1.NodeStatus{
			Capacity:        n.allocatable(),
			Allocatable:     n.allocatable(),
			Conditions:      readyConditions(),
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: n.address().String()}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: logPort}},
			NodeInfo:        corev1.NodeSystemInfo{OperatingSystem: runtime.GOOS, Architecture: runtime.GOARCH},
		},
	}, metav1.CreateOptions{})
	return err
}

func readyConditions() []corev1.NodeCondition {
	return []corev1.NodeCondition{{
		Type:               corev1.NodeReady,
		Status:             corev1.ConditionTrue,
		Reason:             "KubeletReady",
		Message:            "the simulated node is posting ready status",
		LastHeartbeatTime:  metav1.Now(),
		LastTransitionTime: metav1.Now(),
	}}
}

func (n *Node) sendHeartbeats(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		n.report(ctx, "renewing the lease", n.renewLease(ctx))
		n.report(ctx, "restoring readiness", n.restoreReadiness(ctx))
	}, heartbeatInterval)
}

func (n *Node) renewLease(ctx context.Context) error {
	lease := coordinationapply.Lease(Name, corev1.NamespaceNodeLease).WithSpec(coordinationapply.LeaseSpec().
		WithHolderIdentity(Name).
		WithLeaseDurationSeconds(leaseDurationSeconds).
		WithRenewTime(metav1.NowMicro()))
	_, err := n.client.CoordinationV1().Leases(corev1.NamespaceNodeLease).
		Apply(ctx, lease, metav1.ApplyOptions{FieldManager: Name, Force: true})
	return err
}

// restoreReadiness brings the node back after missed heartbeats, as when a debugger paused it.
func (n *Node) restoreReadiness(ctx context.Context) error {
	object, err := n.client.CoreV1().Nodes().Get(ctx, Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, condition := range object.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
			return nil
		}
	}
	object.Status.Conditions = readyConditions()
	_, err = n.client.CoreV1().Nodes().UpdateStatus(ctx, object, metav1.UpdateOptions{})
	return err
}
