package proxy

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	"catnap.dev/catnap/internal/apikey"
	"catnap.dev/catnap/internal/vllm"
)

const maxInterimAnswers = 8

var (
	errUnread     = errors.New("it closed the connection without reading the request")
	errEndUnknown = errors.New("it closed the connection, and nothing shows that the answer had ended")
)

// hopHeaders are not forwarded. Each applies to one connection only, or is written anew for the next.
var hopHeaders = map[string]bool{
	"Connection": true, "Keep-Alive": true, "Proxy-Authenticate": true, "Proxy-Authorization": true,
	"Proxy-Connection": true, "Te": true, "Trailer": true, "Transfer-Encoding": true, "Upgrade": true,
	"Expect": true, headerHeld: true, headerDeclined: true, headerGateway: true, headerProgress: true,
	headerRequestID: true,
}

// isHopHeader reports whether a header is in hopHeaders, or is named by the message's Connection header.
func isHopHeader(name string, connection []string) bool {
	for _, list := range connection {
		for named := range strings.SplitSeq(list, ",") {
			if strings.EqualFold(strings.TrimSpace(named), name) {
				return true
			}
		}
	}
	return hopHeaders[name]
}

// writeRequest sends the request as HTTP/1.1. It copies headers unescaped, which is safe because
// net/http has already refused any header with a line break.
func (x *Exchange) writeRequest(c *conn) error {
	body := x.Body()
	var added string
	if x.ResponseID != "" {
		body, added = vllm.WithResponseID(body, x.ResponseID)
	}
	buffer := getBuffer(4 << 10)
	defer putBuffer(buffer)
	head := appendAll(*buffer, x.r.Method, " ", x.Route.Path)
	if query := x.r.URL.RawQuery; query != "" {
		head = appendAll(head, "?", query)
	}
	if head = append(head, " HTTP/1.1\r\nHost: localhost\r\n"...); x.Route.Kind == vllm.Socket {
		head = append(head, "Connection: Upgrade\r\nUpgrade: websocket"...)
	} else {
		head = strconv.AppendInt(append(head, "Content-Length: "...), int64(len(body)+len(added)), 10)
	}
	if !x.heldSince.IsZero() {
		head = appendAll(head, "\r\n", headerHeld, ": ")
		head = strconv.AppendInt(head, time.Since(x.heldSince).Milliseconds(), 10)
	}
	if x.reader.isGateway {
		head = appendAll(head, "\r\n", headerGateway, ": ", c.upstream.PodUID)
	}
	if !x.Route.IsOpen() {
		head = appendAll(head, "\r\n", headerRequestID, ": ", x.id[0])
	}
	connection := x.r.Header["Connection"]
	for name, values := range x.r.Header {
		if isHopHeader(name, connection) || name == "Content-Length" || c.upstream.IsEngine && apikey.IsHeader(name) {
			continue
		}
		for _, value := range values {
			head = appendAll(head, "\r\n", name, ": ", value)
		}
	}
	head = append(head, "\r\n\r\n"...)
	if len(body)+len(added) <= cap(head)-len(head) {
		_, err := c.Write(append(append(head, body...), added...))
		return err
	}
	_, err := (&net.Buffers{head, body, []byte(added)}).WriteTo(c.Conn)
	return err
}

func appendAll(buffer []byte, parts ...string) []byte {
	for _, part := range parts {
		buffer = append(buffer, part...)
	}
	return buffer
}

// readAnswer reads the head of the final answer, skipping interim (1xx) answers. If one were taken
// as final, the real answer would stay on the connection and go to the next caller.
func (x *Exchange) readAnswer(c *conn) (*http.Response, error) {
	if _, err := c.reader.Peek(1); err != nil {
		// A reset on a Unix socket proves that the request was not read whole. A TCP reset proves nothing.
		if _, isUnix := c.Conn.(*net.UnixConn); isUnix && errors.Is(err, syscall.ECONNRESET) {
			return nil, errUnread
		}
		return nil, err
	}
	for interim := 0; ; {
		if !c.head.begin(c.reader, maxForwardedHead) {
			return nil, errHeadTooLarge
		}
		resp, err := http.ReadResponse(c.reader, x.r)
		switch {
		case !c.head.fits():
			return nil, errHeadTooLarge
		case err != nil:
			return nil, err
		case resp.StatusCode >= http.StatusOK, resp.StatusCode == http.StatusSwitchingProtocols && x.Route.Kind == vllm.Socket:
			if resp.ContentLength < 0 && resp.TransferEncoding == nil && resp.Body != http.NoBody {
				resp.Body = unframedBody{resp.Body}
			}
			x.pod.isHeld = false
			x.takeProgress(resp.Header)
			if resp.Body != http.NoBody && !isEventStream(resp) && resp.Header[headerDeclined] == nil {
				// Such a head is passed on only with its body. Until that begins, a break can still be told as an error.
				_, err = c.reader.Peek(1)
			}
			return resp, err
		case resp.StatusCode == http.StatusEarlyHints && x.takeProgress(resp.Header):
			// A long hold may pass through any number of stages.
			if err := x.watchRouting(c); err != nil {
				return nil, err
			}
		case resp.StatusCode == http.StatusProcessing && x.reader.isGateway && x.Fields.Stream:
			// The pod is holding the request, and asks the gateway to send a keep-alive comment.
			if err := x.keepAlive(); err != nil {
				return nil, err
			}
			if err := x.watchRouting(c); err != nil {
				return nil, err
			}
		case resp.StatusCode == http.StatusSwitchingProtocols || interim == maxInterimAnswers:
			return nil, fmt.Errorf("it answered %d, and gave no final answer", resp.StatusCode)
		default:
			interim++
		}
	}
}

func isEventStream(resp *http.Response) bool {
	return strings.HasPrefix(resp.Header.Get("Content-Type"), eventStream)
}

// An unframedBody has neither a length nor chunks, so its end looks the same as a crash of the server.
// It therefore always ends in an error. vLLM and the supervisor frame every answer.
type unframedBody struct{ io.ReadCloser }

func (b unframedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		err = errEndUnknown
	}
	return n, err
}
