//go:build gpu

package main

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stddef.h>

// The driver is loaded by name, so that building needs no CUDA toolkit.
typedef unsigned long long address;
static void *driver, *context;

#define CALL(name, types, ...) do { \
	int (*call) types = dlsym(driver, #name); \
	int status = call ? call(__VA_ARGS__) : -1; \
	if (status) return status; \
} while (0)

// A context belongs to a thread, and a goroutine changes threads between calls.
#define ENTER CALL(cuCtxSetCurrent, (void *), context)

static int open_device(void) {
	int device;
	if (!(driver = dlopen("libcuda.so.1", RTLD_NOW))) return -1;
	CALL(cuInit, (unsigned), 0);
	CALL(cuDeviceGet, (int *, int), &device, 0);
	CALL(cuDevicePrimaryCtxRetain, (void **, int), &context, device);
	return 0;
}

static int upload(address *to, const void *from, size_t size) {
	ENTER;
	CALL(cuMemAlloc_v2, (address *, size_t), to, size);
	CALL(cuMemcpyHtoD_v2, (address, const void *, size_t), *to, from, size);
	return 0;
}

static int offload(void *to, address from, size_t size) {
	ENTER;
	CALL(cuMemcpyDtoH_v2, (void *, address, size_t), to, from, size);
	CALL(cuMemFree_v2, (address), from);
	return 0;
}
*/
import "C"

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"sync"
	"unsafe"
)

// weights are random bytes that move between the first GPU and host memory.
type weights struct {
	mu       sync.Mutex
	host     []byte
	checksum uint32
	// device is 0 while they are offloaded.
	device C.address
}

func loadWeights(size int) (*weights, error) {
	if err := cudaError("opening the GPU", C.open_device()); err != nil {
		return nil, err
	}
	w := &weights{host: make([]byte, size)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(w.host) // It never fails.
	w.checksum = crc32.ChecksumIEEE(w.host)
	return w, w.restore()
}

func (w *weights) restore() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.device != 0 {
		return nil
	}
	var device C.address
	err := cudaError("restoring", C.upload(&device, unsafe.Pointer(&w.host[0]), C.size_t(len(w.host))))
	w.device = device
	clear(w.host)
	return err
}

func (w *weights) offload() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.device == 0 {
		return nil
	}
	if err := cudaError("offloading", C.offload(unsafe.Pointer(&w.host[0]), w.device, C.size_t(len(w.host)))); err != nil {
		return err
	}
	w.device = 0
	if got := crc32.ChecksumIEEE(w.host); got != w.checksum {
		return fmt.Errorf("the weights came back with checksum %08x, not %08x", got, w.checksum)
	}
	return nil
}

func cudaError(doing string, status C.int) error {
	switch status {
	case 0:
		return nil
	case -1:
		return fmt.Errorf("%s: libcuda.so.1 is missing, or lacks a function", doing)
	}
	return fmt.Errorf("%s: CUDA error %d", doing, int(status))
}
