package benchrun

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/job"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/policy"
	"catnap.dev/catnap/internal/operator/workload"
)

// awaitNeighbour returns what keeps a benchmark with a swap suite from beginning, or nil. A missing neighbour or
// pool gets stallGrace, since it may have been applied with the benchmark.
func (o Observation) awaitNeighbour() *Step {
	spec := &o.Benchmark.Spec
	if spec.Swap == nil {
		return nil
	}
	if missing := o.missingForSwap(); missing != "" {
		if o.Now.Sub(o.Benchmark.CreationTimestamp.Time) < stallGrace {
			return new(wait("%s", missing))
		}
		return new(fail("%s", missing))
	}
	if cause := o.whyNoSwap(o.Model); cause != "" && len(spec.Variants) == 0 {
		return new(fail("%s", cause))
	}
	for i, variant := range spec.Variants {
		if patched, err := Copy(o.Benchmark, i, o.Model); err == nil {
			patched.Spec.Sleep.Level = cmp.Or(patched.Spec.Sleep.Level, 1) // The API server's default, for a patch that removes the field.
			if cause := o.whyNoSwap(patched); cause != "" {
				return new(fail("variant %s: %s", variant.Name, cause))
			}
		}
	}
	return nil
}

func (o Observation) missingForSwap() string {
	switch name := o.Benchmark.Spec.Swap.NeighbourRef.Name; {
	case o.Neighbour == nil:
		return fmt.Sprintf("the neighbour %q does not exist in the namespace %s", name, o.Benchmark.Namespace)
	case o.Pool == nil && o.Neighbour.Spec.Pool != nil:
		return fmt.Sprintf("the neighbour's pool %s does not exist", poolOf(o.Neighbour))
	}
	return ""
}

// poolOf returns the namespace and the name of a member's pool.
func poolOf(member *v1alpha1.ModelDeployment) string {
	return path.Join(cmp.Or(member.Spec.Pool.Namespace, member.Namespace), member.Spec.Pool.Name)
}

// whyNoSwap says why a model and its neighbour, as their owners have set them, cannot swap.
func (o Observation) whyNoSwap(model *v1alpha1.ModelDeployment) string {
	neighbour := "the neighbour " + o.Neighbour.Name
	switch {
	case model.Spec.Pool == nil:
		return "the swap suite needs a member of a pool, and the model has no spec.pool"
	case o.Neighbour.Spec.Pool == nil:
		return fmt.Sprintf("%s is in no pool, and the model is in %s", neighbour, poolOf(model))
	case poolOf(o.Neighbour) != poolOf(model):
		return fmt.Sprintf("%s is in the pool %s, and the model is in %s", neighbour, poolOf(o.Neighbour), poolOf(model))
	case !o.Pool.Allows(model.Namespace):
		return fmt.Sprintf("the pool %s does not allow the namespace %s", poolOf(model), model.Namespace)
	}
	return cmp.Or(o.whyNoTurns("the model", model), o.whyNoTurns(neighbour, o.Neighbour))
}

// whyNoTurns says why a member does not both sleep and wake.
func (o Observation) whyNoTurns(role string, member *v1alpha1.ModelDeployment) string {
	spec := &member.Spec
	switch pinned, _ := policy.Pinned(spec, o.Now); {
	case spec.KeptReplicas() == 0:
		return role + " is stopped, as its spec.replicas is 0"
	case spec.Sleep.Mode != v1alpha1.SleepAuto:
		return fmt.Sprintf("the swap suite needs two models that sleep and wake, and %s has spec.sleep.mode %s", role, spec.Sleep.Mode)
	case pinned > 0:
		return role + " is pinned awake by its spec.sleep.minAwakeReplicas or spec.sleep.schedules, so it is never evicted"
	case !policy.RestState(spec, member.Status.WakeFailures).IsSleep():
		return role + " has no sleep level left to use; its SleepLevelAbandoned condition says why"
	}
	return ""
}

// assignPair chooses among a model's pods one that shares a GPU with a pod of the neighbour.
func (o Observation) assignPair(model *v1alpha1.ModelDeployment, pods []*corev1.Pod, state *job.State) Step {
	if missing := o.missingForSwap(); missing != "" {
		return fail("%s", missing)
	}
	if cause := o.whyNoSwap(model); cause != "" {
		return fail("%s", cause)
	}
	neighbour, revision := o.inForce(o.Neighbour)
	beside := o.podsToMeasure(neighbour, revision, state.Neighbour)
	if len(beside) == 0 {
		return o.awaitPod("the neighbour "+neighbour.Name, neighbour, state.Neighbour)
	}
	for _, pod := range pods {
		// The pool's status lags, so it has no say once the runner has begun.
		i := slices.IndexFunc(beside, func(other *corev1.Pod) bool { return state.Measuring != "" || len(o.gpusWith(pod, other)) > 0 })
		if i < 0 {
			continue
		}
		swap := &control.Swap{Neighbour: subjectOf(neighbour, beside[i]), Waiter: workload.BaseName(model)}
		if minAwake := o.Pool.Spec.MinAwakeTime; minAwake != nil {
			swap.MinAwakeTime = minAwake.Duration
		}
		return Step{Assign: &control.Assignment{Subject: subjectOf(model, pod), Swap: swap}}
	}
	isUnlisted := func(pod *corev1.Pod) bool { return len(o.gpusWith(pod)) == 0 }
	if len(pods) < model.Spec.KeptReplicas() || len(beside) < neighbour.Spec.KeptReplicas() || slices.ContainsFunc(slices.Concat(pods, beside), isUnlisted) {
		return wait("waiting for the pool to show the model and its neighbour on one GPU")
	}
	return fail("the neighbour %s is on another GPU (%s) than the model (%s); kubectl catnap status shows who shares each",
		neighbour.Name, describeGPU(o.gpusWith(beside[0])[0]), describeGPU(o.gpusWith(pods[0])[0]))
}

// gpusWith returns the pool's GPUs that all the pods are on.
func (o Observation) gpusWith(pods ...*corev1.Pod) []v1alpha1.PoolGPU {
	return slices.DeleteFunc(slices.Clone(o.Pool.Status.GPUs), func(gpu v1alpha1.PoolGPU) bool {
		return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
			return !slices.ContainsFunc(gpu.Members, func(m v1alpha1.PoolMember) bool {
				return m.Pod == pod.Name && cmp.Or(m.Namespace, o.Pool.Namespace) == pod.Namespace
			})
		})
	})
}

func describeGPU(gpu v1alpha1.PoolGPU) string {
	return cmp.Or(gpu.UUID, gpu.Claim, "one") + " on " + gpu.Node
}
