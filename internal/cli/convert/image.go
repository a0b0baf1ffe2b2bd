package convert

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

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
)

// idleFlags are retired flags that no release which Catnap runs needs.
var idleFlags = map[string]arity{
	"--disable-log-requests": noValue, "--enable-reasoning": noValue, "--use-v2-block-manager": noValue,
	"--disable-frontend-multiprocessing": noValue, "--disable-async-output-proc": noValue,
	"--swap-space": oneValue, "--num-scheduler-steps": oneValue, "--max-seq-len-to-capture": oneValue,
	"--max-context-len-to-capture": oneValue, "--preemption-mode": oneValue, "--device": oneValue,
}

// successors has the flag that took the place of each other retired flag.
var successors = map[string]string{
	"--task": "--runner or --convert", "--guided-decoding-backend": "--structured-outputs-config.backend",
	"--rope-scaling": "--hf-overrides", "--rope-theta": "--hf-overrides", "--override-pooler-config": "--pooler-config",
	"--speculative-model": "--speculative-config", "--num-speculative-tokens": "--speculative-config",
	"--cuda-graph-sizes": "--cudagraph-capture-sizes", "--disable-mm-preprocessor-cache": "--mm-processor-cache-gb=0",
	"--worker-use-ray": "--distributed-executor-backend",
}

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
	oldest, offer := oldestVersion, "--image "+vllm.DefaultImage
	if c.nodes > 1 {
		oldest = oldestForNodes
	}
	devices := workload.Accelerators(c.engine.Resources)
	if slices.ContainsFunc(devices, func(name string) bool { return !strings.HasPrefix(name, "nvidia.com/") }) || cpuImage.MatchString(old) {
		offer = "--image and a later image for the same device"
		if image != old && strings.Contains(image, repository+":") {
			c.stop(field, "the new image is built for NVIDIA GPUs, which this workload does not use; convert it by itself, with %s", offer)
		}
	}
	release, day := releaseOf(image), imageDay.FindStringSubmatch(image)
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

// reviewRetired notes a flag that a newer release refuses.
func (c *conversion) reviewRetired(f flag) {
	name := f.name()
	_, isIdle := idleFlags[name] // Such a flag comes here only from a config file or a script's variable.
	switch values, _ := f.split(oneValue); {
	case c.retiredRank == Detail:
	case isIdle:
		c.note(c.retiredRank, name, "vLLM %s does not start with this flag; remove it", testedVersion)
	case successors[name] != "":
		c.note(c.retiredRank, name, "vLLM %s does not start with this flag; use %s in its place", testedVersion, successors[name])
	case name == "--limit-mm-per-prompt" && len(values) == 1 && strings.Contains(values[0].text, "="):
		c.note(c.retiredRank, name, `vLLM %s takes only JSON here, such as {"image": 2}`, testedVersion)
	}
}
