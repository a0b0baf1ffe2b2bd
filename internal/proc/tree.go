package proc

import (
	"context"
	"os"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Tree is one reading of the processes below this one.
type Tree struct {
	PIDs []int
	// ResidentBytes is summed, so pages that the processes share count more than once.
	ResidentBytes int64
}

// Descendants reads the tree.
func Descendants() (Tree, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return Tree{}, err
	}
	children := map[int][]procfs.ProcStat{}
	for _, process := range all {
		if stat, err := process.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], stat)
		}
	}
	var tree Tree
	for queue := children[os.Getpid()]; len(queue) > 0; queue = queue[1:] {
		stat := queue[0]
		tree.PIDs = append(tree.PIDs, stat.PID)
		tree.ResidentBytes += int64(stat.ResidentMemory())
		queue = append(queue, children[stat.PID]...)
	}
	return tree, nil
}

// KillDescendants returns once no process is left below this one. It needs a running Reaper.
func KillDescendants(ctx context.Context) error {
	for {
		tree, err := Descendants()
		if err != nil || len(tree.PIDs) == 0 {
			return err
		}
		for _, pid := range tree.PIDs {
			_ = unix.Kill(pid, unix.SIGKILL) // The next round finds any that is left.
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}
