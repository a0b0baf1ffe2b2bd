// Package status turns what the operator observed into the status and Events of a ModelDeployment
// or a GPUPool, with no I/O.
package status

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/observed"
	"catnap.dev/catnap/internal/operator/policy"
	"catnap.dev/catnap/internal/operator/workload"
)

const maxReplicaStatuses = 256

// summary is the working state of one call to Summarize.
type summary struct {
	seen   *observed.Model
	model  *v1alpha1.ModelDeployment
	plan   policy.Plan
	status v1alpha1.ModelDeploymentStatus
	// refusal says why an object of the model's could not be written.
	refusal string
	// replicas are the pods that the plan neither removes nor replaces.
	replicas []replica
}

type replica struct {
	observed.Pod
	health
	// report is nil if the supervisor cannot be reached. engine is nil then, and also while no engine
	// serves.
	report *control.Report
	engine *control.Engine
}

// Outcome is what came of acting on a plan.
type Outcome struct {
	// Plan is the part of the plan that was carried out.
	Plan policy.Plan
	// Failed means that some write has failed. Refusal says why, if retrying will not help.
	Failed  bool
	Refusal string
}

// Summarize returns a model's next status: the counts from accounting.Account, and the state of the
// model after the operator has acted.
func Summarize(model *v1alpha1.ModelDeployment, history v1alpha1.ModelDeploymentStatus, seen *observed.Model, outcome Outcome) v1alpha1.ModelDeploymentStatus {
	plan := outcome.Plan
	s := &summary{seen: seen, model: model, plan: plan, status: *history.DeepCopy(), refusal: outcome.Refusal}
	for _, pod := range seen.Staying(plan) {
		r := replica{Pod: pod, health: s.healthOf(pod), report: pod.Report(seen.Now)}
		if r.report != nil {
			r.engine = r.report.Engine
		}
		s.replicas = append(s.replicas, r)
	}
	// A generation counts as observed once it is carried out or has stalled, and not during a retry.
	if !outcome.Failed || s.blocker() != nil {
		s.status.ObservedGeneration = model.Generation
	}
	s.setAddresses()
	s.setReplicas()
	s.setRevisions()
	s.setFigures()
	s.status.API = seen.API(history.API)
	s.setConditions()
	if request := model.Annotations[v1alpha1.AnnotationSleepRequest]; plan.SleepHandled && request != "" {
		s.status.LastHandledSleepRequest = request
	}
	if request := model.Annotations[v1alpha1.AnnotationWakeRequest]; plan.WakeHandled && request != "" {
		s.status.LastHandledWakeRequest = request
	}
	s.status.LastHandledRestartRequest = workload.RestartRequest(model)
	return s.status
}

func (s *summary) setAddresses() {
	status, model := &s.status, s.model
	status.ServiceName = workload.BaseName(model)
	status.Selector = labels.FormatLabels(workload.ServingSelector(model))
	status.GatewayPort = s.seen.GatewayPort
	status.ServedNames = slices.DeleteFunc(model.AllNames(), func(name string) bool { return s.otherOwnerOf(name) != nil })
	status.URL = fmt.Sprintf("%s/%s/v1", strings.TrimRight(s.seen.GatewayURL, "/"), model.Namespace)
	if !policy.Routed(model) {
		status.URL = fmt.Sprintf("http://%s.%s:%d/v1", status.ServiceName, model.Namespace, control.ServingPort)
	}
}

// otherOwnerOf returns the model that a name leads to in place of this one, or nil.
func (s *summary) otherOwnerOf(name string) *v1alpha1.ModelDeployment {
	if owner := s.seen.NameOwners[name]; policy.Routed(s.model) && owner != nil && owner.UID != s.model.UID {
		return owner
	}
	return nil
}

func (s *summary) setReplicas() {
	status := &s.status
	status.Replicas = int32(s.plan.Running())
	status.Pods = s.countPods()
	status.AwakeReplicas = int32(len(s.inPhase(v1alpha1.PhaseAwake)))

	status.SleepingSince = nil
	if s.allAsleep() {
		last := slices.MaxFunc(s.replicas, func(a, b replica) int { return a.report.Since.Compare(b.report.Since) })
		status.SleepingSince = timestamp(last.report.Since)
	}

	status.ReplicaStatuses = status.ReplicaStatuses[:min(len(status.ReplicaStatuses), maxReplicaStatuses)]
	for i := range status.ReplicaStatuses {
		entry := &status.ReplicaStatuses[i]
		// A group's new leader has the name of the one before it.
		pod := s.seen.Pods[slices.IndexFunc(s.seen.Pods, func(p observed.Pod) bool { return p.Name == entry.Pod && !p.Departed })]
		health := s.healthOf(pod)
		entry.Phase, entry.Message = health.phase, clip(health.message)
		if pod.IsTerminating() {
			entry.Message = "it is finishing its requests and stopping"
		}
		if report := pod.Report(s.seen.Now); report != nil {
			entry.EngineRestarts, entry.Checkpointed = int32(report.Restarts), report.Engine != nil && report.Engine.Checkpointed
			if left := report.Fetch.Left(); left > 0 {
				entry.Fetch = &v1alpha1.FetchStatus{Done: *quantity(&report.Fetch.Done), Left: *quantity(&left)}
			}
			if report.State == control.Sleeping && report.Engine != nil {
				entry.Freed = quantity(report.Engine.Memory.Freed())
			}
		}
	}
}

// countPods counts the pods of all replicas. A replica that still awaits its update counts at its present
// size.
func (s *summary) countPods() (pods int32) {
	for index, planned := range s.plan.Replicas {
		switch live := s.seen.Workloads[index]; {
		case planned.Parked || planned.Extra:
		case live == nil || planned.Update:
			pods += int32(s.model.Spec.PodsPerReplica())
		default:
			pods += int32(live.Pods)
		}
	}
	return pods
}

func (s *summary) inPhase(phase v1alpha1.Phase) []replica {
	return s.where(func(r replica) bool { return r.phase == phase })
}

func (s *summary) where(test func(replica) bool) []replica {
	return slices.DeleteFunc(slices.Clone(s.replicas), func(r replica) bool { return !test(r) })
}

func (s *summary) allAsleep() bool {
	return len(s.replicas) > 0 && len(s.inPhase(v1alpha1.PhaseSleeping))+len(s.inPhase(v1alpha1.PhaseWaiting)) == s.plan.Running()
}
