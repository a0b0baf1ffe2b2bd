package convert

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"catnap.dev/catnap/internal/vllm"
)

var (
	// profileOption matches the options that make a shell read a profile, which may set PATH or a Python
	// environment.
	profileOption = regexp.MustCompile(`^(-[a-z]*[li][a-z]*|--login)$`)
	positional    = regexp.MustCompile(`^([1-9][0-9]*|[@*#])$`)
	// hiddenFlag matches the flags whose values Catnap needs, and cannot know if a script computes them.
	hiddenFlag = regexp.MustCompile(`--(served.model.name|lora.modules|api.key|port\b|ssl.certfile|headless)`)
	readsFile  = regexp.MustCompile(`(?m)(^|[;&])\s*(source|\.)\s`)
	ownOutput  = regexp.MustCompile(`^["']?/(dev/std|dev/fd/|proc/self/fd/)`)
	longFlag   = regexp.MustCompile(`--[a-z][\w-]*`)
	// textCommands may have vLLM's command line among their arguments without running it.
	textCommands = []string{"echo", "printf", "grep", "pgrep", "pkill"}
)

// script is a shell script that starts vLLM once. It is parsed, and never run.
type script struct {
	// shell is the command line up to the script, and name is the script's $0.
	shell      []string
	name, text string
	file       *syntax.File
	// statement is the statement that starts vLLM.
	statement *syntax.Stmt
	// head is the source of the call's words up to vLLM's arguments.
	head string
	// evaluated is set if the call is built as text and run by eval.
	evaluated bool
	// lostFlag is set if a flag follows the script, where the shell takes it for $0.
	lostFlag bool
	expander *expander
}

// findScript returns the index of SCRIPT in a command line such as sh -c SCRIPT, or 0.
func findScript(argv []string) int {
	at := vllm.FindScript(argv)
	// The option may be vLLM's own, such as -cc.
	if _, direct := findServer(argv[:at]); direct {
		return 0
	}
	return at
}

func parseShell(text string) (*syntax.File, error) {
	if len(text) > maxTextBytes {
		return nil, fmt.Errorf("has a script longer than the limit of %d KiB", maxTextBytes>>10)
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	// The parser's message is not shown, since it may quote a secret in the script.
	if failure, ok := errors.AsType[syntax.ParseError](err); ok {
		return nil, fmt.Errorf("has a script with a syntax error in line %d, column %d", failure.Pos.Line(), failure.Pos.Col())
	}
	if err != nil {
		return nil, errors.New("has a script that is not for sh or Bash")
	}
	return file, nil
}

func readScript(shell []string, text string, params []string, vars *variables) (*launch, error) {
	// The kubelet expands its references before the shell reads the script.
	text = vars.writeOut(text, func(value string) bool { return !plainValue.MatchString(value) })
	file, err := parseShell(text)
	if err != nil {
		return nil, err
	}
	if shell[len(shell)-1] == "--" {
		shell = shell[:len(shell)-1]
	}
	s := &script{shell: shell, name: path.Base(shell[slices.IndexFunc(shell, vllm.ShellProgram.MatchString)]), text: text, file: file}
	switch {
	case len(params) == 0:
	case flagName.MatchString(params[0]):
		s.lostFlag, params = true, params[1:]
	default:
		s.name, params = params[0], params[1:]
	}
	s.expander = newExpander(text, file, params, vars)
	if s.expander.assignments[apiKeyVariable] > 0 {
		return nil, errors.New("has a script that sets " + apiKeyVariable + "; set it in env instead, from a Secret")
	}

	var found *launch
	topLevel := file.Stmts
	for node := range syntax.Preorder(file) {
		statement, _ := node.(*syntax.Stmt)
		if statement == nil {
			continue
		}
		switch l := s.readCall(statement); {
		case l != nil && found != nil:
			return nil, errors.New("has a script that starts vLLM in more than one place; keep one")
		case l != nil:
			found = l
		}
		if len(topLevel) > 0 && statement == topLevel[0] && found == nil {
			topLevel = topLevel[1:]
			s.expander.learnConstants(statement, mentionsServer.MatchString(s.expander.source(statement)))
		}
	}
	if found == nil {
		return nil, errNoServer
	}
	return found, nil
}

// readCall returns how a statement starts vLLM, or nil if it does not.
func (s *script) readCall(statement *syntax.Stmt) *launch {
	call := callOf(statement)
	if call == nil || len(call.Args) == 0 || slices.Contains(textCommands, call.Args[0].Lit()) {
		return nil
	}
	e, evaluated := s.expander, call.Args[0].Lit() == "eval"
	if evaluated {
		if e, call = e.evaluate(call.Args[1:]); call == nil {
			return nil
		}
	}
	var literals, head []string
	for _, arg := range call.Args {
		literals, head = append(literals, arg.Lit()), append(head, e.source(arg))
	}
	server, found := findServer(literals)
	if !found {
		return nil
	}
	head = slices.Concat(head[:server.start], server.replacement)
	l := &launch{script: s}
	if !slices.ContainsFunc(head, func(w string) bool { return w != "-m" && !plainValue.MatchString(w) }) {
		l.command = slices.DeleteFunc(slices.Clone(head), func(w string) bool { return w == "exec" })
	}
	if server.replacement != nil {
		l.change = moduleChange
	}
	for _, arg := range call.Args[server.end:] {
		l.words = append(l.words, e.expand(arg)...)
	}
	s.statement, s.evaluated, s.head = statement, evaluated, strings.Join(head, " ")
	return l
}

// carryScript returns spec.command. It drops a shell that only started vLLM. Any other script is kept, and
// rewritten to pass its arguments to vLLM.
func (c *conversion) carryScript(l *launch, inScript []word) []string {
	s, field := l.script, c.inEngine("command")
	if s.lostFlag || slices.Contains(s.expander.read, false) {
		c.change(c.inEngine("args"), "arguments behind the script are left out, as it never gave them to vLLM; add to spec.args those that you meant")
	}
	if l.command != nil && len(inScript) == 0 && s.onlyStartsVLLM() {
		c.detail(field, "the shell is left out, as it did nothing but start vLLM")
		return l.command
	}
	text, err := s.rewrite(inScript, l.command != nil)
	if err != nil {
		c.refuse(field, "%v", err)
	}
	c.change(field, `the script is kept in spec.command, and now gives vLLM "$@": the model, spec.args and Catnap's flags. It runs again at each restart of the engine`)
	if hidden := hiddenFlag.FindString(text); hidden != "" && len(inScript) > 0 {
		c.refuse(field, "has a script that works out %s as it runs; write that flag out in vLLM's command line", hidden)
	}
	c.script = s
	c.reviewAssignments(s, len(inScript) > 0)
	if readsFile.MatchString(s.text) {
		c.change(field, "the script sources a file; see that it sets neither %s nor a variable that vLLM's arguments used", apiKeyVariable)
	}
	if len(inScript) > 0 {
		c.change(field, "some flags stay in the script, as only the shell can work them out. They now come last, so see that none is --served-model-name, --lora-modules, --api-key or --ssl-*")
	}
	if !s.endsWithVLLM() && c.kind == "Job" {
		c.refuse(field, "has a script that goes on beside or after vLLM, so the Job is a task and no server; leave it out of the input")
	} else if !s.endsWithVLLM() {
		c.change(field, "the script goes on beside or after vLLM; it must leave vLLM's log on its output, and end when vLLM does")
	}
	if s.divertsLog() {
		c.change(field, "the script sends vLLM's log to a file, and Catnap reads the causes of failures and the model's sizes from its output; remove the redirection")
	}
	return slices.Concat(s.shell, []string{text, s.name})
}

// reviewAssignments notes the variables that a kept script sets, and the retired flags in them if vLLM may still get any.
func (c *conversion) reviewAssignments(s *script, givesFlags bool) {
	for node := range syntax.Preorder(s.file) {
		assignment, _ := node.(*syntax.Assign)
		if assignment == nil || assignment.Name == nil {
			continue
		}
		_, value, _ := strings.Cut(s.expander.source(assignment), "=")
		c.reviewVariable(c.inEngine("command"), assignment.Name.Value, strings.Trim(value, `"'`))
		if givesFlags {
			for _, name := range longFlag.FindAllString(value, -1) {
				c.reviewRetired(flag{{text: name}})
			}
		}
	}
}

// variables returns the container's variables, with those that the script sets over them.
func (s *script) variables() map[string]variable {
	vars := maps.Clone(s.expander.vars.defined)
	for name := range s.expander.assignments {
		text, known := s.expander.vars.resolve(cmp.Or(s.expander.constants[name].text, computed))
		vars[name] = variable{value: text, known: known}
	}
	return vars
}

func (s *script) onlyStartsVLLM() bool {
	return len(s.file.Stmts) == 1 && s.file.Stmts[0] == s.statement && s.endsWithVLLM() && !s.evaluated && isPlainCall(s.statement) &&
		vllm.ShellProgram.MatchString(s.shell[0]) && !slices.ContainsFunc(s.shell, profileOption.MatchString)
}

// commands returns the source of each command under a node, but for those that run only if another fails.
func (s *script) commands(root syntax.Node) (all []string) {
	syntax.Walk(root, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.CallExpr:
			all = append(all, s.expander.source(n))
		case *syntax.BinaryCmd:
			if n.Op == syntax.OrStmt {
				all = append(all, s.commands(n.X)...)
				return false
			}
		}
		return true
	})
	return all
}

// divertsLog reports whether vLLM's standard output goes to a file.
func (s *script) divertsLog() bool {
	return slices.ContainsFunc(s.statement.Redirs, func(r *syntax.Redirect) bool {
		isOutput := slices.Contains([]syntax.RedirOperator{syntax.RdrOut, syntax.AppOut, syntax.RdrAll, syntax.AppAll}, r.Op) && (r.N == nil || r.N.Value == "1")
		_, isProgram := r.Word.Parts[0].(*syntax.ProcSubst)
		return isOutput && !isProgram && !ownOutput.MatchString(s.expander.source(r.Word))
	})
}

func callOf(statement *syntax.Stmt) *syntax.CallExpr {
	call, _ := statement.Cmd.(*syntax.CallExpr)
	return call
}

// isPlainCall reports whether a statement only runs a program with arguments.
func isPlainCall(statement *syntax.Stmt) bool {
	return callOf(statement) != nil && len(callOf(statement).Assigns) == 0 && len(statement.Redirs) == 0 && !statement.Background
}

func (s *script) endsWithVLLM() bool {
	for last := s.file.Stmts[len(s.file.Stmts)-1]; !last.Background && !last.Negated; {
		chain, _ := last.Cmd.(*syntax.BinaryCmd)
		if chain == nil || chain.Op != syntax.AndStmt {
			return last == s.statement
		}
		last = chain.Y
	}
	return false
}

// rewrite replaces the arguments of vLLM's call, and leaves the rest of the script as it was written.
func (s *script) rewrite(inScript []word, plainHead bool) (string, error) {
	call := s.head + ` "$@"`
	if plainHead && s.endsWithVLLM() && !strings.HasPrefix(call, "exec ") && !strings.HasPrefix(call, "command ") && !strings.Contains(s.text, "trap ") {
		call = "exec " + call
	}
	for _, w := range inScript {
		call += " " + w.forShell()
	}
	passes := 1
	if s.evaluated {
		call, passes = "eval "+s.expander.quoteForEval(call), 0
	}
	args := callOf(s.statement).Args
	start, end := args[0].Pos().Offset(), args[len(args)-1].End().Offset()
	for _, redirect := range s.statement.Redirs {
		if at := redirect.Pos().Offset(); at > start && at < end {
			return "", errors.New("has a redirection among vLLM's arguments; move it behind them")
		}
	}
	text := s.text[:start] + call + s.text[end:]
	file, err := parseShell(text)
	if err != nil {
		return "", err
	}
	if countArgumentUses(file) != passes || insideFunction(s.file, s.statement) {
		return "", errors.New(`has a script that uses its own arguments, or starts vLLM in a function; start vLLM at the top level, and leave "$@" to it`)
	}
	return text, nil
}

// countArgumentUses counts the places that read or change the script's arguments. It skips functions, which
// have their own arguments.
func countArgumentUses(file *syntax.File) (uses int) {
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.FuncDecl:
			return false
		case *syntax.ParamExp:
			if n.Param != nil && positional.MatchString(n.Param.Value) {
				uses++
			}
		case *syntax.CallExpr:
			if len(n.Args) > 0 && n.Args[0].Lit() == "shift" ||
				len(n.Args) > 1 && n.Args[0].Lit() == "set" && slices.ContainsFunc(n.Args, func(w *syntax.Word) bool { return w.Lit() == "--" }) {
				uses++
			}
		}
		return true
	})
	return uses
}

func insideFunction(file *syntax.File, statement *syntax.Stmt) bool {
	for node := range syntax.Preorder(file) {
		if _, isFunction := node.(*syntax.FuncDecl); isFunction && statement.Pos().After(node.Pos()) && node.End().After(statement.Pos()) {
			return true
		}
	}
	return false
}
