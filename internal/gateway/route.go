package gateway

import (
	"cmp"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/apikey"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/cors"
	"catnap.dev/catnap/internal/operator/policy"
	"catnap.dev/catnap/internal/operator/workload"
	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/vllm"
)

// Route is all that the gateway knows of one model.
type Route struct {
	UID, Name string
	Created   int64
	// Names are all the names that the model's pods serve. Bases are the names that are not adapters.
	// Owned are the names that route to this model, because no older model in the namespace has them.
	Names, Bases, Owned []string
	// Port is the gateway's port for this model alone, or 0.
	Port    int32
	APIKeys *apikey.Set

	// Card, AdapterPaths and OptionalRoutes are empty while they are unknown.
	Card           control.Card
	AdapterPaths   map[string]string
	OptionalRoutes []string
	CORS           *cors.Policy

	HoldOptions proxy.HoldOptions
	MaxHeld     int
	// Refusal, if set, answers every request that needs an awake engine or a new pod. Failure, if set, answers a request that no pod takes.
	Refusal, Failure *proxy.Error
	// Awaiting says what a held request waits for.
	Awaiting string
	// Pods are the model's ready pods, sorted by replica index.
	Pods []Endpoint
	// Unready are its other pods that have an address. They get only requests for the responses that they store.
	Unready []Endpoint
}

// refusalFor returns the Refusal, unless the request wakes nothing and a pod may answer it.
func (r *Route) refusalFor(kind vllm.RouteKind) *proxy.Error {
	if kind == vllm.Stored || kind == vllm.FrontEnd && len(r.Pods) > 0 {
		return nil
	}
	return r.Refusal
}

// Endpoint is a pod.
type Endpoint struct {
	Name, UID string
	Address   string
	// InTraffic is false for a pod that sleeps, or is about to, while others serve.
	InTraffic bool
}

// Routes returns a Route for each of the models that the gateway routes to. The models must be of one
// namespace, and must include every model that shares a served name with any of them.
func Routes(models []v1alpha1.ModelDeployment, pods []corev1.Pod, apiKeys map[string]*apikey.Set) []Route {
	owners := policy.NameOwners(models)
	endpoints := endpointsOf(pods, workload.IsReady)
	unready := endpointsOf(pods, func(pod *corev1.Pod) bool { return !workload.IsReady(pod) && workload.HasAddress(pod) })
	var routes []Route
	for i := range models {
		model := &models[i]
		if !policy.Routed(model) {
			continue
		}
		settings := workload.Settings(&model.Spec, nil, nil)
		names, bases := model.RoutedNames()
		route := Route{
			UID: string(model.UID), Name: model.Name, Created: model.CreationTimestamp.Unix(),
			Names: names, Bases: bases,
			Owned: slices.DeleteFunc(slices.Clone(names), func(name string) bool { return owners[name] != model }),
			Port:  model.Status.GatewayPort, APIKeys: keysOf(model, apiKeys[string(model.UID)]),
			HoldOptions: proxy.HoldOptions{Timeout: settings.HoldTimeout, KeepAlive: settings.KeepAliveInterval},
			MaxHeld:     settings.MaxHeld,
			Pods:        endpoints[string(model.UID)],
			Unready:     unready[string(model.UID)],
		}
		route.explain(model)
		route.describe(model)
		routes = append(routes, route)
	}
	return routes
}

// keysOf returns the keys that a model's callers are checked with, given what the operator has published for it.
func keysOf(model *v1alpha1.ModelDeployment, published *apikey.Set) *apikey.Set {
	switch ref := model.Spec.APIKeySecretRef; {
	case ref == nil:
		return nil
	case published == nil:
		return new(apikey.Set)
	case len(published.Keys) == 1 && published.Keys[0].Name == "":
		return &apikey.Set{Salt: published.Salt, Keys: []apikey.Key{{Name: ref.Key, Sum: published.Keys[0].Sum}}}
	}
	return published
}

// explain sets Refusal, Failure and Awaiting from the model's spec and status.
func (r *Route) explain(model *v1alpha1.ModelDeployment) {
	switch {
	case model.Spec.KeptReplicas() == 0:
		r.Refusal = proxy.Stopped()
	case model.Spec.Sleep.Mode == v1alpha1.SleepAsleep:
		r.Refusal = proxy.KeptAsleep()
	}
	r.Awaiting = "it has no ready pod"
	// The status of an earlier generation is ignored, since the new spec may have fixed its fault.
	if model.Status.ObservedGeneration != model.Generation {
		return
	}
	if stalled := meta.FindStatusCondition(model.Status.Conditions, v1alpha1.ConditionStalled); isTrue(stalled) {
		// After a failed update, a pod may well be on its way.
		if stalled.Reason != v1alpha1.ReasonRolledBack && stalled.Reason != v1alpha1.ReasonUpdateFailed {
			r.Failure = proxy.ModelFailed(stalled.Message)
		}
		r.Awaiting = stalled.Message
	}
	if progress := meta.FindStatusCondition(model.Status.Conditions, v1alpha1.ConditionReconciling); isTrue(progress) {
		r.Awaiting = progress.Message
	}
}

func isTrue(condition *metav1.Condition) bool {
	return condition != nil && condition.Status == metav1.ConditionTrue
}

func endpointsOf(pods []corev1.Pod, fits func(*corev1.Pod) bool) map[string][]Endpoint {
	chosen := make([]*corev1.Pod, 0, len(pods))
	for i := range pods {
		if fits(&pods[i]) {
			chosen = append(chosen, &pods[i])
		}
	}
	slices.SortFunc(chosen, func(a, b *corev1.Pod) int {
		i, _ := workload.ReplicaIndex(a)
		j, _ := workload.ReplicaIndex(b)
		return cmp.Or(cmp.Compare(i, j), cmp.Compare(a.Name, b.Name))
	})
	byModel := map[string][]Endpoint{}
	for _, pod := range chosen {
		uid := pod.Labels[v1alpha1.LabelModelUID]
		byModel[uid] = append(byModel[uid], Endpoint{
			Name:      pod.Name,
			UID:       string(pod.UID),
			Address:   net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(control.ServingPort)),
			InTraffic: workload.InTraffic(pod),
		})
	}
	return byModel
}
