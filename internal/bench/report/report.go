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
func CheckFormat(format string, formats []string) error {
	if !slices.Contains(formats, format) {
		return fmt.Errorf("unknown format %q; use one of %s", format, strings.Join(formats, ", "))
	}
	return nil
}

// Write writes a report in one of Formats. vllm-json has a line for each serving result, so its output may be
// empty.
func Write(w io.Writer, format string, r *v1alpha1.BenchmarkReport) error {
	layout := standardLayout
	if format == FormatMarkdown {
		layout = markdownLayout
	}
	return write(w, format, layout(r), r)
}

// Compare writes how b differs from a, in one of Formats. The formats for programs hold both reports whole.
func Compare(w io.Writer, format string, a, b *v1alpha1.BenchmarkReport) error {
	return write(w, format, comparisonLayout(a, b), a, b)
}

func write(w io.Writer, format string, doc *document, reports ...*v1alpha1.BenchmarkReport) error {
	var out bytes.Buffer
	err := CheckFormat(format, Formats)
	switch format {
	case FormatTable:
		writeTerminal(&out, doc)
	case FormatMarkdown:
		writeMarkdown(&out, doc)
	case FormatHTML:
		err = writeHTML(&out, doc)
	case FormatCSV:
		err = writeCSV(&out, reports)
	case FormatJSON:
		err = WriteJSON(&out, asObject(reports), "  ")
	case FormatVLLMJSON:
		err = writeVLLM(&out, reports)
	}
	if err != nil {
		return err
	}
	_, err = out.WriteTo(w)
	return err
}
