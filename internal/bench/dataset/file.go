package dataset

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"catnap.dev/catnap/internal/textfile"
	"catnap.dev/catnap/internal/units"
)

// headBytes is how much of a file's start decides its format.
const headBytes = 64 << 10

var (
	errRecordTooLarge = fmt.Errorf("the record is larger than the limit of %s", units.Bytes(MaxRecordBytes))
	errEncoding       = errors.New("the text is neither UTF-8, nor UTF-16 with a byte-order mark; save it as UTF-8")
)

// otherFormats are what people may give in place of a dataset, by their first bytes.
var otherFormats = map[string]string{
	"PAR1": "Parquet", "ARROW1": "Arrow", "\xff\xff\xff\xff": "Arrow", "PK\x03\x04": "a zip archive or a workbook",
	"\x28\xb5\x2f\xfd": "packed with zstd", "\xfd7zXZ": "packed with xz", "BZh": "packed with bzip2", "\x1f\x8b": "gzipped twice",
	"version https://git-lfs": "a Git LFS pointer",
}

// unpack calls read with a file's content, unpacked if it is gzipped.
func unpack(ctx context.Context, path string, limit int64, read func(io.Reader) error) error {
	// Check the file before opening it, since opening a pipe would block.
	switch info, err := os.Stat(path); {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case info.Size() > limit:
		return fmt.Errorf("it is larger than the limit of %s; use a part of it", units.Bytes(limit))
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	content := func() io.Reader { return io.NewSectionReader(file, 0, limit) }

	unpacked, err := gzip.NewReader(content())
	if err != nil { // It is not gzipped.
		return read(content())
	}
	// Measure it first, since parsing up to the limit would take minutes.
	switch size, err := io.Copy(io.Discard, io.LimitReader(unpacked, limit+1)); {
	case err != nil:
		return fmt.Errorf("it is gzipped, but damaged or cut short: %w", err)
	case size > limit:
		return fmt.Errorf("unpacked, it is larger than the limit of %s; use a part of it", units.Bytes(limit))
	}
	if err := unpacked.Reset(content()); err != nil {
		return err
	}
	return read(io.LimitReader(unpacked, limit))
}

// fields are a record's values, by the names that the file gives them.
type fields map[string]json.RawMessage

// readRecords calls take for each record of a JSON or a CSV file. It adds the line to take's error.
func readRecords(content io.Reader, take func(fields) error) error {
	text := bufio.NewReaderSize(textfile.NewReader(content), headBytes)
	head, err := text.Peek(headBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	for start, format := range otherFormats {
		if bytes.HasPrefix(head, []byte(start)) {
			return fmt.Errorf("it is %s; give JSON lines, a JSON array or CSV, plain or gzipped", format)
		}
	}
	if bytes.HasPrefix(head[min(257, len(head)):], []byte("ustar")) && bytes.IndexByte(head[:257], 0) >= 0 {
		return errors.New("it is a tar archive; give the file that is in it")
	}
	start := strings.TrimLeft(string(head), jsonSpace)
	switch {
	case strings.Contains(start[:min(len(start), 4)], "\x00"):
		return errEncoding
	case start == "" || start[0] == '{' || start[0] == '[':
		return readJSON(&source{text: text}, strings.HasPrefix(start, "["), take)
	}
	return readCSV(&source{text: text}, start, take)
}

// source feeds a parser, and fails once a record is past MaxRecordBytes. The parsers themselves have no limit.
type source struct {
	text io.Reader
	// bytes and lines count what the parser was given, including what it has buffered and not yet parsed.
	bytes int64
	lines int
	// parsed is the offset at which the last record ended.
	parsed int64
}

// Read fills p, since a JSON decoder scans a run of blank lines again after each read.
func (s *source) Read(p []byte) (int, error) {
	room := MaxRecordBytes - (s.bytes - s.parsed)
	if room <= 0 {
		return 0, errRecordTooLarge
	}
	n, err := io.ReadFull(s.text, p[:min(int64(len(p)), room)])
	s.bytes, s.lines = s.bytes+int64(n), s.lines+countLines(p[:n])
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	return n, err
}

func countLines(text []byte) int { return bytes.Count(text, []byte{'\n'}) }
