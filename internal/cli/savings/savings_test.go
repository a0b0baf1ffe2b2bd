package savings

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench/report"
)

type model = v1alpha1.ModelDeployment

var now = time.Date(2030, 1, 11, 0, 0, 0, 0, time.UTC)

// used returns a model on its own GPU, with ten days of accounts. It slept for a share of them, and each wait took 2 s.
func used(name string, asleep float64, requests, waited int64, changes ...func(*model)) *model {
	since := now.Add(-10 * day)
	m := &model{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name}}
	m.Spec.Sleep.Level = 1
	m.Status = v1alpha1.ModelDeploymentStatus{
		Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}},
		ColdStart:  &metav1.Duration{Duration: 90 * time.Second},
		Memory:     &v1alpha1.MemoryStatus{GPU: "Simulated GPU", Total: new(resource.MustParse("8Gi")), Sleeping: new(resource.MustParse("1Gi"))},
		Savings: &v1alpha1.SavingsStatus{
			Since: metav1.NewTime(since), AsOf: metav1.NewMicroTime(since),
			Held: v1alpha1.GPUAccount{MicroGPUs: 1e6}, Asleep: v1alpha1.GPUAccount{MicroGPUs: int64(asleep * 1e6)},
			Requests: v1alpha1.RequestCounts{Total: requests, Waited: waited, WaitMilliseconds: 2000 * waited},
		},
	}
	for _, change := range changes {
		change(m)
	}
	return m
}

func pooled(m *model) {
	m.Spec.Pool = &v1alpha1.PoolMembership{Name: "shared", Namespace: "team"}
	m.Status.Savings.Held.MicroGPUs, m.Status.Savings.Saved.MicroGPUs = 0.5e6, 0.5e6
}

// holding has a model hold and save its GPU for these shares of the time. For the rest, it had no replica.
func holding(held, saved float64) func(*model) {
	return func(m *model) {
		accounts := m.Status.Savings
		accounts.Held.MicroGPUs, accounts.Saved.MicroGPUs = int64(held*1e6), int64(saved*1e6)
		accounts.Asleep.MicroGPUs = int64(held * float64(accounts.Asleep.MicroGPUs))
	}
}

func elsewhere(m *model) { m.Namespace = "other" }

func unaccounted(m *model) { m.Status.Savings = nil }

func TestTheTable(t *testing.T) {
	statement := Of([]*model{
		used("b", 0, 0, 0, pooled, elsewhere), used("a", 0, 1000, 5, pooled), used("busy", 0.2, 1000, 200), used("new", 0, 0, 0, unaccounted),
		used("rare", 0.99, 10, 5), used("x", 0.7, 5000, 100), used("y", 0.9, 5000, 100),
	}, new(2.5), now)
	NewWithT(t).Expect("\n" + strings.Join(statement.Lines(true), "\n")).To(Equal(`
MODEL             POOL         OVER  HELD     SAVED   SAVED %  HELD COST  SAVED COST  REQUESTS  WAITED  MEAN WAIT
other/b           team/shared  10d   120.0h   120.0h  50%      300.00     300.00      0         -       -
team/a            shared       10d   120.0h   120.0h  50%      300.00     300.00      1000      <1%     2s
team/busy         -            10d   240.0h   0       0%       600.00     0.00        1000      20%     2s
team/new          -            -     -        -       -        -          -           -         -       -
team/rare         -            10d   240.0h   0       0%       600.00     0.00        10        50%     2s
team/x            -            10d   240.0h   0       0%       600.00     0.00        5000      2%      2s
team/y            -            10d   240.0h   0       0%       600.00     0.00        5000      2%      2s

Pool team/shared                     240.0h   240.0h  50%      600.00     600.00      1000      <1%     2s
Namespace other                      120.0h   120.0h  50%      300.00     300.00      0         -       -
Namespace team                       1080.0h  120.0h  10%      2700.00    300.00      12010     3%      2s
Total                                1200.0h  240.0h  17%      3000.00    600.00      12010     3%      2s

HELD and SAVED are GPU time, against the same replicas on GPUs of their own and always on.
Figures here are from a simulated GPU or engine.
! A sleeper that keeps its own GPU saves nothing: team/busy (48.0h), team/rare (237.6h), team/x (168.0h), team/y (216.0h).
! No accounts yet, so the operator is down or older than this plugin: team/new.

Advice
  Keep team/busy awake.
    In 10d, 20% of its 1000 requests waited, for 2s on average, and it was awake 80% of the time anyway.
    Set sleep.minAwakeReplicas, which costs no GPU time.
  Scale team/rare to zero.
    In 10d, it slept 99% of the time, and 5 requests waited.
    Set sleep.scaleToZeroAfter to save up to 23.8 GPU-hours a day.
    Such a request then waits for a pod and a start, which took 1m30s.
  Pool team/x, team/y.
    In 10d or more, they were awake 30%, 10% of the time.
    They hold 48.0 GPU-hours a day, and a pool of 1 GPU would hold at most 24.
    Asleep, they keep 2Gi of 8Gi.`))
}

func TestAdvice(t *testing.T) {
	young := func(m *model) { m.Status.Savings.Since = metav1.NewTime(now.Add(-23 * time.Hour)) }
	pinned := func(m *model) { m.Spec.Sleep.MinAwakeReplicas = 1 }
	idle := func(name string, changes ...func(*model)) *model { return used(name, 0.8, 5000, 100, changes...) }
	for name, test := range map[string]struct {
		models []*model
		want   string
	}{
		"under a day":     {[]*model{used("a", 0.99, 0, 0, young), used("b", 0.1, 1000, 900, young), idle("c", young), idle("d")}, ""},
		"few requests":    {[]*model{used("a", 0.1, 99, 90)}, ""},
		"already pinned":  {[]*model{used("a", 0.1, 1000, 900, pinned)}, ""},
		"failing":         {[]*model{used("a", 0.99, 0, 0, func(m *model) { m.Status.Conditions = nil })}, ""},
		"never called":    {[]*model{used("a", 0.99, 0, 0)}, "ScaleToZero a;"},
		"already to zero": {[]*model{used("a", 0.99, 0, 0, func(m *model) { m.Spec.Sleep.ScaleToZeroAfter = &metav1.Duration{Duration: day} })}, ""},
		"no gateway":      {[]*model{used("a", 0.99, 0, 0, func(m *model) { m.Spec.Exposure = v1alpha1.ExposureServiceOnly })}, ""},
		"members' waits":  {[]*model{used("a", 0, 20000, 10000, pooled), used("b", 0, 1000, 500, pooled)}, "KeepAwake a;"},
		"unlike models": {[]*model{
			idle("a"), idle("b", elsewhere), idle("c", func(m *model) { m.Status.Memory.GPU = "H100" }), idle("d", func(m *model) { m.Spec.GPUs = new(int32(2)) }),
			idle("e", func(m *model) { m.Status.Memory = nil }), idle("f", func(m *model) { m.Status.Memory.Sleeping = new(resource.MustParse("4Gi")) }),
		}, ""},
		"stopped for all but hours": {[]*model{used("a", 0.99, 0, 0, holding(0.05, 0)), used("b", 0.1, 1000, 900, holding(0.05, 0))}, ""},
		"busy whenever it ran":      {[]*model{used("a", 0.9, 30, 30, holding(0.2, 0))}, ""},
		"cheaper at zero":           {[]*model{idle("a", holding(0.1, 0.9)), idle("b", holding(0.1, 0.9))}, ""},
		"too busy for one GPU":      {[]*model{idle("a"), idle("b"), idle("c"), idle("d"), idle("e")}, "Pool a b c;Pool d e;"},
	} {
		var got strings.Builder
		for _, advice := range Of(test.models, nil, now).Advice {
			got.WriteString(string(advice.Action) + " " + strings.Join(advice.Models, " ") + ";")
		}
		NewWithT(t).Expect(got.String()).To(Equal(test.want), name)
	}
}

func TestJSONAndCSV(t *testing.T) {
	g := NewWithT(t)
	formula := func(m *model) { m.Status.Memory.GPU = "=1+1,\n" }
	statement := Of([]*model{used("a", 0, 4, 1, pooled, formula), used("new", 0, 0, 0, unaccounted)}, new(2.0), now)
	var json, csv strings.Builder
	g.Expect(report.WriteJSON(&json, statement, "  ")).To(Succeed())
	figures := `"heldGPUSeconds": 432000, "savedGPUSeconds": 432000, "asleepGPUSeconds": 0, "heldCost": 240, "savedCost": 240,
		"requests": 4, "waitedRequests": 1, "waitSeconds": 2`
	g.Expect(json.String()).To(MatchJSON(`{"asOf": "2030-01-11T00:00:00Z", "pricePerGPUHour": 2, "items": [
		{"namespace": "team", "name": "a", "pool": "team/shared", "gpu": "=1+1,\n", "since": "2030-01-01T00:00:00Z", ` + figures + `},
		{"namespace": "team", "name": "new", "gpu": "Simulated GPU", "simulated": true}],
		"pools": [{"namespace": "team", "name": "shared", ` + figures + `}], "namespaces": [{"namespace": "team", ` + figures + `}],
		"total": {` + figures + `}, "advice": []}`))

	g.Expect(statement.WriteCSV(&csv)).To(Succeed())
	g.Expect(strings.Split(csv.String(), "\n")[1:]).To(HaveExactElements(
		`team,a,team/shared,"'=1+1,\n",false,2030-01-01T00:00:00Z,2030-01-11T00:00:00Z,432000,432000,0,240,240,4,1,2`,
		"team,new,,Simulated GPU,true,,,,,,,,,,", ""))
}
