package dataset

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// readCSV reads a table whose first row names the columns. start is the text's start, which shows the
// separator.
func readCSV(text *source, start string, take func(fields) error) error {
	first, _, _ := strings.Cut(start, "\n")
	if strings.Contains(strings.TrimSpace(first), "\r") {
		return errors.New("its lines end in a carriage return alone; save it with LF or CRLF")
	}
	table := csv.NewReader(text)
	table.FieldsPerRecord = -1
	if at := strings.IndexAny(first, ",;\t"); at >= 0 {
		table.Comma, table.TrimLeadingSpace = rune(first[at]), first[at] != '\t' && strings.HasPrefix(first[at+1:], " ")
	}
	var header []string
	for line := 0; ; {
		cells, err := table.Read()
		if parse, ok := errors.AsType[*csv.ParseError](err); ok {
			return &lineError{parse.StartLine, fmt.Errorf("it is neither a JSON object nor valid CSV: %w", parse.Err)}
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return &lineError{line + 1, err}
		}
		text.parsed = table.InputOffset()
		line, _ = table.FieldPos(0)
		switch all := strings.Join(cells, " "); {
		case !utf8.ValidString(all):
			err = errEncoding
		case strings.TrimSpace(all) == "":
		case header == nil && strings.HasPrefix(all, "sep="): // Excel's hint
		case header == nil:
			header, err = cells, checkHeader(cells)
		default:
			err = takeCells(header, cells, take)
		}
		if err != nil {
			return &lineError{line, err}
		}
	}
}

// checkHeader quotes no name, since the row may be a prompt.
func checkHeader(names []string) error {
	var known []string
	for _, name := range names {
		if key := columnKey(name); knownColumns.Has(key) {
			if slices.Contains(known, key) {
				return errors.New("the header names a column twice")
			}
			known = append(known, key)
		}
	}
	if len(known) == 0 {
		return errors.New(`it is neither a JSON object nor a CSV header with a column such as "prompt"; a plain list needs that word as its first line, and quotes around a line with a comma`)
	}
	return nil
}

func takeCells(header, cells []string, take func(fields) error) error {
	record := fields{}
	for i, cell := range cells {
		if i < len(header) {
			record[strings.TrimSpace(header[i])], _ = json.Marshal(cell) // A string always can be.
		} else if cell != "" {
			return errors.New("the row has more cells than the header; quote a cell that holds the separator")
		}
	}
	return take(record)
}
