package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"
)

const (
	manifestsDir = "convert/testdata/"
	bareEngine   = `{"metadata": {"name": "m"}, "spec": {"template": {"spec": {"containers": [{"name": "vllm", "image": "i", "args": ["org/m"]}]}}}}`
)

func convertWith(flags, text string) (code int, stdout, stderr string) {
	return run(func() (*cluster, error) { return nil, errors.New("convert needs no cluster") }, text, strings.TrimSpace("kubectl-catnap convert -f - "+flags))
}

func convertText(text string) (code int, stdout, stderr string) { return convertWith("", text) }

func savedManifests(g Gomega) map[string]string {
	paths, err := filepath.Glob(manifestsDir + "*.*")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(paths).NotTo(BeEmpty())
	texts := map[string]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		g.Expect(err).NotTo(HaveOccurred())
		texts[filepath.Base(path)] = string(text)
	}
	return texts
}

func TestConvertPrintsTheSameHoweverAFileWasSaved(t *testing.T) {
	g := NewWithT(t)
	for name, text := range savedManifests(g) {
		want, err := os.ReadFile(manifestsDir + "converted/" + strings.TrimSuffix(name, filepath.Ext(name)) + ".txt")
		g.Expect(err).NotTo(HaveOccurred())
		windows := strings.ReplaceAll(text, "\n", "\r\n")
		powerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
		g.Expect(err).NotTo(HaveOccurred())
		for _, saved := range []string{text, "\uFEFF" + windows, powerShell, "---\n# nothing\n---\n" + text + "\n---\n"} {
			code, stdout, stderr := convertText(saved)
			g.Expect(code).To(BeZero(), stderr)
			g.Expect(stdout+"\n"+stderr).To(Equal(string(want)), name)
			g.Expect(stdout + stderr).NotTo(ContainSubstring("hunter2"))
		}
	}
}

func TestConvertSaysFirstWhatMattersMost(t *testing.T) {
	g := NewWithT(t)
	workload := func(name, fields string) string {
		return fmt.Sprintf("---\n{kind: Deployment, metadata: {name: %s}, spec: {template: {spec: {containers: [{name: e, image: 'vllm/vllm-openai:v0.6.4', %s}]}}}}\n", name, fields)
	}
	input := workload("old", "args: [m]") + workload(`"a\nb"`, "args: [m]")
	code, stdout, stderr := convertText(input)
	g.Expect(code).To(Equal(1))
	g.Expect(stdout).To(SatisfyAll(ContainSubstring("name: old\n"), Not(ContainSubstring("---"))))
	g.Expect(stderr).To(MatchRegexp(`^Not converted:\n  - Deployment a\\nb: metadata.name: .*\nStops .*\n  - Deployment old: .*--image vllm/.*\nChanges:\n(  - .*\n)+Details: --verbose shows \d+ more.\nConverted 1\. .*\nerror: not all`))

	code, stdout, stderr = convertWith("--image vllm/vllm-openai:v0.35.0 --verbose", workload("old", "args: [m]"))
	g.Expect(code).To(BeZero())
	g.Expect(stdout).To(ContainSubstring("image: vllm/vllm-openai:v0.35.0\n"))
	g.Expect(stderr).To(SatisfyAll(HavePrefix("Changes:"), ContainSubstring("Details:\n  - ")))

	code, _, stderr = convertWith("--image=", input)
	g.Expect(code).To(Equal(1))
	g.Expect(stderr).To(ContainSubstring("--image must be an image reference"))
}

func TestConvertTakesTheAPIsListsAndTheNamespaceFlag(t *testing.T) {
	g := NewWithT(t)
	streams, in, out, errOut := genericiooptions.NewTestIOStreams()
	in.WriteString(`{"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [` + bareEngine + `]}`)
	g.Expect(Run([]string{"kubectl-catnap", "convert", "-n", "team", "-f-", "-f", manifestsDir + "shell.yaml"}, streams)).To(BeZero(), errOut.String())
	g.Expect(out.String()).To(MatchRegexp(`(?s)name: m\n  namespace: team\n.*\n---\n.*name: mistral\n  namespace: team\n`))
}

func TestConvertNamesAnObjectThatOnlySoundsLikeAList(t *testing.T) {
	g := NewWithT(t)
	code, _, stderr := convertWith("--verbose", `{"kind": "IPAllowList", "metadata": {"name": "office"}} {"kind": "List"} {"kind": "Deployment", `+bareEngine[1:])
	g.Expect(code).To(BeZero(), stderr)
	g.Expect(stderr).To(MatchRegexp(`Details:\n(  - .*\n)*  - IPAllowList office: not converted: keep it as it is\n`))
}

func TestConvertNamesAKeyThatHidesAnother(t *testing.T) {
	g := NewWithT(t)
	manifest, err := yaml.JSONToYAML([]byte(bareEngine))
	g.Expect(err).NotTo(HaveOccurred())
	code, _, stderr := convertWith("--verbose", "kind: Service\nkind: Deployment\n"+string(manifest)+"---\n{kind: ConfigMap, metadata: {name: \"\\e[2J\"}, data: {9000: tcp}}")
	g.Expect(code).To(BeZero(), stderr)
	g.Expect(stderr).To(SatisfyAll(HavePrefix("Changes:\n  - standard input: line 2 repeats the key of line 1"), ContainSubstring(`ConfigMap \x1b[2J`)))
}

func TestConvertSaysWhatIsWrongWithAFile(t *testing.T) {
	g := NewWithT(t)
	var anchors strings.Builder
	fmt.Fprintln(&anchors, "a0: &a0", strings.Repeat("x", 1000))
	for i := 1; i < 40; i++ {
		fmt.Fprintf(&anchors, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	laughs := anchors.String()
	for _, tc := range []struct{ input, want string }{
		{"", "holds no workload"},
		{"kind: A\n---\na: b\n\tc: d\n", "standard input: it is neither JSON nor YAML: line 3"},
		{"kind: Secret\npassword: *hunter2\n", "an alias with no anchor"},
		{"kind: Secret\npassword: !!int hunter2\n", "object 1 has a key, a tag, an alias"},
		{"kind: Deployment\nname: {{ .Values.name }}\n", "give the output of helm template"},
		{"kind: A\n---\nreplicaCount: 1\n", "standard input: object 2 is no Kubernetes object"},
		{`{"kind": "Deployment"`, "the JSON is cut short"},
		{laughs, "with its aliases written out, it is larger than the limit of 32 MiB"},
		{strings.Repeat("#", maxFileBytes+1), "larger than the limit of 32 MiB"},
	} {
		code, stdout, stderr := convertText(tc.input)
		g.Expect(code).To(Equal(1), tc.want)
		g.Expect(stdout).To(BeEmpty())
		g.Expect(stderr).To(SatisfyAll(ContainSubstring(tc.want), Not(ContainSubstring("hunter2"))))
	}
}

func FuzzConvert(f *testing.F) {
	for _, text := range savedManifests(NewWithT(f)) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		g := NewWithT(t)
		code, stdout, stderr := convertText(text)
		g.Expect(stderr).To(SatisfyAll(Not(BeEmpty()), Not(ContainSubstring("\x1b"))))
		if (stdout == "" || strings.HasPrefix(stderr, "Not converted:")) != (code != 0) {
			t.Errorf("status %d came with the output %q", code, stdout)
		}
	})
}
