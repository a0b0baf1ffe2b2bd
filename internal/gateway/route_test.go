package gateway

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/apikey"
	"catnap.dev/catnap/internal/proxy"
)

func declared(name string, created int64) v1alpha1.ModelDeployment {
	return v1alpha1.ModelDeployment{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID("uid-" + name), CreationTimestamp: metav1.Unix(created, 0)},
		Spec:       v1alpha1.ModelDeploymentSpec{Model: "org/" + name},
	}
}

func readyPod(model, replica, ip string) corev1.Pod {
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1alpha1.LabelModelUID: "uid-" + model, v1alpha1.LabelReplica: replica}},
		Status:     corev1.PodStatus{PodIP: ip, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
}

func TestARouteCarriesTheSpecAndTheReadyPods(t *testing.T) {
	model := declared("m", 100)
	model.Spec.ServedNames = []string{"a", "b"}
	model.Spec.Adapters = []v1alpha1.Adapter{{Name: "sql", Path: "/sql"}}
	model.Spec.APIKeySecretRef = &v1alpha1.APIKeySecretRef{Key: "alice"}
	model.Spec.Wake = v1alpha1.WakeSpec{Timeout: metav1.Duration{Duration: time.Minute}, MaxHeld: 7, KeepAliveInterval: &metav1.Duration{Duration: time.Second}}
	model.Status.GatewayPort = 20001

	awake, unready, leaving := readyPod("m", "10", "fd00::1"), readyPod("m", "0", "10.0.0.1"), readyPod("m", "1", "10.0.0.2")
	awake.Labels[v1alpha1.LabelTraffic] = "true"
	unready.Status.Conditions[0].Status = corev1.ConditionFalse
	leaving.DeletionTimestamp = new(metav1.Now())
	pods := []corev1.Pod{awake, unready, leaving, readyPod("m", "2", "10.0.0.3"), readyPod("earlier-m", "0", "10.0.0.4")}

	NewWithT(t).Expect(Routes([]v1alpha1.ModelDeployment{model}, pods, map[string]*apikey.Set{"uid-m": apikey.Digest("salt:00").Set()})).To(Equal([]Route{{
		UID: "uid-m", Name: "m", Created: 100,
		Names: []string{"a", "b", "sql"}, Bases: []string{"a", "b"}, Owned: []string{"a", "b", "sql"},
		Port: 20001, APIKeys: &apikey.Set{Salt: "salt", Keys: []apikey.Key{{Name: "alice", Sum: []byte{0}}}},
		HoldOptions: proxy.HoldOptions{Timeout: time.Minute, KeepAlive: time.Second}, MaxHeld: 7,
		Awaiting: "it has no ready pod", AdapterPaths: map[string]string{"sql": "/sql"},
		Pods:    []Endpoint{{Address: "10.0.0.3:8000"}, {Address: "[fd00::1]:8000", InTraffic: true}},
		Unready: []Endpoint{{Address: "10.0.0.1:8000"}, {Address: "10.0.0.2:8000"}},
	}}))
}

func TestTheOlderRoutedModelOwnsAName(t *testing.T) {
	young, old, hidden, deleted := declared("young", 4), declared("old", 3), declared("hidden", 2), declared("deleted", 1)
	for _, model := range []*v1alpha1.ModelDeployment{&young, &old, &hidden, &deleted} {
		model.Spec.ServedNames = []string{"shared", model.Name}
	}
	hidden.Spec.Exposure = v1alpha1.ExposureServiceOnly
	deleted.DeletionTimestamp = new(metav1.Now())

	NewWithT(t).Expect(Routes([]v1alpha1.ModelDeployment{young, old, hidden, deleted}, nil, nil)).To(HaveExactElements(
		And(HaveField("Owned", []string{"young"}), HaveField("Names", []string{"shared", "young"})),
		HaveField("Owned", []string{"shared", "old"}),
	))
}

func TestARouteSaysWhyRequestsWaitOrAreRefused(t *testing.T) {
	type model = v1alpha1.ModelDeployment
	with := func(kind string, status metav1.ConditionStatus, generation int64) func(*model) {
		return func(m *model) {
			m.Generation = generation
			m.Status.Conditions = []metav1.Condition{{Type: kind, Status: status, Message: "because"}}
		}
	}
	untroubled := And(HaveField("Refusal", BeNil()), HaveField("Failure", BeNil()), HaveField("APIKeys", BeNil()))
	for name, c := range map[string]struct {
		change func(*model)
		want   OmegaMatcher
	}{
		"plain":             {func(*model) {}, untroubled},
		"stopped":           {func(m *model) { m.Spec.Replicas = new(int32(0)) }, HaveField("Refusal", proxy.Stopped())},
		"kept asleep":       {func(m *model) { m.Spec.Sleep.Mode = v1alpha1.SleepAsleep }, HaveField("Refusal", proxy.KeptAsleep())},
		"key not yet read":  {func(m *model) { m.Spec.APIKeySecretRef = &v1alpha1.APIKeySecretRef{} }, HaveField("APIKeys", new(apikey.Set))},
		"stalled":           {with(v1alpha1.ConditionStalled, metav1.ConditionTrue, 0), HaveField("Failure", proxy.ModelFailed("because"))},
		"no longer stalled": {with(v1alpha1.ConditionStalled, metav1.ConditionFalse, 0), untroubled},
		"edited since":      {with(v1alpha1.ConditionStalled, metav1.ConditionTrue, 1), untroubled},
		"in progress":       {with(v1alpha1.ConditionReconciling, metav1.ConditionTrue, 0), HaveField("Awaiting", "because")},
	} {
		t.Run(name, func(t *testing.T) {
			m := declared("m", 1)
			c.change(&m)
			NewWithT(t).Expect(Routes([]model{m}, nil, nil)).To(HaveExactElements(c.want))
		})
	}
}

func TestTheLastGoodRevisionKeepsItsNames(t *testing.T) {
	g, model := NewWithT(t), declared("typo", 100)
	route := func() Route { return Routes([]v1alpha1.ModelDeployment{model}, nil, nil)[0] }
	model.Status.Fallback = &v1alpha1.Fallback{ServedNames: []string{"org/m"}, Adapters: []string{"sql"}}
	g.Expect(route()).To(And(HaveField("Owned", ConsistOf("org/typo", "org/m", "sql")), HaveField("Bases", ConsistOf("org/typo", "org/m"))))

	model.Status.Fallback.InUse = true
	model.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionStalled, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonRolledBack}}
	g.Expect(route()).To(And(HaveField("Owned", ConsistOf("org/m", "sql")), HaveField("Failure", BeNil())), "requests are held for the old revision")
}
