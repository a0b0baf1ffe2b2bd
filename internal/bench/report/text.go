package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/mattn/go-runewidth"
)

// Printable makes text safe on one line of a terminal. It escapes the characters that would move the cursor,
// change the colours or reverse the text's direction.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if isTerminalControl(r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// WriteJSON writes a value and a line break, all on one line if indent is empty. It escapes what Printable
// does, where Go alone escapes only the ASCII control characters.
func WriteJSON(out io.Writer, value any, indent string) error {
	var encoded, safe bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r > ' ' && isTerminalControl(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	_, err := safe.WriteTo(out)
	return err
}

func isTerminalControl(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

func mapped(texts []string, f func(string) string) []string {
	result := make([]string, len(texts))
	for i, text := range texts {
		result[i] = f(text)
	}
	return result
}

// Prefixed returns the lines, each with a prefix.
func Prefixed(prefix string, lines []string) []string {
	return mapped(lines, func(line string) string { return prefix + line })
}

// Terminal measures text in a terminal's columns. It ignores the locale, so that a report is laid
// out the same everywhere.
var Terminal = &runewidth.Condition{StrictEmojiNeutral: true}

// wrap breaks Printable text between words, and within a word that is longer than a line.
func wrap(text string, limit int) (lines []string) {
	for {
		// Measuring only the start keeps a long text from taking quadratic time.
		start := strings.ToValidUTF8(text[:min(len(text), 1<<10)], "")
		line, _, _ := strings.Cut(Terminal.Wrap(start, limit), "\n")
		if len(line) < len(text) {
			if space := strings.LastIndexByte(text[:len(line)+1], ' '); space > 0 {
				line = text[:space]
			}
		}
		lines = append(lines, line)
		if text = strings.TrimLeft(text[len(line):], " "); text == "" {
			return lines
		}
	}
}
