package gpu

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// ContainedEnv is set in real pods, which share a device but not their pids. There a booking is
// procs/PID@POD, and counts while its maker holds a lock on procs/lock-PID@POD. As with a real
// driver, another pod's memory is seen as used, and its processes are not listed.
const ContainedEnv = "SIM_GPU_CONTAINED"

func isContained() bool { return os.Getenv(ContainedEnv) != "" }

func bookingOf(pid int) string {
	if !isContained() {
		return strconv.Itoa(pid)
	}
	pod, _ := os.Hostname() // Linux always has one.
	return strconv.Itoa(pid) + "@" + pod
}

// attach takes a lock that only the end of this process releases.
func (d Device) attach(booking string) error {
	if !isContained() || d.isAttached(booking) {
		return nil
	}
	lock, err := unix.Open(d.path("procs", "lock-"+booking), unix.O_RDONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return err
	}
	return unix.FcntlFlock(uintptr(lock), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK})
}

func (d Device) isAttached(booking string) bool {
	lock, err := os.Open(d.path("procs", "lock-"+booking))
	if err != nil {
		return false
	}
	defer lock.Close()
	holder := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(lock.Fd(), unix.F_OFD_GETLK, &holder) == nil && holder.Type != unix.F_UNLCK
}
