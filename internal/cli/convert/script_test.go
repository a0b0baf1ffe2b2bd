package convert

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// The input shows the values of all variables but HIDDEN.
const scriptEnv = `env: [{name: MODEL, value: org/m}, {name: FLAGS, value: "--seed  1 --dtype half"}, {name: EMPTY},
  {name: HIDDEN, valueFrom: {configMapKeyRef: {name: unseen, key: k}}}]`

var scriptValues = map[string]string{"MODEL": "org/m", "FLAGS": "--seed  1 --dtype half", "EMPTY": "", "HIDDEN": "two words"}

var scripts = []string{
	"vllm serve $MODEL \\\n  --a 'x  y' --b=\"q\\\"\\n\" --c a\\ b --d '' # done",
	`exec vllm serve "${MODEL}" $FLAGS $EMPTY --a "$FLAGS" --b "$EMPTY"`,
	`vllm serve $(MODEL) $(FLAGS) --a '$(HIDDEN)' --b '$$(MODEL) $MODEL $$$$'`,
	`vllm serve m --a "x-$HIDDEN" --b "it's $MODEL" $HIDDEN`,
	`vllm serve m --a ${EMPTY:-x} --b ${MODEL:-x} --c ${UNSET:-x} --d $(echo 1) --e $((1 + 1)) --f ~/x --g v*`,
	`set -e; M=org/$MODEL; export N="--a 1"; vllm serve $M $N`,
	`MODEL=other && vllm serve $MODEL`,
	`A=--on; [ -n "$EMPTY" ] && B=--off; vllm serve m $A $B`,
	`for i in 1 2; do A="$A --a $i"; done; vllm serve m $A`,
	`vllm serve m "$@"`,
	`vllm serve m $1 "$2" $3`,
	`true && X=1 vllm serve m --a 1 2>&1 | cat`,
	`if true; then vllm serve m --a 1; fi`,
	`Q=$(echo "'a b'"); eval "exec vllm serve m $FLAGS --a 'x y' --b \"\$MODEL\" --c $Q --d $HIDDEN"`,
}

func scripted(script string) string {
	encoded, _ := json.Marshal([]string{"sh", "-c", script, "sh", "--given", "1 2"})
	return engine(fmt.Sprintf("command: %s, %s", encoded, scriptEnv))
}

// The real shell is the judge of what a script means.
func TestScriptsGiveVLLMWhatTheyDidBefore(t *testing.T) {
	g := NewWithT(t)
	bin := t.TempDir()
	g.Expect(os.WriteFile(filepath.Join(bin, "vllm"), []byte("#!/bin/sh\nprintf '<%s>' \"$@\"\n"), 0o755)).To(Succeed())
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	kubelet := []string{"$$", "$"}
	for name, value := range scriptValues {
		t.Setenv(name, value)
		kubelet = append(kubelet, "$("+name+")", value)
	}
	start := func(argv ...string) string {
		for i := range argv {
			argv[i] = strings.NewReplacer(kubelet...).Replace(argv[i])
		}
		command := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
		command.Dir = bin
		output, err := command.CombinedOutput()
		g.Expect(err).NotTo(HaveOccurred(), "%q: %s", argv, output)
		return string(output)
	}
	for _, script := range scripts {
		spec, _ := convertOne(g, scripted(script))
		if spec.Command == nil {
			spec.Command = defaultCommand
		}
		before := start("sh", "-c", script, "sh", "--given", "1 2")
		g.Expect(before).To(HavePrefix("<serve>"))
		// Flags that stay in the script come last, so the order of whole flags may change.
		after := start(slices.Concat(spec.Command, []string{spec.Model}, spec.Args)...)
		g.Expect(strings.Split(after, "<--")).To(ConsistOf(strings.Split(before, "<--")), "%s\nbecame %q %q", script, spec.Command, spec.Args)
	}
}

func TestHarmfulSettingsAreFoundWhereverTheyAreSet(t *testing.T) {
	const adapters, segments = `(?m)^stop .*VLLM_ALLOW_RUNTIME_LORA_UPDATING is kept`, `(?m)^change .*with expandable segments`
	const imported = "\n---\n{kind: ConfigMap, metadata: {name: c}, data: {VLLM_ALLOW_RUNTIME_LORA_UPDATING: 'True', CONF: 'expandable_segments:True'}}"
	inBash := func(script string) string { return engine(fmt.Sprintf(`command: [bash, -c, %q]`, script)) }
	for _, tc := range []struct {
		input, note string
		want        bool
	}{
		{engine(`args: [m], envFrom: [{configMapRef: {name: c}}]`) + imported, adapters, true},
		{engine(`args: [m], envFrom: [{configMapRef: {name: c}}], env: [{name: VLLM_ALLOW_RUNTIME_LORA_UPDATING, value: "0"}]`) + imported, adapters, false},
		{engine(`args: [m], env: [{name: A, valueFrom: {configMapKeyRef: {name: c, key: CONF}}}]`) + imported, segments, true},
		{inBash(`export VLLM_ALLOW_RUNTIME_LORA_UPDATING=1; vllm serve m`), adapters, true},
		{inBash(`export VLLM_ALLOW_RUNTIME_LORA_UPDATING="false"; vllm serve m`), adapters, false},
		{inBash(`CONF=expandable_segments:True vllm serve m`), segments, true},
		{inBash(`A=(--swap-space 4); [ -f x ] && A+=(--seed 1); vllm serve m "${A[@]}"`), `(?m)^stop .*--swap-space: vLLM 0.35.0 does not start`, true},
		{inBash(`A="--swap-space 4"; vllm serve m $A`), `(?m)^stop .*--swap-space`, false},
	} {
		_, notes := convertOne(NewWithT(t), tc.input)
		NewWithT(t).Expect(regexp.MustCompile(tc.note).MatchString(notes)).To(Equal(tc.want), "%s\n%s", tc.input, notes)
	}
}

func FuzzScript(f *testing.F) {
	for _, script := range scripts {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		g := NewWithT(t)
		result, err := Convert(withText(g, scripted("TEXT"), script), Options{})
		if err != nil || result.Models == nil {
			return
		}
		spec := result.Models[0].Spec
		g.Expect(strings.ContainsAny(fmt.Sprint(spec.Command, spec.Model, spec.Args, spec.ServedNames, spec.Adapters), marks)).To(BeFalse(), "a mark got out")
		if len(spec.Command) > 2 && spec.Command[1] == "-c" {
			g.Expect(spec.Command[2]).To(ContainSubstring("$@"))
		}
	})
}
