package proxy

import "bytes"

// errorOpeners begin a line of an error event: in OpenAI's shape, which Catnap's own have too, in Anthropic's, and of /v1/responses.
var errorOpeners = [][]byte{[]byte(`data: {"error"`), []byte("event: error"), []byte("event: response.failed")}

// An eventScanner follows a stream of events, in pieces of any size. The zero value is at the stream's start.
type eventScanner struct {
	// opener is the start of the current line.
	opener [len("event: response.failed")]byte
	length int
	// inEvent means that the current event has a whole line, and inError that one of those tells of an error.
	inEvent, inError bool
	// hadError means that a whole error event has passed.
	hadError bool
}

func (s *eventScanner) isBetweenEvents() bool { return !s.inEvent && s.length == 0 }

func (s *eventScanner) scan(piece []byte) {
	for len(piece) > 0 {
		text, rest, isWhole := bytes.Cut(piece, []byte("\n"))
		s.length += copy(s.opener[s.length:], text)
		if piece = rest; isWhole {
			s.endLine(bytes.TrimSuffix(s.opener[:s.length], []byte("\r")))
		}
	}
}

func (s *eventScanner) endLine(opener []byte) {
	if s.length, s.inEvent = 0, len(opener) > 0; !s.inEvent {
		s.hadError, s.inError = s.hadError || s.inError, false
		return
	}
	for _, known := range errorOpeners {
		s.inError = s.inError || bytes.HasPrefix(opener, known)
	}
}
