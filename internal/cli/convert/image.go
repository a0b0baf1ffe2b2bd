package convert

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/operator/workload"
	"catnap.dev/catnap/internal/vllm"
)

// oldestDay is the day on which oldestVersion came out.
const oldestDay = "20250913"

var (
	// imageVersion finds vLLM's release in an image's tag. It skips tags that may be the image's own version.
	imageVersion = regexp.MustCompile(`(?:(?:^|/)vllm(?:-(?:openai|omni|tpu|cpu)[\w-]*:v?|:v)|:.*vllm[-_]?v?|(?:amazonaws\.com|deep-learning-containers)/vllm:)(0\.\d{1,4}\.\d{1,4})`)
	// imageDay finds the day of a build in an image's tag.
	imageDay      = regexp.MustCompile(`^[^@]*:(?:[^/@]*\D)?(202\d-?[01]\d-?[0-3]\d)`)
	newestImage   = regexp.MustCompile(`(^|/)vllm/vllm-openai(:(latest|nightly))?$`)
	oldestVersion = version.MustParseGeneric("0.10.2")
	// oldestForNodes is the first release with --nnodes.
	oldestForNodes = version.MustParseGeneric("0.11.1")
	testedVersion  = releaseOf(vllm.DefaultImage)

	installCommand = regexp.MustCompile(`\bpip3?\s+install\b`)
	pinnedRelease  = regexp.MustCompile(`[\s"']vllm(?:\[[\w,-]*\])?==(\d{1,4}\.\d{1,4}\.\d{1,4})`)
)

// releaseOf returns the release of vLLM that an image's tag names, or nil. LMCache tags its images with its own.
func releaseOf(image string) *version.Version {
	match := imageVersion.FindStringSubmatch(image)
	if match == nil || strings.Contains(image, "lmcache/") {
		return nil
	}
	release, _ := version.ParseGeneric(match[1]) // A leading zero gives nil.
	return release
}

// carryImage moves the image to spec.image, and says whether the model can start on it.
func (c *conversion) carryImage() {
	field, old := c.inEngine("image"), c.engine.Image
	image := cmp.Or(c.in.Image, old)
	c.model.Spec.Image, c.engine.Image = image, ""
	repository, _, _ := strings.Cut(vllm.DefaultImage, ":")
	c.retiredRank, c.leavesImage = Detail, strings.Contains(image, repository+":") && !strings.Contains(old, repository+":")
	if image != old {
		c.retiredRank = Change
		c.change(field, "is changed to the one given with --image; see that it has any program or file that the command names")
	}
	oldest, offer := c.oldestRelease(), "--image "+vllm.DefaultImage
	devices := workload.Accelerators(c.engine.Resources)
	if slices.ContainsFunc(devices, func(name string) bool { return !strings.HasPrefix(name, "nvidia.com/") }) || cpuImage.MatchString(old) {
		offer = "--image and a later image for the same device"
		if image != old && strings.Contains(image, repository+":") {
			c.stop(field, "the new image is built for NVIDIA GPUs, which this workload does not use; convert it by itself, with %s", offer)
		}
	}
	release, day := releaseOf(image), imageDay.FindStringSubmatch(image)
	c.isTestedImage = strings.Contains(image, repository+":") && release != nil && release.EqualTo(testedVersion)
	switch {
	case release != nil && release.LessThan(oldest):
		c.retiredRank = Stop
		c.stop(field, "its tag names vLLM %s, and the model needs %s or later to start; convert again with %s", release, oldest, offer)
	case release == nil && day != nil && strings.ReplaceAll(day[1], "-", "") < oldestDay:
		c.retiredRank = Stop
		c.stop(field, "was built before vLLM %s, which the model needs to start; convert again with %s", oldestVersion, offer)
	case newestImage.MatchString(image), release != nil && release.AtLeast(testedVersion):
		c.retiredRank = Stop
	case release == nil:
		c.change(field, "its tag names no release of vLLM, and the model starts only on %s or later; if it is older, convert again with %s", oldest, offer)
	case vllm.KeepsWeightsOnGPU(release.String()):
		c.change(field, "vLLM %s leaves the weights on the GPU when it sleeps; to free them, convert again with %s", release, offer)
	}
}

// oldestRelease returns the first release of vLLM on which the model can start.
func (c *conversion) oldestRelease() *version.Version {
	if c.nodes > 1 {
		return oldestForNodes
	}
	return oldestVersion
}

// reviewInstalls notes a script that puts an old vLLM over the image's. What else it installs may add flags.
func (c *conversion) reviewInstalls(s *script) {
	for _, command := range s.commands(s.file) {
		if !installCommand.MatchString(command) {
			continue
		}
		c.isTestedImage = false
		if pin := pinnedRelease.FindStringSubmatch(command); pin != nil {
			if release, err := version.ParseGeneric(pin[1]); err == nil && release.LessThan(c.oldestRelease()) {
				c.stop(c.inEngine("command"), "the script installs vLLM %s, and the model needs %s or later to start; remove that step", release, c.oldestRelease())
			}
		}
	}
}

// reviewLeftImage notes what the model had from another maker's image, and lacks in vLLM's own.
func (c *conversion) reviewLeftImage() {
	pod, engine := cmp.Or(c.pod.SecurityContext, &corev1.PodSecurityContext{}), cmp.Or(c.engine.SecurityContext, &corev1.SecurityContext{})
	if *cmp.Or(engine.RunAsNonRoot, pod.RunAsNonRoot, new(false)) && cmp.Or(engine.RunAsUser, pod.RunAsUser) == nil {
		c.stop(c.inEngine("securityContext"), "has runAsNonRoot, and the new image runs as root; set runAsUser, unless your cluster assigns one")
	}
	if c.script != nil || c.model.Spec.Template.Annotations[kserveSource] != "" {
		return // The script or KServe may fetch the files.
	}
	isLost := func(file string) bool {
		return path.IsAbs(file) && !strings.Contains(file, "$") && !slices.ContainsFunc(c.engine.VolumeMounts, func(mount corev1.VolumeMount) bool {
			wanted, mounted := path.Clean(file)+"/", path.Clean(mount.MountPath)+"/"
			return strings.HasPrefix(wanted, mounted) || strings.HasPrefix(mounted, wanted)
		})
	}
	var lost []string
	if isLost(c.model.Spec.Model) {
		lost = append(lost, "--model")
	}
	if slices.ContainsFunc(c.model.Spec.Adapters, func(a v1alpha1.Adapter) bool { return isLost(a.Path) }) {
		lost = append(lost, "--lora-modules")
	}
	c.noteAll(Stop, lost, "its files are on no volume, so only the old image has them; mount them, or build your image again on vLLM %s", testedVersion)
}
