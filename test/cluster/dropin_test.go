package cluster_test

import (
	"encoding/json"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"catnap.dev/catnap/test/sim/engine"
)

var _ = Describe("A client of plain vLLM", func() {
	It("gets the same from a model that is awake, asleep or at zero, and only its inference wakes it", func() {
		const page = "https://a.example"
		createSecret("keys", map[string]string{"m": "sesame"})
		// Only a pod can read a flag that comes from a variable.
		m := draft("m", `{apiKeySecretRef: {name: keys}, args: [--omni, --max-model-len=2048, --allowed-origins=$(PAGES)], adapters: [{name: sql, path: /adapters/sql}]}`).
			withEnv("PAGES", `["`+page+`"]`).apply().ready().listed("sesame")
		fromPage := func(c call) answer {
			c.header = http.Header{"Origin": {page}, "X-Api-Key": {"sesame"}}
			return m.ask(c)
		}
		isReadable := HaveField("Header", HaveKeyWithValue("Access-Control-Allow-Origin", ConsistOf(page)))
		type entry struct {
			ID, Root, Parent string
			MaxModelLen      int `json:"max_model_len"`
		}
		base, adapter := entry{ID: "m", Root: "org/m", MaxModelLen: 2048}, entry{ID: "sql", Root: "/adapters/sql", Parent: "m"}
		count := call{path: "/v1/messages/count_tokens"}

		looksTheSame := func(g Gomega, urls []string) {
			for _, url := range urls {
				preflight := http.Header{"Origin": {page}, "Access-Control-Request-Method": {"POST"}, "Access-Control-Request-Headers": {"x-api-key"}}
				g.Expect(m.ask(call{base: url, method: http.MethodOptions, header: preflight})).To(And(HaveField("Status", http.StatusOK), isReadable))
				g.Expect(m.ask(call{base: url, header: http.Header{"Origin": {page}}})).To(And(beRefused(http.StatusUnauthorized, "invalid_api_key"), isReadable))
				var list struct{ Data []entry }
				var one entry
				g.Expect(json.Unmarshal([]byte(fromPage(call{base: url, method: http.MethodGet, path: "/v1/models"}).Body), &list)).To(Succeed())
				g.Expect(json.Unmarshal([]byte(fromPage(call{base: url, method: http.MethodGet, path: "/v1/models/m"}).Body), &one)).To(Succeed())
				g.Expect(append(list.Data, one)).To(HaveExactElements(base, adapter, base))
				g.Expect(fromPage(call{base: url, path: "/v1/embeddings"})).To(And(beRefused(http.StatusNotFound, "route_off"), isReadable))
				g.Expect(fromPage(call{base: url, body: "\x1f\x8b\x08"})).To(beRefused(http.StatusUnsupportedMediaType, "unsupported_encoding", "compressed"))
			}
		}
		everywhere := append(gateways(), m.direct())
		Eventually(looksTheSame).WithArguments(everywhere).Should(Succeed())
		m.sleepNow()
		looksTheSame(Default, everywhere)
		for _, count.base = range everywhere {
			Expect(fromPage(count)).To(And(HaveField("Body", ContainSubstring("input_tokens")), isReadable))
		}

		m.patch("sleep: {after: 1s, scaleToZeroAfter: 2s}")
		m.atZero()
		looksTheSame(Default, gateways())
		Expect(m.did(engine.KindWakeBegin)()).To(BeEmpty())
		Expect(m.did(engine.KindStart)()).To(HaveLen(1))

		Expect(fromPage(call{path: "/v1/audio/speech"})).To(And(HaveField("Body", HavePrefix("RIFF")), isReadable))
		Expect(m.did(engine.KindRoute)()).To(HaveEach(HaveField("Authorization", false)))
		Expect(m.userRequests()).To(HaveEach(HaveField("Authorization", false)))
	})
})
