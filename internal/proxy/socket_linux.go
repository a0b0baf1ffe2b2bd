package proxy

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// setAckTimeout has the kernel end a TCP connection whose peer acknowledges nothing for that long.
func setAckTimeout(socket syscall.RawConn, limit time.Duration) {
	_ = socket.Control(func(fd uintptr) { // On a failure, the kernel's default applies.
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(limit.Milliseconds()))
	})
}

// limitUnsent has a write wait while the kernel holds that many bytes which the peer has no room for. Bytes
// in flight do not count, so a distant peer is no slower.
func limitUnsent(socket syscall.Conn, limit int) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // On a failure, the kernel's default applies.
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, limit)
		})
	}
}

// isReadable reports whether a read would return at once, with bytes or with an error. It takes neither.
func isReadable(fd uintptr) bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return err != nil || ready > 0
}

// peerHasReadAll reports whether the peer of a Unix socket has read all that was written to it, and has not answered.
func peerHasReadAll(socket syscall.RawConn) (hasRead bool) {
	_ = socket.Control(func(fd uintptr) { // A closed socket has no peer.
		// A peer that hangs up empties the queue too, but only after it has made this socket readable.
		unread, err := unix.IoctlGetInt(int(fd), unix.SIOCOUTQ)
		hasRead = err == nil && unread == 0 && !isReadable(fd)
	})
	return hasRead
}

// unreadBytes returns how many bytes have arrived on a socket and wait in the kernel, or 0 if that is unknown.
func unreadBytes(socket syscall.Conn) (unread int) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { unread, _ = unix.IoctlGetInt(int(fd), unix.SIOCINQ) })
	}
	return unread
}
