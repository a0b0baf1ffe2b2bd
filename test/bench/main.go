// Command bench measures Catnap's own programs on a local cluster, prints the figures as a
// Markdown table, and fails if one misses its target. docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A section measures related figures. Each has a file of its own.
type section struct {
	name string
	// simulated says what in its figures is not real.
	simulated string
	measure   func(context.Context, *rig) ([]figure, error)
}

// The scale section comes last, since it leaves a full cluster behind.
var sections = []section{wakeSection, swapSection, startSection, arbiterSection, placementSection, cpuSection, cutSection, memorySection, floodSection, runnerSection, scaleSection}

// sectionTimeout is several times what a section takes, even on a busy machine.
const sectionTimeout = 30 * time.Minute

func main() {
	log.SetFlags(0)
	only := flag.String("section", "", "run only this one of: "+sectionNames())
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *only)
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(ctx context.Context, only string) (err error) {
	chosen := slices.DeleteFunc(slices.Clone(sections), func(s section) bool { return only != "" && s.name != only })
	if len(chosen) == 0 {
		return fmt.Errorf("there is no section %q; choose from: %s", only, sectionNames())
	}
	log.Print("Starting a local cluster")
	r, err := startRig(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.stop()) }()

	var results report
	for _, s := range chosen {
		log.Print("Measuring ", s.name)
		figures, err := r.run(ctx, s)
		if err != nil {
			return fmt.Errorf("section %s: %w", s.name, err)
		}
		results.add(s, figures)
	}
	fmt.Print(results.markdown())
	return results.missedTargets()
}

func sectionNames() string {
	names := make([]string, len(sections))
	for i, s := range sections {
		names[i] = s.name
	}
	return strings.Join(names, ", ")
}
