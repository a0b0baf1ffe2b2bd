package vllm

import (
	_ "embed"
	"strings"
)

// serveFlags has a line for each flag of "vllm serve" in DefaultImage. test/contract compares it with vLLM's parser.
//
//go:embed serve_flags.txt
var serveFlags string

// TakesFlag reports whether the server in DefaultImage takes a long flag, whole or as an abbreviation of only one.
func TakesFlag(name string) bool {
	matches := 0
	for known := range strings.FieldsSeq(serveFlags) {
		if known == name {
			return true
		}
		if strings.HasPrefix(known, name) {
			matches++
		}
	}
	return matches == 1
}
