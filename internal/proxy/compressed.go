package proxy

import (
	"bytes"
	"net/http"
	"strings"

	"catnap.dev/catnap/internal/units"
)

// compressedStarts are the first bytes of compressed data, by its Content-Encoding. Neither JSON nor a form starts so.
var compressedStarts = []struct{ encoding, start string }{
	{"gzip", "\x1f\x8b"}, {"zstd", "\x28\xb5\x2f\xfd"}, {"deflate", "\x78\x9c"}, {"deflate", "\x78\x01"}, {"deflate", "\x78\xda"},
}

// refuseCompressed explains a body that could not be read, if the cause is compression. vLLM unpacks no body either.
func (x *Exchange) refuseCompressed() *Error {
	encoding := strings.Join(x.r.Header["Content-Encoding"], ", ")
	for _, known := range compressedStarts {
		if bytes.HasPrefix(x.Body(), []byte(known.start)) {
			encoding = known.encoding
		}
	}
	if encoding == "" || strings.EqualFold(encoding, "identity") {
		return nil
	}
	x.w.Header().Set("Accept-Encoding", "identity")
	return newError(http.StatusUnsupportedMediaType, "unsupported_encoding", 0,
		"The body is compressed (Content-Encoding %q), which vLLM cannot read. Turn off the client's request compression.", units.Clip(encoding, maxEchoed))
}
