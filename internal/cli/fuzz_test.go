package cli

import (
	"strings"
	"testing"
	"unicode/utf8"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
)

func FuzzNameIn(f *testing.F) {
	for _, arg := range []string{"qwen", "modeldeployments.catnap.dev/qwen", "pool/qwen", "mdep/", "mdep/team/qwen"} {
		f.Add(arg)
	}
	f.Fuzz(func(t *testing.T, arg string) {
		name, err := modelKind.nameIn(arg)
		if err != nil {
			return
		}
		g := NewWithT(t)
		g.Expect("/" + arg).To(HaveSuffix("/" + name))
		g.Expect(name).To(MatchRegexp(`^[^/]+$`))
		if name != arg {
			g.Expect(poolKind.nameIn(arg)).Error().To(HaveOccurred(), "a word must name one kind")
		}
	})
}

func FuzzTextEncodings(f *testing.F) {
	f.Add(": é猫🐈\r\n")
	f.Fuzz(func(t *testing.T, rest string) {
		g, text := NewWithT(t), "kind"+rest
		if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
			t.Skip()
		}
		saved := []string{text, "\ufeff" + text}
		for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
			for _, mark := range []unicode.BOMPolicy{unicode.UseBOM, unicode.IgnoreBOM} {
				encoded, err := unicode.UTF16(order, mark).NewEncoder().String(text)
				g.Expect(err).NotTo(HaveOccurred())
				saved = append(saved, encoded)
			}
		}
		for _, file := range saved {
			g.Expect(decodeText([]byte(file))).To(BeEquivalentTo(text), "%q", file)
		}
	})
}
