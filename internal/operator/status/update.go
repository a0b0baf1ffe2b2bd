package status

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/operator/observed"
	"catnap.dev/catnap/internal/operator/policy"
	"catnap.dev/catnap/internal/operator/rollout"
	"catnap.dev/catnap/internal/operator/workload"
	"catnap.dev/catnap/internal/units"
)

const (
	// scheduleGrace leaves an autoscaler the time to add a node.
	scheduleGrace = 10 * time.Minute
	// sandboxGrace is how long a pod on a node may run no container at all, as with a volume that cannot be mounted.
	sandboxGrace = 20 * time.Minute
	// readyGrace is how long a pod may stay unready once its engine serves, as with a wrong probe or a broken sidecar.
	readyGrace = 5 * time.Minute
	// refusalGrace is how long a Deployment's status may still be about the template before.
	refusalGrace = 10 * time.Second
)

// FaultOf says what keeps a replica from serving, in the words of its status. It returns nil if nothing does, or if
// the replica's revision cannot be to blame.
func FaultOf(seen *observed.Model, index int) *rollout.Fault {
	fault := func(grace time.Duration, since time.Time, reason, format string, args ...any) *rollout.Fault {
		return &rollout.Fault{Failure: rollout.Failure{Reason: reason, Message: clip(fmt.Sprintf(format, args...))}, Grace: grace, Since: since}
	}
	if refusal := seen.Refusal(index); refusal != "" {
		grace := refusalGrace
		if seen.IsOverQuota(index) {
			grace = scheduleGrace
		}
		return fault(grace, time.Time{}, v1alpha1.ReasonObjectRefused, "%s", refusal)
	}
	pod := seen.PodOf(index)
	if pod == nil {
		return nil
	}
	health, report := (&summary{seen: seen}).healthOf(*pod), pod.Report(seen.Now)
	switch unschedulable := seen.Unschedulable(index); {
	case health.reason == v1alpha1.ReasonDriverHung, seen.IsDisrupted(index):
	case health.phase == v1alpha1.PhaseFailed:
		return fault(0, time.Time{}, health.reason, "Pod %s: %s", pod.Name, health.message)
	case unschedulable != nil:
		return fault(scheduleGrace, unschedulable.LastTransitionTime.Time, reasonOr(unschedulable.Reason, v1alpha1.ReasonStarting),
			"Pod %s was not scheduled within %s: %s", pod.Name, scheduleGrace, unschedulable.Message)
	case pod.Status.StartTime != nil && !hasRunAnything(pod.Pod):
		return fault(sandboxGrace, pod.Status.StartTime.Time, v1alpha1.ReasonNeverReady,
			"Pod %s started no container within %s; its Events say why, such as a volume that cannot be mounted", pod.Name, sandboxGrace)
	case report != nil && report.Engine != nil && !workload.IsReady(pod.Pod):
		return fault(readyGrace, report.Engine.ReadyAt, v1alpha1.ReasonNeverReady,
			"Pod %s was not ready %s after its engine had started; check its probes and its other containers", pod.Name, readyGrace)
	}
	return nil
}

func hasRunAnything(pod *corev1.Pod) bool {
	return pod.Status.Phase != corev1.PodPending || slices.ContainsFunc(pod.Status.InitContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Waiting == nil })
}

// RefusalOf returns the failure of a revision whose workload the API server refuses.
func RefusalOf(message string) rollout.Failure {
	return rollout.Failure{Reason: v1alpha1.ReasonObjectRefused, Message: clip(capitalize(message))}
}

func (s *summary) setRevisions() {
	standing := s.seen.Rollout
	s.status.UpdateRevision, s.status.CurrentRevision, s.status.FailedRevision = s.seen.SpecRevision, standing.Current, ""
	if standing.Failure != nil {
		s.status.FailedRevision = s.seen.SpecRevision
	}
}

// updateFailure is the finding of the UpdateFailed condition.
func (s *summary) updateFailure() *finding {
	failure := s.seen.Rollout.Failure
	if failure == nil {
		return nil
	}
	return found(failure.Reason, "%s", failure.Message)
}

// updateStall says that the spec is not carried out, although the model may well serve.
func (s *summary) updateStall() *finding {
	switch standing := s.seen.Rollout; {
	case standing.RolledBack:
		return found(v1alpha1.ReasonRolledBack, "Revision %s failed (%s), so the model is back on revision %s until its next change. %s",
			s.seen.SpecRevision, standing.Failure.Reason, standing.Current, standing.Failure.Message)
	case standing.Failure != nil:
		return found(v1alpha1.ReasonUpdateFailed, "Revision %s failed (%s), so no further pod is replaced. %s",
			s.seen.SpecRevision, standing.Failure.Reason, standing.Failure.Message)
	}
	return nil
}

// awaitsRollback reports whether a failure is about to be mended by a rollback. A stall would have the gateways refuse the requests that they hold.
func (s *summary) awaitsRollback(failure *finding) bool {
	return failure != nil && failure.reason == v1alpha1.ReasonObjectRefused && s.seen.Rollout.Untried && s.model.Spec.Update.Rollback != v1alpha1.RollbackNever
}

// untried is the finding of the Untried condition.
func (s *summary) untried() *finding {
	if !s.seen.Rollout.Untried {
		return nil
	}
	when := ""
	if s.plan.UpdateMemory.TriesAtZero {
		when = ". It is tried once a GPU is free for it, or else for the next caller"
	}
	return found(v1alpha1.ReasonNotStarted, "No engine of revision %s has served yet%s", s.seen.SpecRevision, when)
}

// updateProgress says what an update waits for, where the model's own replicas do not show that.
func (s *summary) updateProgress() *finding {
	if s.seen.SecretProblem != "" && s.seen.Rollout.Untried {
		return found(v1alpha1.ReasonSecretMissing, "The update waits, since %s", s.seen.SecretProblem)
	}
	if job := s.seen.FetchJob; job != "" {
		progress := ""
		if fetch := s.seen.Fetch; fetch.Left() > 0 {
			progress = fmt.Sprintf(": %s done, %s to go", units.Bytes(fetch.Done), units.Bytes(fetch.Left()))
		}
		return found(v1alpha1.ReasonUpdating, "The old pods serve while the Job %s fetches the new weights%s", job, progress)
	}
	for _, index := range slices.Sorted(maps.Keys(s.plan.Replicas)) {
		planned, pod := s.plan.Replicas[index], s.seen.PodOf(index)
		switch {
		case planned.AwaitsAnswers:
			return found(v1alpha1.ReasonUpdating, "The update waits up to %s for the running requests of pod %s, which serves meanwhile", policy.MaxAnswerWait, pod.Name)
		case planned.Replaces != nil:
			return found(v1alpha1.ReasonUpdating, "An old pod serves until its successor does. %s", s.describeExtra(index))
		case planned.Extra && s.plan.UpdateMemory.TriesAtZero && !s.awaitsFreeGPU(index):
			return found(v1alpha1.ReasonUpdating, "The new revision is being tried, and the model then goes back to zero. %s", s.describeExtra(index))
		}
	}
	return nil
}

// awaitsFreeGPU reports whether a pod with no caller may have to wait for any length of time. That is no progress, or
// kstatus would never call an idle model on a full cluster current.
func (s *summary) awaitsFreeGPU(index int) bool {
	if pod := s.seen.PodOf(index); pod != nil && (replica{report: pod.Report(s.seen.Now)}).isPutOff() {
		return true
	}
	return s.seen.Unschedulable(index) != nil || s.seen.IsOverQuota(index)
}

// describeExtra says how the pod of a replica that does not count is doing.
func (s *summary) describeExtra(index int) string {
	pod := s.seen.PodOf(index)
	switch refusal := s.seen.Refusal(index); {
	case refusal != "":
		return refusal
	case pod == nil || s.plan.Replicas[index].Update:
		return "A pod is being created"
	}
	if message := s.healthOf(*pod).message; message != "" {
		return fmt.Sprintf("Pod %s: %s", pod.Name, message)
	}
	return fmt.Sprintf("Pod %s: its engine serves, and it is not ready yet", pod.Name)
}
