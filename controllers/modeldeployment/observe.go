package modeldeployment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/observed"
	"catnap.dev/catnap/internal/operator/policy"
	"catnap.dev/catnap/internal/operator/workload"
)

// observation is an observed model, with the facts that only acting needs.
type observation struct {
	observed.Model
	state       *modelState
	benchmarked bool
	// pool is nil outside a pool, and has the defaults if the pool is missing.
	pool *v1alpha1.GPUPoolSpec
	// terminating are the indices of the workloads that are being deleted.
	terminating []int
	// superseded are the Deployments that a LeaderWorkerSet has replaced, or the reverse.
	superseded []*workload.Replica
	// unprotected has the error of each group that lacks its NetworkPolicies, and must therefore get no new pod.
	unprotected map[int]error
	// ended are the pods that have ended for good, and that nobody is deleting.
	ended     []*corev1.Pod
	revisions revisions
	// refusalsLast is how soon the groups' refusals are to be read again, or 0.
	refusalsLast time.Duration
	// inForce is the model with the spec that its pods are made from. newlyRefused means that acting has just shown that spec to be invalid.
	inForce      *v1alpha1.ModelDeployment
	newlyRefused bool
}

func (r *Reconciler) observe(ctx context.Context, model *v1alpha1.ModelDeployment, state *modelState) (*observation, error) {
	seen := &observation{state: state, Model: observed.Model{
		GatewayURL: r.GatewayURL, Workloads: map[int]*workload.Replica{},
	}}
	ours := []client.ListOption{client.InNamespace(model.Namespace), client.MatchingFields{indexByModel: string(model.UID)}, client.UnsafeDisableDeepCopy}

	if err := r.observeWorkloads(ctx, model, seen, ours); err != nil {
		return nil, err
	}

	var pods corev1.PodList
	if err := r.Client.List(ctx, &pods, ours...); err != nil {
		return nil, err
	}
	var serving []corev1.Pod
	for i := range pods.Items {
		if pod := &pods.Items[i]; workload.HasEnded(pod) && pod.DeletionTimestamp.IsZero() {
			seen.ended = append(seen.ended, pod)
		}
		if pod := &pods.Items[i]; workload.IsFollower(pod) {
			seen.Followers = append(seen.Followers, pod)
		} else {
			serving = append(serving, *pod)
		}
	}
	slices.SortFunc(seen.Followers, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	seen.Pods = r.withLinks(serving, state)
	for i := range seen.Pods {
		seen.Pods[i].Outlook = r.Supervisors.Outlook(seen.Pods[i].UID, model.Spec.MostReplicas() > 1)
	}
	seen.Parts = r.parts.of(seen.Pods)
	seen.HeldAtGateways = r.Gateways.Held(client.ObjectKeyFromObject(model))
	seen.Now = time.Now()
	seen.refusalsLast = r.observeRefusals(ctx, seen)
	model, err := r.observeHistory(ctx, model, seen, ours)
	if err != nil {
		return nil, err
	}
	seen.inForce = model
	if err := r.reviewWorkloads(ctx, model, seen); err != nil {
		return nil, err
	}
	if err := r.observePool(ctx, model, seen); err != nil {
		return nil, err
	}

	namesakes, err := r.namesakes(ctx, model)
	if err != nil {
		return nil, err
	}
	seen.NameOwners = policy.NameOwners(namesakes)
	if seen.GatewayPort, err = r.ports.assign(ctx, r.Client, model); errors.Is(err, errNoPort) {
		seen.GatewayFull = true
	} else if err != nil {
		return nil, err
	}
	var benchmarks v1alpha1.ModelBenchmarkList
	if err := r.Client.List(ctx, &benchmarks, client.InNamespace(model.Namespace), client.MatchingFields{indexByModelInUse: model.Name}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	seen.benchmarked = len(benchmarks.Items) > 0 || policy.CopiedBy(model) != ""
	return seen, r.observeSecrets(ctx, model, seen)
}

// withLinks returns a model's pods with what their supervisors have said. It includes the pods that
// have ended, until status has counted their last reports.
func (r *Reconciler) withLinks(pods []corev1.Pod, state *modelState) (seen []observed.Pod) {
	for _, linked := range state.pods {
		linked.departed = true
	}
	for i := range pods {
		switch pod, link := &pods[i], r.Supervisors.Link(pods[i].UID); {
		case workload.HasEnded(pod):
		case !workload.IsDialable(pod):
			seen = append(seen, observed.Pod{Pod: pod})
		case link == nil:
			// The registry is about to dial the pod, which so awaits its first contact.
			seen = append(seen, observed.Pod{Pod: pod, Link: new(control.View[control.Report])})
		default:
			state.pods[pod.UID] = &linkedPod{pod: pod, link: link}
		}
	}
	for uid, linked := range state.pods {
		// A pod that has lost its address for now is listed already.
		if !slices.ContainsFunc(seen, func(p observed.Pod) bool { return p.UID == uid }) {
			seen = append(seen, observed.Pod{Pod: linked.pod, Link: new(linked.link.View()), Departed: linked.departed})
		}
	}
	slices.SortFunc(seen, func(a, b observed.Pod) int {
		return cmp.Or(cmp.Compare(a.Index(), b.Index()), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return seen
}

func (r *Reconciler) observeSecrets(ctx context.Context, model *v1alpha1.ModelDeployment, seen *observation) error {
	seen.state.secrets = []string{workload.SettingsName(model)}
	if ref := model.Spec.APIKeySecretRef; ref != nil {
		seen.state.secrets = append(seen.state.secrets, ref.Name)
	}
	keys, err := r.Secrets.APIKeys(ctx, model)
	if err != nil {
		return err
	}
	seen.KeyProblem = keys.Problem
	seen.Keys = observed.Keys{Set: keys.Set, Ignored: keys.Ignored, AtGateways: r.Gateways.APIKeys(client.ObjectKeyFromObject(model))}
	// Look for missing Secrets here, since the kubelet reports a volume's only in an Event on the pod.
	for _, name := range workload.RequiredSecrets(&model.Spec) {
		if exists, err := r.Secrets.Exists(ctx, client.ObjectKey{Namespace: model.Namespace, Name: name}); err != nil {
			return err
		} else if !exists {
			seen.SecretProblem = fmt.Sprintf("the pod needs the Secret %q, which does not exist", name)
			break
		}
	}
	return nil
}
