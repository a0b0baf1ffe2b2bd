package proxy

import (
	"bufio"
	"bytes"
	"errors"
	"net/http"
)

// headSize is the size of a message's first line and headers.
type headSize struct{ bytes, headers int }

var (
	maxHead = headSize{bytes: 64 << 10, headers: 100}
	// maxForwardedHead has room for the headers that a gateway or a pod adds.
	maxForwardedHead = headSize{bytes: maxHead.bytes + 4<<10, headers: maxHead.headers + 16}

	errHeadTooLarge = errors.New("its headers are too many or too long")
)

// headerBytes is what a parsed header takes besides its text, as an entry in a map.
const headerBytes = 128

const lengthOpener = "content-length:"

// A headMeter measures a head on its way to net/http's parser, so that the parser never gets too large a one.
type headMeter struct {
	limit headSize
	// isReading is true until the empty line that ends the head.
	isReading    bool
	bytes, lines int
	// firstLine is the length of the line with the URL.
	firstLine int
	// line is the length of the line so far, and opener its first bytes.
	line   int
	opener [len(lengthOpener)]byte
	// hasLength records a Content-Length, which the parser drops without a word from a chunked request.
	hasLength bool
}

// begin starts on the bytes that a reader has buffered, and reports whether those are within the limit.
func (m *headMeter) begin(reader *bufio.Reader, limit headSize) bool {
	*m = headMeter{limit: limit, isReading: true}
	arrived, _ := reader.Peek(reader.Buffered()) // They are there.
	return m.scan(arrived)
}

// scan takes the next bytes of the connection, and reports whether the head is still within the limit.
func (m *headMeter) scan(piece []byte) bool {
	for m.isReading && len(piece) > 0 && m.fits() {
		text, rest, isWhole := bytes.Cut(piece, []byte("\n"))
		copy(m.opener[min(m.line, len(m.opener)):], text)
		m.bytes += len(piece) - len(rest)
		m.line, piece = m.line+len(text), rest
		if m.lines == 0 {
			m.firstLine = m.line
		}
		switch {
		case !isWhole:
		case m.line == 0 || m.line == 1 && m.opener[0] == '\r':
			m.isReading = false
		default:
			m.hasLength = m.hasLength || m.line >= len(m.opener) && bytes.EqualFold(m.opener[:], []byte(lengthOpener))
			m.lines, m.line = m.lines+1, 0
		}
	}
	return m.fits()
}

func (m *headMeter) fits() bool { return m.bytes <= m.limit.bytes && m.lines-1 <= m.limit.headers }

// kept returns the RAM that the head takes once it is parsed. A URL is kept as sent, decoded, and as it is forwarded.
func (m *headMeter) kept() int { return m.bytes + 2*m.firstLine + m.lines*headerBytes }

func headTooLarge() *Error {
	return newError(http.StatusRequestHeaderFieldsTooLarge, "headers_too_large", 0,
		"A request may have %d headers, and %d KiB of URL and headers together.", maxHead.headers, maxHead.bytes>>10)
}
