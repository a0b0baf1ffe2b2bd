package isolation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"catnap.dev/catnap/internal/operator/workload"
)

// Exposure says why a group's other ports can be reached from outside it. The zero value means that they cannot.
type Exposure struct {
	// HostNetwork means that the pods use their nodes' addresses, to which no policy applies.
	HostNetwork bool
	// Policies names the other policies that open such a port, in order.
	Policies []string
	// Refusal says why a policy cannot be written for the pods that exist.
	Refusal string
}

// isOpenedBy reports whether a policy lets anything outside the group reach a TCP port of a pod that is not public.
// vLLM and NCCL choose their ports, so any may be theirs.
func (g Group) isOpenedBy(policy *networkingv1.NetworkPolicySpec, p pod, public []port) bool {
	return slices.ContainsFunc(policy.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
		return (len(rule.From) == 0 || slices.ContainsFunc(rule.From, g.mayBeOutside)) &&
			(len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(opened networkingv1.NetworkPolicyPort) bool { return p.hasPrivate(opened, public) }))
	})
}

func (g Group) mayBeOutside(peer networkingv1.NetworkPolicyPeer) bool {
	selector, err := metav1.LabelSelectorAsSelector(peer.PodSelector)
	if err != nil || peer.PodSelector == nil || peer.NamespaceSelector != nil {
		return true
	}
	name, _ := selector.RequiresExactMatch(lws.SetNameLabelKey)
	return name != g.Name
}

// hasPrivate reports whether a rule's port, range or name covers a TCP port of the pod that is not public.
func (p pod) hasPrivate(opened networkingv1.NetworkPolicyPort, public []port) bool {
	isPrivate := func(candidate port) bool {
		return candidate.protocol == corev1.ProtocolTCP && !slices.Contains(public, candidate)
	}
	switch {
	case ptr.Deref(opened.Protocol, corev1.ProtocolTCP) != corev1.ProtocolTCP:
		return false
	case opened.Port == nil:
		return true
	case opened.Port.Type == intstr.String:
		return slices.ContainsFunc(workload.LastingContainers(p.spec), func(container corev1.Container) bool {
			return slices.ContainsFunc(container.Ports, func(declared corev1.ContainerPort) bool {
				return declared.Name == opened.Port.StrVal && isPrivate(portOf(declared))
			})
		})
	}
	for number := opened.Port.IntVal; number <= ptr.Deref(opened.EndPort, opened.Port.IntVal); number++ {
		if isPrivate(port{number, corev1.ProtocolTCP}) {
			return true
		}
	}
	return false
}
