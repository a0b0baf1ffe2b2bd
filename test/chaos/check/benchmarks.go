package check

import (
	batchv1 "k8s.io/api/batch/v1"

	"catnap.dev/catnap/api/v1alpha1"
)

// Benchmarks demands that each has ended as its one report says, and that no Job still runs.
func Benchmarks(benchmarks []v1alpha1.ModelBenchmark, reports []v1alpha1.BenchmarkReport, jobs []batchv1.Job) (breaches []Breach) {
	for _, b := range benchmarks {
		var stored []string
		for _, report := range reports {
			if report.Report.Benchmark == b.Name {
				stored = append(stored, report.Name, string(report.Report.Outcome))
			}
		}
		f := findings{of: "benchmark " + b.Name}
		f.expect("its report and phase", []string{b.Status.LatestReport, string(b.Status.Phase)}, stored)
		breaches = append(breaches, f.breaches...)
	}
	for _, job := range jobs {
		if job.Status.Succeeded+job.Status.Failed == 0 {
			breaches = append(breaches, breach(LeftOver, "the Job %s still runs", job.Name))
		}
	}
	return breaches
}
