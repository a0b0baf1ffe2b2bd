package vllm

import "fmt"

// KeepsWeightsOnGPU reports whether a release loads the weights outside the pool that sleep
// manages. Such a release frees only the KV cache, and still reports success.
func KeepsWeightsOnGPU(version string) bool {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		return false
	}
	return major == 0 && minor >= 14 && minor <= 16
}

// HostRAMForLevel1 returns the most host RAM that a level 1 sleep adds. PyTorch rounds each
// pinned block up to a power of two, and keeps the pages after the wake.
func HostRAMForLevel1(weightBytes int64) int64 {
	return 2 * weightBytes
}
