package proxy

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"testing"

	. "github.com/onsi/gomega"

	pt "catnap.dev/catnap/internal/proxy/proxytest"
)

func TestACompressedBodyIsToldSo(t *testing.T) {
	g, f := pt.Parallel(t), startFront(t, generousLimits(), serveOK)
	var gzipped, deflated bytes.Buffer
	for _, w := range []io.WriteCloser{gzip.NewWriter(&gzipped), zlib.NewWriter(&deflated)} {
		g.Expect(io.WriteString(w, plainBody)).Error().NotTo(HaveOccurred())
		g.Expect(w.Close()).To(Succeed())
	}
	for _, c := range []struct{ body, header, encoding string }{
		{gzipped.String(), "Content-Encoding: gzip", "gzip"},
		{gzipped.String(), "Accept: */*", "gzip"},
		{deflated.String(), "Accept: */*", "deflate"},
		{"\x28\xb5\x2f\xfd\x00", "Accept: */*", "zstd"},
		{"\x0b\x05\x80", "Content-Encoding: br", "br"},
	} {
		for _, path := range []string{chatPath, "/v1/audio/transcriptions"} {
			g.Expect(pt.Post(t.Context(), "http://"+f.address+path, c.body, c.header)).
				To(pt.BeRefused(http.StatusUnsupportedMediaType, "unsupported_encoding", "compressed", c.encoding))
		}
	}
	g.Expect(pt.Post(t.Context(), f.url, "{", "Content-Encoding: identity")).To(pt.BeRefused(http.StatusBadRequest, "invalid_request"))
	g.Expect(pt.Post(t.Context(), f.url, plainBody, "Content-Encoding: utf-8")).To(pt.BeServed("ok"), "vLLM ignores the header")
}

func TestARefusedRouteGivesItsReason(t *testing.T) {
	g, base := pt.Parallel(t), "http://"+startFront(t, generousLimits(), serveOK).address
	g.Expect(pt.Post(t.Context(), base+"/v1/load_lora_adapter", "{}")).To(pt.BeRefused(http.StatusNotFound, "route_not_found", "spec.adapters"))
	g.Expect(pt.Get(t.Context(), base+"/v1/videos/v1")).To(pt.BeRefused(http.StatusNotImplemented, "not_supported", "/v1/videos/sync"))
	g.Expect(pt.Post(t.Context(), base+"/v1/v1/messages", "{}")).To(pt.BeRefused(http.StatusNotFound, "route_not_found", "base URL"))
}

func TestAnErrorHasTheShapeOfItsRoutesDialect(t *testing.T) {
	g := pt.Parallel(t)
	base := "http://" + startFront(t, generousLimits(), func(x *Exchange) { x.Fail(PodStopping()) }).address
	const rest = `"message": "The model's pod is stopping.", "code": "pod_stopping", "param": null}}`
	for _, path := range []string{"/v1/messages", "/v1/messages/count_tokens"} {
		g.Expect(pt.Post(t.Context(), base+path, plainBody).Body).To(MatchJSON(`{"type": "error", "error": {"type": "overloaded_error", ` + rest))
	}
	g.Expect(pt.Post(t.Context(), base+chatPath, plainBody).Body).To(MatchJSON(`{"error": {"type": "server_error", ` + rest))
}

func TestNoCommentIsSentAheadOfRawAudio(t *testing.T) {
	g, streams := pt.Parallel(t), make(chan bool, 1)
	base := "http://" + startFront(t, generousLimits(), func(x *Exchange) { streams <- x.Fields.Stream }).address
	for path, want := range map[string]bool{chatPath: true, "/v1/audio/speech": false} {
		pt.Post(t.Context(), base+path, streamBody)
		g.Expect(streams).To(Receive(Equal(want)), path)
	}
}
