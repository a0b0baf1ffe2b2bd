package screen

import (
	"math"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestAScreenErasesExactlyWhatItDrew(t *testing.T) {
	g := NewWithT(t)
	var out strings.Builder
	s := Screen{out: &out, size: func() (int, int) { return 15, 5 }}
	draw := func(lines ...string) string {
		out.Reset()
		g.Expect(s.Show(lines...)).To(Succeed())
		return out.String()
	}
	g.Expect(draw("模型模型模型模型", "\x1b[2J")).To(Equal("模型模型模型模\n型\n\\x1b[2J\n"))
	g.Expect(draw("模型模型模型模型", "\x1b[2J")).To(BeEmpty())
	g.Expect(draw("a", "b", "c", "d", "e")).To(Equal("\r\x1b[3A\x1b[Ja\nb\nc\n(2 more lines)\n"))
	g.Expect(draw()).To(Equal("\r\x1b[4A\x1b[J"))
}

func TestProgress(t *testing.T) {
	g := NewWithT(t)
	var out strings.Builder
	meter := Meter{log: &out}
	for i, text := range []string{"warming up\x1b", "phases: 1 of 9", "phases: 2 of 9", "phases: 3 of 9", "serving: 1 of 4"} {
		meter.Show(text, time.Time{}.Add(time.Duration(i)*countInterval/2))
	}
	g.Expect(out.String()).To(Equal("warming up\\x1b\nphases: 1 of 9\nphases: 3 of 9\nserving: 1 of 4\n"))

	out.Reset()
	meter.terminal = &Screen{out: &out, size: func() (int, int) { return 0, 0 }}
	meter.Show("serving: 1 of 4", time.Time{})
	g.Expect(out.String()).To(Equal("[#####...............] serving: 1 of 4\n"))
}

func TestBar(t *testing.T) {
	for _, c := range []struct {
		used, freed, whole int64
		want               string
	}{
		{0, 0, 100, "[....................]"},
		{25, 50, 100, "[#####~~~~~~~~~~.....]"},
		{1, 0, 1000, "[#...................]"},
		{0, 100, 100, "[~~~~~~~~~~~~~~~~~~~~]"},
		{50, -20, 100, "[##########..........]"},
		{-5, 0, 100, "[....................]"},
		{0, 0, 0, "[....................]"},
		{math.MaxInt64, math.MaxInt64, 1, "[####################]"},
	} {
		NewWithT(t).Expect(Bar(c.used, c.freed, c.whole)).To(Equal(c.want), "%+v", c)
	}
}
