package openai

import (
	"bufio"
	"bytes"
	"io"
	"iter"
)

const maxEventBytes = 1 << 20

// events yields the data of each server-sent event, which is valid until the next. An event
// that the stream's end interrupts is dropped, as the standard says.
func events(stream io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		lines := bufio.NewScanner(stream)
		lines.Buffer(make([]byte, 1<<10), maxEventBytes)
		var data []byte
		for lines.Scan() {
			if value, isData := bytes.CutPrefix(lines.Bytes(), []byte("data:")); isData {
				data = append(append(data, value...), '\n')
			}
			if len(data) > maxEventBytes {
				yield(nil, bufio.ErrTooLong)
				return
			}
			if len(lines.Bytes()) > 0 {
				continue
			}
			if event := bytes.TrimSpace(data); len(event) > 0 && !yield(event, nil) {
				return
			}
			data = data[:0]
		}
		if err := lines.Err(); err != nil {
			yield(nil, err)
		}
	}
}
