package dataset

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

const jsonSpace = " \t\r\n"

// jsonReader reads JSON one record at a time, and tracks the line number.
type jsonReader struct {
	*source
	decoder *json.Decoder
	array   bool
}

// readJSON reads objects that follow one another, as in JSON Lines, or that are the elements of one array.
func readJSON(text *source, array bool, take func(fields) error) error {
	j := jsonReader{source: text, decoder: json.NewDecoder(text), array: array}
	if array {
		if _, err := j.decoder.Token(); err != nil {
			return j.locate(err)
		}
	}
	var element json.RawMessage
	for j.decoder.More() {
		if err := j.decoder.Decode(&element); err != nil {
			return j.locate(err)
		}
		j.parsed = j.decoder.InputOffset()
		if err := takeObject(element, take); err != nil {
			return &lineError{j.lineOf(j.buffered()) - countLines(element), err}
		}
	}
	if array {
		if _, err := j.decoder.Token(); err != nil {
			return j.locate(err)
		}
	}
	switch _, err := j.decoder.Token(); {
	case errors.Is(err, io.EOF):
		return nil
	case array:
		return &lineError{j.lineOf(j.buffered()), errors.New("there is more after the array's end; in JSON lines, each line must be an object")}
	default:
		return j.locate(err)
	}
}

func takeObject(element []byte, take func(fields) error) error {
	// encoding/json would silently replace such bytes.
	if !utf8.Valid(element) {
		return errEncoding
	}
	var object fields
	if json.Unmarshal(element, &object) != nil {
		return errors.New("the record is not a JSON object")
	}
	return take(object)
}

// locate adds the line to a decoder's error. The error's own offset is of no use, since it leaves out what
// Token read.
func (j jsonReader) locate(err error) error {
	rest := bytes.TrimLeft(j.buffered(), jsonSpace)
	ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	switch syntax, _ := errors.AsType[*json.SyntaxError](err); {
	case bytes.HasPrefix(rest, []byte("\ufeff")):
		err = errors.New("it begins with a byte-order mark, as when files are joined; remove that")
	case ended && j.array:
		rest, err = nil, errors.New("the file ends before its array does")
	case ended:
		err = errors.New("it is not valid JSON: the file ends before the record does")
	case syntax != nil:
		// Parse the element alone. If that gives the same error, its offset locates the error within the
		// element. Outside an array, the record's own line is the better one: a missing brace shows in the next.
		again, _ := errors.AsType[*json.SyntaxError](json.Unmarshal(rest, new(json.RawMessage)))
		if j.array && again != nil && again.Error() == syntax.Error() {
			rest = rest[max(again.Offset-1, 0):]
		}
		err = fmt.Errorf("it is not valid JSON: %w", err)
	}
	return &lineError{j.lineOf(rest), err}
}

// lineOf returns the line on which the last bytes that were read begin.
func (j jsonReader) lineOf(last []byte) int { return j.lines + 1 - countLines(last) }

func (j jsonReader) buffered() []byte {
	rest, _ := io.ReadAll(j.decoder.Buffered()) // It is in memory.
	return rest
}
