package report

import (
	"strconv"
	"strings"
	"unicode"
)

// Printable makes text safe on one line of a terminal. It spells out what would move the cursor,
// change the colours or turn the line's direction.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
