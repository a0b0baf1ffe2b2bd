package modeldeployment

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/controllers/credentials"
	"catnap.dev/catnap/controllers/gateways"
	"catnap.dev/catnap/controllers/supervisors"
	"catnap.dev/catnap/internal/metrics"
	"catnap.dev/catnap/internal/operator/secrets"
	"catnap.dev/catnap/internal/operator/workload"
)

// rig is one model with one ready pod, on an API server whose writes to Deployments can fail.
type rig struct {
	Gomega
	t          *testing.T
	reconciler *Reconciler
	model      *v1alpha1.ModelDeployment
	writeErr   error
	// policyErr fails the creation and the update of NetworkPolicies.
	policyErr error
}

func newRig(t *testing.T) *rig {
	r := &rig{Gomega: NewWithT(t), t: t, model: &v1alpha1.ModelDeployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "m", UID: "model", Generation: 1},
		Spec:       v1alpha1.ModelDeploymentSpec{Model: "m", Sleep: v1alpha1.SleepSpec{Level: 1, After: metav1.Duration{Duration: time.Minute}}},
	}}
	deployment := workload.Deployment(r.model, 0, workload.Renderer{}.PodTemplate(r.model), false)
	// The pod is ready but not in phase Running, so the reconciler does not wait for it to be dialled.
	pod := &corev1.Pod{ObjectMeta: *deployment.Spec.Template.ObjectMeta.DeepCopy(), Status: corev1.PodStatus{
		PodIP: "192.0.2.1", Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	}}
	pod.Namespace, pod.Name, pod.UID = "ns", "m-0", "pod"

	scheme := runtime.NewScheme()
	r.Expect(clientgoscheme.AddToScheme(scheme)).To(Succeed())
	r.Expect(v1alpha1.AddToScheme(scheme)).To(Succeed())
	always := func(key string) client.IndexerFunc { return func(client.Object) []string { return []string{key} } }
	unlessFailing := func(object client.Object, write func() error) error {
		if _, is := object.(*appsv1.Deployment); is && r.writeErr != nil {
			return r.writeErr
		}
		return write()
	}
	api := fake.NewClientBuilder().WithScheme(scheme).WithObjects(r.model, deployment, pod).WithStatusSubresource(r.model).
		WithIndex(deployment, indexByModel, always("model")).
		WithIndex(&appsv1.ControllerRevision{}, indexByModel, always("model")).
		WithIndex(&batchv1.Job{}, indexByModel, always("model")).
		WithIndex(pod, indexByModel, always("model")).
		WithIndex(&discoveryv1.EndpointSlice{}, indexByModel, always("model")).
		WithIndex(&policyv1.PodDisruptionBudget{}, indexByModel, budgetOwner).
		WithIndex(&networkingv1.NetworkPolicy{}, indexByModel, policyOwner).
		WithIndex(r.model, indexByName, always("m")).
		WithIndex(r.model, indexByModel, always("model")).
		WithIndex(&v1alpha1.ModelBenchmark{}, indexByModelInUse, always("m")).
		WithInterceptorFuncs(interceptor.Funcs{
			Create: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.CreateOption) error {
				if _, is := object.(*networkingv1.NetworkPolicy); is && r.policyErr != nil {
					return r.policyErr
				}
				return c.Create(ctx, object, options...)
			},
			Update: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.UpdateOption) error {
				if _, is := object.(*networkingv1.NetworkPolicy); is && r.policyErr != nil {
					return r.policyErr
				}
				return unlessFailing(object, func() error { return c.Update(ctx, object, options...) })
			},
			Delete: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.DeleteOption) error {
				return unlessFailing(object, func() error { return c.Delete(ctx, object, options...) })
			},
		}).Build()

	r.reconciler = &Reconciler{
		Client: api, API: api, Events: &events.FakeRecorder{}, Secrets: secrets.NewReader(api, api), Metrics: &metrics.Models{},
		Keyring: &credentials.Keyring{Changed: func() {}}, Gateways: &gateways.Fleet{Client: api}, Supervisors: &supervisors.Registry{},
		groups: groupWatch{asked: true},
	}
	keys := &credentials.Reconciler{Client: api, Secrets: r.reconciler.Secrets, Namespace: "system", Keyring: r.reconciler.Keyring, Published: r.reconciler.Gateways.Published}
	r.Expect(keys.Reconcile(t.Context(), ctrl.Request{})).Error().NotTo(HaveOccurred())
	r.Expect(r.reconcile()).To(Succeed())
	return r
}

// reconcile reads the new status into r.model. No earlier write delays it.
func (r *rig) reconcile() error {
	key := client.ObjectKeyFromObject(r.model)
	r.reconciler.stateOf(r.model).statusWritten = time.Time{}
	_, err := r.reconciler.Reconcile(r.t.Context(), ctrl.Request{NamespacedName: key})
	r.Expect(r.reconciler.Client.Get(r.t.Context(), key, r.model)).To(Succeed())
	return err
}

func (r *rig) edit(change func(*v1alpha1.ModelDeploymentSpec)) {
	change(&r.model.Spec)
	r.model.Generation++
	r.Expect(r.reconciler.Client.Update(r.t.Context(), r.model)).To(Succeed())
}

func TestStatusDoesNotDescribeAWriteThatFailed(t *testing.T) {
	for name, change := range map[string]func(*v1alpha1.ModelDeploymentSpec){
		"an update": func(spec *v1alpha1.ModelDeploymentSpec) { spec.Image = "next" },
		"a removal": func(spec *v1alpha1.ModelDeploymentSpec) { spec.Replicas = new(int32(0)) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.edit(change)
			r.writeErr = apierrors.NewServiceUnavailable("try again")
			r.Expect(r.reconcile()).To(MatchError(r.writeErr))
			ready := meta.FindStatusCondition(r.model.Status.Conditions, v1alpha1.ConditionReady)
			r.Expect(ready.Reason).To(Equal(v1alpha1.ReasonServing), "the old pod still serves")
			r.Expect(r.model.Status.Replicas).To(BeEquivalentTo(1))
			r.Expect(r.model.Status.ObservedGeneration).To(BeEquivalentTo(1))

			r.writeErr = nil
			r.Expect(r.reconcile()).To(Succeed())
			ready = meta.FindStatusCondition(r.model.Status.Conditions, v1alpha1.ConditionReady)
			r.Expect(ready.Reason).To(BeElementOf(v1alpha1.ReasonUpdating, v1alpha1.ReasonStopped))
			r.Expect(r.model.Status.ObservedGeneration).To(BeEquivalentTo(2))
		})
	}
}

// delays is a work queue that records how long each request is to wait.
type delays struct {
	priorityqueue.PriorityQueue[ctrl.Request]
	after []time.Duration
}

func (d *delays) AddWithOpts(options priorityqueue.AddOpts, _ ...ctrl.Request) {
	d.after = append(d.after, options.After)
}

func TestALastingErrorKeepsThePlansTimer(t *testing.T) {
	r, queue := newRig(t), &delays{}
	r.Expect(r.reconciler.trigger.Start(t.Context(), queue)).To(Succeed())
	r.edit(func(spec *v1alpha1.ModelDeploymentSpec) {
		spec.Image = "next"
		spec.Sleep.Schedules = []v1alpha1.Schedule{{Cron: "* * * * *", Duration: metav1.Duration{Duration: time.Second}, MinAwakeReplicas: 1}}
	})
	r.writeErr = apierrors.NewBadRequest("denied by a webhook")
	r.Expect(r.reconcile()).To(MatchError(ContainSubstring("denied by a webhook")))
	r.Expect(queue.after).To(ConsistOf(And(BeNumerically(">", 0), BeNumerically("<=", time.Minute))), "the schedule changes within a minute")
	r.Expect(r.model.Status.ObservedGeneration).To(BeEquivalentTo(2), "a stall is an answer to the spec")
}
