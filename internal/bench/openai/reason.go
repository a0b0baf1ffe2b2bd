package openai

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"strings"
	"unicode"
)

const (
	maxReasonBytes = 1 << 10
	omitted        = "…"

	// Text that a message shares with a prompt is taken for a quotation from this many bytes of letters and
	// digits. A shorter run must stand out: it follows a quotation mark or a quotation, has a digit, or is a
	// whole turn.
	quotationBytes      = 12
	shortQuotationBytes = 4
)

var (
	errorCode = regexp.MustCompile(`^[a-z]+(_[a-z]+){1,4}$`)
	// A word is a run of ASCII letters and digits, or any one other letter, since some scripts have no spaces.
	word          = regexp.MustCompile(`[A-Za-z0-9]+|[\pL\pN]`)
	escapedSpace  = regexp.MustCompile(`\\+[nrt]`)
	escapedLetter = regexp.MustCompile(`(\\+(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|x[0-9a-fA-F]{2}))+`)
	omissions     = regexp.MustCompile(omitted + `([^\pL\pN]*` + omitted + `)+`)
)

// reasonOf returns the code and the message of an error, in any of the shapes that servers send. The message
// may quote the prompt or the key.
func reasonOf(body []byte) (code, message string) {
	var reply map[string]any
	if json.Unmarshal(body, &reply) != nil {
		// A page, or JSON that was cut, is no sentence.
		if body = bytes.TrimSpace(body); len(body) == 0 || bytes.ContainsAny(body[:1], "<{[") {
			return "", ""
		}
		return "", string(body)
	}
	if inner, ok := reply["error"].(map[string]any); ok {
		reply = inner
	} else if list, _ := reply["detail"].([]any); len(list) > 0 { // FastAPI's
		reply, _ = list[0].(map[string]any)
	}
	text := func(field string) string {
		value, _ := reply[field].(string)
		return value
	}
	if code = text("code"); len(code) > 40 || !errorCode.MatchString(code) {
		code = ""
	}
	return code, cmp.Or(text("message"), text("error"), text("detail"), text("msg"))
}

// redact returns a server's message on one line, less what it quotes of a request's prompt or of the key.
// Servers quote with other escapes, or only in part, so it compares letters and digits alone.
func redact(message string, prompt any, key string) string {
	if len(key) >= quotationBytes/2 {
		message = strings.ReplaceAll(message, key, omitted)
	}
	message = strings.ToValidUTF8(message[:min(len(message), maxReasonBytes)], "")
	message = escapedLetter.ReplaceAllString(escapedSpace.ReplaceAllString(message, " "), omitted)
	message = strings.Join(strings.FieldsFunc(message, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }), " ")

	var sent any
	encoded, _ := json.Marshal(prompt) // It has been sent.
	_ = json.Unmarshal(encoded, &sent)
	secrets, key := "|"+strings.Join(textsOf(sent), "|")+"|", letters(key)
	words := word.FindAllStringIndex(message, -1)
	var out strings.Builder
	done := 0
	for i, first := range words {
		if first[0] < done {
			continue
		}
		// Find the longest run from this word that the prompt has too.
		shared, end := "", first[1]
		for _, next := range words[i:] {
			longer := shared + letters(message[next[0]:next[1]])
			if !strings.Contains(secrets, longer) {
				break
			}
			shared, end = longer, next[1]
		}
		standsOut := strings.ContainsAny(message[max(first[0]-1, 0):first[0]], "'\"`") || strings.ContainsAny(shared, "0123456789") ||
			strings.Contains(secrets, "|"+shared+"|") || i > 0 && words[i-1][1] == done
		own := letters(message[first[0]:first[1]])
		if len(shared) >= quotationBytes || len(shared) >= shortQuotationBytes && standsOut ||
			own == key || len(own) >= shortQuotationBytes && strings.Contains(key, own) {
			out.WriteString(message[done:first[0]] + omitted)
			done = end
		}
	}
	return omissions.ReplaceAllString(out.String()+message[done:], omitted)
}

// textsOf returns the letters of each string in a decoded JSON value. A short string is also given without its
// first line, which may be a tag.
func textsOf(value any) (texts []string) {
	switch value := value.(type) {
	case string:
		if _, rest, _ := strings.Cut(value, "\n"); len(rest) < maxReasonBytes {
			texts = append(texts, letters(rest))
		}
		texts = append(texts, letters(value))
	case []any:
		for _, element := range value {
			texts = append(texts, textsOf(element)...)
		}
	case map[string]any:
		for name, member := range value {
			if name != "role" && name != "type" {
				texts = append(texts, textsOf(member)...)
			}
		}
	}
	return texts
}

func letters(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsNumber(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, text)
}
