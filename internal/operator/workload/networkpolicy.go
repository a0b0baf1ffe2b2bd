package workload

import (
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"catnap.dev/catnap/api/v1alpha1"
)

// restSuffix ends the name of a group's second NetworkPolicy.
const restSuffix = "-rest"

// NetworkPolicies returns the objects for a group's main policy and, unless rest is nil, its second one. The main one
// is last, so that what it stops allowing is allowed by then. They have no owner, because the garbage collector would
// delete them while a deleted model's pods still finish their requests.
func NetworkPolicies(model *v1alpha1.ModelDeployment, index int, main networkingv1.NetworkPolicySpec, rest *networkingv1.NetworkPolicySpec) (all []*networkingv1.NetworkPolicy) {
	add := func(suffix string, spec networkingv1.NetworkPolicySpec) {
		meta := replicaMeta(model, index)
		meta.Name, meta.OwnerReferences = policyName(GroupName(model, index), model.UID)+suffix, nil
		all = append(all, &networkingv1.NetworkPolicy{ObjectMeta: meta, Spec: spec})
	}
	if rest != nil {
		add(restSuffix, *rest)
	}
	add("", main)
	return all
}

// PolicyNames returns the names that a group's policies may have.
func PolicyNames(model *v1alpha1.ModelDeployment, index int) []string {
	main := policyName(GroupName(model, index), model.UID)
	return []string{main, main + restSuffix}
}

// policyName differs between models of the same name, whose pods may overlap in time.
func policyName(group string, model types.UID) string { return group + "-" + shortHash([]byte(model)) }

// GroupOfPolicy returns the model and the group that a NetworkPolicy was made for, or nothing if it is someone else's.
// The name must fit the labels, which a user's copy may still have.
func GroupOfPolicy(policy metav1.Object) (model types.UID, group string) {
	index, ok := ReplicaIndex(policy)
	model, group = types.UID(policy.GetLabels()[v1alpha1.LabelModelUID]), groupName(policy.GetLabels()[v1alpha1.LabelModel], index)
	if !ok || strings.TrimSuffix(policy.GetName(), restSuffix) != policyName(group, model) {
		return "", ""
	}
	return model, group
}
