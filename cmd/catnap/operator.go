package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/controllers/credentials"
	"catnap.dev/catnap/controllers/gateways"
	"catnap.dev/catnap/controllers/gpupool"
	"catnap.dev/catnap/controllers/modelbenchmark"
	"catnap.dev/catnap/controllers/modeldeployment"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/secrets"
	"catnap.dev/catnap/internal/workload"
)

// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=get;create;update,namespace=catnap-system
// +kubebuilder:rbac:groups="",resources=events,verbs=create;patch,namespace=catnap-system

type operatorFlags struct {
	*shared
	renderer   workload.Renderer
	gatewayURL string
}

func operatorCommand(shared *shared) *cobra.Command {
	flags := operatorFlags{shared: shared}
	limits := proxy.DefaultLimits()
	limitFlags := pflag.NewFlagSet("limits", pflag.ContinueOnError)
	limits.AddFlags(limitFlags)
	command := &cobra.Command{
		Use:   "operator",
		Short: "Reconcile Catnap's resources",
		Long:  "Reconcile Catnap's resources. The limits on requests are passed on to each pod that is rendered from now on.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := limits.Validate(); err != nil {
				return err
			}
			limitFlags.VisitAll(func(f *pflag.Flag) {
				if f.Changed {
					flags.renderer.SupervisorFlags = append(flags.renderer.SupervisorFlags, fmt.Sprintf("--%s=%s", f.Name, f.Value))
				}
			})
			return runOperator(command.Context(), flags)
		},
	}
	command.Flags().StringVar(&flags.renderer.SupervisorImage, "image", "", "Catnap's own image, which model pods copy their supervisor from and benchmarks run in")
	command.Flags().StringVar(&flags.gatewayURL, "gateway-url", "", "the gateway's base URL, for status.url; default: that of its Service")
	command.Flags().AddFlagSet(limitFlags)
	cobra.CheckErr(command.MarkFlagRequired("image"))
	return command
}

func runOperator(ctx context.Context, flags operatorFlags) error {
	manager, err := newManager(flags.shared)
	if err != nil {
		return err
	}
	reader := secrets.NewReader(manager.GetCache(), manager.GetAPIReader())
	models := &modeldeployment.Reconciler{
		Client: manager.GetClient(), API: manager.GetAPIReader(), Events: manager.GetEventRecorder("catnap"),
		Secrets: reader, Renderer: flags.renderer,
		GatewayURL: cmp.Or(flags.gatewayURL, "http://catnap-gateway."+flags.namespace),
	}
	models.Keyring = &credentials.Keyring{Changed: models.EnqueueAll}
	models.Gateways = &gateways.Fleet{
		Client: manager.GetClient(), Namespace: flags.namespace, Keyring: models.Keyring,
		DemandChanged: models.Enqueue, Changed: models.EnqueueAll,
	}
	models.Referee = &gpupool.Referee{Client: manager.GetClient(), Keyring: models.Keyring}
	pools := &gpupool.Reconciler{Client: manager.GetClient(), Referee: models.Referee}
	keys := &credentials.Reconciler{Client: manager.GetClient(), Secrets: reader, Namespace: flags.namespace, Keyring: models.Keyring}
	benchmarks := &modelbenchmark.Reconciler{
		Client: manager.GetClient(), API: manager.GetAPIReader(), Events: models.Events, Keyring: models.Keyring, Image: flags.renderer.SupervisorImage,
	}
	if err := errors.Join(
		secrets.IndexUsers(ctx, manager.GetFieldIndexer()),
		keys.SetupWithManager(manager),
		models.Gateways.SetupWithManager(manager),
		pools.SetupWithManager(ctx, manager),
		models.SetupWithManager(ctx, manager),
		benchmarks.SetupWithManager(ctx, manager),
		manager.AddHealthzCheck("ping", healthz.Ping),
		manager.AddReadyzCheck("ping", healthz.Ping),
	); err != nil {
		return err
	}
	return manager.Start(ctx)
}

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
	return ctrl.NewManager(cluster, ctrl.Options{
		Scheme: newScheme(),
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			ByObject: map[client.Object]cache.ByObject{
				&corev1.Pod{}: ours, &appsv1.Deployment{}: ours, &corev1.Service{}: ours, &discoveryv1.EndpointSlice{}: ours, &batchv1.Job{}: ours,
				&corev1.Secret{}: {Transform: secrets.KeepOnlyName},
			},
		},
		Client:                        client.Options{FieldOwner: "catnap"},
		Metrics:                       metrics.Options{BindAddress: "0"},
		HealthProbeBindAddress:        net.JoinHostPort(flags.bindAddress, strconv.Itoa(control.Port)),
		LeaderElection:                true,
		LeaderElectionID:              "catnap-operator",
		LeaderElectionNamespace:       flags.namespace,
		LeaderElectionReleaseOnCancel: true,
	})
}
