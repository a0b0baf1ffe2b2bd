package modeldeployment

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/operator/workload"
)

// giveAwayService makes the model's Service someone else's.
func (r *rig) giveAwayService() {
	service := workload.Service(r.model)
	r.Expect(r.reconciler.Client.Get(r.t.Context(), client.ObjectKeyFromObject(service), service)).To(Succeed())
	service.OwnerReferences = nil
	r.Expect(r.reconciler.Client.Update(r.t.Context(), service)).To(Succeed())
}

func TestTheGatewaysJoinOnlyTheModelsOwnService(t *testing.T) {
	r := newRig(t)
	endpointSlices := func() []discoveryv1.EndpointSlice {
		var list discoveryv1.EndpointSliceList
		r.Expect(r.reconciler.Client.List(t.Context(), &list)).To(Succeed())
		return list.Items
	}
	r.Expect(r.reconciler.Client.DeleteAllOf(t.Context(), &corev1.Pod{}, client.InNamespace("ns"))).To(Succeed())
	r.Expect(r.reconcile()).To(Succeed())
	r.Expect(endpointSlices()).To(HaveLen(1))

	r.giveAwayService()
	r.Expect(r.reconcile()).To(MatchError(ContainSubstring("is not this model's")))
	r.Expect(endpointSlices()).To(BeEmpty())
	r.Expect(r.condition(v1alpha1.ConditionServiceUnavailable)).NotTo(BeNil())
}

func TestARefusedServiceStallsNoModelWithHeldRequests(t *testing.T) {
	r := newRig(t)
	r.giveAwayService()
	for held, stall := range []OmegaMatcher{ContainSubstring("is not this model's"), BeEmpty()} {
		seen, err := r.reconciler.observe(t.Context(), r.model, r.reconciler.stateOf(r.model))
		r.Expect(err).NotTo(HaveOccurred())
		seen.HeldAtGateways = held
		done, err := r.reconciler.advance(t.Context(), seen.inForce, seen)
		r.Expect(err).To(HaveOccurred())
		r.Expect(done.outcome.Refusal).To(stall)
	}
}
