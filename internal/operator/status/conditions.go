package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/observed"
	"catnap.dev/catnap/internal/operator/policy"
	"catnap.dev/catnap/internal/operator/workload"
)

// finding is a condition's reason and message. A nil finding means that the condition does not hold.
type finding struct {
	reason, message string
}

func found(reason, format string, args ...any) *finding {
	return &finding{reason: reason, message: fmt.Sprintf(format, args...)}
}

func (r replica) finding() *finding { return found(r.reason, "Pod %s: %s", r.Name, r.message) }

func (r replica) isPutOff() bool {
	return r.report != nil && r.report.Pool != nil && r.report.Pool.StartPutOff
}

// setConditions follows kstatus: Ready is always there, and Reconciling and Stalled only while
// true, and never together.
func (s *summary) setConditions() {
	serving := s.where(func(r replica) bool { return workload.IsReady(r.Pod.Pod) && r.phase != v1alpha1.PhaseFailed })
	failures := s.failures()
	var failure, progress *finding
	if len(failures) > 0 {
		failure = failures[0]
	}
	stalled := s.blocker()
	if stalled == nil && len(failures) >= s.plan.Running() && !s.awaitsRollback(failure) {
		stalled = failure
	}
	if stalled == nil {
		// A broken replica counts as progress, or kstatus would call the model current.
		progress = cmp.Or(s.updateProgress(), s.progress(len(failures)), failure)
	} else {
		failure = nil
	}
	s.status.Phase = s.phase(stalled != nil && (len(serving) == 0 || s.seen.KeyProblem != ""))
	if failed := s.updateStall(); stalled == nil && failed != nil {
		stalled, progress = failed, nil
	}

	s.status.Conditions = nil
	readiness, why := s.ready(serving, stalled, progress)
	s.addCondition(v1alpha1.ConditionReady, readiness, why)
	s.addCondition(v1alpha1.ConditionReconciling, metav1.ConditionTrue, progress)
	s.addCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, stalled)
	waiting := s.setWaiting()
	sleeping, why := s.sleeping(waiting)
	s.addCondition(v1alpha1.ConditionSleeping, sleeping, why)
	s.addCondition(v1alpha1.ConditionWaiting, metav1.ConditionTrue, waiting)
	s.addCondition(v1alpha1.ConditionKeysPending, metav1.ConditionTrue, s.setKeys())
	s.addCondition(v1alpha1.ConditionAdaptersPending, metav1.ConditionTrue, s.adaptersPending())
	s.addCondition(v1alpha1.ConditionReplicaFailure, metav1.ConditionTrue, failure)
	s.addCondition(v1alpha1.ConditionUpdateFailed, metav1.ConditionTrue, s.updateFailure())
	s.addCondition(v1alpha1.ConditionUntried, metav1.ConditionTrue, s.untried())
	for _, warning := range warnings {
		s.addCondition(warning.condition, metav1.ConditionTrue, warning.find(s))
	}
}

func (s *summary) addCondition(kind string, value metav1.ConditionStatus, f *finding) {
	if f != nil {
		carryCondition(&s.status.Conditions, s.model.Status.Conditions, f.condition(kind, value, max(s.status.ObservedGeneration, 0), s.seen.Now))
	}
}

func (f *finding) condition(kind string, value metav1.ConditionStatus, generation int64, now time.Time) metav1.Condition {
	return metav1.Condition{
		Type: kind, Status: value, Reason: f.reason, Message: clip(f.message),
		ObservedGeneration: generation, LastTransitionTime: metav1.NewTime(now).Rfc3339Copy(),
	}
}

// carryCondition adds a condition to a new list. It keeps the stored transition time unless the status has changed.
func carryCondition(next *[]metav1.Condition, stored []metav1.Condition, condition metav1.Condition) {
	if was := meta.FindStatusCondition(stored, condition.Type); was != nil {
		*next = append(*next, *was)
	}
	meta.SetStatusCondition(next, condition)
}

// blocker returns a problem that stalls the model until the user mends it, or nil.
func (s *summary) blocker() *finding {
	switch {
	case s.seen.KeyProblem != "":
		return found(v1alpha1.ReasonSecretMissing, "%s", s.seen.KeyProblem)
	case s.seen.IsStalledByPool() && s.plan.Running() > 0:
		return found(s.seen.PoolProblem.Reason, "%s", s.seen.PoolProblem.Message)
	case s.seen.GroupsUnavailable && s.plan.Running() > 0:
		return found(v1alpha1.ReasonLeaderWorkerSetMissing, "spec.nodes is above 1, and this cluster does not serve LeaderWorkerSet (leaderworkerset.x-k8s.io/v1) to the operator. Install it")
	case s.seen.GatewayFull:
		return found(v1alpha1.ReasonGatewayFull, "The gateway serves %d models, which is its limit. Delete one, or set spec.exposure to ServiceOnly", control.MaxRoutedModels)
	case s.keysLackRoom():
		return found(v1alpha1.ReasonGatewayFull, "The gateways have no room for this model's API keys. Remove keys from this namespace's models, or set spec.exposure to ServiceOnly")
	case s.refusal != "":
		return found(v1alpha1.ReasonObjectRefused, "%s", capitalize(s.refusal))
	}
	return nil
}

// failures has an entry for each replica that cannot come up.
func (s *summary) failures() (all []*finding) {
	failed := s.inPhase(v1alpha1.PhaseFailed)
	for _, r := range failed {
		all = append(all, r.finding())
	}
	for _, index := range slices.Sorted(maps.Keys(s.plan.Replicas)) {
		refusal, planned := s.seen.Refusal(index), s.plan.Replicas[index]
		// A leader may fail while its follower is refused.
		isCounted := slices.ContainsFunc(failed, func(r replica) bool { return r.Index() == index })
		if refusal != "" && !planned.Parked && !planned.Update && !planned.Extra && !isCounted {
			all = append(all, found(v1alpha1.ReasonObjectRefused, "%s", refusal))
		}
	}
	return all
}

// progress says what is under way, given how many replicas cannot come up.
func (s *summary) progress(failing int) *finding {
	outdated := slices.ContainsFunc(s.seen.Pods, func(p observed.Pod) bool { return !p.Departed && workload.RevisionOf(p.Pod) != s.seen.Revision })
	leaving := slices.ContainsFunc(s.seen.Pods, func(p observed.Pod) bool {
		return !p.Departed && !slices.ContainsFunc(s.replicas, func(r replica) bool { return r.UID == p.UID })
	})
	sound := s.where(func(r replica) bool { return r.phase != v1alpha1.PhaseFailed })
	for _, r := range sound {
		switch ready := workload.IsReady(r.Pod.Pod); {
		case r.reason != "" && outdated && !ready:
			return found(r.reason, "The update waits for pod %s: %s", r.Name, r.message)
		case r.reason != "":
			return r.finding()
		case s.plan.Replicas[r.Index()].AwaitsIdle:
			return found(v1alpha1.ReasonUpdating, "The update waits for the model to be idle for %s, since pod %s can start only in an old replica's place",
				policy.IdleBeforeUpdate, r.Name)
		case r.isPutOff() && outdated && workload.RevisionOf(r.Pod.Pod) == s.seen.Revision:
			return found(v1alpha1.ReasonUpdating, "The update waits for pod %s to show that it can start: %s", r.Name, r.message)
		case r.isPutOff() && !ready:
			return found(v1alpha1.ReasonStarting, "Pod %s: %s", r.Name, r.message)
		case !ready:
			return found(v1alpha1.ReasonStarting, "Pod %s: its engine serves, and it is not ready yet", r.Name)
		}
	}
	switch placing := s.placing(); {
	case s.plan.Running() == 0:
		return nil
	case placing != nil:
		return placing
	case outdated && failing == 0:
		return found(v1alpha1.ReasonUpdating, "Pods are being replaced one at a time, each after its last request")
	case len(sound)+failing < s.plan.Running() && s.model.Spec.Nodes > 1:
		return found(v1alpha1.ReasonStarting, "A group of pods is being created. If that lasts, its LeaderWorkerSet's Events say why")
	case len(sound)+failing < s.plan.Running():
		return found(v1alpha1.ReasonStarting, "A pod is being created")
	case leaving:
		return found(v1alpha1.ReasonScaling, "A pod is finishing its requests and stopping")
	}
	return nil
}

func (s *summary) ready(serving []replica, stalled, progress *finding) (metav1.ConditionStatus, *finding) {
	unreachable := func(r replica) bool { return r.reason == v1alpha1.ReasonSupervisorUnreachable }
	switch {
	case stalled != nil:
		return metav1.ConditionFalse, stalled
	case s.plan.Running() == 0 && s.model.Spec.KeptReplicas() == 0:
		return metav1.ConditionTrue, found(v1alpha1.ReasonStopped, "spec.replicas is 0, so there is no pod and requests are refused")
	case s.plan.Running() == 0 && s.plan.UpdateMemory.TriesAtZero && progress != nil:
		return metav1.ConditionFalse, progress
	case s.plan.Running() == 0:
		return metav1.ConditionTrue, found(v1alpha1.ReasonScaledToZero, "The model was idle, so it has no pod; the next request starts one")
	case len(serving) == 0:
		return metav1.ConditionFalse, progress
	case len(s.where(unreachable)) == len(serving):
		return metav1.ConditionUnknown, serving[0].finding()
	}
	return metav1.ConditionTrue, found(v1alpha1.ReasonServing, "%d of %d replicas are ready", len(serving), s.plan.Running())
}

func (s *summary) sleeping(waiting *finding) (metav1.ConditionStatus, *finding) {
	switch {
	case !s.allAsleep():
		return metav1.ConditionFalse, found(string(s.status.Phase), "%d of %d replicas are awake", s.status.AwakeReplicas, s.plan.Running())
	case s.model.Spec.Sleep.Mode == v1alpha1.SleepAsleep:
		return metav1.ConditionTrue, found(v1alpha1.ReasonKeptAsleep, "spec.sleep.mode is Asleep, so requests are refused")
	case waiting != nil:
		return metav1.ConditionTrue, waiting
	case len(s.where(replica.isPutOff)) == len(s.replicas):
		return metav1.ConditionTrue, found(v1alpha1.ReasonStartPutOff, "%s", s.replicas[0].finding().message)
	case s.model.Spec.Pool != nil:
		return metav1.ConditionTrue, found(v1alpha1.ReasonIdle, "The next request wakes the model, in its turn. Its GPU memory is lent to its pool")
	}
	return metav1.ConditionTrue, found(v1alpha1.ReasonIdle, "The next request wakes the model. Its pods keep their GPUs in Kubernetes' count")
}

// phase returns the phase of the replica that would answer soonest.
func (s *summary) phase(failed bool) v1alpha1.Phase {
	if failed {
		return v1alpha1.PhaseFailed
	}
	if s.plan.Running() == 0 {
		return v1alpha1.PhaseScaledToZero
	}
	for _, phase := range []v1alpha1.Phase{v1alpha1.PhaseAwake, v1alpha1.PhaseWaking, v1alpha1.PhaseWaiting, v1alpha1.PhaseSleeping, v1alpha1.PhaseStarting} {
		if len(s.inPhase(phase)) > 0 {
			return phase
		}
	}
	return v1alpha1.PhasePending
}

func capitalize(sentence string) string { return strings.ToUpper(sentence[:1]) + sentence[1:] }
