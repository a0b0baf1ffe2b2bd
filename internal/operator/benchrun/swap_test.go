package benchrun

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kubetypes "k8s.io/apimachinery/pkg/types"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/job"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/workload"
)

// swapping is running, with a neighbour n. The pods m-0 and n-0 are on different GPUs, and m-1 and n-1 share one.
func swapping() Observation {
	o := running()
	o.Benchmark.Namespace, o.Model.Namespace, o.Model.Spec.Pool = "team", "team", &v1alpha1.PoolMembership{Name: "shared"}
	o.Benchmark.Spec.Sleep, o.Benchmark.Spec.Swap = nil, &v1alpha1.SwapSuite{NeighbourRef: v1alpha1.LocalRef{Name: "n"}}
	o.Neighbour = o.Model.DeepCopy()
	o.Neighbour.Name, o.Neighbour.UID, o.Neighbour.Spec.Model, o.Neighbour.Spec.Pool.Namespace = "n", "neighbour", "org/n", "team"
	o.Pool = &v1alpha1.GPUPool{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "shared"}}
	o.Pool.Spec.MinAwakeTime = &metav1.Duration{Duration: 10 * time.Second}
	for i, pods := range [][]v1alpha1.PoolMember{{{Pod: "m-0"}, {Pod: "n-0", Namespace: "other"}}, {{Pod: "n-0"}}, {{Pod: "m-1"}, {Pod: "n-1"}}} {
		o.Pool.Status.GPUs = append(o.Pool.Status.GPUs, v1alpha1.PoolGPU{Node: "node", UUID: fmt.Sprint("GPU-", i), Members: pods})
	}
	ready := o.Pods[0].Status
	o.Pods = nil
	for i := range 2 {
		for _, model := range []*v1alpha1.ModelDeployment{o.Model, o.Neighbour} {
			template := workload.Renderer{}.PodTemplate(model)
			pod := corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec, Status: ready}
			pod.Namespace, pod.Name = "team", fmt.Sprint(model.Name, "-", i)
			pod.UID = kubetypes.UID(pod.Name)
			o.Pods = append(o.Pods, pod)
		}
	}
	return o
}

func TestASwapThatCannotWorkFailsBeforeItBegins(t *testing.T) {
	for want, given := range map[string]func(*Observation){
		`"n" does not exist in the namespace team`:                          func(o *Observation) { o.Neighbour = nil },
		"pool team/shared does not exist":                                   func(o *Observation) { o.Pool = nil },
		"the model has no spec.pool":                                        func(o *Observation) { o.Model.Spec.Pool = nil },
		"the neighbour n is in no pool":                                     func(o *Observation) { o.Neighbour.Spec.Pool, o.Pool = nil, nil },
		"n is in the pool platform/shared, and the model is in team/shared": func(o *Observation) { o.Neighbour.Spec.Pool.Namespace = "platform" },
		"does not allow the namespace team":                                 func(o *Observation) { o.Pool.Namespace = "platform" },
		"the neighbour n is stopped":                                        func(o *Observation) { o.Neighbour.Spec.Replicas = new(int32(0)) },
		"the neighbour n has spec.sleep.mode Asleep":                        func(o *Observation) { o.Neighbour.Spec.Sleep.Mode = v1alpha1.SleepAsleep },
		"the model has spec.sleep.mode Disabled":                            func(o *Observation) { o.Model.Spec.Sleep.Mode = v1alpha1.SleepDisabled },
		"the neighbour n is pinned awake":                                   func(o *Observation) { o.Neighbour.Spec.Sleep.MinAwakeReplicas = 1 },
		"variant alone: the swap suite needs a member of a pool": func(o *Observation) {
			o.Benchmark.Spec.Variants = []v1alpha1.Variant{
				{Name: "defaults", Patch: &runtime.RawExtension{Raw: []byte(`{"sleep": null}`)}}, {Name: "alone", Patch: &runtime.RawExtension{Raw: []byte(`{"pool": null}`)}},
			}
		},
	} {
		g, o := NewWithT(t), swapping()
		o.Benchmark.Status.Phase = ""
		g.Expect(Decide(o).Begin).To(BeTrue())
		given(&o)
		g.Expect(Decide(o)).To(And(HaveField("End", true), HaveField("Failure", ContainSubstring(want))))
	}

	o := swapping()
	o.Benchmark.Status.Phase, o.Benchmark.CreationTimestamp, o.Neighbour = "", metav1.NewTime(o.Now), nil
	NewWithT(t).Expect(Decide(o)).To(Equal(wait(`the neighbour "n" does not exist in the namespace team`)), "it may be on its way")
}

func TestASwapIsBetweenTwoPodsOnOneGPU(t *testing.T) {
	pair := func(model, neighbour string) types.GomegaMatcher {
		return HaveField("Assign", And(HaveField("PodUID", model), HaveField("Swap", HaveValue(And(
			HaveField("Neighbour.PodUID", neighbour), HaveField("Neighbour.ServedName", "org/n"), HaveField("Waiter", "m"), HaveField("MinAwakeTime", 10*time.Second))))))
	}
	for name, test := range map[string]struct {
		given func(*Observation)
		want  types.GomegaMatcher
	}{
		"finds the pair": {func(*Observation) {}, pair("m-1", "n-1")},
		"keeps it whatever the pool's status says": {
			func(o *Observation) {
				o.Runner.Report.Measuring, o.Runner.Report.Neighbour, o.Pool.Status.GPUs = "m-1", "n-1", nil
			}, pair("m-1", "n-1"),
		},
		"fails without one": {
			func(o *Observation) { o.Pods = o.Pods[:2] }, HaveField("Failure", HavePrefix("the neighbour n is on another GPU (GPU-1 on node) than the model (GPU-0 on node)")),
		},
		"waits for a replica that may make one": {
			func(o *Observation) { o.Pods, o.Neighbour.Spec.Replicas = o.Pods[:3], new(int32(2)) }, HaveField("Progress", ContainSubstring("on one GPU")),
		},
		"waits for the pool's status": {func(o *Observation) { o.Pool.Status.GPUs = o.Pool.Status.GPUs[:2] }, HaveField("Progress", ContainSubstring("on one GPU"))},
		"waits for the neighbour":     {func(o *Observation) { o.Pods = o.Pods[:1] }, HaveField("Progress", "waiting for the neighbour n")},
		"fails when the neighbour's pod is replaced": {
			func(o *Observation) { o.Runner.Report.Measuring, o.Runner.Report.Neighbour = "m-1", "earlier" }, HaveField("Failure", ContainSubstring("pod of the neighbour n")),
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := swapping()
			test.given(&o)
			NewWithT(t).Expect(Decide(o)).To(test.want)
		})
	}
}

func TestTheRunnerGetsTheNeighboursOwnKey(t *testing.T) {
	g, o := NewWithT(t), swapping()
	o.Job, o.Runner, o.Benchmark.Status.Progress = nil, control.View[job.State]{}, startingRunner
	o.Neighbour.Spec.APIKeySecretRef = &v1alpha1.APIKeySecretRef{Name: "theirs"}
	g.Expect(Decide(o).CreateJob).To(BeFalse())
	o.Neighbour.Status.APIKeys, o.Neighbour.Status.AwakeReplicas = []string{"alice"}, 1
	g.Expect(Decide(o).CreateJob).To(BeTrue())

	runner, err := Job(o, "image")
	g.Expect(err).NotTo(HaveOccurred())
	container := runner.Spec.Template.Spec.Containers[0]
	g.Expect(container.Env).To(ContainElement(And(
		HaveField("Name", job.NeighbourKeyVariable), HaveField("ValueFrom.SecretKeyRef.Name", "theirs"), HaveField("ValueFrom.SecretKeyRef.Key", "alice"))))
	g.Expect(container.Env).NotTo(ContainElement(HaveField("Name", job.KeyVariable)))
	g.Expect(container.Args).NotTo(ContainElement("--neighbour-was-awake"))
	g.Expect(ModelsOf(&runner.Spec.Template)).To(HaveExactElements("m", "n"))

	o.Benchmark.Spec.Variants = []v1alpha1.Variant{{Name: "copy"}}
	g.Expect(Job(o, "image")).To(HaveField("Spec.Template.Spec.Containers", ConsistOf(HaveField("Args", ContainElement("--neighbour-was-awake")))))
}

func TestTheRunnerCanGoWhereTheModelGoes(t *testing.T) {
	g, o := NewWithT(t), running()
	o.Job, o.Runner, o.Benchmark.Status.Progress = nil, control.View[job.State]{}, startingRunner
	o.Model.Spec.Template = &corev1.PodTemplateSpec{Spec: corev1.PodSpec{ServiceAccountName: "models", Tolerations: []corev1.Toleration{{Key: "dedicated"}}}}
	o.Pods[0].Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "of-the-account"}}
	g.Expect(Decide(o).CreateJob).To(BeTrue())
	g.Expect(Job(o, "image")).To(HaveField("Spec.Template.Spec", And(
		HaveField("Tolerations", HaveExactElements(HaveField("Key", "dedicated"), HaveField("Key", "nvidia.com/gpu"))),
		HaveField("ImagePullSecrets", ConsistOf(HaveField("Name", "of-the-account"))), HaveField("ServiceAccountName", ""))))

	o.Pods = nil
	g.Expect(Decide(o).CreateJob).To(BeFalse(), "a pod is on its way")
	o.Now = o.Now.Add(stallGrace)
	g.Expect(Decide(o).CreateJob).To(BeTrue())
	o.Model.Spec.Template.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "own"}}
	g.Expect(Job(o, "image")).To(HaveField("Spec.Template.Spec.ImagePullSecrets", ConsistOf(HaveField("Name", "own"))))
}

func TestAMessageThatIsCutStillNamesEveryVariantThatMissed(t *testing.T) {
	g, o := NewWithT(t), running()
	limit := &metav1.Duration{Duration: time.Second}
	o.Benchmark.Spec.Thresholds = &v1alpha1.Thresholds{MaxWake: limit, MaxFirstTokenFromSleep: limit}
	var runs []v1alpha1.Run
	var slow []string
	for i := range 8 {
		name, took := strings.Repeat(fmt.Sprint(i), 63), v1alpha1.Distribution{Count: 1, Max: metav1.Duration{Duration: time.Duration(i) * time.Second}}
		o.Benchmark.Spec.Variants = append(o.Benchmark.Spec.Variants, v1alpha1.Variant{Name: name})
		runs = append(runs, v1alpha1.Run{Variant: name, Repeat: 1, Sleep: &v1alpha1.SleepResult{Wake: took, FirstToken: took}})
		if i > 1 {
			slow = append(slow, name)
		}
	}
	status := Final(o.Benchmark, Report(o.Benchmark, runs, "", metav1.NewTime(o.Now)))
	g.Expect(status.Conditions).To(ContainElement(HaveField("Message", And(HavePrefix("variants "+strings.Join(slow, ", ")+": maxWake is 1s"), HaveSuffix("…")))))
}
