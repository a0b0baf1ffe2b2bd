package vllm

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestLookupRoute(t *testing.T) {
	for kind, paths := range map[RouteKind][]string{
		Inference:    {"/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/embeddings", "/score", "/v1/audio/translations"},
		Tokenizer:    {"/tokenize", "/detokenize"},
		ReplicaBound: {"/v1/realtime", "/v1/responses/resp_1", "/v1/responses/resp_1/cancel", "/v1/responses/../../sleep"},
		Unknown: {
			"", "/sleep", "/wake_up", "/collective_rpc", "/reset_prefix_cache", "/invocations", "/pause", "/checkpoint/prepare",
			"/v1/load_lora_adapter", "/v1/fault_tolerance/apply",
			"/v1/completions/", "//v1/completions", "/V1/completions", "/v1/completions/../../sleep", "/v1/completions?x",
		},
	} {
		for _, path := range paths {
			NewWithT(t).Expect(LookupRoute(path).Kind).To(Equal(kind), path)
		}
	}
}
