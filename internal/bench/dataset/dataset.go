// Package dataset samples files of prompts, without loading a whole file. Its errors give the file, the line
// and the cause, and quote no prompt.
package dataset

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"catnap.dev/catnap/api/v1alpha1"
)

// The limits of a file. Its sizes are those after unpacking.
const (
	MaxFileBytes    = 2 << 30
	MaxRecordBytes  = 8 << 20
	MaxInputTokens  = 1 << 20
	MaxOutputTokens = 32768
)

const (
	// maxShareGPTPromptBytes keeps out of the sample the prompts that are far past the benchmark's limit of
	// 1,024 tokens.
	maxShareGPTPromptBytes = 32 << 10
	maxUnreadColumns       = 12
)

// File is a dataset.
type File struct {
	Path string
	// Name is the file's name in errors.
	Name string
	// ShareGPT takes only the first question of each conversation, with its answer.
	ShareGPT bool
}

// Sample is some of a file's records, and what the whole file showed.
type Sample struct {
	Records []Record
	// Route is the one that suits the records.
	Route    v1alpha1.Route
	Warnings []string
}

// Sample checks the whole file, and returns the first records of a seeded shuffle: count of
// them, or as many as fit in MaxSampleBytes, and one at least.
func (f File) Sample(ctx context.Context, seed uint64, count int) (Sample, error) {
	var sample Sample
	err := unpack(ctx, f.Path, MaxFileBytes, func(text io.Reader) (err error) {
		sample, err = f.parse(text, newShuffle(seed, count))
		return err
	})
	if ctx.Err() != nil {
		return Sample{}, context.Cause(ctx)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err // Leave out the path, which may be a mount point that the user never chose.
	}
	if _, ok := errors.AsType[*lineError](err); ok {
		return Sample{}, fmt.Errorf("%s, %w", f.Name, err)
	} else if err != nil {
		return Sample{}, fmt.Errorf("%s: %w", f.Name, err)
	}
	return sample, nil
}

func (f File) parse(text io.Reader, kept *shuffle) (Sample, error) {
	found := findings{routes: map[v1alpha1.Route]bool{}, sources: map[string]bool{}, unread: map[string]bool{}}
	read := (*row).request
	if f.ShareGPT {
		read = (*row).exchange
	}
	take := func(r *row) error {
		record, err := read(r)
		switch {
		case err != nil:
			return err
		case record.Prompt != "" || record.InputTokens > 0:
			found.add(r)
			kept.offer(record)
		case !f.ShareGPT: // Its filter always drops many.
			found.skipped++
		}
		return nil
	}
	err := readRecords(text, func(record fields) error {
		r := newRow(record)
		inner := r.wrapped()
		if len(inner) == 0 {
			return take(r)
		}
		for i, record := range inner {
			if err := take(newRow(record)); err != nil {
				return fmt.Errorf(`record %d of "data": %w`, i+1, err)
			}
		}
		return nil
	})
	switch {
	case err != nil:
		return Sample{}, err
	case len(found.routes) == 0 && f.ShareGPT:
		return Sample{}, errors.New("it holds no conversation with a usable prompt and an answer")
	case len(found.routes) == 0 && found.skipped > 0:
		return Sample{}, errors.New("it holds no prompt: each record lacks a user's turn, or has a length of 0")
	case len(found.routes) == 0:
		return Sample{}, errors.New("it holds no prompt")
	}
	return Sample{Records: kept.records(), Route: found.route(), Warnings: found.warnings()}, nil
}

// findings are about the whole file, so that they do not depend on the seed.
type findings struct {
	routes              map[v1alpha1.Route]bool
	sources, unread     map[string]bool
	skipped, oddLengths int
}

func (f *findings) add(r *row) {
	f.routes[r.route] = true
	if r.source != "" {
		f.sources[r.source] = true
	}
	if r.oddLength {
		f.oddLengths++
	}
	for _, name := range r.unread() {
		if len(f.unread) < maxUnreadColumns {
			f.unread[name] = true
		}
	}
}

func (f *findings) route() v1alpha1.Route {
	switch {
	case f.routes[v1alpha1.RouteChat]:
		return v1alpha1.RouteChat
	case f.routes[v1alpha1.RouteEmbeddings]:
		return v1alpha1.RouteEmbeddings
	}
	return v1alpha1.RouteCompletions
}

func (f *findings) warnings() (warnings []string) {
	if len(f.unread) > 0 {
		warnings = append(warnings, "These columns of the dataset are not read: "+strings.Join(slices.Sorted(maps.Keys(f.unread)), ", ")+".")
	}
	if f.skipped > 0 {
		warnings = append(warnings, fmt.Sprintf("Records of the dataset with no user's turn, or with a length of 0, are left out (%d).", f.skipped))
	}
	if f.oddLengths > 0 {
		warnings = append(warnings, fmt.Sprintf("Lengths of answers in the dataset that are not whole numbers from 1 to %d are not used (%d).", MaxOutputTokens, f.oddLengths))
	}
	if len(f.routes) > 1 {
		warnings = append(warnings, "The dataset has records for several routes, and all go to one.")
	} else if len(f.sources) > 1 {
		warnings = append(warnings, "The dataset's prompts come from several columns: "+strings.Join(slices.Sorted(maps.Keys(f.sources)), ", ")+".")
	}
	return warnings
}

type lineError struct {
	line  int
	cause error
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.cause) }
