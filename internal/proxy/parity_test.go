package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	pt "catnap.dev/catnap/internal/proxy/proxytest"
)

// answerByPath is a handler with a habit, good or bad, for each path.
func answerByPath(w http.ResponseWriter, r *http.Request) {
	habit := strings.TrimPrefix(r.URL.Path, "/")
	w.Header().Set("Echo", r.Method+" "+r.URL.Path+" "+r.Header.Get("Echo"))
	switch habit {
	case "unread":
	case "nibble":
		_, _ = r.Body.Read(make([]byte, 1))
	case "103", "204", "304":
		status, _ := strconv.Atoi(habit)
		w.WriteHeader(status)
	case "short":
		w.Header().Set("Content-Length", "5")
	case "long":
		w.Header().Set("Content-Length", "1")
	case "line-break":
		w.Header().Set("Echo", "a\r\nContent-Length: 0\r\n\r\nb")
	case "close":
		w.Header().Set("Connection", "close")
	case "trailer":
		_ = http.NewResponseController(w).Flush()
		w.Header().Set(http.TrailerPrefix+"Late", "a\r\nb")
	case "cut":
		_, _ = io.WriteString(w, "begun")
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	case "panic":
		panic("as the test asked")
	default:
		body, err := io.ReadAll(r.Body)
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = w.Write(body)
	}
	_, _ = io.WriteString(w, "end")
}

// transcript sends a request with a second behind it, and describes every answer on the connection.
func transcript(t *testing.T, address, request string) (answers []string) {
	reader := bufio.NewReader(pt.Dial(t, address).Send(request + "GET /last HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"))
	for method, _, _ := strings.Cut(request, " "); ; method = http.MethodGet {
		resp, err := http.ReadResponse(reader, &http.Request{Method: method}) //nolint:bodyclose // Read closes it.
		if err != nil {
			return answers
		}
		answer := pt.Read(resp, nil)
		text := strconv.Itoa(answer.Status)
		switch {
		case answer.Status == http.StatusContinue:
			text += fmt.Sprint(answer.Header)
		case answer.Status < http.StatusBadRequest:
			text += fmt.Sprintf(" %q %q %v cut=%t", answer.Header.Get("Echo"), answer.Body, resp.Trailer, answer.Err != nil)
		}
		answers = append(answers, text)
	}
}

func requestFor(methodAndPath, headers, body string) string {
	return methodAndPath + " HTTP/1.1\r\nHost: a\r\n" + headers + "\r\n" + body
}

const twoBytes, inChunks = "Content-Length: 2\r\n", "Transfer-Encoding: chunked\r\n"

func TestTheServerAnswersAsNetHTTPsDoes(t *testing.T) {
	g := pt.Parallel(t)
	ours, theirs := startServer(t, generousLimits().NewServer(http.HandlerFunc(answerByPath))), serveHandler(t, answerByPath)
	post := func(headers, body string) string { return requestFor("POST /", headers, body) }
	requests := []string{
		post("", ""), post(twoBytes, "ab"), post(twoBytes, "ab\r\n"), post(twoBytes, "abc\r\n"), post(twoBytes+twoBytes, "ab"),
		post(twoBytes+"Content-Length: 3\r\n", "abc"), post("Content-Length: 2, 2\r\n", "ab"), post("Content-Length: +2\r\n", "ab"),
		post("Content-Length:\r\n", ""), post("Content-Length: 99999999999999999999\r\n", ""), post("Content-Length : 2\r\n", "ab"),
		post(inChunks, chunk("a")+chunk("b")+lastChunk),
		post(inChunks, "2;name=value\r\nab\r\n"+lastChunk), post(inChunks+"Trailer: Late\r\n", chunk("a")+"0\r\nLate: 1\r\n\r\n"),
		post(inChunks, "2\nab\n0\n\n"), post(inChunks, "1\r\nab\r\n"+lastChunk), post(inChunks, "z\r\n"), post(inChunks, "0\r\nno colon\r\n\r\n"),
		post(twoBytes+"Expect: 100-continue\r\n", "ab"), post("Expect: 100-Continue\r\n", ""), requestFor("POST /unread", twoBytes+"Expect: 100-continue\r\n", ""),
		post("Host: b\r\n", ""), post("Echo: a\r\n b\r\n", ""), post("Echo: \xff\t.\r\n", ""), post("Echo: \x7f\r\n", ""), post("É: a\r\n", ""), post("no colon\r\n", ""),
		post(twoBytes+"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n", "ab"), post("Connection: TE, close\r\n", ""),
		requestFor("POST /unread", twoBytes, "ab"), requestFor("POST /nibble", twoBytes, "ab"), requestFor("GET /", twoBytes, "ab"),
		requestFor("GET http://b/absolute", "", ""), requestFor("GET relative", "", ""), requestFor("GET /a b", "", ""), requestFor("GET /%zz", "", ""),
		"GET / HTTP/1.1\nHost: a\n\n", "GET / HTTP/1.1\r\n\r\n", "GET /\r\n\r\n", "\x16\x03\x01\x02\x00\x01\x00\x0a",
		"POST / HTTP/1.0\r\n" + twoBytes + "\r\nab", "POST / HTTP/1.0\r\n" + inChunks + "\r\n" + chunk("a") + lastChunk,
		"POST / HTTP/1.0\r\nExpect: 100-continue\r\n" + twoBytes + "\r\nab", "GET /trailer HTTP/1.0\r\nConnection: keep-alive\r\n\r\n",
		requestFor("HEAD /", "", ""), requestFor("HEAD /short", "", ""), requestFor("HEAD /trailer", "", ""),
	}
	for habit := range strings.FieldsSeq("103 204 304 short long line-break close trailer cut panic") {
		requests = append(requests, requestFor("GET /"+habit, "", ""))
	}
	g.Expect(transcript(t, ours, post(twoBytes, "ab"))).To(HaveExactElements(ContainSubstring(`"abend"`), ContainSubstring("GET /last")))
	for _, request := range requests {
		g.Expect(transcript(t, ours, request)).To(Equal(transcript(t, theirs, request)), "%q", request)
	}
}

func TestWhereTheServerDiffersFromNetHTTPs(t *testing.T) {
	g := pt.Parallel(t)
	address := startServer(t, generousLimits().NewServer(http.HandlerFunc(answerByPath)))
	for request, statuses := range map[string]string{
		"\r\n" + requestFor("GET /", "", ""):                       "200 200",
		requestFor("GET /", "Expect: more\r\n", ""):                "200 200",
		"GET / HTTP/1.1\r\nHost: not a host\r\n\r\n":               "200 200",
		"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n":         "200",
		requestFor("POST /unread", inChunks, chunk("a")+lastChunk): "200",
		requestFor("POST /", "Transfer-Encoding: gzip\r\n", ""):    "400",
		requestFor("POST /", twoBytes+inChunks, lastChunk):         "200",
		"GET / HTTP/1.1\r\nHost:\r\n\r\n":                          "400",
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n":                         "400",
	} {
		var got []string
		for _, answer := range transcript(t, address, request) {
			got = append(got, answer[:3])
		}
		g.Expect(strings.Join(got, " ")).To(Equal(statuses), "%q", request)
	}
}
