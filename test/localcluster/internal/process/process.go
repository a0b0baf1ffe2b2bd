// Package process runs programs whose whole tree ends with them, and with the
// process that started them.
//
// A PID namespace would do that, but needs privileges. Instead each program
// runs under a keeper: a second copy of this executable that adopts the
// program's orphans and holds one end of a socket. The kernel closes the other
// end however the owner dies, and the keeper then kills all that it holds.
package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Spec describes a program to run.
type Spec struct {
	// Args is the program and its arguments. A bare name is looked up in Env's PATH.
	Args []string
	// Env is the program's whole environment. The last value of a name wins.
	Env []string
	// Dir is the working directory; empty means the caller's.
	Dir string
	// Output receives the standard output and error; nil discards them.
	Output io.Writer
	// Foreground gives the program the caller's terminal and standard streams instead.
	Foreground bool
}

// Process is a running program and all that it has started.
type Process struct {
	keeper   *os.File
	done     chan struct{}
	exitCode int
}

// Start runs a program. It fails if the program cannot be executed.
func Start(spec Spec) (*Process, error) {
	path, err := lookPath(spec.Args[0], spec.Env)
	if err != nil {
		return nil, err
	}
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "keeper"), os.NewFile(uintptr(fds[1]), "owner")

	cmd := &exec.Cmd{
		Path:       "/proc/self/exe",
		Args:       []string{keeperName, path},
		Env:        []string{},
		Stdout:     spec.Output,
		Stderr:     spec.Output,
		ExtraFiles: []*os.File{theirs},
		// In a session of its own, the keeper survives a signal to the owner's group.
		SysProcAttr: &syscall.SysProcAttr{Setsid: !spec.Foreground},
	}
	if spec.Foreground {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	}
	if err := errors.Join(cmd.Start(), theirs.Close()); err != nil {
		return nil, errors.Join(err, ours.Close())
	}

	p := &Process{keeper: ours, done: make(chan struct{})}
	err = p.launch(launchRequest{Path: path, Args: spec.Args, Env: spec.Env, Dir: spec.Dir, Foreground: spec.Foreground})
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // The exit code says it all.
		p.exitCode = exitCode(cmd.ProcessState.Sys().(syscall.WaitStatus))
		_ = ours.Close()
	}()
	if err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

// Run runs a program to its end, or to the end of ctx, and returns what it printed.
func Run(ctx context.Context, spec Spec) (string, error) {
	var output strings.Builder
	spec.Output = &output
	p, err := Start(spec)
	if err != nil {
		return "", err
	}
	select {
	case <-p.Done():
		if code := p.Wait(); code != 0 {
			err = fmt.Errorf("exit status %d", code)
		}
	case <-ctx.Done():
		p.Kill()
		err = context.Cause(ctx)
	}
	return strings.TrimSpace(output.String()), err
}

// Signal signals the first process only.
func (p *Process) Signal(signal syscall.Signal) error {
	_, err := p.keeper.Write([]byte{byte(signal)})
	return err
}

// Kill ends the whole tree and waits until it is gone.
func (p *Process) Kill() {
	_ = p.Signal(syscall.SIGKILL) // This fails only if it has ended already.
	<-p.done
}

// Done is closed when the first process has ended and the rest of its tree is gone.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for Done and returns the exit code, which is 128+N after signal N.
func (p *Process) Wait() int {
	<-p.done
	return p.exitCode
}

func (p *Process) launch(request launchRequest) error {
	message, err := json.Marshal(request)
	if err != nil {
		return err
	}
	if _, err := p.keeper.Write(message); err != nil {
		return fmt.Errorf("writing to the keeper: %w", err)
	}
	var reply launchReply
	if err := json.NewDecoder(p.keeper).Decode(&reply); err != nil {
		return fmt.Errorf("reading from the keeper: %w", err)
	}
	if reply.Error != "" {
		return fmt.Errorf("exec: %q: %s", request.Args[0], reply.Error)
	}
	return nil
}

// lookPath is exec.LookPath for the program's PATH rather than the caller's.
func lookPath(name string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	var searchPath string
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			searchPath = value
		}
	}
	for _, dir := range filepath.SplitList(searchPath) {
		if !filepath.IsAbs(dir) {
			continue
		}
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
