package benchrun

import (
	"errors"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/job"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/rollout"
	"catnap.dev/catnap/internal/operator/workload"
)

// running is a benchmark whose runner is ready for its first assignment.
func running() Observation {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	model := &v1alpha1.ModelDeployment{
		ObjectMeta: metav1.ObjectMeta{Name: "m", UID: "model"},
		Spec:       v1alpha1.ModelDeploymentSpec{Model: "org/m", Sleep: v1alpha1.SleepSpec{Mode: v1alpha1.SleepAuto, Level: 2}},
	}
	template := workload.Renderer{}.PodTemplate(model)
	pod := corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec, Status: corev1.PodStatus{
		Phase: corev1.PodRunning, PodIP: "192.0.2.1", Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	}}
	pod.UID = "pod"
	return Observation{
		Now: now, LastContact: now, Model: model, Pods: []corev1.Pod{pod}, Job: &batchv1.Job{}, RunnerPod: &corev1.Pod{Status: pod.Status},
		Runner: control.View[job.State]{Connected: true, Report: &job.State{Prepared: true}},
		Benchmark: &v1alpha1.ModelBenchmark{
			ObjectMeta: metav1.ObjectMeta{Name: "b", UID: "benchmark"},
			Spec:       v1alpha1.ModelBenchmarkSpec{ModelRef: v1alpha1.LocalRef{Name: "m"}, Sleep: &v1alpha1.SleepSuite{}},
			Status:     v1alpha1.ModelBenchmarkStatus{Phase: v1alpha1.BenchmarkRunning},
		},
	}
}

func TestDecide(t *testing.T) {
	waits := func(words string) types.GomegaMatcher {
		return And(HaveField("Progress", ContainSubstring(words)), HaveField("End", false), HaveField("Begin", false), HaveField("Assign", BeNil()))
	}
	fails := func(words string) types.GomegaMatcher {
		return And(HaveField("End", true), HaveField("Failure", ContainSubstring(words)))
	}
	pending := func(o *Observation, others ...v1alpha1.ModelBenchmark) {
		o.Benchmark.Status.Phase, o.Others = "", others
	}
	other := func(name string, phase v1alpha1.BenchmarkPhase) v1alpha1.ModelBenchmark {
		return v1alpha1.ModelBenchmark{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: v1alpha1.ModelBenchmarkStatus{Phase: phase}}
	}
	withFirstCopy := func(o *Observation) {
		o.Benchmark.Spec.Variants = []v1alpha1.Variant{{Name: "one"}, {Name: "two"}}
		o.Copies = []v1alpha1.ModelDeployment{{ObjectMeta: metav1.ObjectMeta{Name: CopyName(o.Benchmark, 0)}}}
	}
	rolledBack := func(o *Observation) {
		o.Fallbacks, o.Model.Spec.Model = map[string]*rollout.Revision{"m": new(workload.RevisionOfSpec(o.Model))}, "org/mistyped"
		o.Model.Status.FailedRevision = workload.WantedRevision(o.Model)
		o.Model.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionStalled, Reason: v1alpha1.ReasonRolledBack}}
	}
	unreachable := func(o *Observation) { o.Runner.Connected, o.Runner.Err = false, errors.New("refused") }

	for name, test := range map[string]struct {
		given func(*Observation)
		want  types.GomegaMatcher
	}{
		"takes its turn after those that ended": {func(o *Observation) { pending(o, other("a", v1alpha1.BenchmarkFailed), other("c", "")) }, HaveField("Begin", true)},
		"waits behind an older one":             {func(o *Observation) { pending(o, other("a", "")) }, waits("benchmark a")},
		"waits behind a younger one that runs":  {func(o *Observation) { pending(o, other("c", v1alpha1.BenchmarkRunning)) }, waits("benchmark c")},
		"waits for a deleted one's runner":      {func(o *Observation) { pending(o); o.OtherRunners = 1 }, waits("runner to stop")},
		"fails at once if a later variant cannot sleep": {
			func(o *Observation) {
				pending(o)
				o.Benchmark.Spec.Variants = []v1alpha1.Variant{
					{Name: "defaults", Patch: &runtime.RawExtension{Raw: []byte(`{"sleep": null}`)}},
					{Name: "off", Patch: &runtime.RawExtension{Raw: []byte(`{"sleep": {"mode": "Disabled"}}`)}},
				}
			}, fails("variant off: the sleep suite needs a model that sleeps"),
		},
		"assigns a ready pod at the model's level": {
			func(*Observation) {}, HaveField("Assign", And(HaveField("PodUID", "pod"), HaveField("SleepLevel", 2), HaveField("ServedName", "org/m"))),
		},
		"measures the revision that a model is rolled back to": {
			rolledBack, HaveField("Assign", And(HaveField("PodUID", "pod"), HaveField("ServedName", "org/m"), HaveField("Model", "org/m"))),
		},
		"waits for that revision's pod":      {func(o *Observation) { rolledBack(o); o.Pods = nil }, waits("waiting for the model")},
		"but not after the next change":      {func(o *Observation) { rolledBack(o); o.Model.Spec.Image = "next" }, waits("waiting for the model")},
		"measures no pod of an earlier spec": {func(o *Observation) { o.Model.Spec.Image = "next" }, waits("waiting for the model")},
		"fails when its pod is replaced":     {func(o *Observation) { o.Runner.Report.Measuring = "earlier" }, fails("deleted or replaced")},
		"completes although its model has since gone": {
			func(o *Observation) { o.Runner.Report.Done, o.Model = 1, nil }, Equal(Step{End: true}),
		},
		"starts no copy before the dataset is read": {
			func(o *Observation) { withFirstCopy(o); o.Runner.Report.Prepared = false }, HaveField("Variant", BeNil()),
		},
		"starts no copy beside the one before": {
			func(o *Observation) { withFirstCopy(o); o.Runner.Report.Done = 1 }, And(waits("before it"), HaveField("Variant", BeNil())),
		},
		"keeps the copy while the runner is out of reach": {
			func(o *Observation) { withFirstCopy(o); unreachable(o) }, And(waits("cannot reach"), HaveField("Variant", HaveValue(Equal(0)))),
		},
		"gives up on a runner that stays so": {
			func(o *Observation) { unreachable(o); o.Now = o.Now.Add(11 * time.Minute) }, fails("nothing was heard"),
		},
		"makes no second Job": {func(o *Observation) { unreachable(o); o.Job = nil }, fails("was deleted")},
		"makes its first": {
			func(o *Observation) {
				o.Job, o.RunnerPod, o.Runner = nil, nil, control.View[job.State]{}
				o.Benchmark.Status.Progress = startingRunner
			}, HaveField("CreateJob", true),
		},
		"makes no second Job under a new operator": {
			func(o *Observation) {
				o.Job, o.RunnerPod, o.Runner = nil, nil, control.View[job.State]{}
				o.Benchmark.Status.Progress = "sleep: 1 of 3"
			}, fails("was deleted"),
		},
		"completes although its runner has since been stopped": {
			func(o *Observation) { o.Runner.Report.Done, o.Runner.Report.Failure = 1, "stopped" }, Equal(Step{End: true}),
		},
		"gives up on a dataset that never ends": {
			func(o *Observation) {
				o.Runner.Report.Prepared, o.RunnerPod.Status.StartTime = false, new(metav1.NewTime(o.Now.Add(-time.Hour)))
			}, fails("has not read its dataset"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := running()
			test.given(&o)
			NewWithT(t).Expect(Decide(o)).To(test.want)
		})
	}
}

func TestARunnerHasLittleTimeToStop(t *testing.T) {
	g, o := NewWithT(t), running()
	o.Benchmark.Status.CompletionTime = new(metav1.NewTime(o.Now))
	o.Now = o.Now.Add(2 * silenceAfterEnd)
	g.Expect(o.RunnerLingers()).To(BeFalse(), "it can still be told to stop")
	o.Runner.Connected = false
	g.Expect(o.RunnerLingers()).To(BeTrue(), "it is out of reach")
	o.Runner.Connected, o.Now = true, o.Now.Add(lifeAfterEnd)
	g.Expect(o.RunnerLingers()).To(BeTrue(), "it answers, but is stuck")
}

func TestTheRunnerSendsANamedKeyThatIsInForce(t *testing.T) {
	g, o := NewWithT(t), running()
	o.Job, o.Runner, o.Benchmark.Status.Progress = nil, control.View[job.State]{}, startingRunner
	o.Model.Spec.APIKeySecretRef = &v1alpha1.APIKeySecretRef{Name: "keys"}
	g.Expect(Decide(o)).To(Equal(Step{Progress: startingRunner}))
	o.Model.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionStalled, Message: "no Secret"}}
	g.Expect(Decide(o).Failure).To(HaveSuffix("no API key in force: no Secret"))

	for want, inForce := range map[string][]string{"alice": {"alice", "bob"}, "benchmark": {"alice", "benchmark"}} {
		o.Model.Status = v1alpha1.ModelDeploymentStatus{APIKeys: inForce}
		g.Expect(Decide(o).CreateJob).To(BeTrue())
		g.Expect(Job(o, "image")).To(HaveField("Spec.Template.Spec.Containers", ConsistOf(
			HaveField("Env", ContainElement(And(HaveField("Name", "OPENAI_API_KEY"), HaveField("ValueFrom.SecretKeyRef.Key", want)))))))
	}
}

func TestACopyIsPatchedButStaysPrivate(t *testing.T) {
	g, o := NewWithT(t), running()
	o.Model.Spec.APIKeySecretRef = &v1alpha1.APIKeySecretRef{Name: "keys", Key: "m"}
	o.Model.Spec.Autoscaling, o.Model.Spec.Args = &v1alpha1.AutoscalingSpec{MaxReplicas: 4}, []string{"--a"}
	o.Benchmark.Spec.Variants = []v1alpha1.Variant{{Name: "v", Patch: &runtime.RawExtension{
		Raw: []byte(`{"args": null, "image": "other", "replicas": 5, "exposure": "Gateway", "apiKeySecretRef": null, "sleep": {"mode": "Asleep"}}`),
	}}}
	patched, err := Copy(o.Benchmark, 0, o.Model)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(patched.Spec).To(Equal(v1alpha1.ModelDeploymentSpec{
		Model: "org/m", Image: "other", Replicas: new(int32(1)), Exposure: v1alpha1.ExposureServiceOnly,
		APIKeySecretRef: o.Model.Spec.APIKeySecretRef, Sleep: v1alpha1.SleepSpec{Mode: v1alpha1.SleepAuto, Level: 2},
	}))
}

func TestAPatchIsReadAsTheAPIReadsASpec(t *testing.T) {
	for patch, want := range map[string]string{
		`{"GPUs": 2}`:                       `unknown field "GPUs"`,
		`{"sleep": {"Level": 1}}`:           `unknown field "sleep.Level"`,
		`{"args": ["--revision", 2025.10]}`: "args of type string",

		`{"template": {"spec": {"overhead": {"memory": "1e-999"}}}}`: "quantities must match",
	} {
		o := running()
		o.Model.Spec.GPUs = new(int32(1))
		o.Benchmark.Spec.Variants = []v1alpha1.Variant{{Name: "v", Patch: &runtime.RawExtension{Raw: []byte(patch)}}}
		NewWithT(t).Expect(Copy(o.Benchmark, 0, o.Model)).Error().To(MatchError(ContainSubstring(want)), patch)
	}
}

func TestNamesFitWhateverTheBenchmarkIsCalled(t *testing.T) {
	g, o := NewWithT(t), running()
	o.Benchmark.Name = strings.Repeat("a.", 120) + "b"
	for _, name := range []string{Name(o.Benchmark), Label(o.Benchmark), CopyName(o.Benchmark, 7)} {
		g.Expect(validation.IsDNS1123Label(name)).To(BeEmpty(), name)
	}
	recreated := o.Benchmark.DeepCopy()
	recreated.UID = "later"
	g.Expect(Name(recreated)).NotTo(Equal(Name(o.Benchmark)))
}
