package benchrun

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/job"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/workload"
)

// A runner's pod has the names of its model and its neighbour in annotations, since they may not fit a label.
const (
	annotationModel     = "catnap.dev/model-name"
	annotationNeighbour = "catnap.dev/neighbour-name"
)

// ModelsOf names the models that a runner's pod uses. It is empty for any other pod.
func ModelsOf(pod metav1.Object) []string {
	names := []string{pod.GetAnnotations()[annotationModel], pod.GetAnnotations()[annotationNeighbour]}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

const datasetPath = "/catnap/dataset"

// Job returns the Job that runs a benchmark. It has no retries, since a second attempt would measure an
// engine that the first has warmed.
func Job(o Observation, image string) (*batchv1.Job, error) {
	benchmark, model := o.Benchmark, o.Model
	// The runner needs no variant, and their patches may be large.
	suites := benchmark.Spec
	suites.Variants = nil
	spec, err := json.Marshal(suites)
	if err != nil {
		return nil, err
	}
	runner := corev1.Container{
		Name: "runner", Image: image, Command: []string{"catnap", "bench", "job"},
		Args:  []string{"--spec=" + workload.Literal(string(spec)), fmt.Sprintf("--seed=%d", Seed(benchmark))},
		Ports: []corev1.ContainerPort{{Name: "catnap-control", ContainerPort: control.Port}},
		Resources: corev1.ResourceRequirements{
			// A CPU limit would throttle the generator, and so distort what it measures.
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m"), corev1.ResourceMemory: resource.MustParse("256Mi")},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("2Gi")},
		},
		SecurityContext:          workload.Restricted(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	pod := corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false)}
	runner.Args = append(runner.Args, workload.AddControl(model, &pod, &runner)...)
	pod.Tolerations, pod.ImagePullSecrets = workload.Tolerations(model), o.pullSecrets()
	addKey(&runner, job.KeyVariable, model)
	annotations := map[string]string{annotationModel: model.Name}
	if neighbour := o.Neighbour; neighbour != nil {
		addKey(&runner, job.NeighbourKeyVariable, neighbour)
		annotations[annotationNeighbour] = neighbour.Name
		// A copy's start may evict the neighbour before the runner can look.
		if len(benchmark.Spec.Variants) > 0 && neighbour.Status.AwakeReplicas > 0 {
			runner.Args = append(runner.Args, "--neighbour-was-awake")
		}
	}
	if serving := benchmark.Spec.Serving; serving != nil {
		if file := cmp.Or(serving.Dataset.ShareGPT, serving.Dataset.JSONLines); file != nil {
			addDataset(&pod, &runner, file)
		}
	}
	pod.Containers = []corev1.Container{runner}

	meta := ownedMeta(benchmark, Name(benchmark))
	meta.Labels[v1alpha1.LabelRole] = v1alpha1.RoleRunner
	return &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{
		BackoffLimit: new(int32(0)),
		Template: corev1.PodTemplateSpec{Spec: pod, ObjectMeta: metav1.ObjectMeta{
			Labels:      maps.Clone(meta.Labels),
			Annotations: annotations,
		}},
	}}, nil
}

// pullSecrets returns those of the model's pods, which pull the runner's image too. Admission gives a pod those
// of its ServiceAccount, unless its template has some.
func (o Observation) pullSecrets() []corev1.LocalObjectReference {
	if template := o.Model.Spec.Template; template != nil && len(template.Spec.ImagePullSecrets) > 0 {
		return template.Spec.ImagePullSecrets
	}
	if pods := o.podsOf(o.Model); len(pods) > 0 {
		return pods[0].Spec.ImagePullSecrets
	}
	return nil
}

// addKey refers to a model's API key, if it has one. The kubelet reads it, so it is in no object but its Secret.
func addKey(runner *corev1.Container, variable string, model *v1alpha1.ModelDeployment) {
	if ref := model.Spec.APIKeySecretRef; ref != nil {
		runner.Env = append(runner.Env, corev1.EnvVar{Name: variable, ValueFrom: &corev1.EnvVarSource{
			SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: ref.Name}, Key: runnerKey(model)},
		}})
	}
}

// runnerKey names the entry of the model's Secret that the runner sends, or is empty while no named key is in
// force. A key of the runner's own keeps its requests out of other callers' counts.
func runnerKey(model *v1alpha1.ModelDeployment) string {
	const own = "benchmark"
	switch named, inForce := model.Spec.APIKeySecretRef.Key, model.Status.APIKeys; {
	case named != "" || len(inForce) == 0:
		return named
	case slices.Contains(inForce, own):
		return own
	default:
		return inForce[0]
	}
}

func addDataset(pod *corev1.PodSpec, runner *corev1.Container, file *v1alpha1.FileDataset) {
	var source corev1.VolumeSource
	var within, name string
	if ref := file.ConfigMap; ref != nil {
		// The volume is optional, so that the runner can report a missing ConfigMap. A required one would
		// leave the pod waiting with no message.
		source.ConfigMap = &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: ref.Name}, Optional: new(true)}
		within, name = ref.Key, fmt.Sprintf("%s in the ConfigMap %s", ref.Key, ref.Name)
	} else {
		v := file.Volume
		source = corev1.VolumeSource{PersistentVolumeClaim: v.PersistentVolumeClaim, HostPath: v.HostPath, NFS: v.NFS, CSI: v.CSI}
		within, name = v.Path, v.Path
	}
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "dataset", VolumeSource: source})
	runner.VolumeMounts = append(runner.VolumeMounts, corev1.VolumeMount{Name: "dataset", MountPath: datasetPath, ReadOnly: true})
	// Cleaning from the root keeps the path inside the volume.
	runner.Args = append(runner.Args, "--dataset-path="+datasetPath+workload.Literal(path.Clean("/"+within)), "--dataset-name="+workload.Literal(name))
}
