// Package apikey checks callers' keys against salted digests, so that only the operator ever
// reads a key from its Secret.
package apikey

import (
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Trim takes off the byte-order mark and line ending that editors and echo add to a key.
func Trim(stored string) string { return strings.TrimSpace(strings.TrimPrefix(stored, "\ufeff")) }

// parse returns the key in an entry of a Secret.
func parse(stored []byte) (string, Fault) {
	key := Trim(string(stored))
	switch {
	// UTF-16 is refused too: a benchmark gets the key in an environment variable, which cannot hold it.
	case !utf8.Valid(stored):
		return "", NotUTF8
	case key == "":
		return "", Empty
	case strings.ContainsAny(key, "\r\n"):
		return "", LineBreak
	case strings.ContainsFunc(key, unicode.IsControl):
		return "", Control
	}
	return key, ""
}

// Bearer returns a request's bearer token, if it has one.
func Bearer(header http.Header) string {
	scheme, token, _ := strings.Cut(header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// headerAnthropic is where Anthropic's clients send a key.
const headerAnthropic = "X-Api-Key"

// IsHeader reports whether a header, by its canonical name, may hold a caller's key.
func IsHeader(name string) bool { return name == "Authorization" || name == headerAnthropic }

// MoveToBearer makes a bearer token of a key that is only in Anthropic's header. A supervisor of an
// earlier release would refuse that header, or pass it on to its engine.
func MoveToBearer(header http.Header) {
	if key := header[headerAnthropic]; key != nil && header["Authorization"] == nil {
		header.Set("Authorization", "Bearer "+key[0])
		delete(header, headerAnthropic)
	}
}
