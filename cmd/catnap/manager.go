package main

import (
	"net/http"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/secrets"
	"catnap.dev/catnap/internal/operator/workload"
)

// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=get;create;update,namespace=catnap-system
// +kubebuilder:rbac:groups="",resources=events,verbs=create;patch,namespace=catnap-system

func newManager(flags *shared) (ctrl.Manager, error) {
	cluster, err := ctrl.GetConfig()
	if err != nil {
		return nil, err
	}
	hasRole, err := labels.Parse(v1alpha1.LabelRole)
	if err != nil {
		return nil, err
	}
	ours := cache.ByObject{Label: hasRole}
	guard := func(*rest.Config, *http.Client) (metrics.Filter, error) {
		return func(_ logr.Logger, next http.Handler) (http.Handler, error) { return flags.metrics.Guard(next), nil }, nil
	}
	return ctrl.NewManager(cluster, ctrl.Options{
		Scheme: newScheme(),
		Cache: cache.Options{
			DefaultNamespaces: flags.watched,
			DefaultTransform:  cache.TransformStripManagedFields(),
			NewInformer:       secrets.NewInformer,
			ByObject: map[client.Object]cache.ByObject{
				&appsv1.Deployment{}: ours, &corev1.Service{}: ours, &discoveryv1.EndpointSlice{}: ours, &batchv1.Job{}: ours,
				&appsv1.ControllerRevision{}:  ours,
				&corev1.Node{}:                {Transform: workload.TrimNode},
				&networkingv1.NetworkPolicy{}: {Transform: workload.TrimNetworkPolicy},
				// The operator's own namespace has the gateways and the signing keys.
				&corev1.Pod{}:    {Label: hasRole, Transform: workload.TrimPod, Namespaces: flags.watched.and(flags.namespace)},
				&corev1.Secret{}: {Transform: secrets.KeepOnlyName, Namespaces: flags.watched.and(flags.namespace)},
			},
		},
		Client:                        client.Options{FieldOwner: "catnap"},
		Metrics:                       metrics.Options{BindAddress: flags.address(control.MetricsPort), FilterProvider: guard},
		HealthProbeBindAddress:        flags.address(control.Port),
		LeaderElection:                true,
		LeaderElectionID:              "catnap-operator",
		LeaderElectionNamespace:       flags.namespace,
		LeaderElectionReleaseOnCancel: true,
	})
}
