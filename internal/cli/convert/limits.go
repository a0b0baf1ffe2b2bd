package convert

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The bounds of a ModelDeployment's schema. A test checks them against the CRD.
const (
	maxModelLength  = 512
	maxNameLength   = 256
	maxNames        = 16
	maxCommand      = 32
	maxScriptLength = 16384
	maxArgs         = 128
	maxArgLength    = 8192
	maxEnv          = 128
	maxGPUs         = 64
	maxReplicas     = 128
	maxNodes        = 64
	maxAdapters     = 64
)

var (
	modelName   = regexp.MustCompile(`^[^-\s](.*\S)?$`)
	adapterName = regexp.MustCompile(`^[^-\s=,][^\s=,]*$`)
)

// checkLimits refuses a model that the API server would refuse. Here the message can name the field of the
// user's own manifest.
func (c *conversion) checkLimits() {
	spec := &c.model.Spec
	bound := func(field string, values []string, count, length int) {
		if len(values) > count || slices.ContainsFunc(values, func(v string) bool { return len([]rune(v)) > length }) {
			c.refuse(field, "is past what a ModelDeployment takes, which is %d of up to %d characters", count, length)
		}
	}
	bound("--model", []string{spec.Model}, 1, maxModelLength)
	bound("--served-model-name", spec.ServedNames, maxNames, maxNameLength)
	bound(c.inEngine("command"), spec.Command, maxCommand, maxScriptLength)
	bound(c.inEngine("args"), spec.Args, maxArgs, maxArgLength)
	if len(spec.Env) > maxEnv {
		c.refuse(c.inEngine("env"), "has more than %d variables; move some to envFrom", maxEnv)
	}
	if replicas := spec.KeptReplicas(); replicas < 0 || replicas > maxReplicas {
		c.refuse("spec.replicas", "must be from 0 to %d", maxReplicas)
	}
	if spec.Image == "" || len(spec.Image) > maxModelLength || strings.ContainsAny(spec.Image, " \t\r\n") {
		c.refuse(c.inEngine("image"), "must be an image reference with no spaces; give one with --image")
	}
	if !c.isRefused() && slices.ContainsFunc(append(spec.BaseNames(), spec.Model), func(name string) bool { return !modelName.MatchString(name) }) {
		c.refuse(c.inEngine("args"), "the model or one of its names is empty, begins with a dash or has spaces around it")
	}
	c.checkAdapters()
	c.checkPod()
}

func (c *conversion) checkAdapters() {
	spec := &c.model.Spec
	if len(spec.Adapters) > maxAdapters {
		c.refuse("--lora-modules", "has more than %d adapters", maxAdapters)
		return
	}
	names := spec.BaseNames()
	for i, adapter := range spec.Adapters {
		switch {
		case slices.Contains(names, adapter.Name):
			c.refuse("--lora-modules", "adapter %d has a name that is served already; rename it", i+1)
		case !adapterName.MatchString(adapter.Name) || len(adapter.Name) > maxNameLength:
			c.refuse("--lora-modules", "adapter %d needs a name of up to %d characters, with no space, comma or equals sign", i+1, maxNameLength)
		case strings.Contains(adapter.Path, ",") || len(adapter.Path) > maxModelLength:
			c.refuse("--lora-modules", "adapter %d needs a path of up to %d characters, with no comma", i+1, maxModelLength)
		}
		names = append(names, adapter.Name)
	}
}

func (c *conversion) checkPod() {
	const reserved = "names that begin with catnap-, and the paths under /catnap, are Catnap's own; choose another"
	for i, volume := range c.pod.Volumes {
		if strings.HasPrefix(volume.Name, "catnap-") {
			c.refuse(c.inPod(fmt.Sprintf("volumes[%d]", i)), reserved)
		}
	}
	if slices.ContainsFunc(c.engine.VolumeMounts, func(m corev1.VolumeMount) bool { return strings.HasPrefix(m.MountPath+"/", "/catnap/") }) {
		c.refuse(c.inEngine("volumeMounts"), reserved)
	}
	for path, container := range c.containers {
		if (container.Image == "" || container.Name == "") && container != c.engine {
			c.refuse(path, "needs a name and an image")
		}
		// A Deployment may repeat a variable, but a custom resource's pod template may not.
		seen := map[string]bool{}
		for _, env := range container.Env {
			if seen[env.Name] {
				c.refuse(path+".env", "sets %s twice; keep the last", env.Name)
			}
			seen[env.Name] = true
		}
	}
}
