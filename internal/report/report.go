// Package report sums up a benchmark's results, and writes them for people and for programs.
package report

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"catnap.dev/catnap/api/v1alpha1"
)

// The formats of a report.
const (
	FormatTable    = "table"
	FormatMarkdown = "markdown"
	FormatCSV      = "csv"
	FormatJSON     = "json"
	FormatVLLMJSON = "vllm-json"
	FormatHTML     = "html"
)

// Formats lists what Write and Compare take. The first is the default.
var Formats = []string{FormatTable, FormatMarkdown, FormatCSV, FormatJSON, FormatVLLMJSON, FormatHTML}

// CheckFormat lets a command refuse a format before it does any work.
func CheckFormat(format string) error {
	if !slices.Contains(Formats, format) {
		return fmt.Errorf("unknown format %q; use one of %s", format, strings.Join(Formats, ", "))
	}
	return nil
}

// Write writes a report in one of Formats. vllm-json has a line for each serving result, so it may have none.
func Write(w io.Writer, format string, r *v1alpha1.BenchmarkReport) error {
	var out bytes.Buffer
	var err error
	switch format {
	case FormatCSV:
		err = writeCSV(&out, r)
	case FormatJSON:
		err = writeJSON(&out, portable(r))
	case FormatVLLMJSON:
		err = writeVLLM(&out, r)
	default:
		err = fmt.Errorf("unknown format %q", format)
	}
	if err == nil {
		_, err = out.WriteTo(w)
	}
	return err
}
