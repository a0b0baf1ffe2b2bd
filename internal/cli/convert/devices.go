package convert

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"catnap.dev/catnap/internal/operator/workload"
)

var (
	// sleepingAccelerator matches the resources of the vendors on whose devices vLLM can sleep.
	sleepingAccelerator = regexp.MustCompile(`^(nvidia|amd)\.com/`)
	cpuImage            = regexp.MustCompile(`[-_/:]cpu\b`)
)

func gpusOf(container *corev1.Container) resource.Quantity {
	if limit, found := container.Resources.Limits[workload.GPUResource]; found {
		return limit
	}
	return container.Resources.Requests[workload.GPUResource]
}

// carryDevices moves the GPU count to spec.gpus. It sets the field even to 0, since the default would give a
// GPU to a pod that had none.
func (c *conversion) carryDevices() {
	resources, field := &c.engine.Resources, c.inEngine("resources")
	devices := workload.Accelerators(*resources)
	count := gpusOf(c.engine)
	gpus, err := strconv.ParseUint(count.String(), 10, 8)
	if err != nil || gpus > maxGPUs {
		c.refuse(field, "%s must be a whole number up to %d", workload.GPUResource, maxGPUs)
	}
	c.model.Spec.GPUs = new(int32(gpus))
	delete(resources.Limits, workload.GPUResource)
	delete(resources.Requests, workload.GPUResource)

	switch others := workload.Accelerators(*resources); {
	case len(devices) > 0 && !slices.ContainsFunc(devices, sleepingAccelerator.MatchString):
		c.disableSleep(field, "vLLM is not known to sleep on "+strings.Join(devices, " or "))
	case len(others) > 0:
		c.change(field, "%s is kept here, as spec.gpus counts only %s. Sleep is untested on it; if the engine fails, set spec.sleep.mode to Disabled", strings.Join(others, " and "), workload.GPUResource)
	case gpus > 0:
	case len(resources.Claims) > 0:
		c.change(field, "the claims are kept here, so spec.gpus is 0. If they are for no GPU, set spec.sleep.mode to Disabled")
	case cpuImage.MatchString(c.model.Spec.Image):
		c.disableSleep(field, "vLLM cannot sleep on a CPU")
	default:
		c.change(field, "has no GPU, so spec.gpus is 0. Raise that, unless the node gives every pod its GPUs. With an image for the CPU, set spec.sleep.mode to Disabled")
	}
}

// reviewParallelSizes notes flags that split the model over more GPUs than a replica has.
func (c *conversion) reviewParallelSizes() {
	spec := &c.model.Spec
	if has, needs := int(*spec.GPUs*c.nodes), workload.NeedsOf(spec).ParallelGPUs(); 0 < has && has < needs {
		c.stop(c.inEngine("args"), "the parallel sizes need %d GPUs, and a replica has %d; raise spec.gpus, or join several pods with spec.nodes", needs, has)
	}
}
