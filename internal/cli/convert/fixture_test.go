package convert

import (
	"encoding/json"
	"os"
	"strings"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"catnap.dev/catnap/api/v1alpha1"
)

// secret stands wherever a test has a value that no note or error may hold.
const secret = "hunter2"

func documents(g Gomega, manifests string) (all []Document) {
	for manifest := range strings.SplitSeq(manifests, "\n---\n") {
		encoded, err := yaml.YAMLToJSON([]byte(manifest))
		g.Expect(err).NotTo(HaveOccurred(), manifest)
		if string(encoded) != "null" {
			all = append(all, Document{Source: "test", JSON: encoded})
		}
	}
	return all
}

// withText puts text into the input as JSON, where YAML would refuse or change much of it.
func withText(g Gomega, manifests string, text any) []Document {
	encoded, err := json.Marshal(text)
	g.Expect(err).NotTo(HaveOccurred())
	input := documents(g, manifests)
	for i := range input {
		input[i].JSON = []byte(strings.Replace(string(input[i].JSON), `"TEXT"`, string(encoded), 1))
	}
	return input
}

func fixture(g Gomega, name string) string {
	text, err := os.ReadFile("testdata/" + name)
	g.Expect(err).NotTo(HaveOccurred())
	return string(text)
}

// deployment completes a pod's spec, given in YAML's flow style.
func deployment(pod string) string {
	return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: m}, spec: {template: {metadata: {labels: {app: m}}, spec: {` + pod + `}}}}`
}

// engine completes the fields of vLLM's container.
func engine(fields string) string {
	return deployment(`containers: [{name: vllm, image: "vllm/vllm-openai:v0.35.0", ` + fields + `}]`)
}

// said returns the error, or the notes with their ranks, which never hold the secret.
func said(g Gomega, result Result, err error) string {
	var lines []string
	for _, note := range result.Notes {
		lines = append(lines, []string{"refusal", "stop", "change", "detail"}[note.Rank]+" "+note.String())
	}
	if err != nil {
		lines = append(lines, err.Error())
	}
	text := strings.Join(lines, "\n")
	g.Expect(text).NotTo(ContainSubstring(secret))
	return text
}

func convertOne(g Gomega, manifests string) (_ *v1alpha1.ModelDeploymentSpec, notes string) {
	result, err := Convert(documents(g, manifests), Options{})
	g.Expect(err).NotTo(HaveOccurred(), manifests)
	g.Expect(result.Models).To(HaveLen(1), said(g, result, nil))
	return &result.Models[0].Spec, said(g, result, nil)
}
