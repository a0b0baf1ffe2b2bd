package node

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"

	"catnap.dev/catnap/test/sim/gpu"
)

const (
	// TimeSliceAnnotation stands in for a time-slicing device plugin, and makes its choice for it:
	// the pods of a namespace that have the same value land on the same GPUs.
	TimeSliceAnnotation = "sim.catnap.dev/time-slice"
	// GPUDirAnnotation is on the Node, and holds the folder of its simulated GPUs.
	GPUDirAnnotation = "sim.catnap.dev/gpu-dir"

	gpuResource corev1.ResourceName = "nvidia.com/gpu"
	gpuMemory                       = 8192 * gpu.MiB
)

// gpuPool gives each GPU to one container at a time, as the device plugin does.
type gpuPool struct {
	dir string

	mu sync.Mutex
	// sliced holds the GPUs of each group of time-sliced pods.
	sliced map[string][]string
	// free is a queue, so that what one test did to a GPU is unlikely to meet the next.
	free []string
}

func newGPUPool(dir string, count int) (*gpuPool, error) {
	free, err := createGPUs(dir, count)
	return &gpuPool{dir: dir, sliced: map[string][]string{}, free: free}, err
}

func createGPUs(dir string, count int) (uuids []string, _ error) {
	for range count {
		device, err := gpu.Create(dir, "GPU-"+uuid.NewString(), gpuMemory)
		if err != nil {
			return nil, err
		}
		uuids = append(uuids, device.UUID)
	}
	return uuids, nil
}

// acquireGPUs returns all that a container sees, and the part of it that goes back to the pool.
func (n *Node) acquireGPUs(ctx context.Context, pod *corev1.Pod, container *corev1.Container) (visible, allotted []string, err error) {
	claimed, err := n.claimedGPUs(ctx, pod, container)
	if err != nil {
		return nil, nil, err
	}
	limit := container.Resources.Limits[gpuResource]
	if group, sliced := pod.Annotations[TimeSliceAnnotation]; sliced {
		visible, err = n.gpus.slice(pod.Namespace+"/"+group, int(limit.Value()))
		return slices.Concat(claimed, visible), nil, err
	}
	allotted, err = n.gpus.allot(int(limit.Value()))
	return slices.Concat(claimed, allotted), allotted, err
}

func (p *gpuPool) slice(group string, count int) ([]string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	added, err := createGPUs(p.dir, count-len(p.sliced[group]))
	if err != nil {
		return nil, err
	}
	p.sliced[group] = append(p.sliced[group], added...)
	return p.sliced[group][:count], nil
}

// allot can fail for a scheduled pod: a force-deleted one keeps its GPUs until its processes end.
func (p *gpuPool) allot(count int) ([]string, error) {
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
