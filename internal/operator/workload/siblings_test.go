package workload

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/vllm"
)

func TestOnlyPodsThatStoreResponsesLearnOfEachOther(t *testing.T) {
	g := NewWithT(t)
	pods := []*corev1.Pod{
		{ObjectMeta: metav1.ObjectMeta{UID: "running"}, Status: corev1.PodStatus{PodIP: "10.0.0.1"}},
		{ObjectMeta: metav1.ObjectMeta{UID: "ended"}, Status: corev1.PodStatus{PodIP: "10.0.0.2", Phase: corev1.PodFailed}},
		{ObjectMeta: metav1.ObjectMeta{UID: "pending"}},
	}
	want := map[string]string{vllm.PodTag("running"): "10.0.0.1"}
	g.Expect(Siblings(pods, false, nil)).To(BeNil())
	g.Expect(Siblings(pods, true, nil)).To(Equal(want))
	stored := SettingsSecret(&v1alpha1.ModelDeployment{ObjectMeta: metav1.ObjectMeta{Name: "m"}}, control.Settings{Siblings: want})
	g.Expect(Siblings(pods, false, stored)).To(Equal(want), "a new operator writes nothing before the pods report")
}
