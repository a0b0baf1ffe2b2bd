package vllm

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	. "github.com/onsi/gomega"
)

// These are as Python's json module and pydantic read them.
var jsonBodies = map[string]Fields{
	`{}`: {},
	" {\r\n\t\"model\" : \"a\" , \"stream\" : true }\n":                     {Model: "a", Stream: true},
	"\ufeff" + `{"model":"a"}`:                                              {Model: "a"},
	`{"model":"org\/caf\u00e9 \ud83d\ude38"}`:                               {Model: "org/café 😸"},
	`{"model":"a","mod\u0065l":"b"}`:                                        {Model: "b"},
	`{"model":1,"model":"a"}`:                                               {Model: "a"},
	`{"model":"a","model":null}`:                                            {},
	`{"Model":"a","model ":"b"}`:                                            {},
	`{"extra":{"model":"a"},"messages":[{"model":"b"},"]"]}`:                {},
	`{"prompt":"\",\"model\":\"a"}`:                                         {},
	`{"prompt":"\\","model":"a"}`:                                           {Model: "a"},
	`{"t":NaN,"u":-Infinity,"model":"a"}`:                                   {Model: "a"},
	`{"stream":true,"stream":null}`:                                         {},
	`{"stream":"YES","background":"\u006fn"}`:                               {Stream: true, Background: true},
	`{"stream":1e0,"background":10e-1}`:                                     {Stream: true, Background: true},
	`{"previous_response_id":"a","previous_response_id":"\u0062"}`:          {PreviousResponse: "b"},
	`{"previous_response_id":"a","previous_response_id":null}`:              {},
	`{"stream":0,"background":"false"}`:                                     {},
	`{"\u0062\u0061\u0063\u006b\u0067\u0072\u006f\u0075\u006e\u0064":1.00}`: {Background: true},
}

var badJSONBodies = map[string]string{
	``:                         "must be a JSON object",
	`["model"]`:                "must be a JSON object",
	" \ufeff{}":                "must be a JSON object",
	"\xff\xfe{\x00}\x00":       "in UTF-8",
	`{`:                        "not valid JSON",
	`{"model":"a\"}`:           "not valid JSON",
	`{"model":"a",}`:           "not valid JSON",
	`{"model":"a" "stream":1}`: "not valid JSON",
	`{model:"a"}`:              "not valid JSON",
	`{"messages":[[]}`:         "not valid JSON",
	`{}{"model":"a"}`:          "goes on after",
	`{"model":["a"]}`:          `"model" must be a string`,
	`{"model":"\x"}`:           `"model" must be a string`,
}

func TestJSONFields(t *testing.T) {
	g := NewWithT(t)
	route := LookupRoute(post, "/v1/completions")
	for body, want := range jsonBodies {
		g.Expect(ReadFields(route, "application/json", []byte(body))).To(Equal(want), body)
	}
	for _, key := range fieldKeys {
		g.Expect(readJSONFields([]byte(`{"` + key + `":"` + strings.Repeat("a", maxValueBytes) + `"}`))).Error().To(MatchError(ContainSubstring("longer than")))
	}
	for body, want := range badJSONBodies {
		g.Expect(ReadFields(route, "application/json", []byte(body))).Error().To(MatchError(ContainSubstring(want)), body)
	}
}

// The scanner may pass a malformed value on for vLLM to refuse, but must agree on all valid JSON.
func FuzzJSONFields(f *testing.F) {
	for body := range jsonBodies {
		f.Add([]byte(body))
	}
	for body := range badJSONBodies {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		got, err := readJSONFields(body)
		var members map[string]json.RawMessage
		if len(body) > maxValueBytes || !utf8.Valid(body) || json.Unmarshal(bytes.TrimPrefix(body, byteOrderMark), &members) != nil {
			return
		}
		want := Fields{Stream: decodesAsTrue(members["stream"]), Background: decodesAsTrue(members["background"])}
		_ = json.Unmarshal(members["previous_response_id"], &want.PreviousResponse) // Any other value counts as none.
		acceptable := members != nil && (members["model"] == nil || json.Unmarshal(members["model"], &want.Model) == nil)
		if acceptable != (err == nil) || acceptable && got != want {
			t.Errorf("%q: got %+v and %v; want %+v, acceptable: %t", body, got, err, want, acceptable)
		}
	})
}

func decodesAsTrue(text json.RawMessage) bool {
	var value any
	if json.Unmarshal(text, &value) != nil {
		return false
	}
	if word, ok := value.(string); ok {
		return map[string]bool{"1": true, "on": true, "t": true, "true": true, "y": true, "yes": true}[strings.ToLower(word)]
	}
	return value == true || value == 1.0
}
