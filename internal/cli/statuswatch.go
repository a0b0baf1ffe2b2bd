package cli

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/report"
	"catnap.dev/catnap/internal/cli/overview"
	"catnap.dev/catnap/internal/screen"
)

// redrawInterval gathers a burst of changes into one frame.
const redrawInterval = 100 * time.Millisecond

func (o *statusOptions) watchFleet(cmd *cobra.Command, c *cluster, asked scope) error {
	ctx, stop := interruptible(cmd.Context(), 0)
	defer stop()
	var modelChanges <-chan snapshot[*v1alpha1.ModelDeployment]
	var poolChanges <-chan snapshot[*v1alpha1.GPUPool]
	models, pools := new(snapshot[*v1alpha1.ModelDeployment]), new(snapshot[*v1alpha1.GPUPool])
	// A selected kind is nil until its first snapshot, so that the first frame is complete.
	if asked.models != nil {
		models, modelChanges = nil, follow[*v1alpha1.ModelDeployment](ctx, c, *asked.models)
	}
	if asked.pools != nil {
		pools, poolChanges = nil, follow[*v1alpha1.GPUPool](ctx, c, *asked.pools)
	}

	draw := o.drawer(cmd, asked)
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case next := <-modelChanges:
			models = &next
		case next := <-poolChanges:
			pools = &next
		case <-due:
			due = nil
			if err := cmp.Or(models.fatal(), pools.fatal()); err != nil {
				return err
			}
			if err := draw(fleet{models.objects, pools.objects}, cmp.Or(models.err, pools.err)); err != nil {
				return err
			}
			continue
		}
		if due == nil && models != nil && pools != nil {
			due = time.After(redrawInterval)
		}
	}
}

// drawer returns a function that shows the fleet, or the error that kept it from being read.
func (o *statusOptions) drawer(cmd *cobra.Command, asked scope) func(f fleet, lost error) error {
	out := cmd.OutOrStdout()
	if terminal := screen.New(out); terminal != nil && o.format == report.FormatTable {
		return func(f fleet, lost error) error {
			switch {
			case lost != nil:
				return terminal.Show("! " + unreachableMessage(lost))
			case f.isEmpty():
				return terminal.Show(asked.nothing)
			}
			return terminal.Show(asked.layout.Lines(f.models, f.pools)...)
		}
	}
	log, wasLost := changeLog{layout: asked.layout}, false
	return func(f fleet, lost error) error {
		justLost := lost != nil && !wasLost
		switch wasLost = lost != nil; {
		case justLost:
			return printLines(cmd.ErrOrStderr(), unreachableMessage(lost))
		case wasLost:
			return nil
		case o.format != report.FormatTable:
			return f.encode(out, o.format)
		}
		return log.write(out, f, time.Now())
	}
}

// changeLog prints a watch when the output is no terminal. Each entry has a time, and only the objects whose
// lines changed.
type changeLog struct {
	layout overview.Layout
	// shown holds each object's lines as last printed, by kind and name.
	shown map[string]string
}

func (c *changeLog) write(out io.Writer, f fleet, now time.Time) error {
	rendered := map[string]string{}
	differs := func(name string, lines []string) bool {
		rendered[name] = strings.Join(lines, "\n")
		return rendered[name] != c.shown[name]
	}
	var changed fleet
	for i, model := range f.models {
		if differs("Model "+c.layout.Name(model), c.layout.Lines(f.models[i:i+1], nil)) {
			changed.models = append(changed.models, model)
		}
	}
	for i, pool := range f.pools {
		if differs("Pool "+c.layout.Name(pool), c.layout.Lines(nil, f.pools[i:i+1])) {
			changed.pools = append(changed.pools, pool)
		}
	}
	lines := c.layout.Lines(changed.models, changed.pools)
	for _, name := range slices.Sorted(maps.Keys(c.shown)) {
		if rendered[name] == "" {
			lines = append(lines, name+" has gone")
		}
	}
	if c.shown = rendered; len(lines) == 0 {
		return nil
	}
	return printLines(out, slices.Concat([]string{"--- " + now.UTC().Format(time.RFC3339)}, lines)...)
}
