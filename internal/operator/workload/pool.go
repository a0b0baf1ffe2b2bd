package workload

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
)

// poolClaim is the name, within a pod, of its pool's claim.
const poolClaim = "catnap-pool"

func joinPool(template *corev1.PodTemplateSpec, engine *corev1.Container, pool *v1alpha1.PoolMembership) {
	delete(template.Labels, v1alpha1.LabelPool)
	delete(template.Labels, v1alpha1.LabelPoolNamespace)
	if pool == nil {
		return
	}
	template.Labels[v1alpha1.LabelPool] = pool.Name
	if pool.Namespace != "" {
		template.Labels[v1alpha1.LabelPoolNamespace] = pool.Namespace
	}
	if engine.StartupProbe != nil {
		// Lift the limit of the user's startup probe. It was sized for a load, and a member may first wait
		// long for its turn.
		engine.StartupProbe.FailureThreshold = math.MaxInt32
	}
}

// ClaimNames returns the names of a pool's ResourceClaims. A claim's spec is immutable, so the
// name ends in a hash of it.
func ClaimNames(pool *v1alpha1.GPUPool) (names []string) {
	if claims := pool.Spec.Claims; claims != nil {
		spec := fmt.Sprintf("%s/%d", claims.DeviceClassName, claims.GPUsPerClaim)
		if claims.Selector != "" {
			spec += "/" + claims.Selector
		}
		hash := shortHash([]byte(spec))[:5]
		for i := range claims.Count {
			names = append(names, fmt.Sprintf("%s-%d-%s", pool.Name, i, hash))
		}
	}
	return names
}

// Claim is one of a pool's ResourceClaims, less its owners.
func Claim(pool *v1alpha1.GPUPool, name string) *resourcev1.ResourceClaim {
	gpus := &resourcev1.ExactDeviceRequest{DeviceClassName: pool.Spec.Claims.DeviceClassName, Count: int64(pool.Spec.Claims.GPUsPerClaim)}
	if selector := pool.Spec.Claims.Selector; selector != "" {
		gpus.Selectors = []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: selector}}}
	}
	return &resourcev1.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pool.Namespace, Name: name,
			Labels: map[string]string{v1alpha1.LabelPool: pool.Name, "app.kubernetes.io/managed-by": "catnap"},
		},
		Spec: resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Name: "gpu", Exactly: gpus}}}},
	}
}

// OnClaim returns a template whose engine gets its GPUs from a pool's claim, and from nowhere else.
func OnClaim(template corev1.PodTemplateSpec, claim string) corev1.PodTemplateSpec {
	template = *template.DeepCopy()
	pod := &template.Spec
	pod.ResourceClaims = append(
		slices.DeleteFunc(pod.ResourceClaims, func(c corev1.PodResourceClaim) bool { return c.Name == poolClaim }),
		corev1.PodResourceClaim{Name: poolClaim, ResourceClaimName: &claim})
	resources := &engineContainer(pod).Resources
	requestGPUs(resources, new(int32(0)))
	if used := (corev1.ResourceClaim{Name: poolClaim}); !slices.Contains(resources.Claims, used) {
		resources.Claims = append(resources.Claims, used)
	}
	pod.Tolerations = withGPUToleration(pod.Tolerations)
	return template
}

// Tolerations returns what lets a pod without a GPU run on a model's nodes.
func Tolerations(model *v1alpha1.ModelDeployment) []corev1.Toleration {
	if model.Spec.Template == nil {
		return withGPUToleration(nil)
	}
	return withGPUToleration(model.Spec.Template.Spec.Tolerations)
}

// withGPUToleration adds what Kubernetes' admission gives a pod that requests nvidia.com/gpu, and not one that has a claim.
func withGPUToleration(tolerations []corev1.Toleration) []corev1.Toleration {
	gpuNodes := corev1.Toleration{Key: string(GPUResource), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
	if slices.Contains(tolerations, gpuNodes) {
		return tolerations
	}
	return append(slices.Clip(tolerations), gpuNodes)
}

// ClaimOf returns the pool's claim that a pod is on, or "".
func ClaimOf(pod *corev1.PodSpec) string {
	for _, claim := range pod.ResourceClaims {
		if claim.Name == poolClaim && claim.ResourceClaimName != nil {
			return *claim.ResourceClaimName
		}
	}
	return ""
}
