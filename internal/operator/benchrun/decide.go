package benchrun

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/job"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/policy"
	"catnap.dev/catnap/internal/operator/rollout"
	"catnap.dev/catnap/internal/operator/workload"
)

// stallGrace is how long a model may be Stalled before its benchmark fails. A Secret that is applied with
// the model may arrive just after it.
const stallGrace = 10 * time.Second

// Observation is one look at a benchmark.
type Observation struct {
	Now       time.Time
	Benchmark *v1alpha1.ModelBenchmark
	// Model, Job and RunnerPod are nil if there is none.
	Model     *v1alpha1.ModelDeployment
	Job       *batchv1.Job
	RunnerPod *corev1.Pod
	// Runner is empty until the pod runs. LastContact is when the runner last reported, or when the wait
	// for it began.
	Runner      control.View[job.State]
	LastContact time.Time
	// Neighbour is the swap suite's, and Pool is the neighbour's. Each is nil if there is none.
	Neighbour *v1alpha1.ModelDeployment
	Pool      *v1alpha1.GPUPool
	// Fallbacks are the revisions that Model and Neighbour are rolled back to, if they are, by the model's name.
	Fallbacks map[string]*rollout.Revision
	// Copies are the temporary copies of the model that this benchmark owns.
	Copies []v1alpha1.ModelDeployment
	// Pods are those of the model, the neighbour and the copies, less followers.
	Pods []corev1.Pod
	// Others are the other benchmarks that use the model or the neighbour. OtherRunners counts the running pods
	// of such benchmarks, deleted ones included.
	Others       []v1alpha1.ModelBenchmark
	OtherRunners int
}

// Step is what to do next. Unless it is an End, Progress says how things stand.
type Step struct {
	// Begin starts the benchmark, which holds up the model's other benchmarks.
	Begin bool
	// CreateJob creates the runner's Job, and is safe to repeat.
	CreateJob bool
	// Variant is the index of the variant whose copy should exist, if any. All other copies are deleted.
	Variant *int
	// Assign is the engine for the runner to measure. The reconciler adds its token.
	Assign *control.Assignment
	// End writes the report, with Failure if there is one.
	End      bool
	Failure  string
	Progress string
}

func wait(format string, args ...any) Step { return Step{Progress: fmt.Sprintf(format, args...)} }

func fail(format string, args ...any) Step {
	return Step{End: true, Failure: fmt.Sprintf(format, args...)}
}

// Decide says what a benchmark that has not ended needs next.
func Decide(o Observation) Step {
	if o.Benchmark.Status.Phase != v1alpha1.BenchmarkRunning {
		return o.awaitTurn()
	}
	state, spec := o.Runner.Report, &o.Benchmark.Spec
	switch {
	case state != nil && state.Done >= max(len(spec.Variants), 1):
		return Step{End: true}
	case state != nil && state.Failure != "":
		return fail("%s", state.Failure)
	case o.Model == nil:
		return fail("the model %q was deleted", spec.ModelRef.Name)
	case spec.Swap != nil && o.Neighbour == nil:
		return fail("the neighbour %q was deleted", spec.Swap.NeighbourRef.Name)
	case !o.Runner.Connected:
		step := o.awaitRunner()
		// Keep the copy, since a runner that is out of reach may still be measuring it.
		step.Variant = o.existingVariant()
		return step
	case !state.Prepared:
		return o.awaitDataset()
	case len(spec.Variants) == 0:
		return o.assign(o.Model, "", state)
	}
	return o.assignVariant(state)
}

// awaitTurn lets the benchmarks that use one model run one at a time, oldest first.
func (o Observation) awaitTurn() Step {
	if o.Model == nil {
		return wait("waiting for the model %q, which does not exist", o.Benchmark.Spec.ModelRef.Name)
	}
	for i := range o.Others {
		if other := &o.Others[i]; other.Status.Phase == v1alpha1.BenchmarkRunning || !other.HasEnded() && isOlder(other, o.Benchmark) {
			return wait("waiting for the benchmark %s of the same model", other.Name)
		}
	}
	if o.OtherRunners > 0 {
		return wait("waiting for an earlier benchmark's runner to stop")
	}
	if len(o.Benchmark.Spec.Variants) == 0 {
		if cause := whyUnmeasurable(&o.Benchmark.Spec, o.Model); cause != "" {
			return fail("%s; to measure a temporary copy, add spec.variants, such as [{name: copy}]", cause)
		}
	}
	for i, variant := range o.Benchmark.Spec.Variants {
		// Any other fault of a patch shows in the dry run that comes with Begin.
		if patched, err := Copy(o.Benchmark, i, o.Model); err == nil && patched.Spec.Sleep.Mode == v1alpha1.SleepDisabled {
			if cause := whyUnmeasurable(&o.Benchmark.Spec, patched); cause != "" {
				return fail("variant %s: %s", variant.Name, cause)
			}
		}
	}
	return *cmp.Or(o.awaitNeighbour(), &Step{Begin: true, Progress: startingRunner})
}

func isOlder(a, b *v1alpha1.ModelBenchmark) bool {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name)) < 0
}

// whyUnmeasurable says why a model, as its owner has set it, cannot be measured.
func whyUnmeasurable(spec *v1alpha1.ModelBenchmarkSpec, model *v1alpha1.ModelDeployment) string {
	switch mode := model.Spec.Sleep.Mode; {
	case model.Spec.KeptReplicas() == 0:
		return "the model is stopped, as its spec.replicas is 0"
	case mode == v1alpha1.SleepAsleep:
		return "the model may not wake, as its spec.sleep.mode is Asleep"
	case spec.Sleep == nil || policy.RestState(&model.Spec, model.Status.WakeFailures).IsSleep():
		return ""
	case mode == v1alpha1.SleepAuto:
		return "the sleep suite needs a model that sleeps, and this one has no sleep level left to use; its SleepLevelAbandoned condition says why"
	default:
		return fmt.Sprintf("the sleep suite needs a model that sleeps, and its spec.sleep.mode is %s", mode)
	}
}

func (o Observation) existingVariant() *int {
	for variant := range o.Benchmark.Spec.Variants {
		if existing := o.copyOf(variant); existing != nil && existing.DeletionTimestamp.IsZero() {
			return &variant
		}
	}
	return nil
}

func (o Observation) copyOf(variant int) *v1alpha1.ModelDeployment {
	if i := slices.IndexFunc(o.Copies, func(c v1alpha1.ModelDeployment) bool { return c.Name == CopyName(o.Benchmark, variant) }); i >= 0 {
		return &o.Copies[i]
	}
	return nil
}

// assignVariant starts a copy only once the one before has gone, as they may share their GPUs.
func (o Observation) assignVariant(state *job.State) Step {
	name, current := o.Benchmark.Spec.Variants[state.Done].Name, o.copyOf(state.Done)
	var step Step
	switch {
	case current == nil && state.Measuring != "":
		return fail("variant %s: its copy of the model was deleted", name)
	case current == nil && len(o.Copies) > 0:
		return wait("variant %s: waiting for the copy before it to stop", name)
	case current == nil:
		step = wait("variant %s: starting a copy of the model", name)
	default:
		step = o.assign(current, name, state)
	}
	step.Variant = &state.Done
	return step
}

// assign has the runner measure one of a model's pods, or says why it cannot.
func (o Observation) assign(model *v1alpha1.ModelDeployment, variant string, state *job.State) Step {
	prefix := ""
	if variant != "" {
		prefix = "variant " + variant + ": "
	}
	switch step := o.choosePods(model, state); {
	case step.End:
		return fail("%s%s", prefix, step.Failure)
	case step.Assign == nil:
		return wait("%s%s", prefix, step.Progress)
	default:
		step.Assign.Index, step.Assign.Variant, step.Progress = state.Done, variant, cmp.Or(state.Progress, prefix+"warming up")
		return step
	}
}

func (o Observation) choosePods(model *v1alpha1.ModelDeployment, state *job.State) Step {
	model, revision := o.inForce(model)
	if cause := whyUnmeasurable(&o.Benchmark.Spec, model); cause != "" {
		return fail("%s", cause)
	}
	switch pods := o.podsToMeasure(model, revision, state.Measuring); {
	case len(pods) == 0:
		return o.awaitPod("the model", model, state.Measuring)
	case o.Benchmark.Spec.Swap != nil:
		return o.assignPair(model, pods, state)
	default:
		return Step{Assign: &control.Assignment{Subject: subjectOf(model, pods[0])}}
	}
}

// awaitPod is the step for a model that has no pod to measure. role is what messages call that model.
func (o Observation) awaitPod(role string, model *v1alpha1.ModelDeployment, measuring string) Step {
	if measuring != "" {
		return fail("the pod of %s that was being measured has been deleted or replaced", role)
	}
	if stalled := o.lastingStall(model); stalled != nil {
		return fail("%s does not start: %s", role, stalled.Message)
	}
	if ready := meta.FindStatusCondition(model.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		return wait("waiting for %s: %s", role, ready.Message)
	}
	return wait("waiting for %s", role)
}

func subjectOf(model *v1alpha1.ModelDeployment, pod *corev1.Pod) control.Subject {
	engine := pod.Spec.Containers[slices.IndexFunc(pod.Spec.Containers, isEngine)]
	return control.Subject{
		PodUID: string(pod.UID), PodIP: pod.Status.PodIP,
		ServedName: model.Spec.BaseNames()[0], SleepLevel: policy.SleepLevel(&model.Spec, model.Status.WakeFailures),
		Model: model.Spec.Model, Image: engine.Image, Node: pod.Spec.NodeName,
	}
}

// inForce returns a model with the spec that its pods are made from, and their revision.
func (o Observation) inForce(model *v1alpha1.ModelDeployment) (*v1alpha1.ModelDeployment, string) {
	revision := workload.WantedRevision(workload.WithRestart(model))
	fallback := o.Fallbacks[model.Name]
	if fallback == nil || model.Status.FailedRevision != revision {
		return model, revision
	}
	rolledBack := *model
	rolledBack.Spec = *workload.WithPodsOf(&model.Spec, fallback.Spec)
	return &rolledBack, fallback.Hash
}

// lastingStall returns a model's Stalled condition once that has outlasted stallGrace, or nil. A rollback keeps no pod from starting.
func (o Observation) lastingStall(model *v1alpha1.ModelDeployment) *metav1.Condition {
	stalled := meta.FindStatusCondition(model.Status.Conditions, v1alpha1.ConditionStalled)
	if stalled != nil && stalled.Reason != v1alpha1.ReasonRolledBack && o.Now.Sub(stalled.LastTransitionTime.Time) > stallGrace {
		return stalled
	}
	return nil
}

func isEngine(container corev1.Container) bool { return container.Name == v1alpha1.EngineContainer }

// podsOf returns a model's pods that are not being deleted.
func (o Observation) podsOf(model *v1alpha1.ModelDeployment) (pods []*corev1.Pod) {
	for i := range o.Pods {
		if pod := &o.Pods[i]; pod.Labels[v1alpha1.LabelModelUID] == string(model.UID) && pod.DeletionTimestamp.IsZero() && slices.ContainsFunc(pod.Spec.Containers, isEngine) {
			pods = append(pods, pod)
		}
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}

// podsToMeasure returns the pod whose UID is being measured or, if there is none yet, the ready pods of a revision.
func (o Observation) podsToMeasure(model *v1alpha1.ModelDeployment, revision, measuring string) []*corev1.Pod {
	return slices.DeleteFunc(o.podsOf(model), func(pod *corev1.Pod) bool {
		if measuring != "" {
			return string(pod.UID) != measuring
		}
		return !workload.IsReady(pod) || workload.RevisionOf(pod) != revision
	})
}
