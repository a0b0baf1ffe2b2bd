// Package cors answers browsers as vLLM's web framework does, so that they need no engine. The libraries for
// Go differ from it in what they allow, such as a "*" inside an origin.
package cors

import (
	"cmp"
	"io"
	"net/http"
	"slices"
	"strings"
)

const (
	anything = "*"

	headerOrigin         = "Origin"
	headerMethod         = "Access-Control-Request-Method"
	headerHeaders        = "Access-Control-Request-Headers"
	headerPrivateNetwork = "Access-Control-Request-Private-Network"
	allowOrigin          = "Access-Control-Allow-Origin"
	allowCredentials     = "Access-Control-Allow-Credentials"
)

var (
	allMethods = []string{"DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "QUERY"}
	// safeHeaders are allowed by every policy.
	safeHeaders = []string{"Accept", "Accept-Language", "Content-Language", "Content-Type"}
)

// Policy says which web pages may call a model. A list that holds "*" allows anything. A nil Policy allows no page.
type Policy struct {
	Origins     []string `json:"origins"`
	Methods     []string `json:"methods,omitempty"`
	Headers     []string `json:"headers,omitempty"`
	Credentials bool     `json:"credentials,omitempty"`
}

// closed stands in for a nil Policy.
var closed = &Policy{Methods: []string{anything}, Headers: []string{anything}}

// HasOrigin reports whether a request says which page it is from.
func HasOrigin(r *http.Request) bool { return r.Header[headerOrigin] != nil }

// IsPreflight reports whether a browser is asking if it may send a request.
func IsPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && HasOrigin(r) && r.Header[headerMethod] != nil
}

// IsCrossOrigin reports whether a page's script has sent the request from another origin, and so under the rules of CORS.
func IsCrossOrigin(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return (site == "cross-site" || site == "same-site") && r.Header.Get("Sec-Fetch-Mode") == "cors"
	}
	// Browsers send those headers only over HTTPS or to the loopback address.
	scheme, host, _ := strings.Cut(r.Header.Get(headerOrigin), "://")
	return (scheme == "http" || scheme == "https") && !strings.EqualFold(host, r.Host) && r.Header["Upgrade"] == nil
}

// AllowsOrigin reports whether the request's page may read its answer.
func (p *Policy) AllowsOrigin(r *http.Request) bool {
	return p != nil && HasOrigin(r) && (slices.Contains(p.Origins, anything) || slices.Contains(p.Origins, r.Header.Get(headerOrigin)))
}

// Mark puts the policy into the header of an answer to a request that is no preflight. It replaces an earlier mark.
func (p *Policy) Mark(answer http.Header, r *http.Request) {
	if HasOrigin(r) {
		answer.Del(allowOrigin)
		answer.Del(allowCredentials)
		cmp.Or(p, closed).grant(answer, r)
	} else if p == nil {
		return
	}
	answer.Set("Vary", headerOrigin)
}

func (p *Policy) grant(answer http.Header, r *http.Request) {
	switch {
	// With credentials, a browser takes no "*".
	case slices.Contains(p.Origins, anything) && !p.Credentials:
		answer.Set(allowOrigin, anything)
	case p.AllowsOrigin(r):
		answer.Set(allowOrigin, r.Header.Get(headerOrigin))
	}
	if p.Credentials {
		answer.Set(allowCredentials, "true")
	}
}

// AnswerPreflight tells a browser whether it may send a request.
func (p *Policy) AnswerPreflight(w http.ResponseWriter, r *http.Request) {
	p = cmp.Or(p, closed)
	answer := w.Header()
	p.grant(answer, r)
	answer.Set("Vary", strings.Join([]string{headerOrigin, headerMethod, headerHeaders, headerPrivateNetwork}, ", "))
	answer.Set("Access-Control-Allow-Methods", strings.Join(p.methods(), ", "))
	answer.Set("Access-Control-Max-Age", "600")
	if !slices.Contains(p.Headers, anything) {
		answer.Set("Access-Control-Allow-Headers", strings.Join(p.headers(), ", "))
	} else if asked := r.Header[headerHeaders]; asked != nil {
		answer.Set("Access-Control-Allow-Headers", asked[0])
	}
	answer.Set("Content-Type", "text/plain; charset=utf-8")
	text := "OK"
	if objections := p.objections(r); objections != nil {
		w.WriteHeader(http.StatusBadRequest)
		text = "Disallowed CORS " + strings.Join(objections, ", ")
	}
	_, _ = io.WriteString(w, text) // The caller may have left.
}

// objections returns the parts of a preflight that the policy does not allow.
func (p *Policy) objections(r *http.Request) (parts []string) {
	if !p.AllowsOrigin(r) {
		parts = append(parts, "origin")
	}
	if !slices.Contains(p.methods(), r.Header.Get(headerMethod)) {
		parts = append(parts, "method")
	}
	if asked := r.Header[headerHeaders]; asked != nil && !p.allowsHeaders(asked[0]) {
		parts = append(parts, "headers")
	}
	if r.Header[headerPrivateNetwork] != nil {
		parts = append(parts, "private-network")
	}
	return parts
}

func (p *Policy) allowsHeaders(list string) bool {
	if slices.Contains(p.Headers, anything) {
		return true
	}
	allowed := p.headers()
	for name := range strings.SplitSeq(list, ",") {
		if !slices.ContainsFunc(allowed, func(a string) bool { return strings.EqualFold(a, strings.TrimSpace(name)) }) {
			return false
		}
	}
	return true
}

func (p *Policy) methods() []string {
	if slices.Contains(p.Methods, anything) {
		return allMethods
	}
	return p.Methods
}

func (p *Policy) headers() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(safeHeaders, p.Headers))))
}

// Wider returns the policy that does more for a request, or a if they do the same. It is for a
// request that may be for either's model.
func Wider(a, b *Policy, r *http.Request) *Policy {
	if b.rank(r) > a.rank(r) {
		return b
	}
	return a
}

func (p *Policy) rank(r *http.Request) int {
	switch {
	case !p.AllowsOrigin(r):
		return 0
	case IsPreflight(r) && p.objections(r) != nil:
		return 1
	case !p.Credentials:
		return 2
	}
	return 3
}
