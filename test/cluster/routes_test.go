package cluster_test

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/test/sim/engine"
)

var _ = Describe("A request", func() {
	It("gets its first chunk before the engine has made the second", Label("scenario-24"), func() {
		m := deploy("m", "wake: {timeout: 1s}").served("")
		stream := m.openStream("")
		Expect(stream.sofar().Header.Get("X-Accel-Buffering")).To(Equal("no"))
		Consistently(stream.ended).Should(BeFalse(), "no timeout applies to a stream")
		m.holdAt()
		Expect(stream.wait()).To(beAnsweredBy("m"))
	})

	It("reaches the engine byte for byte, by any of the model's names", func() {
		m := deploy("m", "servedNames: [m, älias]")
		body := "{ \"model\":\"other\", \"prompt\" : \"" + strings.Repeat(`\"model\": é `, 20) + "\",\r\n\t\"mod\\u0065l\":\"\\u00e4lias\" }\n"
		Expect(m.ask(call{path: "/v1/completions", body: body}).Status).To(Equal(http.StatusOK))
		sum := sha256.Sum256([]byte(body))
		Expect(m.userRequests()).To(ConsistOf(HaveField("BodySHA256", hex.EncodeToString(sum[:]))))
	})

	It("wakes the base model of an adapter, also in a new pod", Label("scenario-25"), func() {
		m := deploy("m", "adapters: [{name: sql, path: /adapters/sql}]")
		for pods := 1; pods <= 2; pods++ {
			Eventually(m.did(engine.KindReady)).Should(HaveLen(pods))
			Eventually(m.status).Should(HaveField("ReplicaStatuses", ConsistOf(HaveField("Pod", m.pod().Name))))
			m.ready().sleepNow()
			for _, base := range append(gateways(), m.direct()) {
				Expect(m.get(base, "/v1/models").Body).To(ContainSubstring(`"id":"sql"`))
			}
			Expect(m.status()).To(inPhase(v1alpha1.PhaseSleeping))
			Expect(m.ask(call{name: "sql"})).To(beAnsweredBy("sql"))
			Expect(kube.Delete(ctx, m.pod())).To(Succeed())
		}
	})

	It("never reaches a development route, however its path is spelled", Label("scenario-26"), func() {
		m := deploy("m", "")
		supervisorsOwn := len(m.did(engine.KindRoute)())
		for _, base := range []string{gateways()[0], m.direct(), urlOf(m.pod(), control.Port)} {
			for _, route := range []string{"/sleep", "/wake_up", "/is_sleeping", "/collective_rpc", "/invocations", "/v1/load_lora_adapter", "/checkpoint/prepare", "/pause"} {
				for _, path := range []string{
					route, route + "/", "/" + route, strings.ToUpper(route), route + "?x=/v1/completions", route + ";/v1/completions",
					"/v1/completions/../.." + route, "/v1/completions/%2e%2e/%2e%2e" + route, "/v1/completions%2f..%2f.." + route,
					"/v1/completions%20HTTP/1.1%0d%0a%0d%0aPOST%20" + route,
				} {
					Expect(m.ask(call{base: base, path: path}).Status).To(Equal(http.StatusNotFound), base+path)
				}
			}
		}
		Expect(m.did(engine.KindRoute)()[supervisorsOwn:]).NotTo(ContainElement(HaveField("Path", Not(BeElementOf("/health", "/version", "/metrics")))))
		Expect(m.get(urlOf(m.pod(), control.Port), control.PathStream).Status).To(Equal(http.StatusUnauthorized))

		argv := m.did(engine.KindStart)()[0].Argv
		Expect(argv).To(ContainElement("--uds"), "the engine has no port")
		Expect(slices.Contains(argv, "--port")).To(BeFalse())
	})

	It("wakes nothing without the model's key, which can change without a restart", Label("scenario-26"), func() {
		secret := createSecret("keys", map[string]string{"m": "\ufefffirst-key\r\n"})
		m := deploy("m", "apiKeySecretRef: {name: keys, key: m}").listed("first-key").sleepNow()
		bases := append(gateways(), m.direct())
		for _, base := range bases {
			for _, key := range []string{"", "wrong", "first-ke"} {
				Expect(m.ask(call{base: base, key: key})).To(beRefused(http.StatusUnauthorized, "invalid_api_key"))
			}
			Expect(m.get(base, "/v1/models").Status).To(Equal(http.StatusUnauthorized))
		}
		Expect(m.did(engine.KindWakeBegin)()).To(BeEmpty())
		Expect(m.ask(call{key: "first-key"})).To(beAnsweredBy("m"))
		Expect(m.userRequests()).To(ConsistOf(HaveField("Authorization", false)))

		secret.Data["m"] = []byte("second-key")
		Expect(kube.Update(ctx, secret)).To(Succeed())
		for _, base := range bases {
			Eventually(m.ask).WithArguments(call{base: base, key: "second-key"}).Should(beAnsweredBy("m"))
			Expect(m.ask(call{base: base, key: "first-key"}).Status).To(Equal(http.StatusUnauthorized))
		}
		Expect(m.did(engine.KindStart)()).To(HaveLen(1))
		Expect(m.describe()).NotTo(ContainSubstring("-key"))
	})

	It("that cannot be served is told why, and wakes nothing", func() {
		m := deploy("m", "").sleepNow()
		for _, base := range []string{gateways()[0], m.direct()} {
			Expect(m.ask(call{base: base, name: "<b>other</b>"})).To(beRefused(http.StatusNotFound, "model_not_found", "<b>other</b>"))
			Expect(m.ask(call{base: base, body: `{"model": "m", `})).To(beRefused(http.StatusBadRequest, "invalid_request", "not valid JSON"))
			Expect(m.get(base, "/v1/completions")).To(beRefused(http.StatusMethodNotAllowed, "method_not_allowed", "POST"))
			Expect(m.get(base, "/v1/responses/resp_1").Body).To(ContainSubstring("Response with id 'resp_1' not found."))
			Expect(m.get(base, "/v1/realtime?model=m")).To(beRefused(http.StatusUpgradeRequired, "websocket_required"))
		}
		Expect(m.ask(call{base: access.Gateway})).To(beRefused(http.StatusNotFound, "route_not_found", "namespace"))
		Expect(m.ask(call{base: access.Gateway + "/" + newNamespace()})).To(beRefused(http.StatusNotFound, "model_not_found"))
		Expect(m.did(engine.KindWakeBegin)()).To(BeEmpty())
	})
})
