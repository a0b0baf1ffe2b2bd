package modeldeployment

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/operator/workload"
)

var errPolicyDenied = apierrors.NewForbidden(networkingv1.Resource("networkpolicies"), "", errors.New("not here"))

// newGroupRig has a group as a release without NetworkPolicies left it.
func newGroupRig(t *testing.T, parked bool) (*rig, *lws.LeaderWorkerSet, []*corev1.Pod) {
	r := newRig(t)
	api := r.reconciler.Client
	r.Expect(lws.AddToScheme(api.Scheme())).To(Succeed())
	r.Expect(api.DeleteAllOf(t.Context(), &corev1.Pod{}, client.InNamespace("ns"))).To(Succeed())
	r.Expect(api.Delete(t.Context(), workload.Deployment(r.model, 0, corev1.PodTemplateSpec{}, false))).To(Succeed())
	r.reconciler.groups.started = true
	r.edit(func(spec *v1alpha1.ModelDeploymentSpec) { spec.Nodes = 2 })
	set := workload.Group(r.model, 0, workload.Renderer{}.PodTemplate(r.model), parked)
	r.Expect(api.Create(t.Context(), set)).To(Succeed())
	if parked {
		return r, set, nil
	}
	var pods []*corev1.Pod
	for rank, template := range []*corev1.PodTemplateSpec{set.Spec.LeaderWorkerTemplate.LeaderTemplate, &set.Spec.LeaderWorkerTemplate.WorkerTemplate} {
		pod := &corev1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Status: corev1.PodStatus{
			PodIP: "192.0.2.1", Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		}}
		pod.Namespace, pod.Name, pod.Labels[lws.SetNameLabelKey] = "ns", workload.GroupPods(set)[rank], set.Name
		r.Expect(api.Create(t.Context(), pod)).To(Succeed())
		pods = append(pods, pod)
	}
	return r, set, pods
}

func (r *rig) networkPolicies() []networkingv1.NetworkPolicy {
	var list networkingv1.NetworkPolicyList
	r.Expect(r.reconciler.Client.List(r.t.Context(), &list)).To(Succeed())
	return list.Items
}

func (r *rig) sets() []lws.LeaderWorkerSet {
	var list lws.LeaderWorkerSetList
	r.Expect(r.reconciler.Client.List(r.t.Context(), &list)).To(Succeed())
	return list.Items
}

func (r *rig) condition(kind string) *metav1.Condition {
	return meta.FindStatusCondition(r.model.Status.Conditions, kind)
}

func TestARunningGroupGetsItsPolicyAndIsLeftAlone(t *testing.T) {
	r, set, _ := newGroupRig(t, false)
	r.policyErr = errPolicyDenied
	r.Expect(r.reconcile()).To(MatchError(errPolicyDenied))
	r.Expect(r.condition(v1alpha1.ConditionReady).Reason).To(Equal(v1alpha1.ReasonServing))
	r.Expect(r.condition(v1alpha1.ConditionPortsExposed)).To(SatisfyAll(HaveField("Reason", v1alpha1.ReasonPolicyRefused), HaveField("Message", ContainSubstring("not here"))))

	r.policyErr = nil
	r.Expect(r.reconcile()).To(Succeed())
	first := r.networkPolicies()
	r.Expect(first).To(HaveLen(1))
	r.Expect(r.condition(v1alpha1.ConditionPortsExposed)).To(BeNil())
	r.Expect(r.reconcile()).To(Succeed())
	r.Expect(r.networkPolicies()).To(Equal(first))
	r.Expect(r.sets()).To(ConsistOf(HaveField("ResourceVersion", set.ResourceVersion)))
}

func TestNoPodIsMadeWithoutItsPolicy(t *testing.T) {
	for name, change := range map[string]func(*v1alpha1.ModelDeploymentSpec){
		"a start from zero": nil,
		"an update":         func(spec *v1alpha1.ModelDeploymentSpec) { spec.Image = "next" },
		"another replica":   func(spec *v1alpha1.ModelDeploymentSpec) { spec.Replicas = new(int32(2)) },
	} {
		t.Run(name, func(t *testing.T) {
			r, set, _ := newGroupRig(t, change == nil)
			if change != nil {
				r.edit(change)
			}
			untouched := ConsistOf(HaveField("ResourceVersion", set.ResourceVersion))
			r.policyErr = errPolicyDenied
			r.Expect(r.reconcile()).To(MatchError(errPolicyDenied))
			r.Expect(r.sets()).To(untouched)
			r.Expect(r.condition(v1alpha1.ConditionStalled).Message).To(MatchRegexp(`The NetworkPolicy "m-group\d-\w+" was refused.*not here`))

			r.policyErr = nil
			r.Expect(r.reconcile()).To(Succeed())
			r.Expect(r.sets()).NotTo(untouched)
		})
	}
}

func TestAGroupThatIsHeldBackExposesNothing(t *testing.T) {
	r, _, _ := newGroupRig(t, false)
	r.Expect(r.reconcile()).To(Succeed())
	r.edit(func(spec *v1alpha1.ModelDeploymentSpec) { spec.Replicas = new(int32(2)) })
	r.policyErr = errPolicyDenied
	r.Expect(r.reconcile()).To(MatchError(errPolicyDenied))
	r.Expect(r.condition(v1alpha1.ConditionPortsExposed)).To(BeNil())
}

func TestCallersAreNeverShutOut(t *testing.T) {
	r, _, _ := newGroupRig(t, false)
	api := r.reconciler.Client
	r.Expect(r.reconcile()).To(Succeed())
	open := r.networkPolicies()[0]

	stripped := open.DeepCopy()
	stripped.Labels = nil
	r.Expect(api.Update(t.Context(), stripped)).To(Succeed())
	r.Expect(r.reconcile()).To(Succeed())
	r.Expect(r.networkPolicies()).To(ConsistOf(SatisfyAll(HaveField("Labels", open.Labels), HaveField("Spec", open.Spec))))

	theirs := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "followers"}}
	theirs.Spec.PodSelector.MatchLabels = map[string]string{v1alpha1.LabelRole: v1alpha1.RoleFollower}
	r.Expect(api.Create(t.Context(), theirs)).To(Succeed())
	r.Expect(r.reconcile()).To(Succeed())
	r.Expect(api.Delete(t.Context(), theirs)).To(Succeed())
	r.policyErr = errPolicyDenied
	r.Expect(r.reconcile()).To(MatchError(errPolicyDenied))
	r.Expect(r.networkPolicies()).To(HaveLen(2), "only the second policy opens the leader's ports")
	r.policyErr = nil
	r.Expect(r.reconcile()).To(Succeed())
	r.Expect(r.networkPolicies()).To(ConsistOf(HaveField("Spec", open.Spec)))
}

func TestAnothersPolicyConcernsTheModelsThatHaveGroups(t *testing.T) {
	theirs := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "theirs"}}
	r := newRig(t)
	r.Expect(r.reconciler.modelsNearPolicy(t.Context(), theirs)).To(BeEmpty())

	r, _, _ = newGroupRig(t, false)
	r.Expect(r.reconcile()).To(Succeed())
	r.edit(func(spec *v1alpha1.ModelDeploymentSpec) { spec.Nodes = 1 })
	r.Expect(r.reconciler.modelsNearPolicy(t.Context(), theirs)).To(HaveLen(1))
}

func TestAnOrphanedGroupIsSeldomLookedFor(t *testing.T) {
	r, _, _ := newGroupRig(t, true)
	r.Expect(r.reconcile()).To(Succeed())
	r.Expect(r.reconciler.Client.Delete(t.Context(), r.model)).To(Succeed())
	set := &r.sets()[0]
	set.OwnerReferences = nil
	r.Expect(r.reconciler.Client.Update(t.Context(), set)).To(Succeed())
	r.Expect(sweeper{r.reconciler}.Reconcile(t.Context(), &r.networkPolicies()[0])).To(HaveField("RequeueAfter", orphanInterval))
}

func TestAPolicyIsSweptAfterAllThatNeedsIt(t *testing.T) {
	for last := range 3 {
		r, set, pods := newGroupRig(t, false)
		r.Expect(r.reconcile()).To(Succeed())
		copied := r.networkPolicies()[0]
		copied.Name, copied.ResourceVersion = "mine-"+copied.Name, ""
		r.Expect(r.reconciler.Client.Create(t.Context(), &copied)).To(Succeed())
		r.Expect(r.reconciler.Client.Delete(t.Context(), pods[0])).To(Succeed())

		needing := []client.Object{r.model, set, pods[1]}
		needing[2], needing[last] = needing[last], needing[2]
		for _, object := range needing {
			r.Expect(r.networkPolicies()).To(HaveLen(2))
			r.Expect(r.reconciler.Client.Delete(t.Context(), object)).To(Succeed())
			for _, networkPolicy := range r.networkPolicies() {
				r.Expect(sweeper{r.reconciler}.Reconcile(t.Context(), &networkPolicy)).Error().NotTo(HaveOccurred())
			}
		}
		r.Expect(r.networkPolicies()).To(ConsistOf(HaveField("Name", copied.Name)))
	}
}
