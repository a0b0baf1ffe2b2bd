package units

import (
	"fmt"
	"regexp"
)

// costlyNumber starts at the character before the number, and so never inside a \u escape.
var costlyNumber = regexp.MustCompile(`[^\w\\]([0-9.]*[eE][+-]?[0-9]{3}|[0-9.]{40})`)

// DefuseNumbers makes a stranger's JSON safe to decode into a resource.Quantity, whose parser takes
// hours over 1e-999999999. It escapes one character of each number with a long exponent or many
// digits. Text decodes as before, and a quantity, which undoes no escape, is refused.
func DefuseNumbers(json []byte) []byte {
	return costlyNumber.ReplaceAllFunc(json, func(number []byte) []byte {
		last := len(number) - 1
		return fmt.Appendf(nil, `%s\u%04x`, number[:last], number[last])
	})
}
