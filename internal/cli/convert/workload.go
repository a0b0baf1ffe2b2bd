package convert

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/workload"
)

// conversion turns one pod template into one model.
type conversion struct {
	*object
	in    *input
	model *v1alpha1.ModelDeployment
	// unknown are the paths of the workload's fields that no Kubernetes type has.
	unknown []string

	// templatePrefix and enginePath are where the input has the pod template and vLLM's container.
	templatePrefix, enginePath string
	pod                        *corev1.PodSpec
	engine                     *corev1.Container
	vars                       *variables
	// script is the start script, if the model keeps one.
	script *script
	// port is the one that vLLM listened on.
	port int32
	// nodes is the number of pods in a replica.
	nodes int32
	// unsharedClaim names a claim that the model takes over from a StatefulSet's pod, if only one node can mount it.
	unsharedClaim string
	// removedRay is set if the commands that start Ray were removed from the group's script.
	removedRay bool
	// leavesImage is set if vLLM's own image replaces that of another maker.
	leavesImage bool
	// isTestedImage is set if vLLM is that of vllm.DefaultImage, whose flags are all known.
	isTestedImage bool
	// retiredRank is the rank of a flag that vLLM has retired. It is Detail if the release stays as it was.
	retiredRank Rank
}

// convertWorkload converts an object. It returns nil if the object is refused, or is no workload that runs vLLM.
func convertWorkload(in *input, o *object) *conversion {
	if !in.mayConvert(o) {
		return nil
	}
	c := &conversion{object: o, in: in, nodes: 1, model: &v1alpha1.ModelDeployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "ModelDeployment"},
		ObjectMeta: metav1.ObjectMeta{Namespace: o.namespace, Name: o.name},
	}}
	convert := c.controller
	if o.kind == "Pod" {
		convert = c.barePod
	}
	runsVLLM := convert()
	if !runsVLLM && (!c.isRefused() && len(c.unknown) == 0 || !o.seemsToRunVLLM()) {
		o.notes, o.passedOver = nil, "none of its containers is seen to start vLLM's server. If one does, write \"vllm serve MODEL\" out in its command"
		o.mayRunVLLM = c.mayHideEngine()
		return nil
	}
	if i := slices.IndexFunc(in.conversions, func(other *conversion) bool { return other.name == c.name && other.isIn(c.namespace) }); i >= 0 {
		c.refuse("metadata.name", "is also that of %s, and two models cannot share a name; rename one", in.conversions[i].object)
	}
	const unknown = "unknown to this release of Catnap; check the spelling, the letter case and the indentation"
	if runsVLLM && !c.isRefused() {
		c.noteAll(Stop, c.unknown, "left out: "+unknown)
		return c
	}
	// A misspelled field is the likeliest cause of the other refusals, so it comes first.
	refusals := slices.DeleteFunc(c.notes, func(n Note) bool { return n.Rank != Refusal })
	c.notes = nil
	c.noteAll(Refusal, c.unknown, unknown)
	c.notes = append(c.notes, refusals...)
	return nil
}

// carryTemplate converts a pod template, and reports whether the template runs vLLM.
func (c *conversion) carryTemplate(template *corev1.PodTemplateSpec, prefix string) bool {
	c.templatePrefix, c.pod = prefix, &template.Spec
	launch, runsVLLM := c.findEngine()
	if launch == nil {
		return runsVLLM
	}
	c.model.Spec.Template = template
	c.carryImage()
	c.carryLaunch(launch)
	if c.leavesImage {
		c.reviewLeftImage()
	}
	c.carryPodMetadata()
	c.reviewProbes()
	c.movePort()
	c.reviewCalls()
	c.carryDevices()
	c.carryEnv()
	c.reviewParallelSizes()
	c.renameEngine()
	c.removeDefaults()
	c.reviewPod()
	c.checkLimits()
	return true
}

// fieldsExcept lists the input's fields at a path, other than the carried ones. It reads the raw JSON, so that
// it also lists fields that Kubernetes adds later.
func (c *conversion) fieldsExcept(path string, carried ...string) (others []string) {
	fields := getMap(c.fields, path)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if fields[name] != nil && !slices.Contains(carried, name) {
			others = append(others, path+"."+name)
		}
	}
	return others
}

func (c *conversion) inPod(field string) string    { return c.templatePrefix + "spec." + field }
func (c *conversion) inEngine(field string) string { return c.enginePath + "." + field }

// address is that of Catnap's Service for the model.
func (c *conversion) address() string {
	return fmt.Sprintf("%s:%d", workload.BaseName(c.model), control.ServingPort)
}

// containers yields the pod's init containers and containers, with their paths.
func (c *conversion) containers(yield func(string, *corev1.Container) bool) {
	for i := range c.pod.InitContainers {
		if !yield(c.inPod(fmt.Sprintf("initContainers[%d]", i)), &c.pod.InitContainers[i]) {
			return
		}
	}
	for i := range c.pod.Containers {
		if !yield(c.inPod(fmt.Sprintf("containers[%d]", i)), &c.pod.Containers[i]) {
			return
		}
	}
}
