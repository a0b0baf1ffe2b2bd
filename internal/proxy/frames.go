package proxy

import (
	"bufio"
	"encoding/binary"
	"errors"
	"math"
	"strings"
)

// A tunnel reads no more of a WebSocket than the heads of its frames, as RFC 6455 lays them out. So it
// holds no message in RAM, and pings, compression and subprotocols work from end to end.
const (
	opcodeMask, opcodeClose, finalBit = 0x0f, 0x08, 0x80
	lengthMask, maskedBit             = 0x7f, 0x80
	length16, length64                = 126, 127
	maskBytes, maxCloseReason         = 4, 123
)

// The statuses of a close.
const (
	closeGoingAway = 1001
	closeRefused   = 1008
	closeFailed    = 1011
	closeTryLater  = 1013
)

var errBadFrame = errors.New("a frame is malformed")

type frame struct {
	opcode byte
	// size includes the head.
	size int64
}

func (f frame) isMessage() bool { return f.opcode < opcodeClose }

// peekFrame reads the next frame's head, and leaves it in the reader.
func peekFrame(from *bufio.Reader) (frame, error) {
	head, err := from.Peek(2)
	if err != nil {
		return frame{}, err
	}
	f, length := frame{opcode: head[0] & opcodeMask, size: 2}, uint64(head[1]&lengthMask)
	if head[1]&maskedBit != 0 {
		f.size += maskBytes
	}
	if length >= length16 {
		extra := 2
		if length == length64 {
			extra = 8
		}
		if head, err = from.Peek(2 + extra); err != nil {
			return frame{}, err
		}
		length, f.size = 0, f.size+int64(extra)
		for _, digit := range head[2:] {
			length = length<<8 | uint64(digit)
		}
	}
	if length > uint64(math.MaxInt64-f.size) {
		return frame{}, errBadFrame
	}
	f.size += int64(length)
	return f, nil
}

// closeFrame returns a server's frame that closes a socket, with as much of the reason as fits.
func closeFrame(status uint16, reason string) []byte {
	reason = strings.ToValidUTF8(reason[:min(len(reason), maxCloseReason)], "")
	return append(binary.BigEndian.AppendUint16([]byte{finalBit | opcodeClose, byte(2 + len(reason))}, status), reason...)
}
