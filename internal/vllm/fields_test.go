package vllm

import (
	"bytes"
	"errors"
	"mime/multipart"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

const (
	formType = "multipart/form-data; boundary=b"
	formEnd  = "--b--\r\n"
)

func part(disposition, value string) string {
	return "--b\r\nContent-Disposition: " + disposition + "\r\n\r\n" + value + "\r\n"
}

func field(name, value string) string { return part(`form-data; name="`+name+`"`, value) }

// These are as Starlette reads them.
var forms = map[string]Fields{
	field("language", "en") + formEnd:                                                             {},
	field("model", "a") + field("stream", "True") + formEnd:                                       {Model: "a", Stream: true},
	field("model", "a") + part("form-data; name=model", "b") + formEnd:                            {Model: "b"},
	part(`attachment; name="model"`, "a") + formEnd:                                               {Model: "a"},
	field("file", "\x00name=\"model\"\r\n\r\nx") + field("model", "a") + formEnd:                  {Model: "a"},
	part("form-data; name=model\r\nContent-Transfer-Encoding: quoted-printable", "=61") + formEnd: {Model: "=61"},
}

func TestFormFields(t *testing.T) {
	g := NewWithT(t)
	route := LookupRoute(post, "/v1/audio/transcriptions")
	for body, want := range forms {
		g.Expect(ReadFields(route, formType, []byte(body))).To(Equal(want), body)
	}
	g.Expect(ReadFields(route, formType, []byte(field("file", strings.Repeat("a", 4*maxPartHead))+field("model", "a")+formEnd))).To(Equal(Fields{Model: "a"}))
	for _, tt := range []struct{ contentType, body, want string }{
		{"application/json", `{"model":"a"}`, "takes multipart/form-data"},
		{"multipart/form-data", formEnd, "with a boundary"},
		{formType, "", "ends too soon"},
		{formType, field("file", "sound"), "ends too soon"},
		{formType, part("form-data"+strings.Repeat("\r\nA: b", maxPartHead), "") + formEnd, "KiB of headers"},
		{formType, field("model", "a"), "cut short"},
		{formType, field("model", strings.Repeat("a", maxFormValue+1)) + formEnd, "longer than"},
	} {
		g.Expect(ReadFields(route, tt.contentType, []byte(tt.body))).Error().To(MatchError(ContainSubstring(tt.want)), tt.body)
	}
}

func FuzzFormFields(f *testing.F) {
	for body := range forms {
		f.Add(formType, []byte(body), "whisper")
	}
	f.Fuzz(func(t *testing.T, contentType string, data []byte, model string) {
		if got, err := readFormFields(contentType, data); len(got.Model) > maxFormValue || err != nil && got != (Fields{}) {
			t.Errorf("as a form, the data gave %+v and %v", got, err)
		}

		// Whatever a file holds, the model is the one in the form around it.
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		if err := errors.Join(form.WriteField("model", model), form.WriteField("file", string(data)), form.Close()); err != nil {
			t.Fatal(err)
		}
		got, err := readFormFields(form.FormDataContentType(), body.Bytes())
		if fits := len(model) <= maxFormValue; fits != (err == nil) || fits && got != (Fields{Model: model}) {
			t.Errorf("got %+v and %v, want the model %q", got, err, model)
		}
	})
}
