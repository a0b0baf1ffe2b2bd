package convert

import (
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

var (
	startsRay = regexp.MustCompile(`\bray\s+(start|symmetric-run)\b|multi-node-serving\.sh|ray_init\.sh`)
	// asksRay matches commands that query a Ray cluster, and would wait for ever without one.
	asksRay = regexp.MustCompile(`\bray(\s+(status|list|health-check|job)\b|\.\w+\()`)
	// rayScripts are those of vLLM's and LeaderWorkerSet's examples, which do nothing but form the cluster.
	rayScripts = []string{"multi-node-serving.sh", "ray_init.sh"}

	errRay = errors.New("starts a Ray cluster, which Catnap does not run; use vLLM's own executor, in a ModelDeployment with spec.nodes")
)

func usesRay(container *corev1.Container) bool {
	return startsRay.MatchString(commandLine(container))
}

// removeRay removes the commands that start Ray from a leader's script, if Ray only joined the group's GPUs
// for vLLM. A script that uses Ray for more is left alone, and refused later.
func (c *conversion) removeRay(leader *corev1.PodSpec) {
	for i := range leader.Containers {
		container := &leader.Containers[i]
		at := findScript(slices.Concat(container.Command, container.Args))
		if gpus := gpusOf(container); at == 0 || gpus.IsZero() || !usesRay(container) {
			continue
		}
		argv := container.Command
		if at >= len(argv) {
			argv, at = container.Args, at-len(argv)
		}
		if text := withoutRayStart(argv[at]); mentionsServer.MatchString(text) && !startsRay.MatchString(text) && !asksRay.MatchString(text) {
			argv[at], c.removedRay = text, true
			c.change(fmt.Sprintf("%s.leaderTemplate.spec.containers[%d].command", groupPath, i),
				"the start of Ray is left out, here and in the workers: Catnap does not run Ray, and joins the pods with vLLM's own executor (spec.nodes)")
		}
	}
}

// withoutRayStart removes the commands that form a Ray cluster from a script's sequence of commands.
func withoutRayStart(text string) string {
	file, err := parseShell(text)
	if err != nil {
		return text
	}
	steps := sequence(nil, file.Stmts...)
	var kept strings.Builder
	var from uint
	for i := 0; i+1 < len(steps); i++ {
		if formsRay(steps[i]) {
			kept.WriteString(text[from:steps[i].Pos().Offset()])
			from = steps[i+1].Pos().Offset()
		}
	}
	return kept.String() + text[from:]
}

// sequence appends the statements in order, with each a && b taken apart.
func sequence(steps []*syntax.Stmt, statements ...*syntax.Stmt) []*syntax.Stmt {
	for _, statement := range statements {
		if chain, _ := statement.Cmd.(*syntax.BinaryCmd); chain != nil && chain.Op == syntax.AndStmt {
			steps = sequence(steps, chain.X, chain.Y)
		} else {
			steps = append(steps, statement)
		}
	}
	return steps
}

func formsRay(statement *syntax.Stmt) bool {
	call := callOf(statement)
	if call == nil || len(call.Args) < 2 {
		return false
	}
	program, next := call.Args[0].Lit(), call.Args[1].Lit()
	if vllm.ShellProgram.MatchString(program) {
		program = next
	}
	return path.Base(program) == "ray" && next == "start" || slices.Contains(rayScripts, path.Base(program))
}

// choosesRay reports whether a flag makes vLLM run its workers on Ray.
func (c *conversion) choosesRay(f flag) bool {
	text, _ := c.vars.resolve(f.text())
	return f.name() == "--distributed-executor-backend" && strings.HasSuffix(text, "ray")
}
