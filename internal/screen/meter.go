package screen

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"time"

	"catnap.dev/catnap/internal/bench/report"
)

// countInterval is the least time between two log lines about the same step.
const countInterval = 30 * time.Second

var stepCount = regexp.MustCompile(`: (\d{1,9}) of ([1-9]\d{0,8})$`)

// Meter shows progress. It ignores write errors, since lost progress is no reason to fail.
type Meter struct {
	terminal *Screen
	log      io.Writer

	logged   string
	loggedAt time.Time
}

// NewMeter returns a meter that updates one line of out. If out is no terminal, it writes each step to log.
func NewMeter(out, log io.Writer) *Meter { return &Meter{terminal: New(out), log: log} }

// Show shows a step, with a bar if it ends in a count, as in "phases: 5 of 10".
func (m *Meter) Show(text string, now time.Time) {
	if m.terminal != nil {
		if count := stepCount.FindStringSubmatch(text); count != nil {
			done, _ := strconv.ParseInt(count[1], 10, 64)
			total, _ := strconv.ParseInt(count[2], 10, 64)
			text = Bar(done, 0, total) + " " + text
		}
		_ = m.terminal.Show(text)
		return
	}
	sameStep := stepCount.ReplaceAllString(text, "") == stepCount.ReplaceAllString(m.logged, "")
	if !sameStep || text != m.logged && now.Sub(m.loggedAt) >= countInterval {
		m.logged, m.loggedAt = text, now
		_, _ = fmt.Fprintln(m.log, report.Printable(text))
	}
}

// Clear erases the line.
func (m *Meter) Clear() {
	if m.terminal != nil {
		_ = m.terminal.Show()
	}
}
