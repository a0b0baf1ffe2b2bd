package cluster_test

import (
	"encoding/json"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"catnap.dev/catnap/test/compat"
)

var _ = Describe("What a release stored", func() {
	It("is taken back whole by the API server, status included", func() {
		paths := must(filepath.Glob("../compat/released/*/objects.yaml"))
		Expect(paths).NotTo(BeEmpty())
		for _, path := range paths {
			var list unstructured.UnstructuredList
			Expect(list.UnmarshalJSON(must(yaml.YAMLToJSON(must(os.ReadFile(path)))))).To(Succeed())
			restoredTo := newNamespace()
			for _, stored := range list.Items {
				stored.Object["metadata"] = map[string]any{"name": stored.GetName(), "namespace": restoredTo}
				restored := stored.DeepCopy()
				Expect(kube.Create(ctx, restored, client.FieldValidation("Strict"))).To(Succeed())
				if status, ok := stored.Object["status"]; ok {
					// The operator writes status too, so a dry run shows ours alone.
					patch := must(json.Marshal([]any{map[string]any{"op": "add", "path": "/status", "value": status}}))
					Expect(kube.Status().Patch(ctx, restored, client.RawPatch(types.JSONPatchType, patch), client.DryRunAll)).To(Succeed())
				}
				Expect(compat.Lost(stored.Object, restored.Object)).To(BeEmpty(), "%s %s", stored.GetKind(), stored.GetName())
				Expect(kube.Delete(ctx, restored)).To(Succeed())
			}
		}
	})
})
