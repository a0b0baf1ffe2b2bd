// Package screen draws on a terminal: lines that are redrawn in place, bars, and a benchmark's progress.
package screen

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"catnap.dev/catnap/internal/bench/report"
)

// Screen redraws lines in place on a terminal.
type Screen struct {
	out io.Writer
	// size returns 0 for a dimension that is unknown.
	size  func() (columns, rows int)
	shown []string
}

// New returns nil unless out is a terminal that can move its cursor.
func New(out io.Writer) *Screen {
	file, isFile := out.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return nil
	}
	return &Screen{out: out, size: func() (int, int) {
		columns, rows, _ := term.GetSize(int(file.Fd()))
		return columns, rows
	}}
}

// Show replaces the lines shown last. It wraps them and cuts them to the screen's height itself, since erasing
// needs the exact number of rows, and cannot reach rows that have scrolled away.
func (s *Screen) Show(lines ...string) error {
	columns, height := s.size()
	columns = cmp.Or(columns, math.MaxInt)
	var rows []string
	for _, line := range lines {
		rows = append(rows, strings.Split(report.Terminal.Wrap(report.Printable(line), columns), "\n")...)
	}
	if height > 2 && len(rows) >= height {
		more := fmt.Sprintf("(%d more lines)", len(rows)-height+2)
		rows = append(rows[:height-2], report.Terminal.Truncate(more, columns, ""))
	}
	if slices.Equal(rows, s.shown) {
		return nil
	}
	var frame strings.Builder
	if len(s.shown) > 0 {
		fmt.Fprintf(&frame, "\r\x1b[%dA\x1b[J", len(s.shown))
	}
	for _, row := range rows {
		frame.WriteString(row + "\n")
	}
	s.shown = rows
	_, err := io.WriteString(s.out, frame.String())
	return err
}
