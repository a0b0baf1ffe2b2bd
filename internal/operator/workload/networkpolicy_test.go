package workload

import (
	"testing"

	. "github.com/onsi/gomega"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
)

func TestOnlyOthersPoliciesAreTrimmed(t *testing.T) {
	g, model := NewWithT(t), &v1alpha1.ModelDeployment{ObjectMeta: metav1.ObjectMeta{Name: "m", UID: "uid"}}
	spec := networkingv1.NetworkPolicySpec{Ingress: make([]networkingv1.NetworkPolicyIngressRule, 1), Egress: make([]networkingv1.NetworkPolicyEgressRule, 1)}
	ours := NetworkPolicies(model, 0, spec, nil)[0]
	ours.Annotations = map[string]string{"note": "text"}
	g.Expect(TrimNetworkPolicy(ours.DeepCopy())).To(Equal(ours))

	ours.Name = "copy"
	g.Expect(TrimNetworkPolicy(ours)).To(SatisfyAll(HaveField("Annotations", BeNil()), HaveField("Spec", networkingv1.NetworkPolicySpec{Ingress: spec.Ingress})))
}
