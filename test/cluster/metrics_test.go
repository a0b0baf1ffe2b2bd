package cluster_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/metrics"
	"catnap.dev/catnap/internal/metrics/metricstest"
	"catnap.dev/catnap/internal/proxy/proxytest"
	"catnap.dev/catnap/test/localcluster"
	"catnap.dev/catnap/test/sim/engine"
)

func metricsPage(pod *corev1.Pod) proxytest.Answer {
	return proxytest.Get(ctx, urlOf(pod, control.MetricsPort)+metrics.Path, "Authorization: Bearer "+must(localcluster.MetricsToken(ctx, kube, systemNamespace)))
}

func scrape(pod *corev1.Pod, ofNamespace string) (metricstest.Series, error) {
	page := metricsPage(pod)
	if page.Err != nil {
		return nil, page.Err
	}
	return metricstest.Parse(page.Body, ofNamespace)
}

func heldRequests(model string) string { return fmt.Sprintf("catnap_held_requests{model=%q}", model) }

// exported returns the series of the spec's namespace, summed over every operator and gateway.
func exported() (metricstest.Series, error) {
	sum := metricstest.Series{}
	for _, pod := range slices.Concat(systemPods("operator"), systemPods("gateway")) {
		series, err := scrape(&pod, namespace)
		if err != nil {
			return nil, err
		}
		for name, value := range series {
			sum[name] += value
		}
	}
	return sum, nil
}

func requestCounts() (metricstest.Series, error) {
	series, err := exported()
	return series.Counted("catnap_requests_total"), err
}

var _ = Describe("Metrics", func() {
	It("follow a sleep and a wake, and go with their model", func() {
		const byteSeconds = `catnap_model_freed_byte_seconds_total{model="m"}`
		m := deploy("m", "").sleepNow()
		freed := float64(m.asleep().status().Memory.Freed.Value())
		Eventually(exported).Should(SatisfyAll(
			HaveKeyWithValue(`catnap_model_phase{model="m",phase="Sleeping"}`, 1.0),
			HaveKeyWithValue(`catnap_model_freed_bytes{model="m"}`, freed),
			HaveKeyWithValue(byteSeconds, BeNumerically(">", freed))))

		By("leaving vLLM's own to be scraped, which is no request")
		Expect(m.get(m.direct(), "/metrics").Body).To(MatchRegexp(`vllm:engine_sleep_state\{.*sleep_state="weights_offloaded".*\} 1`))
		Expect(m.did(engine.KindWakeBegin)()).To(BeEmpty())

		By("counting callers through the gateway and through the Service alike")
		held := m.holdAt(engine.PointWake).sendMany(4, call{}, gateways()[0], m.direct())
		Eventually(exported).Should(HaveKeyWithValue(heldRequests("m"), 4.0))
		m.holdAt()
		Expect(append(waitAll(held), m.ask(call{}))).To(HaveEach(beAnsweredBy("m")))
		Eventually(m.status).Should(withWakes(1))
		Eventually(requestCounts).Should(Equal(metricstest.Series{`model="m",outcome="answered"`: 5}))
		Eventually(exported).Should(SatisfyAll(
			HaveKeyWithValue(heldRequests("m"), 0.0),
			HaveKeyWithValue(`catnap_request_wait_seconds_count{model="m"}`, 4.0),
			HaveKeyWithValue(`catnap_model_freed_bytes{model="m"}`, 0.0),
			HaveKeyWithValue(`catnap_model_wake_duration_seconds_count{model="m"}`, 1.0),
			HaveKeyWithValue(`catnap_model_wake_duration_seconds_sum{model="m"}`, BeNumerically("~", m.status().Wake.Last.Seconds(), 0.1))))

		Expect(kube.Delete(ctx, m.object)).To(Succeed())
		Eventually(exported).Should(BeEmpty())
	})

	It("count each request that goes wrong once, by either way in", func() {
		m := deploy("m", "")
		var cut []*reply
		for _, base := range []string{gateways()[0], m.direct()} {
			Expect(m.ask(call{base: base, body: `{"model":"m"}`}).Status).To(Equal(http.StatusBadRequest))
			cut = append(cut, m.openStream(base))
			caller, hangUp := context.WithCancel(ctx)
			Eventually(m.send(call{ctx: caller, base: base, stream: true}).sofar).Should(HaveField("Text", Not(BeEmpty())))
			hangUp()
		}
		Eventually(requestCounts).Should(HaveKeyWithValue(`model="m",outcome="cancelled"`, 2.0))
		Expect(syscall.Kill(m.did(engine.KindReady)()[0].PID, syscall.SIGKILL)).To(Succeed())
		Expect(waitAll(cut)).To(HaveEach(HaveField("Broken", HaveOccurred())))

		Eventually(exported).Should(HaveKeyWithValue(`catnap_model_engine_failures_total{model="m",reason="EngineFailed"}`, 1.0))
		Eventually(requestCounts).Should(Equal(metricstest.Series{
			`model="m",outcome="refused"`: 2, `model="m",outcome="cancelled"`: 2, `model="m",outcome="failed"`: 2,
		}))
	})

	It("time a wait at the gateway for a pod, and keep counts once that pod has gone", func() {
		m := deploy("m", "sleep: {scaleToZeroAfter: 1s}").atZero().holdAt(engine.PointStart)
		held := m.send(call{})
		Eventually(exported).Should(HaveKeyWithValue(heldRequests("m"), 1.0))
		heldBy := time.Now()
		Eventually(m.did(engine.KindStart)).Should(HaveLen(2))
		atLeast := time.Since(heldBy)
		m.holdAt()
		Expect(held.wait()).To(beAnsweredBy("m"))
		m.atZero()
		Eventually(exported).Should(SatisfyAll(
			HaveKeyWithValue(`catnap_model_phase{model="m",phase="ScaledToZero"}`, 1.0),
			HaveKeyWithValue(`catnap_requests_total{model="m",outcome="answered"}`, 1.0),
			HaveKeyWithValue(`catnap_request_wait_seconds_count{model="m"}`, 1.0),
			HaveKeyWithValue(`catnap_request_wait_seconds_sum{model="m"}`, BeNumerically(">=", atLeast.Seconds()))))
	})

	It("count a pool's swaps, and go with the pool", func() {
		p := newPool(timeSliced, eager)
		a := p.deploy("a", large)
		p.deploy("b", large)
		Expect(a.ask(call{})).To(beAnsweredBy("a"))
		Eventually(exported).Should(SatisfyAll(
			HaveKeyWithValue(`catnap_pool_swaps_total{pool="shared"}`, 2.0),
			HaveKeyWithValue(`catnap_pool_saved_gpus{pool="shared"}`, 1.0),
			HaveKeyWithValue(`catnap_model_evictions_total{model="b"}`, 1.0)))
		Expect(kube.Delete(ctx, p.object)).To(Succeed())
		Eventually(exported).ShouldNot(HaveKey(HavePrefix("catnap_pool_")))
	})

	It("start from 0 under a new leader, which counts nothing again", Serial, func() {
		const answered, wakes = `catnap_requests_total{model="m",outcome="answered"}`, `catnap_model_wake_duration_seconds_count{model="m"}`
		m := deploy("m", "").sleepNow()
		Expect(waitAll(m.sendMany(3, call{}))).To(HaveEach(beAnsweredBy("m")))
		Eventually(exported).Should(And(HaveKeyWithValue(answered, 3.0), HaveKeyWithValue(wakes, 1.0)))
		stop("operator")
		start("operator")
		Eventually(exported).Should(And(HaveKeyWithValue(answered, 0.0), HaveKeyWithValue(wakes, 0.0)))
		Expect(m.sleepNow().ask(call{})).To(beAnsweredBy("m"))
		Eventually(m.status).Should(And(inPhase(v1alpha1.PhaseAwake), withWakes(2)))
		Eventually(exported).Should(And(HaveKeyWithValue(answered, 1.0), HaveKeyWithValue(wakes, 1.0)))
	})
})
