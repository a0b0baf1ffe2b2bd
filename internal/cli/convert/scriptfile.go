package convert

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"mvdan.cc/sh/v3/syntax"

	"catnap.dev/catnap/internal/vllm"
)

// ownFile matches $BASH_SOURCE, the path of a script's own file, which is empty under -c and so becomes $0.
// In the form with braces, its groups are the opening brace and the character after the name.
var ownFile = regexp.MustCompile(`\$(?:BASH_SOURCE\b|(\{)BASH_SOURCE(?:\[0\])?([^\w\[]))`)

// fileError is a fault of a script's file that is known to start vLLM.
type fileError struct{ error }

// readScriptFile reads a command line that runs a script from a ConfigMap, as if the script were written in it.
func (c *conversion) readScriptFile(container *corev1.Container, argv []string, vars *variables) (*launch, error) {
	var outer []string
	var before string
	if at := findScript(argv); at > 0 {
		outer = argv[:at]
		before, argv = lastCall(argv[at], argv[min(at+2, len(argv)):], vars)
	}
	at := 0
	if len(argv) > 0 && vllm.ShellProgram.MatchString(argv[0]) {
		at = 1 + slices.IndexFunc(argv[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	}
	if len(argv) == 0 {
		return nil, errNoServer
	}
	file, _ := vars.resolve(argv[at])
	if !path.IsAbs(file) {
		file = path.Join(container.WorkingDir, file)
	}
	text, configMap, found := c.mountedFile(container, file)
	if !found && configMap != "" {
		return nil, fmt.Errorf("%w, or add the script's ConfigMap %s with -f", errNoServer, configMap)
	}
	// An editor on Windows may have saved the script.
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\uFEFF"), "\r\n", "\n")
	firstLine, _, _ := strings.Cut(text, "\n")
	shell := argv[:at]
	if interpreter, isNamed := strings.CutPrefix(firstLine, "#!"); at == 0 {
		if !isNamed {
			interpreter = ""
		}
		shell = strings.Fields(strings.TrimPrefix(strings.TrimSpace(cmp.Or(interpreter, "sh")), "/usr/bin/env "))
	}
	if !mentionsServer.MatchString(text) || len(shell) == 0 || !vllm.ShellProgram.MatchString(shell[0]) || strings.ContainsAny(text, marks) {
		return nil, errNoServer
	}
	// One shell now runs both scripts. Bash reads a script for sh, and a profile may set up Python.
	if before != "" && path.Base(shell[0]) == "sh" && vllm.ShellProgram.MatchString(outer[0]) {
		shell = slices.Concat(outer[:1], shell[1:])
	}
	if slices.ContainsFunc(outer, profileOption.MatchString) {
		shell = slices.Concat(shell, []string{"-l"})
	}
	text = before + ownFile.ReplaceAllString(text, "$$${1}0${2}")
	l, err := readScript(slices.Concat(shell, []string{"-c"}), text, argv[at:], vars)
	if startsRay.MatchString(text) {
		err = errRay
	}
	switch {
	case errors.Is(err, errNoServer):
		return nil, err
	case err != nil:
		return nil, fileError{fmt.Errorf("runs a file of ConfigMap %s, which %w", configMap, err)}
	}
	l.configMap = configMap
	return l, nil
}

// lastCall returns the words of the plain command that ends a script, or nil, and a script of all before it.
func lastCall(text string, params []string, vars *variables) (before string, argv []string) {
	file, err := parseShell(text)
	if err != nil || len(file.Stmts) == 0 {
		return "", nil
	}
	steps := sequence(nil, file.Stmts...)
	last, final := steps[len(steps)-1], file.Stmts[len(file.Stmts)-1]
	if !isPlainCall(last) || final.Background {
		return "", nil
	}
	e := newExpander(text, file, params, vars)
	for _, arg := range callOf(last).Args {
		for _, w := range e.expand(arg) {
			if w.source != "" {
				return "", nil
			}
			if len(argv) > 0 || w.text != "exec" {
				argv = append(argv, w.text)
			}
		}
	}
	if len(steps) == 1 {
		return "", argv
	}
	before = text[:last.Pos().Offset()]
	if chain, isChain := final.Cmd.(*syntax.BinaryCmd); isChain {
		before = text[:chain.OpPos.Offset()] + "|| exit"
	}
	if strings.Contains(before, "set -") {
		before += "\nset +eu" // The file had a shell of its own.
	}
	return before + "\n", argv
}

// mountedFile returns the text of a container's file, and the ConfigMap that it is mounted from. The name comes
// even if the input lacks that ConfigMap.
func (c *conversion) mountedFile(container *corev1.Container, file string) (text, configMap string, found bool) {
	for _, mount := range container.VolumeMounts {
		below, mounted := strings.CutPrefix(path.Clean(file)+"/", path.Clean(mount.MountPath)+"/")
		at := slices.IndexFunc(c.pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name && v.ConfigMap != nil })
		if !mounted || at < 0 {
			continue
		}
		source, key := c.pod.Volumes[at].ConfigMap, path.Join(mount.SubPath, below)
		if item := slices.IndexFunc(source.Items, func(i corev1.KeyToPath) bool { return i.Path == key }); item >= 0 {
			key = source.Items[item].Key
		}
		configMap = source.Name
		if text, found = getMap(c.lookUp("ConfigMap", configMap), "data")[key].(string); found {
			break
		}
	}
	return text, configMap, found
}
