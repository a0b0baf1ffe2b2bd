package cluster_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	. "github.com/onsi/gomega/gstruct"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/test/localcluster"
	"catnap.dev/catnap/test/sim/engine"
	"catnap.dev/catnap/test/sim/gpu"
)

const smallServing = "serving: {requests: 8, rates: [inf], dataset: {random: {inputTokens: 32, outputTokens: 4}}}"

var _ = Describe("A benchmark", func() {
	It("runs all three suites in a Job with no credentials, and recovers the engine's delays", func() {
		const firstToken, perToken = 50 * time.Millisecond, 10 * time.Millisecond
		createSecret("keys", map[string]string{"blank": "", "m": "sesame\n"})
		m := draft("m", "{apiKeySecretRef: {name: keys}, sleep: {after: 1s, scaleToZeroAfter: 2s}}").behave(func(b *engine.Behaviour) {
			b.FirstTokenDelay, b.TokenDelay = engine.Delay(firstToken), engine.Delay(perToken)
		}).apply().atZero()
		b := m.benchmark("b", `sleep: {iterations: 3}, phases: {iterations: 4, inputTokens: 32, outputTokens: 8},
			serving: {requests: 4, rates: ["0.5", inf], burstiness: inf, dataset: {random: {inputTokens: 32, outputTokens: 8}}, goodput: {ttft: 1m}},
			thresholds: {minFreedPercent: 70, maxFailedPercent: 0, maxWake: 1m}`)
		report := b.ended(v1alpha1.BenchmarkComplete)
		must(kubectl("", "wait", "--for=condition=Passed", "modelbenchmark/b", "--timeout=0"))

		Expect(report.Runs).To(HaveLen(1))
		run := report.Runs[0]
		Expect(run.Environment).To(SatisfyAll(HaveField("GPU", "Simulated GPU"), HaveField("VLLMVersion", engine.DefaultVersion),
			HaveField("Image", ContainSubstring("vllm")), HaveField("OtherRequests", PointTo(BeZero()))))
		Expect(run.Sleep.Memory.Freed.Value()).To(Equal(5272 * gpu.MiB))
		Expect(run.Sleep.Cycles).To(HaveLen(3))
		Expect(run.Sleep.SameAnswer).To(BeTrue())
		Expect(run.Sleep.Wake.Min.Duration).To(BeNumerically(">=", 100*time.Millisecond))
		Expect(run.Sleep.FirstToken.Min.Duration).To(BeNumerically(">=", run.Sleep.Wake.Min.Duration+firstToken))
		Expect(run.Phases.LoadModel.Latency.Count).To(BeEquivalentTo(1))
		Expect(run.Phases.LoadModel.Memory.MaxProcessVRAM.Value()).To(Equal(7202 * gpu.MiB))
		Expect(run.Phases.Decode.Memory).To(SatisfyAll(HaveField("MaxRAM", Not(BeNil())), HaveField("MaxReserved", BeNil())))
		Expect(run.Phases.Prefill.Latency.Min.Duration).To(BeNumerically(">=", firstToken))
		Expect(run.Phases.PerToken.Latency.Count).To(BeEquivalentTo(4 * 7))
		Expect(run.Serving).To(HaveExactElements(HaveField("Rate", "0.5"), HaveField("Rate", "inf")))
		for _, result := range run.Serving {
			Expect(result).To(SatisfyAll(HaveField("Completed", BeEquivalentTo(4)), HaveField("OutputTokens", PointTo(BeEquivalentTo(4*8)))))
			Expect(result.E2E.Min.Duration).To(BeNumerically(">=", firstToken+7*perToken))
		}

		By("sleeping only when the suite said so, though its requests were further apart than sleep.after")
		var sleeps int
		for _, sleep := range m.did(engine.KindSleepBegin)() {
			if sleep.Time.After(report.StartTime.Time) && sleep.Time.Before(m.lastRequestEnd()) && sleep.PID == m.did(engine.KindReady)()[1].PID {
				sleeps++
			}
		}
		Expect(sleeps).To(Equal(3+1), "three cycles, and one to warm up")

		By("showing its figures")
		Expect(kubectl("", "get", "benchmarkreports")).To(MatchRegexp(`Complete +5272Mi +[\d.]+m?s .* Simulated GPU`))
		Expect(kubectl("", "describe", "modelbenchmark", "b")).To(MatchRegexp(`Freed: +5272Mi`))
		Expect(plugin("report", "b")).To(SatisfyAll(ContainSubstring("5272"), MatchRegexp("(?i)simulated")))
		Expect(plugin("report", b.status().LatestReport, "-o", "markdown")).To(SatisfyAll(
			ContainSubstring("**5272MB (73.2%)**"), ContainSubstring("# per_token:"), ContainSubstring("## Cumulative Results")))

		By("ending its Job, and leaving the model and a report that cannot be changed")
		Eventually(runners).Should(ConsistOf(SatisfyAll(HaveField("Status.Phase", corev1.PodSucceeded), HaveField("Spec.AutomountServiceAccountToken", PointTo(BeFalse())))))
		m.atZero()
		stored := b.reports()[0]
		stored.Report.Seed++
		Expect(kube.Update(ctx, &stored)).To(MatchError(ContainSubstring("cannot be changed")))
		must(kubectl("", "delete", "modelbenchmark", "b"))
		Eventually(runners).Should(BeEmpty())
		Expect(b.reports()).To(HaveLen(1))

		By("taking a saved report back, both over the original and in its place")
		saved := plugin("report", stored.Name, "-o", "json")
		Expect(kubectl(saved, "apply", "-f-")).To(ContainSubstring("configured"))
		must(kubectl("", "delete", "benchmarkreport", stored.Name))
		Expect(kubectl(saved, "apply", "-f-")).To(ContainSubstring("created"))
		Expect(b.reports()).To(ConsistOf(HaveField("Report", report)))
	})

	It("takes its turn, feeds on no earlier run's prompts, and records other traffic", Label("scenario-34"), func() {
		m := deploy("m", "").holdEveryRequest()
		first := m.benchmark("first", "seed: 7, "+smallServing)
		Eventually(first.status).Should(HaveField("Progress", ContainSubstring("warm")))
		Eventually(m.did(engine.KindRequest)).Should(ContainElement(HaveField("Path", "/v1/completions")))
		second := m.benchmark("second", "seed: 7, thresholds: {maxP99TTFT: 1us}, "+smallServing)
		Eventually(second.status).Should(SatisfyAll(HaveField("Phase", v1alpha1.BenchmarkPending), HaveField("Progress", ContainSubstring("first"))))
		Eventually(runners).Should(ConsistOf(HaveField("Status.Phase", corev1.PodRunning)))
		Consistently(runners).Should(HaveLen(1))
		other := m.send(call{})
		Eventually(m.userRequests).Should(ContainElement(HaveField("Path", "/v1/chat/completions")))
		m.holdAt()
		Expect(other.wait()).To(beAnsweredBy("m"))

		earlier, later := first.ended(v1alpha1.BenchmarkComplete), second.ended(v1alpha1.BenchmarkComplete)
		Expect(later.StartTime.Before(&earlier.CompletionTime)).To(BeFalse())
		Expect([]int32{earlier.Seed, later.Seed}).To(HaveEach(BeEquivalentTo(7)))
		Expect(*earlier.Runs[0].Environment.OtherRequests).To(BeEquivalentTo(1))
		Expect(earlier.Runs[0].Environment.OtherGPUMemory.Value()).To(BeZero())
		Expect(second.status()).To(haveCondition(v1alpha1.ConditionPassed, metav1.ConditionFalse, "maxP99TTFT"))
		Expect(plugin("report", "first", "second")).To(ContainSubstring("TTFT"))

		bodies := map[string]int{}
		for _, request := range m.did(engine.KindRequest)() {
			bodies[request.BodySHA256]++
		}
		Expect(len(bodies)).To(BeNumerically(">", 2*8), "each of the 16 timed prompts is new")
	})

	It("fails when every request does, and keeps the suite that had finished", Label("scenario-34"), func() {
		m := deploy("m", "args: [--max-model-len=128]")
		report := m.benchmark("b", "sleep: {iterations: 1}, serving: {requests: 4, dataset: {random: {inputTokens: 64, outputTokens: 100}}}").ended(v1alpha1.BenchmarkFailed)
		Expect(report.Failure).To(ContainSubstring("400"))
		Expect(report.Runs).To(ConsistOf(HaveField("Sleep", Not(BeNil()))))
		Eventually(runners).Should(ConsistOf(HaveField("Status.Phase", corev1.PodFailed)))
	})

	It("compares variants of a stopped model, one copy at a time", func() {
		m := draft("m", "replicas: 0").apply().ready()
		b := m.benchmark("b", `repeats: 2, variants: [{name: "plain|$(x)"}, {name: two, patch: {gpus: 2, args: [--tensor-parallel-size=2]}}], `+smallServing)
		Eventually(func() v1alpha1.ModelBenchmarkStatus {
			Expect(m.get("", "/v1/models").Body).NotTo(ContainSubstring("},{"), "a copy is not routed")
			return b.status()
		}).Should(HaveField("LatestReport", Not(BeEmpty())))
		Expect(b.ended(v1alpha1.BenchmarkComplete).Runs).To(WithTransform(func(runs []v1alpha1.Run) (all []string) {
			for _, run := range runs {
				all = append(all, fmt.Sprintf("%s #%d on %d", run.Variant, run.Repeat, run.Environment.GPUs))
			}
			return all
		}, Equal([]string{"plain|$(x) #1 on 1", "plain|$(x) #2 on 1", "two #1 on 2", "two #2 on 2"})))
		Eventually(kubectl).WithArguments("", "get", "mdep", "-oname").Should(Equal("modeldeployment.catnap.dev/m\n"))
		Expect(m.did(engine.KindStart, engine.KindExit)()).To(HaveExactElements(
			HaveField("Kind", engine.KindStart), HaveField("Kind", engine.KindExit), HaveField("Kind", engine.KindStart), HaveField("Kind", engine.KindExit)))
		Expect(m.status()).To(withReplicas(0))
	})

	It("ends its Job and its copy when it is deleted", func() {
		m := deploy("m", "").holdEveryRequest()
		pod := m.pod()
		b := m.benchmark("b", "variants: [{name: copy}], "+smallServing)
		m.awaitHeld(engine.PointFirstToken)
		must(kubectl("", "delete", "modelbenchmark", "b"))
		Eventually(kubectl).WithArguments("", "get", "mdep,jobs,pods", "-oname").Should(WithTransform(strings.Fields, ConsistOf("modeldeployment.catnap.dev/m", "pod/"+pod.Name)))
		Expect(b.reports()).To(BeEmpty())
		Expect(m.holdAt().ask(call{})).To(beAnsweredBy("m"))
	})

	It("reads prompts from a ConfigMap as Windows saves them, and from a volume", func() {
		m := deploy("m", "")
		must(kubectl("", "create", "configmap", "prompts", "--from-literal=p.jsonl=\ufeff{\"prompt\": \"one two three four\", \"output_tokens\": 3}\r\n\r\n"))
		dir := GinkgoT().TempDir()
		chat := `[{"conversations": [{"value": "one two three four five"}, {"value": "six seven eight nine ten"}]}]`
		Expect(os.WriteFile(filepath.Join(dir, "chat $(x).json"), []byte(chat), 0o644)).To(Succeed())

		lines := m.benchmark("lines", "serving: {requests: 2, dataset: {jsonLines: {configMap: {name: prompts, key: p.jsonl}}}}")
		chats := m.benchmark("chats", fmt.Sprintf(`serving: {requests: 2, dataset: {shareGPT: {volume: {hostPath: {path: %q}, path: "chat $(x).json"}}}}`, dir))
		Expect(*lines.ended(v1alpha1.BenchmarkComplete).Runs[0].Serving[0].OutputTokens).To(BeEquivalentTo(2 * 3))
		Expect(chats.ended(v1alpha1.BenchmarkComplete).Runs[0].Serving[0].Completed).To(BeEquivalentTo(2))
	})

	It("chats from a gzipped file in a ConfigMap, and measures a pooling model", func() {
		m, embedder := draft("m", "").apply(), draft("embedder", "args: [--runner=pooling]").apply()
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		must(fmt.Fprint(w, `{"messages": [{"role": "user", "content": "one two three"}], "temperature": 1}`))
		Expect(w.Close()).To(Succeed())
		must(kubectl(packed.String(), "create", "configmap", "chats", "--from-file=c.jsonl.gz=/dev/stdin"))

		chats := m.benchmark("chats", `serving: {requests: 2, sampling: {temperature: "0.7"}, dataset: {jsonLines: {configMap: {name: chats, key: c.jsonl.gz}, outputTokens: 3}}}`)
		vectors := embedder.benchmark("vectors", "serving: {route: Embeddings, requests: 2, goodput: {e2e: 1h}, dataset: {random: {inputTokens: 16}}}, thresholds: {maxP99E2E: 1h}")
		Expect(chats.ended(v1alpha1.BenchmarkComplete).Runs).To(ConsistOf(SatisfyAll(
			HaveField("Route", v1alpha1.RouteChat), HaveField("Sampling.Temperature.StrVal", "0.7"), HaveField("Warnings", ConsistOf(HaveSuffix("not read: temperature."))),
			HaveField("Serving", ConsistOf(HaveField("OutputTokens", HaveValue(BeEquivalentTo(2*3))))))))
		Expect(vectors.ended(v1alpha1.BenchmarkComplete).Runs[0].Serving).To(ConsistOf(SatisfyAll(
			HaveField("InputTokens", HaveValue(BeEquivalentTo(2*16))), HaveField("OutputTokens", BeNil()), HaveField("TTFT", BeNil()))))
	})

	DescribeTable("says why it cannot run", func(model, spec string, words ...string) {
		must(kubectl("", "create", "configmap", "prompts", "--from-literal=p.jsonl={\"prompt\": \"fine\"}\n{\"prompt\": oops}\n"))
		b := draft("m", model).apply().benchmark("b", spec)
		b.ended(v1alpha1.BenchmarkFailed)
		Expect(b.status()).To(warnOf(v1alpha1.ConditionFailed, words...))
	},
		Entry("on a stopped model", "replicas: 0", smallServing, "stopped", "spec.variants"),
		Entry("on a model that never sleeps", "sleep: {mode: Awake}", "sleep: {}", "spec.sleep.mode is Awake"),
		Entry("on a model that does not start", "args: [--no-such-flag]", smallServing, "--no-such-flag"),
		Entry("with a misspelt patch", "replicas: 0", "variants: [{name: a}, {name: b, patch: {arg: [x]}}], "+smallServing, "variant b", `unknown field "arg"`),
		Entry("with a patch that the API refuses", "replicas: 0", "variants: [{name: a, patch: {args: [--port=1]}}], "+smallServing, "variant a", "--port"),
		Entry("with a broken dataset", "gpus: 0", "serving: {dataset: {jsonLines: {configMap: {name: prompts, key: p.jsonl}}}}", "p.jsonl in the ConfigMap prompts", "line 2"),
		Entry("with a missing dataset", "gpus: 0", "serving: {dataset: {jsonLines: {configMap: {name: absent, key: p.jsonl}}}}", "p.jsonl in the ConfigMap absent"),
	)

	It("is refused when its spec is wrong, or changed", func() {
		for _, wrong := range []struct{ spec, mend string }{
			{"repeats: 2", "at least one suite"},
			{"serving: {rates: [0]}", "above 0"},
			{`serving: {rates: ["0.0"]}`, "above 0"},
			{"serving: {rates: [fast]}", "or inf"},
			{"serving: {burstiness: -1}", "above 0"},
			{"serving: {route: chat}", `"Chat"`},
			{`serving: {sampling: {temperature: "2.5"}}`, "from 0 to 2"},
			{"serving: {sampling: {repetitionPenalty: 0}}", "above 0"},
			{"serving: {route: Embeddings, sampling: {temperature: 0}}", "takes no sampling"},
			{"serving: {route: Embeddings, goodput: {tpot: 1s}}", "goodput.tpot"},
			{"serving: {route: Embeddings}, thresholds: {maxP99TTFT: 1s}", "use maxP99E2E"},
			{"serving: {dataset: {random: {}, jsonLines: {configMap: {name: a, key: b}}}}", "exactly one of random"},
			{"serving: {dataset: {shareGPT: {}}}", "exactly one of configMap and volume"},
			{"serving: {dataset: {shareGPT: {volume: {path: ../a, hostPath: {path: /b}}}}}", "relative to the volume"},
			{"serving: {goodput: {ttft: '200'}}", "with its unit"},
			{"phases: {outputTokens: 1}", "spec.phases.outputTokens"},
			{"phases: {}, thresholds: {maxWake: 1s}", "add spec.sleep"},
			{"sleep: {}, thresholds: {maxP99TTFT: 1s}", "add spec.serving"},
			{"swap: {neighbourRef: {name: m}}", "another model"},
			{"sleep: {}, thresholds: {maxFirstTokenInSwap: 1s}", "add spec.swap"},
			{"sleep: {iterations: 100}, repeats: 6", "split the benchmark"},
		} {
			Expect(tryApply(benchmarkManifest("b", "modelRef: {name: m}, "+wrong.spec))).To(MatchError(ContainSubstring(wrong.mend)), wrong.spec)
		}

		b := draft("absent", "").benchmark("b", "sleep: {}")
		Eventually(b.status).Should(HaveField("Progress", ContainSubstring(`"absent", which does not exist`)))
		output, _ := kubectl("", "patch", "modelbenchmark/b", "--type=merge", `-p={"spec":{"repeats":2}}`)
		Expect(output).To(ContainSubstring("create another"))
	})
})

var _ = Describe("A benchmark that is disturbed", Serial, func() {
	It("writes its report exactly once though the operator is away when it finishes", func() {
		m := deploy("m", "").holdEveryRequest()
		b := m.benchmark("b", smallServing)
		m.awaitHeld(engine.PointFirstToken)
		stop("operator")
		m.holdAt()
		Eventually(func() int { return len(m.did(engine.KindRequestEnd)()) }).Should(BeNumerically(">", 8))
		start("operator")
		Expect(b.ended(v1alpha1.BenchmarkComplete).Runs[0].Serving[0].Completed).To(BeEquivalentTo(8))

		By("finding that report again if its predecessor stopped before writing status")
		stop("operator")
		must(kubectl("", "patch", "modelbenchmark/b", "--subresource=status", "--type=merge", `-p={"status":{"phase":"Running","latestReport":null,"conditions":null}}`))
		start("operator")
		b.ended(v1alpha1.BenchmarkComplete)
		Expect(slices.DeleteFunc(writesSince(time.Time{}), func(w localcluster.Write) bool { return w.Resource != "benchmarkreports" })).To(HaveLen(1))
	})

	It("fails when its runner is killed, keeps what had finished, and lets the model sleep", func() {
		m := deploy("m", "sleep: {after: 1s}")
		b := m.benchmark("b", `sleep: {iterations: 1}, serving: {requests: 1000, rates: [1], dataset: {random: {inputTokens: 32, outputTokens: 4}}}`)
		Eventually(b.status).Should(HaveField("Progress", MatchRegexp(`serving at 1.*: \d+ of 1000`)))
		Expect(cluster.Signal(namespace, runners()[0].Name, "runner", syscall.SIGKILL)).To(Succeed())
		report := b.ended(v1alpha1.BenchmarkFailed)
		Expect(report.Failure).To(ContainSubstring("runner"))
		Expect(report.Runs).To(ConsistOf(HaveField("Sleep", Not(BeNil()))))
		m.asleep()
	})
})
