package workload

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"catnap.dev/catnap/api/v1alpha1"
)

// TrimPod is a cache transform that drops the bulk of a pod, which the operator never reads.
// Such a pod may be patched, and must not be updated.
func TrimPod(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil
	}
	pod.ManagedFields = nil
	whole := pod.Spec
	pod.Spec = corev1.PodSpec{NodeName: whole.NodeName, HostNetwork: whole.HostNetwork, ResourceClaims: whole.ResourceClaims, Resources: whole.Resources, Containers: whole.Containers}
	// A group's NetworkPolicy follows the ports that its pods declare.
	inGroup := pod.Labels[lws.SetNameLabelKey] != ""
	for _, container := range whole.InitContainers {
		if inGroup && len(container.Ports) > 0 {
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, corev1.Container{Name: container.Name, Ports: container.Ports, RestartPolicy: container.RestartPolicy})
		}
	}
	for i, container := range pod.Spec.Containers {
		pod.Spec.Containers[i] = corev1.Container{Name: container.Name, Image: container.Image}
		if inGroup {
			pod.Spec.Containers[i].Ports = container.Ports
		}
		if pod.Labels[v1alpha1.LabelPool] != "" {
			pod.Spec.Containers[i].Resources = container.Resources
		} else if container.Name == v1alpha1.EngineContainer {
			pod.Spec.Containers[i].Resources = corev1.ResourceRequirements{Limits: container.Resources.Limits, Claims: container.Resources.Claims}
		}
	}
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			statuses[i].Resources, statuses[i].AllocatedResources, statuses[i].VolumeMounts = nil, nil, nil
		}
	}
	return pod, nil
}

// TrimNetworkPolicy is a cache transform that keeps, of someone else's policy, only what says who may reach a pod.
func TrimNetworkPolicy(object any) (any, error) {
	if policy, ok := object.(*networkingv1.NetworkPolicy); ok {
		policy.ManagedFields = nil
		if model, _ := GroupOfPolicy(policy); model == "" {
			policy.Annotations, policy.Spec.Egress = nil, nil
		}
	}
	return object, nil
}

// TrimNode is a cache transform that keeps only what placement and the sums of host RAM read.
func TrimNode(object any) (any, error) {
	node, ok := object.(*corev1.Node)
	if !ok {
		return object, nil
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion, Labels: node.Labels},
		Spec:       corev1.NodeSpec{Taints: node.Spec.Taints},
		Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourceMemory: *node.Status.Allocatable.Memory()}},
	}, nil
}
