package proxy

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// hangUps notices callers that close their connections, with one epoll instance for the whole process.
// net/http does that with a goroutine for each request, which costs CPU and a stack.
type hangUps struct {
	epoll int

	mu     sync.Mutex
	lastID int32
	// tell has a function for each watched socket. The key is not the descriptor, which a new socket may have by the time of an event.
	tell map[int32]func()
}

var processHangUps = sync.OnceValues(func() (*hangUps, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err == nil {
		err = unix.SetNonblock(epoll, true)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot watch for callers who hang up: %w", err)
	}
	raw, err := os.NewFile(uintptr(epoll), "hang-ups").SyscallConn()
	if err != nil {
		return nil, err
	}
	h := &hangUps{epoll: epoll, tell: map[int32]func(){}}
	go raw.Read(h.takeEvents) //nolint:errcheck // It returns only if the file is closed, which it never is.
	return h, nil
})

// takeEvents returns false, so that Go's poller calls it again for the next events.
func (h *hangUps) takeEvents(uintptr) bool {
	var events [128]unix.EpollEvent
	for {
		count, err := unix.EpollWait(h.epoll, events[:], 0)
		if count <= 0 && !errors.Is(err, unix.EINTR) {
			return false
		}
		for i := range count {
			if tell := h.forget(events[i].Fd); tell != nil {
				tell()
			}
		}
	}
}

// watch calls tell once the peer has closed at least its sending half, unless stop is called first.
func (h *hangUps) watch(socket *net.TCPConn, tell func()) (stop func(), err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	id := h.remember(tell)
	stop = func() { h.forget(id) }
	// The kernel drops the socket from the instance when it is closed.
	closedErr := raw.Control(func(fd uintptr) {
		err = unix.EpollCtl(h.epoll, unix.EPOLL_CTL_ADD, int(fd), &unix.EpollEvent{Events: unix.EPOLLRDHUP | unix.EPOLLONESHOT, Fd: id})
	})
	if err = errors.Join(closedErr, err); err != nil {
		stop()
	}
	return stop, err
}

func (h *hangUps) remember(tell func()) (id int32) {
	h.mu.Lock()
	defer h.mu.Unlock()
	// The ids wrap around.
	h.lastID++
	for h.tell[h.lastID] != nil {
		h.lastID++
	}
	h.tell[h.lastID] = tell
	return h.lastID
}

func (h *hangUps) forget(id int32) (tell func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	tell = h.tell[id]
	delete(h.tell, id)
	return tell
}
