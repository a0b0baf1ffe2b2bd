package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"catnap.dev/catnap/internal/units"
)

// maxFileBytes holds two of the largest objects that etcd takes, indented and in UTF-16.
const maxFileBytes = 32 * units.MiB

const standardInput = "-"

func fileName(path string) string {
	if path == standardInput {
		return "standard input"
	}
	return path
}

// parseFile names the file in any error.
func parseFile[T any](path string, stdin io.Reader, parse func([]byte) (T, error)) (parsed T, _ error) {
	data, err := readFile(path, stdin)
	if err == nil {
		parsed, err = parse(data)
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", fileName(path), err)
	}
	return parsed, err
}

func readFile(path string, stdin io.Reader) ([]byte, error) {
	source := stdin
	if path != standardInput {
		file, err := os.Open(path)
		if err != nil {
			return nil, withoutPath(err)
		}
		defer file.Close()
		source = file
	}
	data, err := io.ReadAll(io.LimitReader(source, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxFileBytes/units.MiB)
	}
	return data, withoutPath(err)
}

// withoutPath leaves the naming of the file to the caller.
func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}

// decodeText turns what editors and shells save into UTF-8. Windows PowerShell's > writes UTF-16.
func decodeText(data []byte) ([]byte, error) {
	var unmarked transform.Transformer = transform.Nop
	// Without a byte-order mark, UTF-16 shows in the zero half of the first character.
	switch bytes.IndexByte(data, 0) {
	case 0:
		unmarked = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	case 1:
		unmarked = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unmarked), data)
	if err != nil {
		return nil, err
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d is not UTF-8 or UTF-16 text; save the file as UTF-8", number)
		}
	}
	return text, nil
}
