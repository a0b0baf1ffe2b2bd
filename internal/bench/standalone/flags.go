package standalone

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench"
	"catnap.dev/catnap/internal/bench/report"
	"catnap.dev/catnap/internal/bench/specflags"
)

// Options are the command's flags.
type Options struct {
	flags *pflag.FlagSet
	spec  *specflags.Flags

	url, model, format  string
	shareGPT, jsonLines string
}

// NewOptions adds the command's flags to a set.
func NewOptions(flags *pflag.FlagSet) *Options {
	o := &Options{flags: flags}
	flags.SortFlags = false
	flags.StringVar(&o.url, "url", "", "the API's base, such as http://localhost:8000/v1")
	flags.StringVar(&o.model, "model", "", "the model's name (default: the only one that the server lists)")
	flags.StringVarP(&o.format, "output", "o", report.FormatTable, "one of "+strings.Join(report.Formats, ", "))
	o.spec = specflags.Add(flags, specflags.Phases, specflags.Serving)
	flags.StringVar(&o.shareGPT, "sharegpt", "", "serving: a ShareGPT `file` to take prompts from")
	flags.StringVar(&o.jsonLines, "jsonl", "", "serving: a `file` of prompts or conversations: JSON lines, a JSON array or CSV, plain or gzipped")
	return o
}

// baseURL adds /v1 to a URL without a path. Its errors leave out the URL, which may hold a secret.
func (o *Options) baseURL() (string, error) {
	base, err := url.Parse(strings.TrimRight(o.url, "/"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return "", errors.New("--url must be the API's base, such as http://localhost:8000/v1")
	}
	if base.User != nil || strings.ContainsAny(o.url, "?#") {
		return "", errors.New("--url must have no user, query or fragment; put a key in " + keyVariable)
	}
	if base.Path = cmp.Or(base.Path, "/v1"); !strings.HasSuffix(base.EscapedPath(), "/v1") {
		return "", errors.New("--url must end in /v1")
	}
	return base.String(), nil
}

func (o *Options) validate() error {
	if err := report.CheckFormat(o.format, report.Formats); err != nil {
		return fmt.Errorf("--output: %w", err)
	}
	if err := o.spec.Validate(); err != nil {
		return err
	}
	if o.format == report.FormatVLLMJSON && !o.spec.Runs(specflags.Serving) {
		return errors.New("--output vllm-json needs serving in --suites")
	}
	return o.validateDataset()
}

func (o *Options) validateDataset() error {
	hasFile := o.flags.Changed("sharegpt") || o.flags.Changed("jsonl")
	switch {
	case !hasFile:
	case !o.spec.Runs(specflags.Serving):
		return errors.New("--sharegpt and --jsonl need serving in --suites")
	case o.flags.Changed("sharegpt") && o.flags.Changed("jsonl"):
		return errors.New("give only one of --sharegpt and --jsonl")
	case o.shareGPT+o.jsonLines == "":
		return errors.New("--sharegpt and --jsonl take a file's path")
	case o.flags.Changed("range-percent"):
		return errors.New("--range-percent is for made-up prompts, not a file's")
	case o.flags.Changed("input-tokens") && !o.spec.Runs(specflags.Phases):
		return errors.New("--input-tokens is for made-up prompts, not a file's")
	}
	return nil
}

// plan builds the plan from options that passed validate.
func (o *Options) plan() bench.Plan {
	spec := o.spec.Spec()
	switch {
	case o.shareGPT != "":
		spec.Serving.Dataset = v1alpha1.Dataset{ShareGPT: o.fileDataset(o.shareGPT)}
	case o.jsonLines != "":
		spec.Serving.Dataset = v1alpha1.Dataset{JSONLines: o.fileDataset(o.jsonLines)}
	}
	return bench.Plan{Spec: spec, Seed: ptr.Deref(spec.Seed, rand.Int32()), DatasetPath: o.shareGPT + o.jsonLines}
}

// fileDataset describes a local file as a hostPath volume, since a valid report must say where its dataset
// came from.
func (o *Options) fileDataset(path string) *v1alpha1.FileDataset {
	return &v1alpha1.FileDataset{
		Volume:       &v1alpha1.VolumeFile{HostPath: &corev1.HostPathVolumeSource{Path: filepath.Dir(path)}, Path: filepath.Base(path)},
		OutputTokens: o.spec.OutputTokens(),
	}
}
