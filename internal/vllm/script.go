package vllm

import (
	"cmp"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

const (
	// unknownWord stands for text that only running the script would give.
	unknownWord = "$(…)"
	// catnapsFlags stands for the flags that Argv adds. The command that receives them starts vLLM.
	catnapsFlags = "--catnaps-flags"
	// maxBodies bounds the scripts, evals and function calls that are read, since they can recurse.
	maxBodies = 100
)

var (
	// ShellProgram matches the path of a POSIX shell.
	ShellProgram = regexp.MustCompile(`(^|/)(ba|da|a|z)?sh$`)
	scriptOption = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
	// flagValue matches each word that is not a flag, and what follows a flag's "=".
	flagValue = regexp.MustCompile(`(^|[\s=])[^-\s]\S*`)
)

// findCalls finds each command that may start vLLM. That is the command line itself, unless
// it runs a shell script. A script is parsed and its variables are followed, but nothing is run.
func findCalls(command []string, getenv func(string) string) (flags, error) {
	s := &script{getenv: getenv, variables: map[string]expand.Variable{}, functions: map[string]*syntax.Stmt{}}
	s.call(append(slices.Clone(command), catnapsFlags), true)
	if len(s.calls) == 0 {
		s.calls = [][]string{command}
	}
	return flags{calls: s.calls, variables: s.atFirstCall}, s.err
}

// script is the state of a shell that reads a script. It is an expand.WriteEnviron.
type script struct {
	getenv    func(string) string
	variables map[string]expand.Variable
	functions map[string]*syntax.Stmt
	params    []string
	bodies    int

	calls [][]string
	// atFirstCall has the variables that the script has set for vLLM.
	atFirstCall map[string]string
	err         error
}

func (s *script) Get(name string) expand.Variable {
	if name == "@" || name == "*" {
		return expand.Variable{Set: true, Kind: expand.Indexed, List: s.params}
	}
	if variable, assigned := s.variables[name]; assigned {
		return variable
	}
	if value := s.getenv(name); value != "" && name != "IFS" {
		return expand.Variable{Set: true, Kind: expand.String, Str: value}
	}
	return expand.Variable{}
}

func (s *script) Set(name string, variable expand.Variable) error {
	s.variables[name] = variable
	return nil
}

// Each lists nothing. Only ${!prefix*} needs a list.
func (s *script) Each(func(string, expand.Variable) bool) {}

// call follows one command. It is certain unless it runs under a condition.
func (s *script) call(words []string, certain bool) {
	switch name := first(words); {
	case s.functions[name] != nil:
		s.enter(s.functions[name], words[1:], certain)
	case name == "eval":
		s.parse(strings.Join(words[1:], " "), s.params, certain)
	case name == "set" && first(words[1:]) == "--":
		s.params = settle(s.params, words[2:], certain)
	case name == "echo" || name == "printf":
	default:
		if at := FindScript(words); at > 0 {
			s.parse(words[at], words[min(at+2, len(words)-1):], certain) // The word after a script is its $0.
		} else if slices.Contains(words, catnapsFlags) {
			s.noteCall(words)
		}
	}
}

func (s *script) noteCall(words []string) {
	if s.calls = append(s.calls, words); len(s.calls) > 1 {
		return
	}
	s.atFirstCall = map[string]string{}
	for name, variable := range s.variables {
		s.atFirstCall[name] = variable.Str
	}
	// A NAME=value word before "serve" is an argument of env, and so sets a variable too.
	for _, word := range words[:max(slices.Index(words, "serve"), 0)] {
		if name, value, isAssignment := strings.Cut(word, "="); isAssignment {
			s.atFirstCall[name] = value
		}
	}
}

// FindScript returns the place of the script in words such as sh -c SCRIPT, or 0.
func FindScript(words []string) int {
	shell := slices.IndexFunc(words, ShellProgram.MatchString)
	if shell < 0 {
		return 0
	}
	option := slices.IndexFunc(words[shell:], scriptOption.MatchString)
	at := shell + option + 1
	if first(words[at:]) == "--" {
		at++
	}
	// After "serve", the shell's name is a model's and the option is vLLM's, such as -cc.
	if option < 0 || at == len(words) || slices.Contains(words[:at], "serve") {
		return 0
	}
	return at
}

func (s *script) parse(text string, params []string, certain bool) {
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		// The parser's own message may quote the script, and so a secret.
		s.err = cmp.Or(s.err, errors.New("it is not valid for sh or Bash"))
		return
	}
	s.enter(&syntax.Stmt{Cmd: &syntax.Block{Stmts: file.Stmts}}, params, certain)
}

func (s *script) enter(body *syntax.Stmt, params []string, certain bool) {
	if s.bodies++; s.bodies > maxBodies {
		return
	}
	outer := s.params
	s.params = params
	s.follow(body, certain)
	s.params = outer
}

func (s *script) follow(statement *syntax.Stmt, certain bool) {
	switch command := statement.Cmd.(type) {
	case nil:
	case *syntax.FuncDecl:
		if command.Name != nil {
			s.functions[command.Name.Value] = command.Body
		}
	case *syntax.Block:
		for _, inner := range command.Stmts {
			s.follow(inner, certain)
		}
	case *syntax.BinaryCmd:
		if command.Op == syntax.AndStmt && passesParams(command.Y) {
			s.followChain(statement, certain)
			return
		}
		s.follow(command.X, certain)
		s.follow(command.Y, false)
	case *syntax.DeclClause:
		s.assign(command.Args, certain)
	case *syntax.CallExpr:
		words := s.fields(command.Args)
		if len(command.Args) == 0 || slices.Contains(words, catnapsFlags) {
			s.assign(command.Assigns, certain)
		}
		s.call(words, certain)
	default:
		syntax.Walk(command, func(node syntax.Node) bool {
			inner, isStatement := node.(*syntax.Stmt)
			if isStatement {
				s.follow(inner, false)
			}
			return !isStatement
		})
	}
}

// followChain follows a chain of && that ends in vLLM, which starts only if all the rest has run.
func (s *script) followChain(statement *syntax.Stmt, certain bool) {
	if chain, ok := statement.Cmd.(*syntax.BinaryCmd); ok && chain.Op == syntax.AndStmt {
		s.followChain(chain.X, certain)
		statement = chain.Y
	}
	s.follow(statement, certain)
}

func (s *script) assign(assignments []*syntax.Assign, certain bool) {
	for _, a := range assignments {
		if a.Naked || a.Name == nil {
			continue
		}
		old := s.Get(a.Name.Value)
		if a.Array != nil {
			var list []string
			if a.Append {
				list = slices.Clone(old.List)
			}
			for _, element := range a.Array.Elems {
				list = append(list, s.fields([]*syntax.Word{element.Value})...)
			}
			s.variables[a.Name.Value] = expand.Variable{Set: true, Kind: expand.Indexed, List: settle(old.List, list, certain)}
			continue
		}
		text, err := expand.Literal(s.config(), a.Value)
		if err != nil {
			text = unknownWord
		}
		if a.Append {
			text = old.Str + text
		}
		if !certain {
			text = strings.Join(settle(strings.Fields(old.Str), strings.Fields(text), false), " ")
		}
		s.variables[a.Name.Value] = expand.Variable{Set: true, Kind: expand.String, Str: text}
	}
}

// passesParams reports whether a statement hands "$@" to a command other than set.
func passesParams(statement *syntax.Stmt) bool {
	if call, ok := statement.Cmd.(*syntax.CallExpr); ok && (len(call.Args) == 0 || call.Args[0].Lit() == "set") {
		return false
	}
	for node := range syntax.Preorder(statement) {
		if param, ok := node.(*syntax.ParamExp); ok && param.Param != nil && param.Param.Value == "@" {
			return true
		}
	}
	return false
}

// settle returns a variable's words after an assignment. If that may not run, the words that
// differ keep their flags, whose values become unknown.
func settle(before, after []string, certain bool) []string {
	if certain {
		return after
	}
	same := 0
	for same < min(len(before), len(after)) && before[same] == after[same] {
		same++
	}
	words := slices.Clone(before[:same])
	for _, word := range slices.Concat(before[same:], after[same:]) {
		words = append(words, flagValue.ReplaceAllString(word, "${1}$"+unknownWord))
	}
	return words
}

func (s *script) fields(words []*syntax.Word) (fields []string) {
	for _, word := range words {
		if word == nil {
			continue
		}
		expanded, err := expand.Fields(s.config(), word)
		if err != nil {
			expanded = []string{unknownWord}
		}
		fields = append(fields, expanded...)
	}
	return fields
}

func (s *script) config() *expand.Config {
	return &expand.Config{
		Env: s,
		CmdSubst: func(w io.Writer, _ *syntax.CmdSubst) error {
			_, err := io.WriteString(w, unknownWord)
			return err
		},
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return unknownWord, nil },
	}
}
