//go:build e2e

package e2e_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
)

var _ = Describe("A benchmark", func() {
	It("runs all three suites in a Job, on a dataset that the kubelet mounts, and leaves a report", func() {
		create("m", "")
		kubectl("create", "configmap", "prompts", "--from-literal=lines="+`{"prompt": "one"}`+"\n"+`{"prompt": "two"}`)
		apply(`{apiVersion: catnap.dev/v1alpha1, kind: ModelBenchmark, metadata: {name: b}, spec: {modelRef: {name: m},
  sleep: {iterations: 2}, phases: {iterations: 2, inputTokens: 32, outputTokens: 4},
  serving: {requests: 8, rates: [inf], dataset: {jsonLines: {configMap: {name: prompts, key: lines}}}}}}`)

		var benchmark v1alpha1.ModelBenchmark
		Eventually(func() (string, error) {
			err := kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "b"}, &benchmark)
			return benchmark.Status.LatestReport, err
		}).ShouldNot(BeEmpty())
		Expect(benchmark.Status.Phase).To(Equal(v1alpha1.BenchmarkComplete))

		var report v1alpha1.BenchmarkReport
		Expect(kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: benchmark.Status.LatestReport}, &report)).To(Succeed())
		Expect(report.Report.Runs).To(HaveLen(1))
		run := report.Report.Runs[0]
		Expect(run.Environment.GPU).To(Equal("Simulated GPU"))
		Expect(run.Sleep.Cycles).To(HaveLen(2))
		Expect(run.Sleep.Memory.Freed.String()).To(Equal("5272Mi"))
		Expect(run.Phases.Decode.Memory.MaxRAM).NotTo(BeNil())
		Expect(run.Serving).To(ConsistOf(HaveField("Completed", BeEquivalentTo(8))))

		Eventually(func() ([]batchv1.Job, error) {
			var jobs batchv1.JobList
			err := kube.List(ctx, &jobs, client.InNamespace(namespace))
			return jobs.Items, err
		}).Should(ConsistOf(HaveField("Status.Succeeded", BeEquivalentTo(1))))
	})
})
