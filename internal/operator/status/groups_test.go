package status

import (
	"testing"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/isolation"
	"catnap.dev/catnap/internal/operator/observed"
	"catnap.dev/catnap/internal/operator/workload"
)

func followerRefused(cause string) func(*scene) {
	return func(s *scene) {
		s.Workloads[0].Object, s.Workloads[0].Refusal = workload.Group(s.model, 0, *s.Workloads[0].Template, false), cause
		s.Pods[0].Status.Conditions, s.Pods[0].Spec.NodeName = nil, "node"
	}
}

func TestARefusedFollowerFailsItsReplicaOnce(t *testing.T) {
	g, refused := NewWithT(t), followerRefused("denied")
	leader := func() observed.Pod { return reporting(control.Report{State: control.Starting, MissingFollowers: 1}) }

	alone := sceneOf(leader()).with(refused)
	g.Expect(sketch(alone.status())).To(Equal("Failed False/ObjectRefused Stalled/ObjectRefused"))
	g.Expect(alone.says(v1alpha1.ConditionStalled)).To(HaveSuffix("A pod of m-group0 was refused: denied"))
	g.Expect(sketch(sceneOf(leader(), awake()).with(refused).status())).To(Equal("Awake True/Serving Reconciling/Starting ReplicaFailure/ObjectRefused"))
	g.Expect(sketch(sceneOf(failed(), awake()).with(refused).status())).To(Equal("Awake True/Serving Reconciling/EngineFailed ReplicaFailure/EngineFailed"))

	overQuota := sceneOf(leader()).with(followerRefused("exceeded quota"))
	g.Expect(FaultOf(&alone.Model, 0).Grace).To(Equal(refusalGrace))
	g.Expect(FaultOf(&overQuota.Model, 0).Grace).To(Equal(scheduleGrace))
	g.Expect(overQuota.Replicas()).To(ConsistOf(SatisfyAll(HaveField("Scheduled", false), HaveField("Unschedulable", true))))
}

func TestPortsExposed(t *testing.T) {
	g, s := NewWithT(t), sceneOf(awake())
	s.Exposures = []isolation.Exposure{{Policies: []string{"b"}}, {}, {Policies: []string{"a", "b"}}}
	g.Expect(s.reconcile()).To(ConsistOf(v1alpha1.ReasonOpenedByPolicy))
	g.Expect(s.says(v1alpha1.ConditionPortsExposed)).To(ContainSubstring("beyond the replica: a, b. "))

	s.Exposures[1].HostNetwork = true
	g.Expect(sketch(s.status())).To(Equal("Awake True/Serving PortsExposed/HostNetwork"))

	s.Exposures = make([]isolation.Exposure, 3)
	g.Expect(sketch(s.status())).To(Equal("Awake True/Serving"))
}
