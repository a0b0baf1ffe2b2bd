package supervisor_test

import (
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/apikey"
	"catnap.dev/catnap/test/sim/engine"
)

func (p *pod) requireKey(key string) {
	p.settings.APIKeys, _ = apikey.NewSet("salt", map[string][]byte{"alice": []byte(key)})
	p.sendSettings()
}

func TestAHeldRequestFollowsTheSettings(t *testing.T) {
	p := podWithAdapters(t, engine.Behaviour{})
	p.want(p.adapter("sql", "sql", 8))
	p.start()
	p.Expect(p.askFor("sql")).To(beAnsweredFrom("sql"))
	p.sleep(1)
	p.behave(func(b *engine.Behaviour) {
		b.HoldAt, b.HoldOnlyWithRequestID = []engine.Point{engine.PointWakeWeights}, false
	})
	begin := func(key string) <-chan outcome {
		done := make(chan outcome, 1)
		go func() { done <- p.complete(t.Context(), false, key) }()
		return done
	}
	adapter, keyless, first := p.beginFor("sql"), begin(""), begin("first")
	p.awaitRequests(3)

	p.want()
	p.Eventually(adapter).Should(Receive(HaveField("Code", "model_not_found")))
	p.requireKey("first")
	p.Eventually(keyless).Should(Receive(HaveField("Status", http.StatusUnauthorized)))
	p.awaitRequests(1)
	p.requireKey("second")
	p.Eventually(first).Should(Receive(HaveField("Status", http.StatusUnauthorized)))
	p.awaitRequests(0)

	hurried := begin("second")
	p.awaitRequests(1)
	p.settings.HoldTimeout = time.Millisecond
	p.sendSettings()
	p.Eventually(hurried).Should(Receive(And(HaveField("Code", "wake_timeout"), HaveField("Cause", ContainSubstring("1ms")))))
	p.awaitRequests(0)

	p.settings.HoldTimeout = patience
	p.sendSettings()
	patient := begin("second")
	p.awaitRequests(1)
	p.sendSettings()
	p.release()
	p.Eventually(patient).Should(Receive(beWhole()))
	p.Expect(p.events(engine.KindRequest)).To(HaveEach(HaveField("Authorization", false)))
}
