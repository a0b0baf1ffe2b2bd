// Package isolation decides on the NetworkPolicies of a group, with no I/O. vLLM's processes unpickle what they
// are sent, so only the group's own pods may reach them.
//
// Policies only add up. So the group's public ports are opened only on pods that no other policy selects, which leaves
// those ports exactly as reachable as they would be without Catnap's policies.
package isolation

import (
	"maps"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"catnap.dev/catnap/api/v1alpha1"
)

// Decision is what a group needs, and what is left open in spite of it.
type Decision struct {
	// Main selects all the group's pods. It opens the public ports if no other policy selects any of them.
	Main networkingv1.NetworkPolicySpec
	// Rest is nil unless other policies select only some of the pods. It opens the public ports of the rest.
	Rest     *networkingv1.NetworkPolicySpec
	Exposure Exposure
}

// Decide returns the policies for a group, given the other policies of its namespace.
func Decide(group Group, others []*networkingv1.NetworkPolicy) Decision {
	pods := group.possiblePods()
	public := publicPorts(pods)
	decision := Decision{Exposure: Exposure{HostNetwork: slices.ContainsFunc(pods, func(p pod) bool { return p.spec.HostNetwork })}}

	// The traffic label tells three kinds of pod apart: a leader in traffic, a leader out of it, and a follower, which lacks the label.
	isGoverned := map[string]bool{}
	for _, p := range pods {
		kind := p.labels[v1alpha1.LabelTraffic]
		selecting := slices.DeleteFunc(slices.Clone(others), func(other *networkingv1.NetworkPolicy) bool { return !isolates(&other.Spec, p) })
		isGoverned[kind] = isGoverned[kind] || len(selecting) > 0
		for _, other := range selecting {
			if group.isOpenedBy(&other.Spec, p, public) {
				decision.Exposure.Policies = append(decision.Exposure.Policies, other.Name)
			}
		}
	}
	slices.Sort(decision.Exposure.Policies)
	decision.Exposure.Policies = slices.Compact(decision.Exposure.Policies)

	var governed, free []string
	for _, kind := range slices.Sorted(maps.Keys(isGoverned)) {
		if isGoverned[kind] {
			governed = append(governed, kind)
		} else {
			free = append(free, kind)
		}
	}
	decision.Main = group.policy()
	switch open := openToAll(public); {
	case len(governed) == 0:
		decision.Main = group.policy(open)
	case len(free) > 0:
		decision.Rest = new(group.policy(open))
		only := metav1.LabelSelectorRequirement{Key: v1alpha1.LabelTraffic, Operator: metav1.LabelSelectorOpIn, Values: free}
		if slices.Contains(free, "") {
			// Only NotIn matches a pod that lacks the label.
			only.Operator, only.Values = metav1.LabelSelectorOpNotIn, governed
		}
		decision.Rest.PodSelector.MatchExpressions = []metav1.LabelSelectorRequirement{only}
	}
	return decision
}

// policy always lets the group's own pods in, so that neither policy cuts the group apart while the other is missing.
func (g Group) policy(more ...networkingv1.NetworkPolicyIngressRule) networkingv1.NetworkPolicySpec {
	return networkingv1.NetworkPolicySpec{
		PodSelector: *g.selector(),
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
		Ingress:     append([]networkingv1.NetworkPolicyIngressRule{{From: []networkingv1.NetworkPolicyPeer{{PodSelector: g.selector()}}}}, more...),
	}
}

func openToAll(ports []port) (rule networkingv1.NetworkPolicyIngressRule) {
	for _, p := range ports {
		rule.Ports = append(rule.Ports, networkingv1.NetworkPolicyPort{Protocol: new(p.protocol), Port: new(intstr.FromInt32(p.number))})
	}
	return rule
}

// isolates reports whether a policy limits a pod's incoming traffic. One that names no type does.
func isolates(policy *networkingv1.NetworkPolicySpec, p pod) bool {
	if len(policy.PolicyTypes) > 0 && !slices.Contains(policy.PolicyTypes, networkingv1.PolicyTypeIngress) {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(&policy.PodSelector)
	return err == nil && selector.Matches(p.labels)
}
