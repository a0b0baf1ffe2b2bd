package convert

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	. "github.com/onsi/gomega"
)

// A flag that Catnap does not own keeps its place and its values, and one that it owns is gone.
func FuzzFlags(f *testing.F) {
	f.Add("m -tp 2 --seed -1 --port=81 --hf_overrides.a_b=1")
	f.Add("--por 81 m --served_model_name a b --lora-modules c=/c --enable-sleep-mode --model-impl x")
	f.Add("--model=m --api-key k --dtype half --dtype auto --host ::")
	f.Fuzz(func(t *testing.T, line string) {
		// FuzzReferences and FuzzScript have what a kubelet or a shell would change.
		if strings.Contains(line, "$") || !utf8.ValidString(line) {
			t.Skip()
		}
		g, args := NewWithT(t), strings.Split(line, " ")
		result, err := Convert(withText(g, engine(`command: [vllm, serve], args: TEXT`), args), Options{})
		if err != nil || result.Models == nil {
			return
		}
		var want []string
		kept := false
		for _, arg := range args {
			if name := (flag{{text: arg}}).name(); name != "" {
				_, owned := findOwned(name)
				kept = !owned
			}
			if kept {
				want = append(want, arg)
			}
		}
		spec := result.Models[0].Spec
		g.Expect(spec.Args).To(Equal(want))
		g.Expect(slices.ContainsFunc(args, func(arg string) bool { return strings.HasSuffix(arg, spec.Model) })).To(BeTrue(), "the model was made up")
	})
}

// Whatever vLLM's config file holds, the command line beats it.
func FuzzConfigFile(f *testing.F) {
	f.Add("{model: other, port: 81, served_model_name: [a, b], headless: false}")
	f.Add("lora-modules:\n- {name: a, path: /a}\n- b=/b\nhost: []\nenable-sleep-mode: true\n")
	f.Fuzz(func(t *testing.T, text string) {
		g := NewWithT(t)
		manifests := strings.Replace(configFile("TEXT"), "[--config,", "[m, --served-model-name=n, --config,", 1)
		result, err := Convert(withText(g, manifests, text), Options{})
		if err != nil || result.Models == nil {
			return
		}
		g.Expect(result.Models[0].Spec).To(And(
			HaveField("Model", "m"), HaveField("ServedNames", ConsistOf("n")), HaveField("Args", HaveExactElements("--config", "/etc/v.yaml")),
		))
	})
}
