package main

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// A figure is one row of the table.
type figure struct {
	name  string
	value float64
	// format prints the value and the limit.
	format string
	// limit is the highest value that meets the target, or nil if there is none.
	limit *float64
	// basis gives what the value was worked out from.
	basis string
}

// missed is written so that NaN misses.
func (f figure) missed() bool { return f.limit != nil && !(f.value <= *f.limit) }

func (f figure) target() string {
	switch {
	case f.limit == nil:
		return ""
	case f.missed():
		return fmt.Sprintf("≤ "+f.format+" **missed**", *f.limit)
	}
	return fmt.Sprintf("≤ "+f.format, *f.limit)
}

type report struct {
	figures   []figure
	simulated []string
}

func (r *report) add(s section, figures []figure) {
	r.figures = append(r.figures, figures...)
	if !slices.Contains(r.simulated, s.simulated) {
		r.simulated = append(r.simulated, s.simulated)
	}
}

func (r *report) markdown() string {
	var text strings.Builder
	text.WriteString("\n| Figure | Measured | Target | From |\n|---|--:|--:|---|\n")
	for _, f := range r.figures {
		fmt.Fprintf(&text, "| %s | %s | %s | %s |\n", f.name, fmt.Sprintf(f.format, f.value), f.target(), f.basis)
	}
	fmt.Fprintf(&text, "\nMachine: %s, %s.\n\n", processors(), runtime.Version())
	text.WriteString("Catnap's programs and the control plane are real. Simulated:\n\n- The node: pods are host processes, and all traffic is on loopback.\n")
	for _, note := range r.simulated {
		fmt.Fprintf(&text, "- %s\n", note)
	}
	return text.String()
}

func (r *report) missedTargets() error {
	var misses []error
	for _, f := range r.figures {
		if f.missed() {
			misses = append(misses, fmt.Errorf("missed a target: %s", f.name))
		}
	}
	return errors.Join(misses...)
}

func processors() string {
	count := fmt.Sprintf("%d %s cores", runtime.NumCPU(), runtime.GOARCH)
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return count
	}
	if cpus, err := proc.CPUInfo(); err == nil && len(cpus) > 0 && cpus[0].ModelName != "" {
		return count + " (" + cpus[0].ModelName + ")"
	}
	return count
}
