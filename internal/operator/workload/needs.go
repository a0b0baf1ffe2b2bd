package workload

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/vllm"
)

// Needs is what a spec says of a replica's needs, before any pod has run. It does not cover a --config file, which only the pod can read.
type Needs struct{ spec *v1alpha1.ModelDeploymentSpec }

// NeedsOf reads a spec, which must not change meanwhile.
func NeedsOf(spec *v1alpha1.ModelDeploymentSpec) Needs { return Needs{spec} }

func (n Needs) pod() corev1.PodSpec {
	if n.spec.Template == nil {
		return corev1.PodSpec{}
	}
	return n.spec.Template.Spec
}

func (n Needs) engine() corev1.Container {
	containers := n.pod().Containers
	if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == v1alpha1.EngineContainer }); i >= 0 {
		return containers[i]
	}
	return corev1.Container{}
}

func (n Needs) launch() vllm.Launch {
	return vllm.Launch{Command: slices.Concat(n.spec.Command, []string{n.spec.Model}, n.spec.Args)}
}

func (n Needs) getenv(name string) (value string) {
	for _, variable := range slices.Concat(n.engine().Env, n.spec.Env) {
		if variable.Name == name {
			value = variable.Value
		}
	}
	return value
}

func noFiles(string) ([]byte, error) { return nil, fs.ErrNotExist }

// Share returns --gpu-memory-utilization, or a pool's default for it.
func (n Needs) Share() float64 {
	_, share, _ := n.launch().Bounded(n.getenv, noFiles) // The pod will say what is wrong with it.
	return cmp.Or(share, vllm.SharedUtilization)
}

// ParallelGPUs returns the number of GPUs that the parallel sizes split a replica over.
func (n Needs) ParallelGPUs() int { return n.launch().GPUsNeeded(n.getenv, noFiles) }

// Outgrow says how a replica needs more GPUs than a pool's claims have, or returns "".
func (n Needs) Outgrow(claims *v1alpha1.PoolClaims) string {
	has, limit := int64(claims.GPUsPerClaim), n.engine().Resources.Limits[GPUResource]
	switch parallel := n.ParallelGPUs(); {
	case int64(parallel) > has:
		return fmt.Sprintf("its parallel sizes need %d GPUs", parallel)
	case n.spec.GPUs != nil && int64(*n.spec.GPUs) > has:
		return fmt.Sprintf("spec.gpus is %d", *n.spec.GPUs)
	case n.spec.GPUs == nil && limit.Value() > has:
		return fmt.Sprintf("its template asks for %d of %s", limit.Value(), GPUResource)
	}
	return ""
}

// GPUs returns the number of GPUs that each pod would have by itself.
func (n Needs) GPUs() int {
	engine := n.engine()
	resources := engine.Resources.DeepCopy()
	requestGPUs(resources, n.spec.GPUs)
	return n.gpusIn(*resources, n.spec.Pool != nil)
}

// GPUsOf is GPUs for a pod that exists, and may be from an earlier spec.
func (n Needs) GPUsOf(pod *corev1.Pod) int {
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == v1alpha1.EngineContainer })
	if i < 0 || ClaimOf(&pod.Spec) != "" {
		return max(n.GPUs(), 1)
	}
	return n.gpusIn(pod.Spec.Containers[i].Resources, pod.Labels[v1alpha1.LabelPool] != "")
}

// gpusIn counts the GPUs in an engine's resources. A claim does not show its size, and a pool's member may
// request no GPU, so there the parallel sizes count.
func (n Needs) gpusIn(resources corev1.ResourceRequirements, pooled bool) (count int) {
	for _, name := range Accelerators(resources) {
		count += int(resources.Limits.Name(corev1.ResourceName(name), "").Value())
	}
	if pooled || count == 0 && len(resources.Claims) > 0 {
		return max(count, n.ParallelGPUs()/n.spec.PodsPerReplica(), 1)
	}
	return count
}

// HostRAM returns the engine's memory request, which defaults to its limit.
func (n Needs) HostRAM() int64 {
	resources := n.engine().Resources
	return cmp.Or(resources.Requests.Memory().Value(), resources.Limits.Memory().Value())
}

// RuleOut reports whether a node's labels or taints keep a pod on a claim off it.
func (n Needs) RuleOut(node *corev1.Node) bool {
	pod := &corev1.Pod{Spec: n.pod()}
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node) // The scheduler, too, takes a malformed term for no match.
	keepsOff := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	_, untolerated := schedulinghelpers.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, withGPUToleration(pod.Spec.Tolerations), keepsOff, true)
	return !matches || untolerated
}
