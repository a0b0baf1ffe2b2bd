package proxy

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/apikey"
)

// A route's path is written to the engine as it is.
func FuzzRoute(f *testing.F) {
	for _, path := range []string{chatPath, "/tokenize", "/v1/responses/\r\n", chatPath + "/../../sleep", "/sleep"} {
		f.Add(http.MethodPost, path)
	}
	f.Fuzz(func(t *testing.T, method, sent string) {
		x := NewRequestReader(DefaultLimits()).Begin(httptest.NewRecorder(), &http.Request{Method: method})
		if x.MatchRoute(sent) != nil {
			return
		}
		g := NewWithT(t)
		g.Expect(method).To(BeElementOf(http.MethodPost, http.MethodGet, http.MethodHead))
		g.Expect(url.PathUnescape(x.Route.Path)).To(Equal(sent))
		g.Expect(x.Route.Path).To(MatchRegexp(`^(/\w+)+$|^/v1/(responses|models)/[\w%.~$&+:=@-]+(/cancel)?$`))
		g.Expect(x.Route.Pattern).NotTo(MatchRegexp(`sleep|wake|rpc|lora`))
	})
}

func FuzzAuthorize(f *testing.F) {
	f.Add("se:same\r\n", "bearer  se:same")
	f.Add("\ufeffsesame", "Basic sesame")
	f.Add("sesame", "Bearer sesame2")
	f.Fuzz(func(t *testing.T, stored, sent string) {
		g, key := NewWithT(t), apikey.Trim(stored)
		keys, ignored := apikey.NewSet("salt", map[string][]byte{"alice": []byte(stored)})
		admits := func(value string) bool {
			name, refusal := Authorize(keys, http.Header{"Authorization": {value}})
			isNamed := name == "alice"
			g.Expect(isNamed).To(Equal(refusal == nil))
			return refusal == nil
		}
		g.Expect(admits("Bearer "+key)).To(Equal(ignored == nil), "just the keys that were taken must open the model")
		if admits(sent) {
			g.Expect(strings.ToLower(sent)).To(HavePrefix("bearer "))
			g.Expect(strings.TrimSpace(sent[len("bearer "):])).To(Equal(key))
		}
	})
}

func FuzzConnectionHeader(f *testing.F) {
	f.Add("close", " Upgrade ,")
	f.Fuzz(func(t *testing.T, before, after string) {
		g, others := NewWithT(t), before+","+after
		g.Expect(isHopHeader("X-Named", []string{others, before + ", x-named\t," + after})).To(BeTrue())
		if isHopHeader("X-Named", []string{others}) {
			g.Expect(strings.ToLower(others)).To(ContainSubstring("x-named"))
		}
	})
}

func FuzzHeldHeader(f *testing.F) {
	for _, told := range []string{"1500", "-1", "9223372036855", ""} {
		f.Add(told)
	}
	f.Fuzz(func(t *testing.T, told string) {
		x := &Exchange{reader: new(RequestReader), provenGateway: true, r: &http.Request{Header: http.Header{headerHeld: {told}}}}
		if wait, held := x.TakeWait(); held || wait != 0 {
			NewWithT(t).Expect(strconv.ParseUint(told, 10, 64)).To(BeEquivalentTo(wait.Milliseconds()))
		}
	})
}

// A line break in an event's data would end the event, and let the rest pass for another.
func FuzzErrorEvent(f *testing.F) {
	f.Add("{\n\"error\": {\"message\": \"a\\nb\"}\r\n}")
	f.Add("Internal Server Error\n\ndata: [DONE]\n\n")
	f.Fuzz(func(t *testing.T, body string) {
		g := NewWithT(t)
		data := asErrorEvent(&http.Response{StatusCode: http.StatusInternalServerError, Body: io.NopCloser(strings.NewReader(body))})
		g.Expect(string(data)).NotTo(MatchRegexp(`[\r\n]`))
		var reply struct{ Error map[string]any }
		g.Expect(json.Unmarshal(data, &reply)).To(Succeed())
		g.Expect(reply.Error).NotTo(BeNil())
	})
}

// If the meter saw a head end before the parser does, the rest of the head would have no limit.
func FuzzHeadMeter(f *testing.F) {
	f.Add("GET / HTTP/1.1\r\nA: b\r\n \r\n c\nD: e\n\nbody\r\n\r\n", 3)
	f.Add(rawPost("\n\n"), 1)
	f.Fuzz(func(t *testing.T, sent string, step int) {
		rest := strings.NewReader(sent)
		reader := bufio.NewReader(rest)
		r, err := http.ReadRequest(reader)
		if err != nil {
			return
		}
		meter := headMeter{limit: headSize{len(sent), len(sent)}, isReading: true}
		for piece := range slices.Chunk([]byte(sent), max(step%len(sent), 1)) {
			meter.scan(piece)
		}
		g := NewWithT(t)
		g.Expect(meter.isReading).To(BeFalse())
		g.Expect(meter.bytes).To(Equal(len(sent) - rest.Len() - reader.Buffered()))
		g.Expect(len(r.Header)).To(BeNumerically("<=", meter.lines))
		g.Expect(meter.hasLength || r.ContentLength <= 0).To(BeTrue(), "the meter missed the length")
	})
}

func FuzzEventScanner(f *testing.F) {
	f.Add(event+`data: {"error": 1}`+"\n\n", 4)
	f.Add("event: error\ndata: 1\n", 1)
	f.Fuzz(func(t *testing.T, stream string, step int) {
		var whole, pieces eventScanner
		whole.scan([]byte(stream))
		for piece := range slices.Chunk([]byte(stream), max(step%(len(stream)+1), 1)) {
			pieces.scan(piece)
		}
		g := NewWithT(t)
		g.Expect(pieces).To(Equal(whole))
		if strings.HasSuffix(stream, "\n\n") {
			g.Expect(whole.isBetweenEvents()).To(BeTrue())
		}
		if whole.hadError {
			g.Expect(stream).To(MatchRegexp(`(?m)^(data: \{"error"|event: (error|response\.failed))`))
		}
	})
}
