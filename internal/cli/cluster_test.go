package cli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestKubectlFlagsChooseTheCluster(t *testing.T) {
	g := NewWithT(t)
	_, _, asJSON := sample(g)
	const group = "/apis/catnap.dev/v1alpha1"
	answers := map[string]string{
		"/api":  `{"kind":"APIVersions"}`,
		"/apis": `{"kind":"APIGroupList"}`,
		group:   `{"kind":"APIResourceList","groupVersion":"catnap.dev/v1alpha1","resources":[{"name":"benchmarkreports","namespaced":true,"kind":"BenchmarkReport"}]}`,
		group + "/namespaces/team-a/benchmarkreports/nightly-abc12": asJSON,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answers[r.URL.Path] == "" {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, answers[r.URL.Path])
	}))
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "config")
	g.Expect(os.WriteFile(kubeconfig, []byte(`
current-context: test
contexts: [{name: test, context: {cluster: test, namespace: team-b}}]
clusters: [{name: test, cluster: {server: "`+server.URL+`"}}]`), 0o600)).To(Succeed())
	command := []string{"kubectl-catnap", "report", "nightly-abc12", "--kubeconfig", kubeconfig}

	streams, _, stdout, stderr := genericiooptions.NewTestIOStreams()
	g.Expect(Run(append(command, "-n", "team-a"), streams)).To(BeZero(), stderr.String)
	g.Expect(stdout.String()).To(HavePrefix("Benchmark report nightly-abc12\n"))

	// The context's namespace has no such report, and this server knows no ModelBenchmarks.
	g.Expect(Run(command, streams)).To(Equal(1))
	g.Expect(stderr.String()).To(HavePrefix("error: this cluster lacks Catnap's CRDs"))
}
