package convert

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
)

const (
	knativeService = "Knative Service"
	fromDeployment = "give the Deployment or the Knative Service that is made from it, from kubectl get -o yaml"
	withoutRay     = "Catnap does not run Ray; use vLLM's own executor, in a ModelDeployment with spec.nodes"
)

// readsOrdinal matches the ways in which a StatefulSet's pod learns its number.
var readsOrdinal = regexp.MustCompile(`apps\.kubernetes\.io/pod-index|statefulset\.kubernetes\.io/pod-name|(HOSTNAME|POD_NAME)##\*-`)

// workloadKinds are the kinds that are converted.
var workloadKinds = []string{
	"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "Pod",
	"LeaderWorkerSet", "DeploymentConfig", "Rollout", "CloneSet", knativeService,
}

// advice says what to give in place of the kinds that may run vLLM without showing its container.
var advice = map[string]string{
	"InferenceService": fromDeployment, "LLMInferenceService": fromDeployment, "LLMInferenceServiceConfig": fromDeployment,
	"ServingRuntime": fromDeployment, "ClusterServingRuntime": fromDeployment, "VLLMRuntime": fromDeployment,
	"Model":       "give one of the Pods that are made from it, from kubectl get -o yaml",
	"HelmRelease": "give the output of helm get manifest", "Kustomization": "give the output of kubectl kustomize",
	"RayCluster": withoutRay, "RayService": withoutRay, "RayJob": withoutRay, "RayClusterFleet": withoutRay,
}

// controllerSpec has what is converted of the spec of each kind but Pod.
type controllerSpec struct {
	Replicas *int32                                       `json:"replicas"`
	Template corev1.PodTemplateSpec                       `json:"template"`
	Claims   []manifest[corev1.PersistentVolumeClaimSpec] `json:"volumeClaimTemplates"`
	Group    groupSpec                                    `json:"leaderWorkerTemplate"`
}

// isCopy reports whether another workload made the object, and so stands for it.
func (o *object) isCopy() bool {
	return o.owner != nil && (slices.Contains(workloadKinds, o.owner.Kind) || o.owner.Kind == "Revision")
}

// mayConvert reports whether an object is a workload to convert. If not, it may say what to give instead.
func (in *input) mayConvert(o *object) bool {
	// A controller names its objects after itself, at each step down. A pod's own name may be cut short.
	made := func(other *object) bool {
		return strings.HasPrefix(o.owner.Name+"-", other.name+"-") && slices.Contains(workloadKinds, other.kind) && !other.isCopy() && other.isIn(o.namespace)
	}
	switch {
	case !slices.Contains(workloadKinds, o.kind):
	case bytes.Contains(o.json, []byte(strconv.Quote(v1alpha1.LabelModelUID))):
		o.passedOver = "it is Catnap's own"
	case !o.isCopy():
		return true
	case o.seemsToRunVLLM() && !slices.ContainsFunc(in.objects, made):
		o.refuse("", "is made by %s %s; give the workload at the top of its owners, from kubectl get -o yaml", o.owner.Kind, o.owner.Name)
	default:
		o.passedOver = fmt.Sprintf("it is made by %s %s", o.owner.Kind, o.owner.Name)
	}
	return false
}

// reviewOtherKind refuses an object of another kind that runs vLLM, unless its workload was converted.
func (in *input) reviewOtherKind(o *object) {
	if slices.Contains(workloadKinds, o.kind) || o.kind == "ControllerRevision" || o.isCopy() || strings.HasPrefix(o.apiVersion, v1alpha1.GroupVersion.Group+"/") {
		return
	}
	isTemplate := strings.HasSuffix(o.kind, "ServingRuntime") || strings.HasSuffix(o.kind, "Config")
	isConverted := slices.ContainsFunc(in.conversions, func(c *conversion) bool {
		return c.isIn(o.namespace) && (strings.Contains(c.name, o.name) || c.owner != nil && (isTemplate || c.owner.Name == o.name) || o.owner != nil && o.owner.Name == c.name)
	})
	mentions := advice[o.kind] != "" && o.kind != "Kustomization" && bytes.Contains(bytes.ToLower(o.json), []byte("vllm"))
	known := append([]string{"Service", "ConfigMap", "Secret", "ScaledObject", "HorizontalPodAutoscaler", "NetworkPolicy"}, workloadKinds...)
	switch spelled := slices.IndexFunc(known, func(kind string) bool { return strings.EqualFold(kind, o.kind) }); {
	case spelled >= 0 && known[spelled] != o.kind:
		o.refuse("kind", "must be spelled %s", known[spelled])
	case isConverted || !mentions && !o.seemsToRunVLLM():
		if advice[o.kind] != "" {
			o.passedOver = "if it runs vLLM, " + advice[o.kind]
		}
	default:
		o.refuse("", "%s", cmp.Or(advice[o.kind], "is of a kind that is not converted; give the Deployment, the StatefulSet or a Pod that is made from it, from kubectl get -o yaml"))
	}
}

// barePod converts a Pod, and reports whether it runs vLLM.
func (c *conversion) barePod() bool {
	var pod manifest[corev1.PodSpec]
	if !c.decode(&pod) {
		return false
	}
	template := &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
	pod.Labels, pod.Annotations = nil, nil
	c.carryMetadata(&pod.ObjectMeta)
	if spec := &template.Spec; pod.UID != "" {
		const tokenVolume = "kube-api-access-"
		spec.NodeName, spec.Priority, spec.PreemptionPolicy, spec.Overhead, spec.EphemeralContainers = "", nil, nil, nil, nil
		spec.ReadinessGates = nil
		spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, tokenVolume) })
		c.pod = spec
		for _, container := range c.containers {
			container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return strings.HasPrefix(m.Name, tokenVolume) })
		}
		c.change("spec", "the pod's node, priority, overhead, readiness gates, token volume and debug containers are left out. Remove from spec.template any sidecar that a webhook added")
	}
	return c.carryTemplate(template, "")
}

// controller converts a workload that has a pod template, and reports whether it runs vLLM.
func (c *conversion) controller() bool {
	var m manifest[controllerSpec]
	if !c.decode(&m) {
		return false
	}
	c.model.Spec.Replicas = m.Spec.Replicas
	c.carryMetadata(&m.ObjectMeta)
	if c.kind == "LeaderWorkerSet" {
		return c.group(&m.Spec.Group)
	}
	if !c.carryTemplate(&m.Spec.Template, "spec.template.") {
		return false
	}
	if c.isRefused() {
		return true
	}
	for i := range m.Spec.Claims {
		c.carryClaim(fmt.Sprintf("spec.volumeClaimTemplates[%d]", i), &m.Spec.Claims[i], m.UID != "")
	}
	c.reviewKind()
	return true
}

// reviewKind notes what the old controller did for its pods, and Catnap does not.
func (c *conversion) reviewKind() {
	switch c.kind {
	case "StatefulSet":
		c.change("", "its pods lose their numbers and their DNS names, such as %s-0; callers must use a Service", c.name)
		for path, value := range walk("spec.template", get(c.fields, "spec.template")) {
			if text, _ := value.(string); readsOrdinal.MatchString(text) {
				c.stop(path, "reads the pod's number, which it no longer has; use the label %s", v1alpha1.LabelReplica)
			}
		}
	case "DaemonSet":
		c.change("", "ran a pod on each node, and the model has one replica; set spec.replicas")
	case "Job":
		c.change("", "the model runs until it is deleted, with one replica")
	case "DeploymentConfig":
		c.change("spec.triggers", "the model follows no ImageStream, so spec.image must name an image in a registry")
	case knativeService:
		c.stop("", "Knative's URL and its split of traffic end with it; send callers to %s or to the gateway", c.address())
		annotation := func(names ...string) int {
			annotations := c.model.Spec.Template.Annotations
			count, _ := strconv.Atoi(cmp.Or(annotations["autoscaling.knative.dev/"+names[0]], annotations["autoscaling.knative.dev/"+names[1]]))
			return count
		}
		c.change("", "in place of Knative's autoscaler, the model has %s", c.scale(annotation("min-scale", "minScale"), annotation("max-scale", "maxScale"), 0))
	}
	if getText(c.fields, "spec.strategy.rollingUpdate.maxUnavailable") == "0" || c.kind == "Rollout" {
		c.change("spec.strategy", "an update now stops each pod before its successor starts, and holds requests meanwhile; to start the successor first, set spec.update.maxSurge to 1")
	}
}
