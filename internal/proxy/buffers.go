package proxy

import (
	"math/bits"
	"sync"
)

// Pooled buffers come in four sizes to each doubling, from 1 KiB to 1 MiB. Larger buffers are too rare to pool.
const smallestBuffer, largestBuffer = 1 << 10, 1 << 20

var buffers [4 * 20]sync.Pool

// sizeClass returns the capacity of a buffer for size bytes, and its pool. That is nil for a large buffer.
func sizeClass(size int) (capacity int, pool *sync.Pool) {
	if size > largestBuffer {
		return size, nil
	}
	last := max(size, smallestBuffer) - 1
	shift := bits.Len(uint(last)) - 3
	return (last>>shift + 1) << shift, &buffers[4*shift+last>>shift]
}

// getBuffer returns an empty buffer with room for size bytes.
func getBuffer(size int) *[]byte {
	capacity, pool := sizeClass(size)
	if pool != nil {
		if buffer, ok := pool.Get().(*[]byte); ok {
			return buffer
		}
	}
	return new(make([]byte, 0, capacity))
}

func putBuffer(buffer *[]byte) {
	if capacity, pool := sizeClass(cap(*buffer)); pool != nil && capacity == cap(*buffer) {
		*buffer = (*buffer)[:0]
		pool.Put(buffer)
	}
}
