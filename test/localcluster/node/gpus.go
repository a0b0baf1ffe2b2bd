package node

import (
	"fmt"
	"slices"
	"sync"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"

	"catnap.dev/catnap/test/sim/gpu"
)

const (
	gpuResource corev1.ResourceName = "nvidia.com/gpu"
	gpuMemory                       = 8192 * gpu.MiB
)

// gpuPool gives each GPU to one container at a time, as the device plugin does.
type gpuPool struct {
	mu sync.Mutex
	// free is a queue, so that what one test did to a GPU is unlikely to meet the next.
	free []string
}

func newGPUPool(dir string, count int) (*gpuPool, error) {
	pool := &gpuPool{}
	for range count {
		device, err := gpu.Create(dir, "GPU-"+uuid.NewString(), gpuMemory)
		if err != nil {
			return nil, err
		}
		pool.free = append(pool.free, device.UUID)
	}
	return pool, nil
}

// allot can fail for a scheduled pod: a force-deleted one keeps its GPUs until its processes end.
func (p *gpuPool) allot(container *corev1.Container) ([]string, error) {
	limit := container.Resources.Limits[gpuResource]
	count := int(limit.Value())
	p.mu.Lock()
	defer p.mu.Unlock()
	if count > len(p.free) {
		return nil, fmt.Errorf("requested %d of %s, available: %d", count, gpuResource, len(p.free))
	}
	allotted := slices.Clone(p.free[:count])
	p.free = p.free[count:]
	return allotted, nil
}

func (p *gpuPool) release(gpus []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free = append(p.free, gpus...)
}
