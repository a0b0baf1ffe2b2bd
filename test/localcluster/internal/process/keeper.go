package process

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	// keeperName is the argv[0] that turns any importer of this package into a keeper.
	keeperName = "localcluster-keeper"
	ownerFD    = 3
)

// The owner sends a launchRequest and gets a launchReply. Each byte that it
// sends after that is a signal for the program.
type (
	launchRequest struct {
		Path       string
		Args, Env  []string
		Dir        string
		Foreground bool
	}
	launchReply struct {
		Error string
	}
)

// Taking over in init spares every test binary a hook in its TestMain. It also
// keeps the keeper on the main thread, which Pdeathsig needs.
func init() {
	if len(os.Args) > 0 && os.Args[0] == keeperName {
		// os.Exit would linger for a second under the race detector.
		syscall.Exit(keep())
	}
}

// keep runs the owner's program and returns its exit code once its tree is gone.
func keep() int {
	syscall.CloseOnExec(ownerFD)
	owner := os.NewFile(ownerFD, "owner")

	// Only the owner or the program decides when a keeper ends. Unlike ignored
	// signals, caught ones are not inherited.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)

	var request launchRequest
	if err := json.NewDecoder(owner).Decode(&request); err != nil {
		return 1
	}
	first, err := startProgram(request)
	// A reply to a dead owner is lost, and relaySignals then sees the closed socket.
	replies := json.NewEncoder(owner)
	if err != nil {
		_ = replies.Encode(launchReply{Error: err.Error()})
		return 1
	}
	_ = replies.Encode(launchReply{})
	go relaySignals(owner, first)

	code := reapUntil(first.Pid)
	killDescendants()
	return code
}

func startProgram(request launchRequest) (*os.Process, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, os.NewSyscallError("prctl", err)
	}
	cmd := &exec.Cmd{
		Path: request.Path, Args: request.Args, Env: request.Env, Dir: request.Dir,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		// A program that signals its own group must miss the keeper.
		SysProcAttr: &syscall.SysProcAttr{Setsid: !request.Foreground, Pdeathsig: syscall.SIGKILL},
	}
	err := cmd.Start()
	return cmd.Process, err
}

func relaySignals(owner *os.File, first *os.Process) {
	var number [1]byte
	for {
		if _, err := owner.Read(number[:]); err != nil {
			_ = first.Kill()
			return
		}
		_ = first.Signal(syscall.Signal(number[0]))
	}
}

// reapUntil reaps adopted orphans until the given child ends.
func reapUntil(pid int) int {
	for {
		var status syscall.WaitStatus
		if reaped, _ := syscall.Wait4(-1, &status, 0, nil); reaped == pid {
			return exitCode(status)
		}
	}
}

// killDescendants kills one generation at a time, adopting the next. It signals
// only unreaped children, whose ids cannot have been reused.
func killDescendants() {
	for {
		if _, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); errors.Is(err, syscall.ECHILD) {
			return
		}
		generation := children()
		for _, pid := range generation {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		for _, pid := range generation {
			_, _ = syscall.Wait4(pid, nil, 0, nil)
		}
	}
}

func children() []int {
	self := os.Getpid()
	all, _ := procfs.AllProcs() // The caller tries again while a child is left.
	var pids []int
	for _, proc := range all {
		if stat, err := proc.Stat(); err == nil && stat.PPID == self {
			pids = append(pids, proc.PID)
		}
	}
	return pids
}
