package modelbenchmark

import (
	"context"
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/controllers/writes"
	"catnap.dev/catnap/internal/bench/job"
	"catnap.dev/catnap/internal/bench/lifecycle"
)

type fullQuota struct{ client.Client }

func (fullQuota) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	return apierrors.NewForbidden(schema.GroupResource{Resource: "benchmarkreports"}, object.GetName(), errors.New("exceeded quota"))
}

func TestAReportThatStaysRefusedEndsItsBenchmark(t *testing.T) {
	g, r, remembered := NewWithT(t), &Reconciler{Client: fullQuota{}}, &memory{}
	seen := lifecycle.Observation{Now: time.Now(), Benchmark: &v1alpha1.ModelBenchmark{}}
	seen.Runner.Report = &job.State{Runs: []v1alpha1.Run{{Environment: v1alpha1.Environment{GPU: "Simulated GPU"}}}}

	_, err := r.writeReport(t.Context(), seen, "", remembered)
	g.Expect(err).To(MatchError(writes.IsRefusal, "IsRefusal"), "someone may yet make room")

	seen.Now = seen.Now.Add(2 * refusalTimeout)
	report, err := r.writeReport(t.Context(), seen, "", remembered)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(lifecycle.Final(seen.Benchmark, report)).To(And(
		HaveField("Phase", v1alpha1.BenchmarkFailed), HaveField("LatestReport", BeEmpty()), HaveField("Summary.GPU", "Simulated GPU"),
		HaveField("Conditions", ContainElement(HaveField("Message", ContainSubstring("exceeded quota"))))))
}
