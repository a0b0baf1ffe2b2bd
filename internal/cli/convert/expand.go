package convert

import (
	"regexp"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

var (
	// simpleParameter matches $NAME, ${NAME} and ${NAME:-default}.
	simpleParameter = regexp.MustCompile(`^\$\{?(\w+|[@*])(?:(:?-)([\w./:@=,+-]*))?\}?$`)
	pattern         = regexp.MustCompile(`^~|[*?[]|\{.*(,|\.\.)`)
	escaped         = regexp.MustCompile(`(?s)\\(.)`)
	escapedInQuotes = regexp.MustCompile("\\\\([$`\"\\\\])")
	computedMark    = regexp.MustCompile(openComputed + `\d+` + closeMark)
	needsNoQuotes   = regexp.MustCompile(`^[\w./:@=,+-]+$`)
)

// computed stands for text that only the running shell knows.
const computed = openComputed + closeMark

// expander expands a script's words, as far as the manifest decides their values. The shell parser's own
// expand package needs every value, and would read the file system for patterns.
type expander struct {
	text   string
	params []string
	// read says which of params an expansion has used.
	read []bool
	vars *variables
	// assignments counts how often the script sets each variable.
	assignments map[string]int
	// constants are the variables that the script sets exactly once, and unconditionally.
	constants map[string]value
	// deferred holds the source of each unknown expansion in eval's arguments. A mark in the text gives the
	// index.
	deferred []string
}

// value is the marked text of an expansion. guess means that the running shell may get another text.
type value struct {
	text  string
	guess bool
}

func newExpander(text string, file *syntax.File, params []string, vars *variables) *expander {
	e := &expander{text: text, params: params, read: make([]bool, len(params)), vars: vars, assignments: map[string]int{}, constants: map[string]value{}}
	for node := range syntax.Preorder(file) {
		switch n := node.(type) {
		case *syntax.Assign:
			if n.Name != nil && !n.Naked {
				e.assignments[n.Name.Value]++
			}
		case *syntax.WordIter:
			e.assignments[n.Name.Value]++
		case *syntax.ParamExp:
			if n.Param != nil && n.Exp != nil && (n.Exp.Op == syntax.AssignUnset || n.Exp.Op == syntax.AssignUnsetOrNull) {
				e.assignments[n.Param.Value]++
			}
		case *syntax.CallExpr:
			if len(n.Args) > 0 && (n.Args[0].Lit() == "read" || n.Args[0].Lit() == "unset") {
				for _, arg := range n.Args[1:] {
					e.assignments[arg.Lit()]++
				}
			}
		}
	}
	return e
}

func (e *expander) source(node syntax.Node) string {
	end := min(int(node.End().Offset()), len(e.text))
	return e.text[min(int(node.Pos().Offset()), end):end]
}

// learnConstants records the assignments of a statement that is sure to run before vLLM starts. In a && b, b
// is sure to have run only if the chain goes on to start vLLM.
func (e *expander) learnConstants(statement *syntax.Stmt, leadsToVLLM bool) {
	var assigns []*syntax.Assign
	switch command := statement.Cmd.(type) {
	case *syntax.DeclClause:
		assigns = command.Args
	case *syntax.CallExpr:
		if len(command.Args) == 0 {
			assigns = command.Assigns
		}
	case *syntax.BinaryCmd:
		if command.Op == syntax.AndStmt {
			e.learnConstants(command.X, leadsToVLLM)
			if leadsToVLLM {
				e.learnConstants(command.Y, leadsToVLLM)
			}
		}
	}
	for _, assign := range assigns {
		if assign.Name == nil || assign.Value == nil || assign.Append || assign.Index != nil || e.assignments[assign.Name.Value] != 1 {
			continue
		}
		// Hide this assignment while expanding it, since PORT=${PORT:-8000} reads the container's variable.
		name := assign.Name.Value
		e.assignments[name] = 0
		constant := e.join(assign.Value.Parts, false)
		e.assignments[name] = 1
		if len(constant.text) <= maxArgLength {
			e.constants[name] = constant
		}
	}
}

func (e *expander) allParams() []string {
	for i := range e.read {
		e.read[i] = true
	}
	return e.params
}

// parameter returns what $NAME and the like stand for.
func (e *expander) parameter(node *syntax.ParamExp) value {
	match := simpleParameter.FindStringSubmatch(e.source(node))
	if match == nil {
		return value{computed, true}
	}
	name, operator, fallback := match[1], match[2], match[3]
	if name == "@" || name == "*" {
		return value{text: strings.Join(e.allParams(), " ")}
	}
	if number, err := strconv.Atoi(name); err == nil && number > 0 {
		if number > len(e.params) {
			return value{text: fallback}
		}
		e.read[number-1] = true
		return value{text: e.params[number-1]}
	}
	if constant, found := e.constants[name]; found && operator == "" {
		return constant
	}
	variable, defined := e.vars.defined[name]
	switch {
	case e.assignments[name] > 0, strings.ContainsAny(variable.value, marks):
	case variable.known && variable.value == "" && operator == ":-":
		e.vars.writtenOut[name] = true
		return value{text: fallback}
	case variable.known && !plainValue.MatchString(variable.value):
		e.vars.writtenOut[name] = true
		return value{text: variable.value}
	case variable.known, defined && operator == "":
		return value{text: reference(name)}
	case e.vars.mayDefine(name) && operator == "":
		return value{reference(name), true}
	case !e.vars.mayDefine(name) && operator != "":
		// Assume the default, since only the image could set the variable.
		return value{fallback, true}
	}
	return value{computed, true}
}

// part returns the text of a word's part, without its quotes.
func (e *expander) part(part syntax.WordPart, quoted bool) value {
	switch p := part.(type) {
	case *syntax.Lit:
		text := strings.ReplaceAll(p.Value, "\\\n", "")
		if quoted {
			return value{text: escapedInQuotes.ReplaceAllString(text, "$1")}
		}
		if strings.HasPrefix(text, "~") {
			return value{computed, true}
		}
		return value{text: escaped.ReplaceAllString(text, "$1")}
	case *syntax.SglQuoted:
		if !p.Dollar {
			return value{text: p.Value}
		}
	case *syntax.DblQuoted:
		return e.join(p.Parts, true)
	case *syntax.ParamExp:
		return e.parameter(p)
	}
	return value{computed, true}
}

func (e *expander) join(parts []syntax.WordPart, quoted bool) (joined value) {
	for _, part := range parts {
		if len(joined.text) > maxTextBytes {
			return value{computed, true}
		}
		next := e.part(part, quoted)
		joined = value{joined.text + next.text, joined.guess || next.guess}
	}
	return joined
}

// expand returns the arguments that one word of the script becomes.
func (e *expander) expand(w *syntax.Word) (words []word) {
	if source := e.source(w); source == `"$@"` || source == `"${@}"` {
		return plainWords(e.allParams(), e.vars)
	}
	// split marks where the shell splits an unquoted value at white space. No argument can contain a NUL.
	const split = "\x00"
	var text, unquoted string
	var guess, hasQuotes bool
	for _, part := range w.Parts {
		next := e.part(part, false)
		switch part.(type) {
		case *syntax.SglQuoted, *syntax.DblQuoted:
			hasQuotes = true
		case *syntax.ParamExp:
			next.text = strings.NewReplacer(" ", split, "\t", split, "\n", split).Replace(next.text)
			unquoted += next.text
		default:
			unquoted += next.text
		}
		if text, guess = text+next.text, guess || next.guess; len(text) > maxTextBytes {
			return []word{{text: computed, source: e.source(w)}}
		}
	}
	if _, known := e.vars.resolve(unquoted); guess || !known || pattern.MatchString(unquoted) || strings.Contains(text, openComputed) {
		if strings.Contains(text, split) {
			text = computed
		}
		return []word{{text: text, source: e.source(w)}}
	}
	for field := range strings.SplitSeq(text, split) {
		if field != "" || hasQuotes && text == "" {
			words = append(words, word{text: field})
		}
	}
	return words
}

// evaluate returns the one call that eval would run, and an expander for its words.
func (e *expander) evaluate(args []*syntax.Word) (*expander, *syntax.CallExpr) {
	var text strings.Builder
	var write func(parts []syntax.WordPart, quoted bool)
	write = func(parts []syntax.WordPart, quoted bool) {
		for _, part := range parts {
			if inner, isQuoted := part.(*syntax.DblQuoted); isQuoted {
				write(inner.Parts, true)
				continue
			}
			next := e.part(part, quoted)
			if next.guess {
				next.text = openComputed + strconv.Itoa(len(e.deferred)) + closeMark
				e.deferred = append(e.deferred, e.source(part))
			}
			if text.Len() <= maxTextBytes {
				text.WriteString(next.text)
			}
		}
	}
	for _, arg := range args {
		write(arg.Parts, false)
		text.WriteByte(' ')
	}
	file, err := parseShell(text.String())
	if err != nil || len(file.Stmts) != 1 || !isPlainCall(file.Stmts[0]) {
		return nil, nil
	}
	inner := *e
	inner.text = text.String()
	return &inner, callOf(file.Stmts[0])
}

// quoteForEval writes a call as an argument of eval, with the deferred expansions back in place.
func (e *expander) quoteForEval(call string) string {
	quoted := computedMark.ReplaceAllStringFunc(quoteWithVariables(call), func(mark string) string {
		number, _ := strconv.Atoi(strings.Trim(mark, marks))
		return `'"` + e.deferred[number] + `"'`
	})
	return strings.TrimSuffix(quoted, "''")
}

// quoteWithVariables quotes marked text for a shell, with each reference as "${NAME}". With $(NAME), the
// kubelet would paste the value into the script as code.
func quoteWithVariables(marked string) string {
	quoted := "'" + strings.ReplaceAll(marked, "'", `'\''`) + "'"
	return markedReference.ReplaceAllStringFunc(quoted, func(mark string) string { return `'"${` + strings.Trim(mark, marks) + `}"'` })
}

// forShell returns the word as it must be written in a script.
func (w word) forShell() string {
	switch {
	case w.source != "":
		return w.source
	case needsNoQuotes.MatchString(w.text):
		return w.text
	}
	return quoteWithVariables(w.text)
}
