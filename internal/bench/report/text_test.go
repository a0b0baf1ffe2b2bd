package report

import (
	"encoding/csv"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/api/v1alpha1"
)

func TestMarkdownKeepsNamesAsText(t *testing.T) {
	for text, want := range map[string]string{
		"no_ib stdev_":          "no_ib stdev_",
		"_a_ __b__ *c* ~d~ `e`": "\\_a_ \\_\\_b__ \\*c\\* \\~d\\~ \\`e\\`",
		`a|b\|c`:                `a\|b\\\|c`,
		"![a](b) <i> &lt; $x$":  `!\[a\](b) \<i\> \&lt; \$x\$`,
		"http://a www.a":        `http\://a www\.a`,
		"# a\n# b":              `\# a\\n# b`,
		"    12. a":             `12\. a`,
		"---":                   `\---`,
	} {
		NewWithT(t).Expect(markdownLine(text)).To(Equal(want))
	}
}

func TestPrintable(t *testing.T) {
	NewWithT(t).Expect(Printable("é猫\x1b[2J\r\n\u009b\u202e\xff")).To(Equal(`é猫\x1b[2J\r\n\u009b\u202e` + "\ufffd"))
}

func TestJSONIsPrintableAndKeepsItsValues(t *testing.T) {
	g, out := NewWithT(t), new(strings.Builder)
	g.Expect(WriteJSON(out, map[string]string{"a": "é\u009b2J\x7f\u202e"}, " ")).To(Succeed())
	g.Expect(out.String()).To(Equal("{\n \"a\": \"é\\u009b2J\\u007f\\u202e\"\n}\n"))
}

func TestWideTablesContinueBelow(t *testing.T) {
	g := NewWithT(t)
	var runs []v1alpha1.Run
	for i := range 8 {
		name := fmt.Sprint(strings.Repeat("v", 62), i)
		runs = append(runs, runOf(name, 1, float64(i+1)), runOf(name, 2, float64(i+1)))
	}
	text := render(g, FormatTable, reportOf("wide", runs...))
	expectFitForTerminal(g, text)
	g.Expect(text).To(MatchRegexp(`(?m)^Max wake call \(ms\) .* 1200$`))
}

func expectFitForTerminal(g Gomega, text string) {
	for line := range strings.SplitSeq(text, "\n") {
		g.Expect(line).To(Equal(Printable(line)))
		g.Expect(Terminal.StringWidth(line)).To(BeNumerically("<=", terminalWidth), line)
	}
}

func FuzzNamesStayText(f *testing.F) {
	for _, name := range []string{
		`"><script>alert(1)</script>`, "=1+1", " @SUM(A1)", "-2", "\t=1", "a|b\n# c\n```", "\x1b[2J\u202e", "\xff", strings.Repeat("猫", 63),
	} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		g := NewWithT(t)
		name += "!" // A name that is empty, or another variant's, would rightly change the layout.
		named, tame := namedReport(name), namedReport("tame")
		if SaysSimulated(name) {
			named = tame
		}
		for _, with := range [][]*v1alpha1.BenchmarkReport{nil, {plainReport()}} {
			both := func(format string) (string, string) {
				return render(g, format, append(with, named)...), render(g, format, append(with, tame)...)
			}
			terminal, _ := both(FormatTable)
			expectFitForTerminal(g, terminal)

			page, tamePage := both(FormatHTML)
			for _, markup := range []string{"<", ">", `"`} {
				g.Expect(strings.Count(page, markup)).To(Equal(strings.Count(tamePage, markup)))
			}

			markdown, tameMarkdown := both(FormatMarkdown)
			g.Expect(tableShapes(markdown)).To(Equal(tableShapes(tameMarkdown)))

			sheet, _ := both(FormatCSV)
			rows, err := csv.NewReader(strings.NewReader(sheet)).ReadAll()
			g.Expect(err).NotTo(HaveOccurred())
			for _, cells := range rows {
				for _, cell := range cells {
					if strings.IndexAny(strings.TrimLeft(cell, " "), "=+-@\t\r") == 0 {
						t.Fatalf("a spreadsheet would run %q", cell)
					}
				}
			}
		}
	})
}

// tableShapes counts the cell borders of each row, outside code blocks.
func tableShapes(markdown string) (borders []int) {
	var fence string
	for line := range strings.SplitSeq(markdown, "\n") {
		switch {
		case fence == "" && strings.HasPrefix(line, "```"):
			fence = line
		case line == fence:
			fence = ""
		case fence == "" && strings.HasPrefix(line, "|"):
			borders = append(borders, strings.Count(strings.NewReplacer(`\\`, "", `\|`, "").Replace(line), "|"))
		}
	}
	return borders
}
