package proxy

import (
	"crypto/subtle"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"catnap.dev/catnap/internal/units"
)

const (
	// smallBody is the largest body that is read in the lobby. It is charged once its model is known, so
	// a flood of large uploads cannot keep ordinary requests from being read.
	smallBody = 64 << 10
	// firstBuffer is the most that a body gets before any of it has arrived.
	firstBuffer = 16 << 10
)

// RequestReader reads requests under a process's limits.
type RequestReader struct {
	// PodUID is how a supervisor recognises a gateway. It is empty at a gateway.
	PodUID  string
	Sockets Sockets

	limits            Limits
	bytes, slots      *budget
	isGateway         bool
	socketIdleTimeout time.Duration
}

// NewRequestReader returns a reader with its own budgets of MaxHeldBytes and MaxOpenRequests.
func NewRequestReader(limits Limits) *RequestReader {
	return &RequestReader{limits: limits, bytes: newBudget(limits.MaxHeldBytes), slots: newBudget(limits.MaxOpenRequests), socketIdleTimeout: socketIdleTimeout}
}

// NewGatewayRequestReader returns a reader whose requests are forwarded with headerGateway.
func NewGatewayRequestReader(limits Limits) *RequestReader {
	reader := NewRequestReader(limits)
	reader.isGateway = true
	return reader
}

// Begin starts an exchange, and puts the request's id on its answer. The Exchange must be closed.
func (rr *RequestReader) Begin(w http.ResponseWriter, r *http.Request) *Exchange {
	x := &Exchange{reader: rr, w: w, r: r, controller: *http.NewResponseController(w), id: [1]string{requestID(r.Header)}, began: time.Now()}
	x.caller, _ = r.Context().Value(callerKey{}).(*caller)
	if values := r.Header[headerGateway]; values != nil && rr.PodUID != "" {
		x.provenGateway = subtle.ConstantTimeCompare([]byte(values[0]), []byte(rr.PodUID)) == 1
	}
	if !x.provenGateway {
		w.Header()[headerRequestID] = x.id[:]
	}
	return x
}

// Receive reads the whole request into RAM, so that it can be held and sent again. A large body is
// charged to the uploads of this name as it arrives. The caller's key must have been checked.
func (x *Exchange) Receive(name string) *Error { return x.ReceiveUnrouted(name, x.Labels.Key != "") }

// ReceiveUnrouted is Receive for a request whose model is not known yet. hasKey says whether some model takes its key.
func (x *Exchange) ReceiveUnrouted(name string, hasKey bool) *Error {
	if hasKey {
		NoteKey(x.r)
	}
	err := x.readBody(account{name: name, isUpload: true, hasKey: hasKey})
	if err == nil {
		err = x.readFields()
	}
	if err != nil {
		x.releaseBody()
	}
	return err
}

// HasSmallBody reports whether the body is known to be read without a charge.
func (x *Exchange) HasSmallBody() bool {
	return 0 <= x.r.ContentLength && x.r.ContentLength <= smallBody
}

// HasArrived reports whether a body of known length can be read without a wait. It is for a body that is still unread.
func (x *Exchange) HasArrived() bool {
	if x.caller == nil || x.r.ContentLength <= 0 {
		return x.r.ContentLength == 0
	}
	missing := x.r.ContentLength - int64(x.caller.reader.Buffered())
	return missing <= 0 || missing <= int64(unreadBytes(x.caller.socket))
}

func (x *Exchange) readBody(uploads account) *Error {
	limits := x.reader.limits
	if x.r.ContentLength > limits.MaxBodyBytes {
		return bodyTooLarge(limits)
	}
	for {
		if len(x.Body()) == cap(x.Body()) {
			if err := x.grow(uploads); err != nil {
				return err
			}
		}
		body := *x.body
		n, err := x.r.Body.Read(body[len(body):cap(body)])
		*x.body = body[:len(body)+n]
		switch {
		case int64(len(*x.body)) > limits.MaxBodyBytes:
			return bodyTooLarge(limits)
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return newError(http.StatusRequestTimeout, "request_too_slow", 0,
				"The body came too slowly: the limit is %s, and 1s more for each %d KiB (--send-timeout).", limits.SendTimeout, sendRate>>10)
		case err != nil:
			return InvalidRequest("its body ended too soon")
		}
	}
}

// grow enlarges the body's buffer, which is full.
func (x *Exchange) grow(uploads account) *Error {
	arrived := len(x.Body())
	if x.caller != nil && x.r.ContentLength > firstBuffer {
		// Counting what the kernel has saves most of the copies from one buffer to the next.
		arrived += unreadBytes(x.caller.socket)
	}
	size := nextBufferSize(int64(arrived), x.r.ContentLength, x.reader.limits.MaxBodyBytes)
	capacity, _ := sizeClass(size)
	if size > smallBody {
		mayGrow := x.r.ContentLength < 0 || int64(capacity) < x.r.ContentLength
		if err := x.take(charge{account: uploads, amount: int64(capacity), mayGrow: mayGrow}); err != nil {
			return err
		}
	} else if x.caller != nil {
		x.caller.keep(x.caller.head.kept() + capacity)
	}
	larger := getBuffer(size)
	*larger = append(*larger, x.Body()...)
	if x.body != nil {
		putBuffer(x.body)
	}
	x.body = larger
	return nil
}

// nextBufferSize is at most twice what has arrived, so a caller takes no room by only announcing a body.
// The last step is from half of the announced length, so that many uploads can wait for room at little cost.
func nextBufferSize(arrived, announced, limit int64) int {
	if announced < 0 {
		// One byte past the limit tells a body that is too large from one that just fits.
		return int(min(max(arrived+arrived/2, 4<<10), limit+1))
	}
	size := announced
	for size > max(2*arrived, firstBuffer) {
		size = (size + 1) / 2
	}
	return int(size)
}

func bodyTooLarge(limits Limits) *Error {
	return newError(http.StatusRequestEntityTooLarge, "request_too_large", 0,
		"The body is larger than the limit of %s (--max-body-bytes).", units.Bytes(limits.MaxBodyBytes))
}
