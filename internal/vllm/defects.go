package vllm

import "fmt"

// The first releases, as in 0.N, to behave in a way that Catnap depends on.
const (
	// reloadsByName: reload_weights needs a loader that can list the checkpoint's tensors.
	reloadsByName = 16
	// gatesScaleOut: the scale-out routes are known to need their flag.
	gatesScaleOut = 30
	// initsExtension: the worker extension is called before the model loads.
	initsExtension = 33
	// pinsExactSizes: a level 1 sleep pins as much host RAM as it copies.
	pinsExactSizes = 34
	// keepsRequests: a sleep with mode=keep is known to resume its requests whole.
	keepsRequests = 35
)

// release returns the N of a version 0.N. Version 1 and later are above every N.
func release(version string) (n int, known bool) {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		return 0, false
	}
	return major*1000 + minor, true
}

// KeepsWeightsOnGPU reports whether a release loads the weights outside the pool that sleep
// manages. Such a release frees only the KV cache, and still reports success.
func KeepsWeightsOnGPU(version string) bool {
	n, _ := release(version)
	return n >= 14 && n <= 16
}

// FreesHostCopy reports whether a level 2 sleep gives back the host RAM that a level 1 sleep took.
func FreesHostCopy(version string) bool {
	n, _ := release(version)
	return n >= pinsExactSizes
}

// HostRAMForLevel1 returns the most host RAM that a level 1 sleep adds, and keeps after the wake.
// Releases before 0.34.0 pin through PyTorch, which rounds each block up to a power of two. An
// unknown release is taken to do so too.
func HostRAMForLevel1(version string, weightBytes int64) int64 {
	if n, _ := release(version); n < pinsExactSizes {
		return 2 * weightBytes
	}
	// The kernel's page tables and the driver's lists of pinned pages take well under 1%.
	return weightBytes + weightBytes/100
}
