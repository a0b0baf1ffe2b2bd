//go:build !linux

package proxy

import (
	"errors"
	"net"
	"syscall"
	"time"
)

// setAckTimeout does nothing. Gateways run only on Linux, but catnap's other commands build elsewhere.
func setAckTimeout(syscall.RawConn, time.Duration) {}

func limitUnsent(syscall.Conn, int) {}

func isReadable(uintptr) bool { return true }

func peerHasReadAll(syscall.RawConn) bool { return false }

func unreadBytes(syscall.Conn) int { return 0 }

type hangUps struct{}

func processHangUps() (*hangUps, error) { return nil, errors.New("serving needs Linux") }

func (*hangUps) watch(*net.TCPConn, func()) (stop func(), err error) {
	return nil, errors.ErrUnsupported
}
