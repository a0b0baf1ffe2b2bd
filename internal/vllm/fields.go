package vllm

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"mime"
	"mime/multipart"
	"net/url"
	"strings"
)

// Fields are the parts of a request that decide how it is routed and held.
type Fields struct {
	// Model is empty if the request names none.
	Model      string
	Stream     bool
	Background bool
	// PreviousResponse is the id of the stored response that the request follows, or empty.
	PreviousResponse string
}

// ReadFields finds a request's Fields as vLLM would read them, where the last of a repeated
// key wins. It leaves the rest of the body for vLLM to judge.
func ReadFields(route Route, contentType string, body []byte) (Fields, error) {
	switch {
	case !route.TakesForm():
		return readJSONFields(body)
	// Omni's forms need no file, and without one a client may send a plain form.
	case route.Needs == needsOmni && strings.HasPrefix(contentType, "application/x-www-form-urlencoded"):
		return readPlainFormFields(body), nil
	}
	return readFormFields(contentType, body)
}

func readPlainFormFields(body []byte) (fields Fields) {
	for pair := range bytes.SplitSeq(body, []byte("&")) {
		if value, found := bytes.CutPrefix(pair, []byte("model=")); found && len(value) <= maxFormValue {
			fields.Model, _ = url.QueryUnescape(string(value)) // A name that cannot be read is no name.
		}
	}
	return fields
}

const (
	maxFormValue = 1024
	// maxPartHead bounds the headers of a form's part, which take many times their size once they are parsed.
	maxPartHead = 16 << 10
)

func readFormFields(contentType string, body []byte) (Fields, error) {
	mediaType, params, err := mime.ParseMediaType(contentType)
	if err != nil || mediaType != "multipart/form-data" || params["boundary"] == "" {
		return Fields{}, errors.New("this route takes multipart/form-data with a boundary")
	}
	var fields Fields
	source := &io.LimitedReader{R: bytes.NewReader(body)}
	form := multipart.NewReader(source, params["boundary"])
	for {
		source.N = maxPartHead
		part, err := form.NextRawPart()
		if source.N == 0 {
			return Fields{}, fmt.Errorf("a part of the form has over %d KiB of headers", maxPartHead>>10)
		}
		source.N = math.MaxInt64
		if err == io.EOF { //nolint:errorlint // A wrapped EOF is a form that ends too soon.
			return fields, nil
		}
		if err != nil {
			return Fields{}, errors.New("the multipart form is malformed or ends too soon")
		}
		// Unlike FormName, Starlette takes the name whatever the disposition's type.
		_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		name := disposition["name"]
		if name != "model" && name != "stream" {
			_, _ = io.Copy(io.Discard, part) // The next part has the same error.
			continue
		}
		value, err := io.ReadAll(io.LimitReader(part, maxFormValue+1))
		if err != nil || len(value) > maxFormValue {
			return Fields{}, fmt.Errorf("the form's %q is cut short or longer than %d bytes", name, maxFormValue)
		}
		if name == "model" {
			fields.Model = string(value)
		} else {
			fields.Stream = meansTrue(string(value))
		}
	}
}

// meansTrue reports whether pydantic, which validates vLLM's requests, reads a word as true.
func meansTrue(word string) bool {
	switch strings.ToLower(word) {
	case "true", "1", "t", "y", "yes", "on":
		return true
	}
	return false
}
