package convert

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/randfill"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/operator/workload"
)

// leaves lists the scalars of a JSON value by their paths.
func leaves(path string, value any, all map[string]any) map[string]any {
	switch v := value.(type) {
	case nil:
	case map[string]any:
		for name, field := range v {
			leaves(strings.TrimPrefix(path+"."+name, "."), field, all)
		}
	case []any:
		for i, item := range v {
			leaves(fmt.Sprintf("%s[%d]", path, i), item, all)
		}
	default:
		all[path] = v
	}
	return all
}

func leavesOf(object any) map[string]any {
	var value any
	encoded, _ := json.Marshal(object) // The test built the object.
	_ = json.Unmarshal(encoded, &value)
	return leaves("", value, map[string]any{})
}

var someFlags = [][]string{
	{"--port", "81"}, {"--host=0.0.0.0"}, {"--api-key", secret}, {"--served_model_name", "a", "b"}, {"--enable-sleep-mode"},
	{"--lora-modules", "sql=/sql"}, {"--hf-token=" + secret}, {"-tp", "2"}, {"--max_model_len=9"}, {"--root-path", "/x"},
}

// randomDeployment may set any field that Kubernetes has, and has vLLM in its last container.
func randomDeployment(random *rand.Rand) (_ *appsv1.Deployment, flags [][]string) {
	pick := func(choices ...string) string { return choices[random.Intn(len(choices))] }
	var d appsv1.Deployment
	randfill.NewWithSeed(random.Int63()).NilChance(0.4).NumElements(1, 2).Funcs(
		func(s *string, c randfill.Continue) { *s = fmt.Sprint("s", c.Int63()) },
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewQuantity(c.Int63n(99), resource.DecimalSI)
		},
		func(f *metav1.FieldsV1, _ randfill.Continue) { _ = f.UnmarshalJSON([]byte(`{"f:spec":true}`)) },
		func(p *intstr.IntOrString, _ randfill.Continue) { *p = intstr.Parse(pick("81", "8000", "api")) },
		func(p *corev1.RestartPolicy, _ randfill.Continue) { *p = corev1.RestartPolicy(pick("", "Always")) },
		func(p *corev1.DNSPolicy, _ randfill.Continue) { *p = corev1.DNSPolicy(pick("ClusterFirst", "None")) },
	).Fill(&d)
	d.TypeMeta, d.Spec.Replicas = metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, new(random.Int31n(4))
	pod := &d.Spec.Template.Spec
	if len(pod.Containers) == 0 {
		pod.Containers = []corev1.Container{{Name: "vllm", Image: "i"}}
	}
	e := &pod.Containers[len(pod.Containers)-1]
	e.Command, e.Args = []string{"vllm", "serve", "org/m"}, nil
	for _, i := range random.Perm(len(someFlags))[:random.Intn(len(someFlags))] {
		flags, e.Args = append(flags, someFlags[i]), append(e.Args, someFlags[i]...)
	}
	e.Env = append(e.Env, corev1.EnvVar{Name: pick("HF_TOKEN", "VLLM_API_KEY", "VLLM_SERVER_DEV_MODE"), Value: secret})
	e.Ports = append(e.Ports, corev1.ContainerPort{Name: "api", ContainerPort: 81})
	e.Resources.Limits = corev1.ResourceList{corev1.ResourceName(pick("nvidia.com/gpu", "amd.com/gpu", "cpu")): resource.MustParse("2")}
	return &d, flags
}

// putBack returns the Deployment that a model says as much as, but for its command line.
func putBack(model *v1alpha1.ModelDeployment) *appsv1.Deployment {
	spec := model.Spec.DeepCopy()
	e := &spec.Template.Spec.Containers[len(spec.Template.Spec.Containers)-1]
	e.Image, e.Env = spec.Image, spec.Env
	if *spec.GPUs > 0 {
		e.Resources.Limits[workload.GPUResource] = *resource.NewQuantity(int64(*spec.GPUs), resource.DecimalSI)
	}
	return &appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: model.ObjectMeta,
		Spec: appsv1.DeploymentSpec{Replicas: spec.Replicas, Template: *spec.Template},
	}
}

func TestEveryFieldIsKeptOrNamed(t *testing.T) {
	for seed := range int64(100) {
		g := NewWithT(t)
		input, flags := randomDeployment(rand.New(rand.NewSource(seed)))
		encoded, err := json.Marshal(input)
		g.Expect(err).NotTo(HaveOccurred())
		result, err := Convert([]Document{{JSON: encoded}}, Options{})
		g.Expect(err).NotTo(HaveOccurred(), "seed %d", seed)
		g.Expect(result.Models).To(HaveLen(1), "seed %d: %s", seed, said(g, result, nil))

		// Only a note that owns up to a loss or a change excuses one.
		var named []string
		for _, note := range result.Notes {
			if slices.ContainsFunc([]string{"left out", "is changed", "is now"}, func(w string) bool { return strings.Contains(note.Text, w) }) {
				named = append(named, note.Fields...)
			}
		}
		model, containers := result.Models[0], input.Spec.Template.Spec.Containers
		containers[len(containers)-1].Command, containers[len(containers)-1].Args = nil, nil
		before, after := leavesOf(input), leavesOf(putBack(model))
		for _, path := range slices.Sorted(maps.Keys(before)) {
			isNamed := slices.ContainsFunc(named, func(field string) bool {
				return path == field || strings.HasPrefix(path, field+".") || strings.HasPrefix(path, field+"[")
			})
			if before[path] != after[path] && !isNamed {
				t.Errorf("seed %d: %s was %v and is %v, with no note", seed, path, before[path], after[path])
			}
		}

		var kept []string
		for _, f := range flags {
			switch name, _, _ := strings.Cut(f[0], "="); {
			case name == "--served_model_name":
				g.Expect(model.Spec.ServedNames).To(Equal(f[1:]))
			case name == "--lora-modules":
				g.Expect(model.Spec.Adapters).To(ConsistOf(v1alpha1.Adapter{Name: "sql", Path: "/sql"}))
			case !slices.Contains(named, name):
				kept = append(kept, f...)
			}
		}
		g.Expect(model.Spec.Model).To(Equal("org/m"))
		g.Expect(model.Spec.Args).To(Equal(kept), "seed %d", seed)
	}
}
