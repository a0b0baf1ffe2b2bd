package convert

import (
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	serverModule = "vllm.entrypoints.openai.api_server"
	cliModule    = "vllm.entrypoints.cli.main"
)

var (
	defaultCommand = []string{"vllm", "serve"}
	serverPrograms = []string{"vllm", "vllm-omni"}

	// ownPath matches a command that names where one image has vLLM.
	ownPath = regexp.MustCompile(`^/\S+/(vllm|python[\d.]*( -u)? -m ` + cliModule + `) serve$`)
	// program matches an argument that an image's entrypoint would run, and that is no model.
	program = regexp.MustCompile(`(^|/)((ba)?sh|python[\d.]*|uv|uvicorn|sleep|tail|tritonserver)$|\.(sh|py)$`)

	errNoServer = errors.New(`has no "vllm serve" that Catnap could add its flags to; write that command out, in place of a script's file, a wrapper or another server that is built on vLLM`)
)

// word is one of vLLM's arguments.
type word struct {
	// text is marked text: see openReference.
	text string
	// source is the word as the script wrote it. It is set only if text is a guess, because the shell may
	// split the word or read a variable of the image.
	source string
}

// launch is how a container starts vLLM.
type launch struct {
	// command is the marked command that starts vLLM without a shell.
	command []string
	words   []word
	script  *script
	// change explains how the command differs from the original, if it does.
	change string
	// configMap names the ConfigMap that the script was read from, if any.
	configMap string
}

// server is the part of a command line that names vLLM's server.
type server struct {
	start, end int
	// replacement is the command to use in place of python -m, whose module takes no positional model.
	replacement []string
}

const moduleChange = "the Python module is started by vLLM's serve command, which takes the same flags"

func findServer(argv []string) (server, bool) {
	for i := 1; i < len(argv); i++ {
		switch previous := argv[i-1]; {
		case argv[i] == "serve" && (slices.Contains(serverPrograms, path.Base(previous)) || previous == cliModule):
			return server{start: i + 1, end: i + 1}, true
		case argv[i] != serverModule || previous != "-m":
		case i >= 2 && (argv[i-2] == "python" || argv[i-2] == "python3"):
			return server{start: i - 2, end: i + 1, replacement: defaultCommand}, true
		default:
			// Keep the interpreter and replace only the module, since the interpreter's path or flags may
			// matter.
			return server{start: i, end: i + 1, replacement: []string{cliModule, "serve"}}, true
		}
	}
	return server{}, false
}

func (c *conversion) readLaunch(container *corev1.Container, vars *variables) (*launch, error) {
	argv := slices.Concat(container.Command, container.Args)
	for i, arg := range argv {
		if strings.ContainsAny(arg, marks) {
			return nil, errors.New("has a character of private use, from U+E000 to U+E002; remove it")
		}
		argv[i] = vars.mark(arg)
	}
	if usesRay(container) {
		return nil, errRay
	}
	l, err := readArgv(argv, vars)
	if errors.Is(err, errNoServer) {
		l, err = c.readScriptFile(container, argv, vars)
	}
	switch {
	case len(container.Command) > 0:
	case err == nil:
		l.change = strings.TrimPrefix(l.change+"; the image's entrypoint no longer runs first, so add it to spec.command if it sets anything up", "; ")
	case errors.Is(err, errNoServer) && looksLikeEngine(container) && (len(argv) == 0 || flagName.MatchString(argv[0]) || !program.MatchString(argv[0]) && !mentionsServer.MatchString(argv[0])):
		if len(argv) > 0 && argv[0] == "serve" {
			argv = argv[1:]
		}
		return &launch{
			command: defaultCommand, words: plainWords(argv, vars),
			change: `is not set, so the image's entrypoint is taken to be "vllm serve"; if it does more, put it in spec.command`,
		}, nil
	}
	return l, err
}

func readArgv(argv []string, vars *variables) (*launch, error) {
	if at := findScript(argv); at > 0 {
		return readScript(argv[:at], argv[at], argv[at+1:], vars)
	}
	s, found := findServer(argv)
	if !found {
		return nil, errNoServer
	}
	l := &launch{command: slices.Concat(argv[:s.start], s.replacement), words: plainWords(argv[s.end:], vars)}
	if s.replacement != nil {
		l.change = moduleChange
	}
	return l, nil
}

// plainWords makes words of arguments that no shell reads. A variable that holds a flag is replaced by its
// value, since the flag may be one that Catnap owns.
func plainWords(argv []string, vars *variables) (words []word) {
	for _, arg := range argv {
		if strings.HasPrefix(arg, openReference) {
			arg = vars.writeOut(arg, func(value string) bool { return strings.HasPrefix(value, "--") })
		}
		words = append(words, word{text: arg})
	}
	return words
}

// carryLaunch moves the engine's command line to the model's fields.
func (c *conversion) carryLaunch(l *launch) {
	spec := &c.model.Spec
	if l.script != nil {
		c.reviewInstalls(l.script)
	}
	var inScript []word
	for _, f := range c.takeOwnedFlags(l.words) {
		if f.needsShell() {
			inScript = append(inScript, f...)
			continue
		}
		for _, w := range f {
			spec.Args = append(spec.Args, c.vars.unmark(w.text))
		}
	}
	if l.change != "" {
		rank := Detail
		if len(c.engine.Command) == 0 && !strings.Contains(c.model.Spec.Image, "vllm/vllm-") {
			rank = Change // The entrypoint of someone else's image may do more than start vLLM.
		}
		c.note(rank, c.inEngine("command"), "%s", l.change)
	}
	if l.configMap != "" {
		c.change(c.inEngine("command"), "its script is copied from ConfigMap %s, where a change to it no longer has any effect", l.configMap)
	}
	if names := slices.Sorted(maps.Keys(c.vars.writtenOut)); names != nil {
		c.change(c.inEngine("args"), "today's value of %s is written out; from now on, change vLLM's flags in spec.args, as the variable no longer sets them", strings.Join(names, " and "))
	}
	if c.leavesImage && ownPath.MatchString(strings.Join(l.command, " ")) {
		l.command = defaultCommand
		if l.script != nil {
			l.script.head = strings.Join(defaultCommand, " ")
		}
		c.detail(c.inEngine("command"), "vLLM's path in the old image is left out")
	}
	command := l.command
	if l.script != nil {
		command = c.carryScript(l, inScript)
	}
	if !slices.Equal(command, defaultCommand) {
		for _, arg := range command {
			spec.Command = append(spec.Command, c.vars.unmark(arg))
		}
	}
	c.engine.Command, c.engine.Args = nil, nil
}
