package dataset

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"

	"catnap.dev/catnap/api/v1alpha1"
)

const (
	anyShape, shareGPT = false, true

	table = "prompt,output_tokens\nOù est le 猫?,12\n\"one, two\",\n"
	lines = `{"prompt": "Où est le 猫?", "output_tokens": 12}
{"prompt": "two\nlines 🐈", "id": 7}
`
	conversations = `[
  {"conversations": [
    {"from": "human", "value": "Où est le 猫?"},
    {"from": "gpt", "value": "Ici."}]},
  {"conversations": [{"from": "human", "value": "unanswered"}]},
  {"conversations": [{"value": "two\nlines 🐈"}, {"value": "b"}, {"value": "c"}]}
]
`
)

func file(t *testing.T, shareGPT bool, text string) File {
	path := filepath.Join(t.TempDir(), "f")
	NewWithT(t).Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
	return File{Path: path, Name: "set", ShareGPT: shareGPT}
}

func records(t *testing.T, shareGPT bool, text string) ([]Record, error) {
	sample, err := file(t, shareGPT, text).Sample(t.Context(), 1, 9)
	return sample.Records, err
}

func gzipped(text string) string {
	var packed strings.Builder
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return packed.String()
}

func utf16(order unicode.Endianness, bom unicode.BOMPolicy, text string) string {
	encoded, _ := unicode.UTF16(order, bom).NewEncoder().String(text)
	return encoded
}

func TestFilesReadAlikeHoweverTheyWereSaved(t *testing.T) {
	crlf := func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }
	for name, save := range map[string]func(string) string{
		"clean":           func(s string) string { return s },
		"BOM":             func(s string) string { return "\ufeff" + s },
		"CRLF":            crlf,
		"blank lines":     func(s string) string { return "\n" + strings.ReplaceAll(s, "\n", "\n \t\n\n") },
		"no last newline": strings.TrimSpace,
		"UTF-16LE":        func(s string) string { return utf16(unicode.LittleEndian, unicode.UseBOM, crlf(s)) },
		"gzipped":         gzipped,
		"gzipped in two":  func(s string) string { return gzipped("\ufeff"+s[:9]) + gzipped(s[9:]) },
		"capitals":        strings.NewReplacer("prompt", "Prompt", "output_tokens", "Output Tokens", "conversations", "CONVERSATIONS", "value", "Value", "human", "Human").Replace,
		"UTF-16BE":        func(s string) string { return utf16(unicode.BigEndian, unicode.UseBOM, s) },
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			g.Expect(records(t, anyShape, save(lines))).To(ConsistOf(
				Record{Prompt: "Où est le 猫?", OutputTokens: 12}, Record{Prompt: "two\nlines 🐈"}))
			g.Expect(records(t, anyShape, save(table))).To(ConsistOf(Record{Prompt: "Où est le 猫?", OutputTokens: 12}, Record{Prompt: "one, two"}))
			g.Expect(records(t, shareGPT, save(conversations))).To(ConsistOf(
				Record{Prompt: "Où est le 猫?", Answer: "Ici."}, Record{Prompt: "two\nlines 🐈", Answer: "b"}))
		})
	}
}

func TestABrokenFileGivesItsLineAndCause(t *testing.T) {
	edit := func(old, replacement string) string { return strings.Replace(conversations, old, replacement, 1) }
	huge := strings.Repeat("x", MaxRecordBytes)
	for i, c := range []struct {
		shareGPT   bool
		text, want string
	}{
		{anyShape, "\n", "set: it holds no prompt"},
		{anyShape, lines + "\n" + `{"prompt": "secret`, "set, line 4: it is not valid JSON"},
		{anyShape, `{"secret": "secret"}`, `set, line 1: "prompt" is missing`},
		{anyShape, `{"prompt": ["secret"]}`, `set, line 1: "prompt" must be a string`},
		{anyShape, `{"prompt": "a", "output_tokens": "secret"}`, `set, line 1: "output_tokens" must be a whole number`},
		{anyShape, `{"prompt": "a", "output_tokens": 1.5}`, `set, line 1: "output_tokens" must be a whole number`},
		{anyShape, lines + `"secret"`, "set, line 3: the record is not a JSON object"},
		{anyShape, lines + "{\"prompt\": \"caf\xe9\"}", "set, line 3: the text is neither UTF-8"},
		{anyShape, `{"prompt": "secret"` + "\n" + lines, "set, line 1: it is not valid JSON"},
		{anyShape, lines + "\ufeff" + lines, "set, line 3: it begins with a byte-order mark"},
		{anyShape, `{"messages": "{\"role\": \"secret\"}"}`, `set, line 1: "messages" must be a list of turns in JSON`},
		{anyShape, lines + "]", "set, line 3: it is not valid JSON"},
		{anyShape, `{"messages": [{"role": "system", "content": "secret"}]}`, "set: it holds no prompt: each record lacks a user's turn"},
		{anyShape, `{"messages": "[{'role': 'secret'}]"}`, `set, line 1: "messages" must be a list of turns in JSON`},
		{anyShape, `{"url": "/v1/secret", "body": {"input": "a"}}`, `set, line 1: "url" must be /v1/chat/completions`},
		{anyShape, "secret, and more\n", "set, line 1: it is neither a JSON object nor a CSV header"},
		{anyShape, "prompt\n\nsecret, and more\n", "set, line 3: the row has more cells than the header"},
		{anyShape, "prompt\n\"secret\n", "set, line 2: it is neither a JSON object nor valid CSV"},
		{anyShape, "prompt;output_tokens\na;2.000\n", `set, line 2: "output_tokens" must be a whole number`},
		{anyShape, "prompt,Prompt\na,b\n", "set, line 1: the header names a column twice"},
		{anyShape, "prompt\rsecret\r", "set: its lines end in a carriage return alone"},
		{anyShape, "prompt\ncaf\xe9\n", "set, line 2: the text is neither UTF-8"},
		{anyShape, "PAR1\x15\x04", "set: it is Parquet; give JSON lines"},
		{anyShape, gzipped(lines)[:30], "set: it is gzipped, but damaged or cut short"},
		{anyShape, gzipped(lines + "{"), "set, line 3: it is not valid JSON"},
		{anyShape, "prompt\n\"" + huge, "set, line 2: the record is larger than the limit of 8Mi"},
		{anyShape, lines + `{"prompt": "` + huge, "set, line 3: the record is larger than the limit of 8Mi"},
		{shareGPT, "[]", "set: it holds no conversation"},
		{shareGPT, "\n" + lines, `set, line 2: "conversations" is missing`},
		{shareGPT, edit(`"Ici."`, `secret`), "set, line 4: it is not valid JSON"},
		{shareGPT, edit(`"b"`, `secret`), "set, line 6: it is not valid JSON"},
		{shareGPT, edit(`"unanswered"}]},`, `"secret"}]}`), "set, line 6: it is not valid JSON"},
		{shareGPT, edit(`"Ici."`, `7`), `set, line 2: a turn's "content" or "value" must be a string`},
		{shareGPT, edit(`Ici`, "\xe9"), "set, line 2: the text is neither UTF-8"},
		{shareGPT, edit(`"conversations"`, `"chats"`), `set, line 2: "conversations" is missing`},
		{shareGPT, edit(`"value"`, `"said"`), `set, line 2: a turn lacks its "content" or "value"`},
		{shareGPT, edit(`"c"`, `"`+huge+`"`), "set, line 6: the record is larger than the limit"},
		{shareGPT, strings.TrimSuffix(conversations, "\n]\n"), "set, line 6: the file ends before its array does"},
		{shareGPT, conversations + "[]", "set, line 8: there is more after"},
		{shareGPT, utf16(unicode.LittleEndian, unicode.IgnoreBOM, conversations), "set: the text is neither UTF-8"},
	} {
		_, err := file(t, c.shareGPT, c.text).Sample(t.Context(), 1, 1)
		NewWithT(t).Expect(err).To(MatchError(And(HavePrefix(c.want), Not(ContainSubstring("secret")))), "case %d", i)
	}
}

func TestWhatIsNoDatasetIsRefusedUnread(t *testing.T) {
	g := NewWithT(t)
	f := file(t, anyShape, "")
	g.Expect(os.Truncate(f.Path, MaxFileBytes+1)).To(Succeed())
	for path, want := range map[string]string{
		f.Path:               "set: it is larger than the limit of 2Gi; use a part of it",
		f.Path + "-absent":   "set: no such file or directory",
		filepath.Dir(f.Path): "set: it is not a regular file",
	} {
		_, err := File{Path: path, Name: "set"}.Sample(t.Context(), 1, 1)
		g.Expect(err).To(MatchError(want))
	}
}

func TestTheLimitHoldsForTheUnpackedSize(t *testing.T) {
	g, path := NewWithT(t), file(t, anyShape, gzipped(strings.Repeat("\n", 1<<10+1))).Path
	errRead := errors.New("read")
	read := func(io.Reader) error { return errRead }
	g.Expect(unpack(t.Context(), path, 1<<10, read)).To(MatchError("unpacked, it is larger than the limit of 1024 bytes; use a part of it"))
	g.Expect(unpack(t.Context(), path, 1<<10+1, read)).To(MatchError(errRead))
}

func TestSamplesAreSeededAndEven(t *testing.T) {
	g := NewWithT(t)
	draw := func(seed uint64, count int) []Record {
		s := newShuffle(seed, count)
		for i := range 1000 {
			s.offer(Record{OutputTokens: i})
		}
		return s.records()
	}
	g.Expect(draw(1, 10)).To(And(Equal(draw(1, 20)[:10]), Not(Equal(draw(2, 10)))))
	var sum int
	for _, record := range draw(1, 400) {
		sum += record.OutputTokens
	}
	g.Expect(sum / 400).To(BeNumerically("~", 500, 40))
}

func TestASampleIsBoundedInBytes(t *testing.T) {
	s, record := newShuffle(1, 1000), Record{Prompt: strings.Repeat("x", 1<<20)}
	for range 1000 {
		s.offer(record)
	}
	NewWithT(t).Expect(s.records()).To(HaveLen(MaxSampleBytes >> 20))
}

func FuzzFormats(f *testing.F) {
	f.Add(lines)
	f.Add(conversations)
	f.Add(utf16(unicode.LittleEndian, unicode.UseBOM, conversations))
	f.Add(table)
	for _, shape := range shapes {
		f.Add(shape.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		g := NewWithT(t)
		for _, file := range []File{{}, {ShareGPT: true}} {
			whole, err := file.parse(strings.NewReader(text), newShuffle(1, 9))
			piecemeal, again := file.parse(iotest.OneByteReader(strings.NewReader(text)), newShuffle(1, 9))
			g.Expect(piecemeal).To(Equal(whole))
			g.Expect(again == nil).To(Equal(err == nil), "%v, but piecemeal %v", err, again)
			if at, ok := errors.AsType[*lineError](err); ok {
				g.Expect(at.line).To(And(BeNumerically(">=", 1), BeNumerically("<=", 1+strings.Count(text, "\n"))), err.Error())
			} else if err == nil {
				g.Expect(whole.Records).To(HaveEach(Or(HaveField("Prompt", Not(BeEmpty())), HaveField("InputTokens", BeNumerically(">", 0)))))
			}
			for _, record := range whole.Records {
				g.Expect(json.Marshal(record.Tagged(v1alpha1.RouteChat, "tag"))).To(ContainSubstring(`"role":"user"`))
			}
		}
	})
}
