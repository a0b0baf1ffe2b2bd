package convert

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// flag is a flag with its values, in the user's spelling.
type flag []word

var flagName = regexp.MustCompile(`^--?[A-Za-z][\w.+-]*`)

// name returns the flag's name as vLLM reads it, or nothing for a bare value.
func (f flag) name() string {
	return strings.ReplaceAll(flagName.FindString(f[0].text), "_", "-")
}

func (f flag) needsShell() bool {
	return slices.ContainsFunc(f, func(w word) bool { return w.source != "" })
}

func (f flag) text() string {
	var texts []string
	for _, w := range f {
		texts = append(texts, w.text)
	}
	return strings.Join(texts, " ")
}

func groupFlags(words []word) (flags []flag) {
	for _, w := range words {
		if len(flags) == 0 || flagName.MatchString(w.text) {
			flags = append(flags, nil)
		}
		flags[len(flags)-1] = append(flags[len(flags)-1], w)
	}
	return flags
}

type arity int

const (
	noValue arity = iota
	oneValue
	manyValues
)

// ownedFlag is a flag that Catnap sets, or cannot work with.
type ownedFlag struct {
	// shortest is the shortest abbreviation that vLLM takes for the flag.
	name, shortest string
	arity          arity
}

var ownedFlags = []ownedFlag{
	{"--model", "--model", oneValue},
	{"--served-model-name", "--ser", manyValues},
	{"--lora-modules", "--lora-m", manyValues},
	{"--api-key", "--api-k", manyValues},
	{"--host", "--hos", oneValue},
	{"--port", "--por", oneValue},
	{"--uds", "--ud", oneValue},
	{"--enable-sleep-mode", "--enable-sl", noValue},
	{"--disable-sleep-mode", "--disable-sle", noValue},
	{"--no-enable-sleep-mode", "--no-enable-sl", noValue},
	{"--grpc", "--grpc", noValue},
	{"--headless", "--headless", noValue},
	{"--nnodes", "--nn", oneValue},
	{"--node-rank", "--node", oneValue},
	{"--master-addr", "--master-a", oneValue},
}

var shortFlags = map[string]string{"-n": "--nnodes", "-r": "--node-rank"}

func findOwned(name string) (ownedFlag, bool) {
	name = cmp.Or(shortFlags[name], name)
	for _, owned := range ownedFlags {
		if strings.HasPrefix(name, owned.shortest) && strings.HasPrefix(owned.name, name) {
			return owned, true
		}
	}
	return ownedFlag{}, false
}

// split returns the flag's own values, and the words after them that belong to no flag.
func (f flag) split(arity arity) (values, rest []word) {
	if _, joined, isJoined := strings.Cut(f[0].text, "="); isJoined {
		return []word{{text: joined, source: f[0].source}}, f[1:]
	}
	words := f[1:]
	count := min(int(arity), len(words))
	if arity == manyValues {
		// Stop at a shell variable after the first value, which more likely holds flags than another value.
		for count = min(1, len(words)); count < len(words) && words[count].source == ""; {
			count++
		}
	}
	return words[:count], words[count:]
}
