package dataset

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/sets"

	"catnap.dev/catnap/api/v1alpha1"
)

// The columns that are read, as columnKey spells them. Of each list, the first that has a value is taken.
var (
	conversationColumns = []string{"messages", "chatmessages", "conversations", "conversation", "turns"}
	promptColumns       = slices.Concat([]string{"prompt"}, conversationColumns,
		withVariants("prompt", "instruction", "question", "query", "input", "context", "content", "turn", "text"))
	// detailColumns hold the text that an instruction or a question is about.
	detailColumns       = []string{"input", "context"}
	systemColumns       = withVariants("systemprompt", "system", "prefix")
	inputLengthColumns  = []string{"inputtokens", "inputtokenscount", "inputlength", "inputlen", "prompttokens", "prompttokenscount", "requesttokens", "contexttokens"}
	outputLengthColumns = []string{
		"outputtokens", "outputtokenscount", "outputtokenscount0", "outputlength", "outputlen", "completiontokens", "completiontokenscount",
		"responsetokens", "generatedtokens", "maxcompletiontokens", "maxtokens", "maxoutputtokens", "maxnewtokens",
	}

	knownColumns = sets.New(slices.Concat(promptColumns, systemColumns, inputLengthColumns, outputLengthColumns)...)

	// meantForUs matches the keys of other columns that would change a request.
	meantForUs = regexp.MustCompile(`promp?t|message|system|token|^max|len(gth)?$|^(turn|text|question|instruction)\d+$|turns$|history|` +
		`temperature|^(top[pk]|minp|n|stop|ignoreeos|responseformat|reasoningeffort|dimensions|instructions|extrabody)$|penalty|sampling|` +
		`^tool|^function|^image|^video|^audio|timestamp|^hashids$|^(data|instances|passages?|documents?|ctxs|article|options|choice.?)$`)
	// idleInBody matches the keys of a batch line's body that leave a server's work as it is.
	idleInBody = regexp.MustCompile(`^(model|stream|streamoptions|user|metadata|store|encodingformat)$`)
	// quotable matches the names that a warning may repeat. Any other could be a prompt.
	quotable = regexp.MustCompile(`^[\w.-]{1,24}( [\w.-]{1,15})?$`)
)

// withVariants adds GuideLLM's other spellings of each name: the plural, and the number of a first turn.
func withVariants(names ...string) (all []string) {
	for _, name := range names {
		all = append(all, name, name+"s", name+"0")
	}
	return all
}

// columnKey makes one key of "output_tokens", "outputTokens" and "Output Tokens".
func columnKey(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// column is a value that is not empty.
type column struct {
	key, name string
	value     json.RawMessage
}

// row holds the columns of a record that have not been taken yet.
type row struct {
	columns map[string]column
	// shadowed are the columns whose key another has too.
	shadowed []column
	// empty are the keys of the columns with no value.
	empty []string
	// route suits what has been taken.
	route v1alpha1.Route
	// source is the key of the prompt's column.
	source string
	// isBody means that the row is a request from a batch file, whose every column is meant for the server.
	isBody bool
	// oddLength means that the answer's length was of no use.
	oddLength bool
}

func newRow(record fields) *row {
	r := &row{columns: map[string]column{}, route: v1alpha1.RouteCompletions}
	for _, name := range slices.Sorted(maps.Keys(record)) {
		c := column{columnKey(name), name, record[name]}
		if isEmpty(c.value) {
			r.empty = append(r.empty, c.key)
			continue
		}
		if other, ok := r.columns[c.key]; ok {
			r.shadowed = append(r.shadowed, other)
		}
		r.columns[c.key] = c
	}
	return r
}

func isEmpty(value json.RawMessage) bool {
	return len(value) <= len("null") && slices.Contains([]string{"", "null", `""`, "[]", "{}"}, string(value))
}

func (r *row) has(key string) bool { return r.columns[key].value != nil }

// take removes the first of some columns that the row has.
func (r *row) take(keys ...string) (column, bool) {
	for _, key := range keys {
		if c, ok := r.columns[key]; ok {
			delete(r.columns, key)
			return c, true
		}
	}
	return column{}, false
}

// takeText returns "" if the row has none of the columns. A column that is not a string stays unread.
func (r *row) takeText(keys ...string) (text string) {
	for _, key := range keys {
		if c, ok := r.columns[key]; ok && json.Unmarshal(c.value, &text) == nil {
			delete(r.columns, key)
			break
		}
	}
	return text
}

// takeLength returns 0 if the row has none of the columns. A CSV file gives the number as text, and data frames
// write it as 64.0. The text 2.000 is refused, since it may mean two thousand.
func (r *row) takeLength(keys []string, least, most int) (int, error) {
	c, ok := r.take(keys...)
	if !ok {
		return 0, nil
	}
	n, err := strconv.ParseFloat(strings.Trim(string(c.value), `" `), 64)
	if err != nil || bytes.HasSuffix(c.value, []byte(`.000"`)) || n < float64(least) || n > float64(most) || n != math.Trunc(n) {
		return 0, fmt.Errorf("%q must be a whole number from %d to %d", c.label(), least, most)
	}
	return int(n), nil
}

// unread names the columns that were not taken, and look meant for a benchmark.
func (r *row) unread() (names []string) {
	for _, c := range slices.AppendSeq(r.shadowed, maps.Values(r.columns)) {
		matters := meantForUs.MatchString(c.key) || r.isBody && !idleInBody.MatchString(c.key)
		if knownColumns.Has(c.key) || matters && !strings.HasSuffix(c.key, "id") && quotable.MatchString(c.name) {
			names = append(names, c.label())
		}
	}
	slices.Sort(names)
	return names
}

// label is the column's name in a message.
func (c column) label() string {
	if quotable.MatchString(c.name) {
		return c.name
	}
	return c.key
}
