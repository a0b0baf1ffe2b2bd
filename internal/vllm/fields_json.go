package vllm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// The longest key that matters, with every letter escaped and its quotes.
const maxKeyBytes = len("previous_response_id")*len(`\u0000`) + 2

// maxValueBytes bounds the values that are copied out of a body, since no limit on memory counts the copies.
const maxValueBytes = 4096

var fieldKeys = []string{"model", "stream", "background", "previous_response_id"}

var byteOrderMark = []byte("\xef\xbb\xbf")

// readJSONFields walks the top level of a JSON object and skips over its values. A prompt is
// most of a body, and skipping a string runs at the speed of a search for its closing quote.
func readJSONFields(body []byte) (Fields, error) {
	s := scanner{text: body}
	// Python's json module accepts the mark that Windows editors write.
	if bytes.HasPrefix(body, byteOrderMark) {
		s.at = len(byteOrderMark)
	}
	if !s.take('{') {
		return Fields{}, errors.New("the body must be a JSON object in UTF-8")
	}
	var fields Fields
	var model []byte
	for first := true; !s.take('}'); first = false {
		key, value, ok := s.member(first)
		if !ok {
			return Fields{}, fmt.Errorf("the body is not valid JSON near byte %d", s.at)
		}
		if len(key) > maxKeyBytes {
			continue
		}
		name, _ := unquote(key)
		if len(value) > maxValueBytes && slices.Contains(fieldKeys, string(name)) {
			return Fields{}, fmt.Errorf("%q is longer than %d bytes", name, maxValueBytes)
		}
		switch string(name) {
		case "model":
			model = value
		case "stream":
			fields.Stream = isTrue(value)
		case "background":
			fields.Background = isTrue(value)
		case "previous_response_id":
			id, _ := unquote(value) // vLLM refuses what is neither a string nor null.
			fields.PreviousResponse = string(id)
		}
	}
	if s.skipSpace(); s.at < len(body) {
		return Fields{}, fmt.Errorf("the body goes on after its JSON object, at byte %d", s.at)
	}
	if model != nil && string(model) != "null" {
		name, ok := unquote(model)
		if !ok {
			return Fields{}, errors.New(`"model" must be a string`)
		}
		fields.Model = string(name)
	}
	return fields, nil
}

func unquote(value []byte) ([]byte, bool) {
	if value[0] != '"' {
		return nil, false
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1], true
	}
	var text string
	err := json.Unmarshal(value, &text)
	return []byte(text), err == nil
}

func isTrue(value []byte) bool {
	if text, ok := unquote(value); ok {
		return len(text) <= len("true") && meansTrue(string(text))
	}
	if value[0] < '0' || value[0] > '9' {
		return string(value) == "true"
	}
	number, err := strconv.ParseFloat(string(value), 64)
	return err == nil && number == 1
}

type scanner struct {
	text []byte
	at   int
}

func (s *scanner) member(first bool) (key, value []byte, ok bool) {
	if key, ok = s.key(first); !ok {
		return nil, nil, false
	}
	value = s.value()
	return key, value, value != nil
}

// key reads a member up to its value, and returns the key with its quotes.
func (s *scanner) key(first bool) ([]byte, bool) {
	if !first && !s.take(',') {
		return nil, false
	}
	key := s.value()
	return key, key != nil && key[0] == '"' && s.take(':')
}

// value returns the next value's text, or nil if there is none.
func (s *scanner) value() []byte {
	s.skipSpace()
	start := s.at
	if start == len(s.text) {
		return nil
	}
	var whole bool
	switch s.text[start] {
	case '"':
		whole = s.skipString()
	case '{', '[':
		whole = s.skipNested()
	default:
		for s.at < len(s.text) && !endsLiteral(s.text[s.at]) {
			s.at++
		}
		whole = s.at > start
	}
	if !whole {
		return nil
	}
	return s.text[start:s.at]
}

func (s *scanner) skipString() bool {
	for s.at++; ; {
		quote := bytes.IndexByte(s.text[s.at:], '"')
		if quote < 0 {
			return false
		}
		s.at += quote + 1
		// The opening quote stops this count, so it stays within the text.
		backslashes := 0
		for s.text[s.at-2-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return true
		}
	}
}

func (s *scanner) skipNested() bool {
	for depth := 0; s.at < len(s.text); {
		switch s.text[s.at] {
		case '"':
			if !s.skipString() {
				return false
			}
			continue
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		if s.at++; depth == 0 {
			return true
		}
	}
	return false
}

func (s *scanner) take(want byte) bool {
	if s.skipSpace(); s.at == len(s.text) || s.text[s.at] != want {
		return false
	}
	s.at++
	return true
}

func (s *scanner) skipSpace() {
	for s.at < len(s.text) && isSpace(s.text[s.at]) {
		s.at++
	}
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

func endsLiteral(c byte) bool { return c == ',' || c == '}' || c == ']' || isSpace(c) }
