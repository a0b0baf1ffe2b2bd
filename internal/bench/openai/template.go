package openai

import (
	"bytes"
	"encoding/json"
)

// textKeys are the keys of a token's text, in a completion and in a chat.
var textKeys = [][]byte{[]byte(`"text":`), []byte(`"reasoning":`), []byte(`"reasoning_content":`), []byte(`"content":`)}

// template recognises chunks that differ from a decoded one only in their text. Nearly all of a
// stream's do, and decoding each would be most of the cost of a token.
type template struct {
	// before and after enclose the text's JSON string.
	before, after []byte
	// shortest is the least length of that string. Whether an empty text is a token depends on the rest of the
	// chunk, so it matches only if the decoded text was empty too.
	shortest int
}

// learn makes the template from a chunk, which must be valid JSON.
func (t *template) learn(chunk []byte) {
	*t = template{before: t.before[:0], after: t.after[:0]}
	for _, textKey := range textKeys {
		// Make sure that the match is a key, and not part of a string. A quote after a brace, a comma or a space
		// is not escaped. It cannot end a string either, since a bare word would follow.
		key := bytes.Index(chunk, textKey)
		if key < 1 || !bytes.ContainsAny(chunk[key-1:key], "{, ") {
			continue
		}
		value := bytes.TrimLeft(chunk[key+len(textKey):], " ")
		if length := stringLength(value); length > 0 {
			t.before, t.after = append(t.before, chunk[:len(chunk)-len(value)]...), append(t.after, value[length:]...)
			t.shortest = min(length, len(`"a"`))
			return
		}
	}
}

func (t *template) matches(chunk []byte) bool {
	rest, opens := bytes.CutPrefix(chunk, t.before)
	text, closes := bytes.CutSuffix(rest, t.after)
	return len(t.before) > 0 && opens && closes && len(text) >= t.shortest && stringLength(text) == len(text)
}

// stringLength returns the length of the JSON string at the start of text, with its quotes, or 0 if there is
// none.
func stringLength(text []byte) int {
	if len(text) == 0 || text[0] != '"' {
		return 0
	}
	escapes := false
	for i := 1; i < len(text) && text[i] >= ' '; i++ {
		switch text[i] {
		case '\\':
			i, escapes = i+1, true
		case '"':
			if escapes && !json.Valid(text[:i+1]) {
				return 0
			}
			return i + 1
		}
	}
	return 0
}
