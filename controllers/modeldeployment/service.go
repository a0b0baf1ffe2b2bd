package modeldeployment

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/operator/observed"
	"catnap.dev/catnap/internal/operator/policy"
	"catnap.dev/catnap/internal/operator/workload"
)

// decide returns the plan for a model, once its Service has been made to fit that plan. The model keeps its
// pods if that fails, since the Service would otherwise lead nowhere. stall is the Service's refusal, if that stalls the model.
func (r *Reconciler) decide(ctx context.Context, model *v1alpha1.ModelDeployment, seen *observation, input policy.Model) (plan policy.Plan, stall string, err error) {
	plan = policy.Decide(input, seen.Now)
	serviceErr := r.applyService(ctx, model)
	if err = errors.Join(serviceErr, r.applyGatewaySlice(ctx, model, seen, plan)); err != nil {
		input.GatewaysReachable = false
		plan = policy.Decide(input, seen.Now)
	}
	seen.ServiceRefusal = refusal(err)
	// A refused Service stalls a routed model only once a pod is ready, and no gateway holds a request for it.
	// Any earlier, the gateways would refuse the requests that wait for that pod.
	if len(seen.Serving(plan)) > 0 && seen.HeldAtGateways == 0 || !policy.Routed(model) {
		stall = refusal(serviceErr)
	}
	return plan, stall, err
}

// applyService keeps the model's Service. It leaves alone the fields that Catnap does not own, such as
// annotations and the type.
func (r *Reconciler) applyService(ctx context.Context, model *v1alpha1.ModelDeployment) error {
	desired := workload.Service(model)
	return ensure(ctx, r, model, desired, func(live *corev1.Service) {
		live.Spec.Selector = desired.Spec.Selector
		want := desired.Spec.Ports[0]
		if i := slices.IndexFunc(live.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == want.Name }); i >= 0 {
			live.Spec.Ports[i].Port, live.Spec.Ports[i].TargetPort = want.Port, want.TargetPort
		} else {
			live.Spec.Ports = desired.Spec.Ports
		}
	})
}

// applyGatewaySlice puts the gateways behind the model's Service, from before its last pod goes until the
// Service leads to a new pod.
func (r *Reconciler) applyGatewaySlice(ctx context.Context, model *v1alpha1.ModelDeployment, seen *observation, plan policy.Plan) error {
	gateways, err := r.Gateways.Pods(ctx)
	if err != nil {
		return err
	}
	desired := workload.GatewaySlice(model, seen.GatewayPort, gateways)
	var all discoveryv1.EndpointSliceList
	if err := r.Client.List(ctx, &all, client.InNamespace(model.Namespace), client.MatchingFields{indexByModel: string(model.UID)}, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	// Kubernetes lists a pod some time after it is ready. With no endpoint in between, kube-proxy would refuse connections.
	takesOver := func(pod observed.Pod) bool {
		return len(desired.Endpoints) == 0 || workload.LeadsTo(all.Items, pod.Pod)
	}
	var service corev1.Service
	if err := r.Client.Get(ctx, client.ObjectKey{Namespace: model.Namespace, Name: workload.BaseName(model)}, &service, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return err
	}
	// A slice joins whichever Service has the name, so it would take a share of the requests to someone else's.
	if !metav1.IsControlledBy(&service, model) || seen.GatewayPort == 0 || slices.ContainsFunc(seen.Serving(plan), takesOver) {
		return remove(ctx, r.Client, model, desired, metav1.DeletePropagationBackground)
	}
	// A slice that was made while no gateway had an address may have the wrong address family. That field
	// is immutable, so the slice is replaced.
	var live discoveryv1.EndpointSlice
	if r.Client.Get(ctx, client.ObjectKeyFromObject(desired), &live) == nil && live.AddressType != desired.AddressType && len(desired.Endpoints) > 0 {
		if err := remove(ctx, r.Client, model, desired, metav1.DeletePropagationBackground); err != nil {
			return err
		}
	}
	return ensure(ctx, r, model, desired, func(live *discoveryv1.EndpointSlice) {
		live.Ports, live.Endpoints = desired.Ports, desired.Endpoints
	})
}
