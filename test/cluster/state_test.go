package cluster_test

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/coder/websocket"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/proxy/proxytest"
	"catnap.dev/catnap/test/sim/engine"
)

var _ = Describe("A stored response", func() {
	It("is found through any gateway and any pod, until its replica has gone", Label("scenario-40"), func() {
		createSecret("keys", map[string]string{"m": "key"})
		m := draft("m", "{replicas: 2, apiKeySecretRef: {name: keys, key: m}}").withEnv("VLLM_ENABLE_RESPONSES_API_STORE", "1").apply().listed("key")
		Eventually(m.status).Should(withAwake(2))
		pods := m.pods()
		first, second := urlOf(&pods[0], control.ServingPort), urlOf(&pods[1], control.ServingPort)
		follow := func(base, id string) answer {
			return m.ask(call{base: base, path: "/v1/responses", key: "key", body: fmt.Sprintf(`{"model":"m","previous_response_id":%s}`, id)})
		}
		fetch := func(base, id, key string) answer {
			return m.ask(call{base: base, method: http.MethodGet, path: "/v1/responses/" + id, key: key})
		}

		ids := map[string]string{}
		for _, home := range []string{first, second} {
			var made struct{ ID string }
			Expect(json.Unmarshal([]byte(follow(home, "null").Body), &made)).To(Succeed())
			ids[home] = made.ID
			for _, base := range append(gateways(), first, second) {
				Eventually(fetch).WithArguments(base, made.ID, "key").Should(HaveField("Body", ContainSubstring(`"status":"completed"`)))
				Expect(fetch(base, made.ID, "")).To(beRefused(http.StatusUnauthorized, "invalid_api_key"))
				Expect(follow(base, `"`+made.ID+`"`).Body).To(ContainSubstring(`"previous_response_id":"` + made.ID))
			}
		}

		Expect(kube.Delete(ctx, &pods[1])).To(Succeed())
		for _, base := range append(gateways(), first) {
			Eventually(fetch).WithArguments(base, ids[second], "key").Should(beRefused(http.StatusNotFound, "response_lost", "has gone"))
			Expect(fetch(base, ids[first], "key").Status).To(Equal(http.StatusOK))
		}
	})
})

var _ = Describe("A WebSocket", func() {
	It("wakes its model, and keeps the GPU only until the pool's drain runs out", func() {
		p := newPool(timeSliced, "{minAwakeTime: 0s, maxWait: 0s, drainTimeout: 10m}")
		p.deploy("a", large)
		b := p.deploy("b", large)
		socket, handshake := proxytest.OpenSocket(GinkgoTB(), gateways()[0]+"/v1/realtime?model=a")
		Expect(handshake.Status).To(Equal(http.StatusSwitchingProtocols), handshake.Body)
		Expect(socket.Next()).To(ContainSubstring("session.created"))
		Expect(socket.Ask(`{"type":"input_audio_buffer.commit"}`)).To(ContainSubstring(engine.Answer("a")))

		p.patch("{drainTimeout: 2s}")
		waiting := b.send(call{})
		Expect(socket.End()).To(And(HaveField("Code", websocket.StatusTryAgainLater), HaveField("Reason", HavePrefix("drain_timeout"))))
		// On a busy machine, the pool may give up before it hears that the socket has closed.
		if waiting.wait().Status != http.StatusOK {
			waiting = b.send(call{})
		}
		Expect(waiting.wait()).To(beAnsweredBy("b"))
	})
})
