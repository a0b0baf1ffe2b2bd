package workload

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
)

func TestOwnerOfMissingPod(t *testing.T) {
	g := NewWithT(t)
	model := &v1alpha1.ModelDeployment{ObjectMeta: metav1.ObjectMeta{Name: "m"}, Spec: v1alpha1.ModelDeploymentSpec{Model: "m", Nodes: 3}}
	group := Group(model, 0, Renderer{}.PodTemplate(model), false)
	var pods []*corev1.Pod
	for _, name := range []string{"m-group0-0", "m-group0-0-1", "m-group0-0-2"} {
		pods = append(pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: OfGroup(group).Template.Annotations}})
	}
	g.Expect(OwnerOfMissingPod(group, pods)).To(BeNil())
	g.Expect(OwnerOfMissingPod(group, pods[1:])).To(BeIdenticalTo(group))
	g.Expect(OwnerOfMissingPod(group, pods[:2])).To(BeIdenticalTo(pods[0]))

	outdated, leaving := pods[0].DeepCopy(), pods[0].DeepCopy()
	outdated.Annotations, leaving.DeletionTimestamp = nil, new(metav1.Now())
	g.Expect(OwnerOfMissingPod(group, []*corev1.Pod{outdated})).To(BeNil())
	g.Expect(OwnerOfMissingPod(group, []*corev1.Pod{leaving})).To(BeNil())
}

func TestOnlyTheLastTryIsARefusal(t *testing.T) {
	g := NewWithT(t)
	event := func(version, reason, message string) corev1.Event {
		return corev1.Event{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}, Reason: reason, Message: message}
	}
	failed := event("10", "FailedCreate", "create Pod m-group0-0 in StatefulSet m-group0 failed error: exceeded quota")
	g.Expect(RefusalIn(nil)).To(BeEmpty())
	g.Expect(RefusalIn([]corev1.Event{failed, event("9", "SuccessfulCreate", ""), event("11", "SuccessfulDelete", "")})).To(Equal("exceeded quota"))
	g.Expect(RefusalIn([]corev1.Event{event("11", "SuccessfulCreate", ""), failed})).To(BeEmpty())
	g.Expect(RefusalIn([]corev1.Event{event("1", "FailedCreate", "in other words")})).To(Equal("in other words"))
}
