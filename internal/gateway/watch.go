package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/apikey"
	"catnap.dev/catnap/internal/control"
)

// +kubebuilder:rbac:groups=catnap.dev,resources=modeldeployments,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=secrets,resourceNames=catnap-gateway,verbs=list;watch,namespace=catnap-system

// everything in place of a namespace's name rebuilds all of them.
const everything = ""

// A rebuild takes time for each model of its namespace, and is followed by a rest of about ten
// times that. So a burst of changes costs a fixed share of a core, and a lone change waits for nothing.
const restPerModel = 50 * time.Microsecond

type watcher struct {
	cache   cache.Cache
	catalog *Catalog
	log     logr.Logger
	secret  client.ObjectKey
	apiKeys map[string]apikey.Digest
	// resting says until when, by namespace.
	resting map[string]time.Time
}

// Watch returns a Source that follows the watched namespaces, or all if there are none. The
// operator's namespace holds the credentials.
func Watch(config *rest.Config, scheme *runtime.Scheme, operatorNamespace string, watched map[string]cache.Config, log logr.Logger) Source {
	return func(ctx context.Context, catalog *Catalog, synced func()) error {
		informers, err := cache.New(config, cache.Options{
			Scheme:                       scheme,
			DefaultNamespaces:            watched,
			DefaultTransform:             cache.TransformStripManagedFields(),
			DefaultUnsafeDisableDeepCopy: new(true),
			ByObject: map[client.Object]cache.ByObject{
				&corev1.Pod{}: {Label: labels.SelectorFromSet(labels.Set{v1alpha1.LabelRole: v1alpha1.RoleModel}), Transform: dropPodSpec},
				&corev1.Secret{}: {
					Namespaces: map[string]cache.Config{operatorNamespace: {}},
					Field:      fields.OneTermEqualSelector(metav1.ObjectNameField, control.GatewaySecret),
				},
			},
		})
		if err != nil {
			return err
		}
		w := &watcher{
			cache: informers, catalog: catalog, log: log, resting: map[string]time.Time{},
			secret: client.ObjectKey{Namespace: operatorNamespace, Name: control.GatewaySecret},
		}
		return w.run(ctx, synced)
	}
}

func dropPodSpec(object any) (any, error) {
	if pod, ok := object.(*corev1.Pod); ok {
		pod.Spec, pod.ManagedFields = corev1.PodSpec{}, nil
	}
	return object, nil
}

func (w *watcher) run(ctx context.Context, synced func()) error {
	stale := workqueue.NewTypedDelayingQueue[string]()
	defer context.AfterFunc(ctx, stale.ShutDown)()
	for _, kind := range []client.Object{&v1alpha1.ModelDeployment{}, &corev1.Pod{}, &corev1.Secret{}} {
		if err := w.follow(ctx, kind, stale); err != nil {
			return fmt.Errorf("watching %T: %w", kind, err)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return w.cache.Start(ctx) })
	group.Go(func() error {
		if !w.cache.WaitForCacheSync(ctx) {
			return nil
		}
		if err := w.refresh(ctx, everything); err != nil {
			return err
		}
		synced()
		for {
			namespace, stopped := stale.Get()
			if stopped {
				return nil
			}
			maps.DeleteFunc(w.resting, func(_ string, until time.Time) bool { return time.Now().After(until) })
			if until, resting := w.resting[namespace]; resting {
				stale.AddAfter(namespace, time.Until(until))
			} else if err := w.refresh(ctx, namespace); err != nil && ctx.Err() == nil {
				return err
			}
			stale.Done(namespace)
		}
	})
	return group.Wait()
}

func (w *watcher) follow(ctx context.Context, kind client.Object, stale workqueue.TypedInterface[string]) error {
	informer, err := w.cache.GetInformer(ctx, kind)
	if err != nil {
		return err
	}
	changed := func(object any) {
		if _, isCredentials := kind.(*corev1.Secret); isCredentials {
			stale.Add(everything)
		} else if name, err := toolscache.DeletionHandlingObjectToName(object); err == nil {
			stale.Add(name.Namespace)
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: changed, DeleteFunc: changed,
		UpdateFunc: func(before, after any) {
			if !routesAlike(before, after) {
				changed(after)
			}
		},
	})
	return err
}

func (w *watcher) refresh(ctx context.Context, namespace string) error {
	if namespace == everything {
		return w.refreshAll(ctx)
	}
	var models v1alpha1.ModelDeploymentList
	if err := w.cache.List(ctx, &models, client.InNamespace(namespace)); err != nil {
		return err
	}
	var pods corev1.PodList
	if err := w.cache.List(ctx, &pods, client.InNamespace(namespace)); err != nil {
		return err
	}
	w.catalog.SetRoutes(namespace, Routes(models.Items, pods.Items, w.apiKeys))
	w.resting[namespace] = time.Now().Add(time.Duration(len(models.Items)) * restPerModel)
	return nil
}

func (w *watcher) refreshAll(ctx context.Context) error {
	var secret corev1.Secret
	if err := w.cache.Get(ctx, w.secret, &secret); client.IgnoreNotFound(err) != nil {
		return err
	} else if err == nil {
		// The operator writes a lost or spoilt Secret again. Until then the last one holds.
		var credentials control.GatewayCredentials
		if err := json.Unmarshal(secret.Data[control.GatewaySecretKey], &credentials); err != nil {
			w.log.Error(err, "Keeping the last credentials", "secret", w.secret)
		} else {
			w.apiKeys = credentials.APIKeysByModel()
			w.catalog.SetOperatorKeys(credentials.OperatorKeys)
		}
	}

	var models v1alpha1.ModelDeploymentList
	if err := w.cache.List(ctx, &models); err != nil {
		return err
	}
	namespaces := sets.New[string]()
	for i := range models.Items {
		namespaces.Insert(models.Items[i].Namespace)
	}
	for namespace := range namespaces {
		if err := w.refresh(ctx, namespace); err != nil {
			return err
		}
	}
	return nil
}
