package cors

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

const page = "https://a.example"

var all = []string{anything}

func request(method string, headers ...string) *http.Request {
	r := &http.Request{Method: method, Header: http.Header{}}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	return r
}

func preflight(headers ...string) *http.Request {
	return request(http.MethodOptions, append([]string{"Origin: " + page, headerMethod + ": POST"}, headers...)...)
}

// test/contract compares many more cases with real vLLM.
func TestAPreflightIsToldWhatIsNotAllowed(t *testing.T) {
	strict := &Policy{Origins: []string{page}, Methods: []string{"POST"}, Headers: []string{"Authorization"}}
	for _, c := range []struct {
		policy       *Policy
		r            *http.Request
		text, origin string
	}{
		{nil, preflight(), "Disallowed CORS origin", ""},
		{&Policy{Origins: all, Methods: all, Headers: all}, preflight(headerHeaders + ": x-any"), "OK", "*"},
		{&Policy{Origins: all, Methods: all, Credentials: true}, preflight(), "OK", page},
		{&Policy{Origins: []string{"https://*.example"}, Methods: all}, preflight(), "Disallowed CORS origin", ""},
		{strict, preflight(headerHeaders + ": authorization, content-type"), "OK", page},
		{strict, preflight(headerMethod+": GET", headerHeaders+": x-api-key"), "Disallowed CORS method, headers", page},
	} {
		g, w := NewWithT(t), httptest.NewRecorder()
		c.policy.AnswerPreflight(w, c.r)
		g.Expect([]string{w.Body.String(), w.Header().Get(allowOrigin)}).To(Equal([]string{c.text, c.origin}))
		g.Expect(w.Code).To(Equal(map[bool]int{true: http.StatusOK, false: http.StatusBadRequest}[c.text == "OK"]))
	}
}

func TestAMarkReplacesTheOneBefore(t *testing.T) {
	g, answer, r := NewWithT(t), http.Header{}, request(http.MethodPost, "Origin: "+page)
	(&Policy{Origins: all, Credentials: true}).Mark(answer, r)
	g.Expect(answer).To(Equal(http.Header{allowOrigin: {page}, allowCredentials: {"true"}, "Vary": {"Origin"}}))
	(*Policy)(nil).Mark(answer, r)
	g.Expect(answer).To(Equal(http.Header{"Vary": {"Origin"}}))
}

func TestWiderDoesNotDependOnOrder(t *testing.T) {
	narrowestFirst := []*Policy{nil, {Origins: all}, {Origins: all, Methods: all}, {Origins: all, Methods: all, Credentials: true}}
	for i, wide := range narrowestFirst {
		for _, narrow := range narrowestFirst[:i] {
			NewWithT(t).Expect([]*Policy{Wider(wide, narrow, preflight()), Wider(narrow, wide, preflight())}).To(HaveEach(BeIdenticalTo(wide)))
		}
	}
}
