package convert

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/operator/workload"
)

var (
	// mentionsServer also matches across the end of a printed list.
	mentionsServer = regexp.MustCompile(`vllm(-omni)?[][\s]+serve\b|vllm\.entrypoints\.(openai\.api_server|api_server|cli\.main)`)
	// otherUse matches vLLM's commands that serve nothing.
	otherUse = regexp.MustCompile(`vllm(-omni)?\s+(bench|run-batch|chat|complete)\b|vllm\.entrypoints\.openai\.run_batch`)
	// engineImage matches the names of vLLM's own images, and not those of tools that are named after it.
	engineImage = regexp.MustCompile(`(^|/)vllm(-(openai|omni|cpu|tpu|xpu|rocm|cuda|gaudi|ascend|release|repo|rhel\d+|ubi\d+))*([:@][^/]*)?$`)
	// engineSetting matches the name, the variables and the flags that vLLM has and other servers lack.
	engineSetting  = regexp.MustCompile(`(?i)vllm|--(gpu.memory.utilization|max.model.len)\b`)
	clientVariable = regexp.MustCompile(`_(URL|BASE|HOST|ENDPOINT|KEY)$`)
)

// findEngine finds the container that runs vLLM. If runsVLLM is true and the launch is nil, the pod has been
// refused.
func (c *conversion) findEngine() (_ *launch, runsVLLM bool) {
	var found *launch
	var unreadablePath string
	var unreadable error
	for i := range c.pod.Containers {
		container, at := &c.pod.Containers[i], c.inPod(fmt.Sprintf("containers[%d]", i))
		vars := c.variablesOf(container)
		switch launch, err := c.readLaunch(container, vars); {
		case err == nil && found != nil:
			c.refuse(at, "is a second container that starts vLLM; give each model a Deployment of its own, and let a GPUPool share the GPU")
			return nil, true
		case err == nil:
			found, c.engine, c.enginePath, c.vars = launch, container, at, vars
		case unreadable != nil, errors.Is(err, errNoServer) && c.kind == "Job":
		case looksLikeEngine(container), !errors.Is(err, errNoServer) && mentionsServer.MatchString(commandLine(container)), errors.As(err, new(fileError)):
			unreadablePath, unreadable = at, err
		}
	}
	if found == nil && unreadable != nil {
		c.refuse(unreadablePath+".command", "%v", unreadable)
	}
	return found, found != nil || unreadable != nil
}

func commandLine(container *corev1.Container) string {
	return strings.Join(slices.Concat(container.Command, container.Args), " ")
}

// looksLikeEngine reports whether a container that shows no "vllm serve" seems to run vLLM's server, and is not
// just a router, a client or a page that is named after it.
func looksLikeEngine(container *corev1.Container) bool {
	line := commandLine(container)
	settings := []string{container.Image, container.Name, line}
	for _, env := range container.Env {
		// A client has such variables too, for the server's address and key.
		if !clientVariable.MatchString(env.Name) {
			settings = append(settings, env.Name)
		}
	}
	return !otherUse.MatchString(line) && (container.Name == v1alpha1.EngineContainer && line != "" ||
		hasDevice(container) && slices.ContainsFunc(settings, engineSetting.MatchString) ||
		engineImage.MatchString(container.Image) && (len(container.Command) == 0 || len(container.Ports) > 0))
}

func hasDevice(container *corev1.Container) bool {
	return len(workload.Accelerators(container.Resources))+len(container.Resources.Claims) > 0
}

// mayHideEngine reports whether a pod that shows no engine may yet start one, from its image or from a file.
func (c *conversion) mayHideEngine() bool {
	return c.pod != nil && slices.ContainsFunc(c.pod.Containers, func(k corev1.Container) bool {
		line, isTask := commandLine(&k), c.kind == "Job" && len(k.Ports) == 0
		return !isTask && !otherUse.MatchString(line) && (hasDevice(&k) || engineImage.MatchString(k.Image) && strings.Contains(line, ".sh"))
	})
}

// seemsToRunVLLM looks for vLLM's container anywhere in an object whose type is unknown, or does not fit it.
func (o *object) seemsToRunVLLM() bool {
	for _, value := range walk("", o.fields) {
		if image, _ := get(value, "image").(string); image != "" && (mentionsServer.MatchString(getText(value, "command")+getText(value, "args")) ||
			get(value, "name") == v1alpha1.EngineContainer || get(value, "command") == nil && engineImage.MatchString(image)) {
			return true
		}
	}
	return false
}
