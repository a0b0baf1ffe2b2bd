package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
)

// A confined container runs under its memory limit, which the simulated node would not enforce.
type confined struct {
	limit int64
	// cgroup is the folder of its cgroup, or empty if none could be made.
	cgroup  string
	process procfs.Proc
}

// confine makes a cgroup below this process's own, and has the container enter it before its program starts.
func (c *confined) confine(r *rig, container *corev1.Container) error {
	c.limit = container.Resources.Limits.Memory().Value()
	parent, err := ownMemoryCgroup()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(parent, "catnap-bench-")
	if err != nil {
		return err
	}
	r.afterSection(func() error {
		return await(context.Background(), "the cgroup to empty", func(context.Context) (bool, error) { return os.Remove(dir) == nil, nil })
	})
	limit := strconv.FormatInt(c.limit, 10)
	// Socket buffers are counted only once they have a limit. Under cgroup v2 they are part of the container's memory.
	for file, value := range map[string]string{"memory.limit_in_bytes": limit, "memory.kmem.tcp.limit_in_bytes": limit, "memory.swappiness": "0"} {
		if err := os.WriteFile(filepath.Join(dir, file), []byte(value), 0); err != nil {
			return err
		}
	}
	c.cgroup = dir
	container.Command = append([]string{"sh", "-c", `echo 0 >"$0" && exec "$@"`, filepath.Join(dir, "cgroup.procs")}, container.Command...)
	return nil
}

func ownMemoryCgroup() (string, error) {
	self, err := procfs.Self()
	if err != nil {
		return "", err
	}
	groups, err := self.Cgroups()
	i := slices.IndexFunc(groups, func(group procfs.Cgroup) bool { return slices.Contains(group.Controllers, "memory") })
	if i < 0 {
		return "", errors.Join(err, errors.New("this process is in no memory cgroup of version 1"))
	}
	return filepath.Join("/sys/fs/cgroup/memory", groups[i].Path), nil
}

// peak returns the most that the container has taken, with the kernel's share where a cgroup tells. It fails if the process has been killed.
func (c *confined) peak() (int64, error) {
	status, err := c.process.NewStatus()
	if err != nil || status.VmHWM == 0 {
		return 0, errors.Join(errors.New("the gateway was killed"), err)
	}
	if c.cgroup == "" {
		return int64(status.VmHWM), nil
	}
	var charged int64
	for _, file := range []string{"memory.max_usage_in_bytes", "memory.kmem.tcp.max_usage_in_bytes"} {
		text, readErr := os.ReadFile(filepath.Join(c.cgroup, file))
		bytes, parseErr := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
		if err := errors.Join(readErr, parseErr); err != nil {
			return 0, err
		}
		charged += bytes
	}
	if charged < int64(status.RssAnon) {
		return 0, fmt.Errorf("the gateway runs outside %s", c.cgroup)
	}
	return max(charged, int64(status.VmHWM)), nil
}
