package status

import (
	"fmt"
	"strings"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/accounting"
	"catnap.dev/catnap/internal/operator/policy"
	"catnap.dev/catnap/internal/operator/workload"
	"catnap.dev/catnap/internal/rest"
	"catnap.dev/catnap/internal/units"
	"catnap.dev/catnap/internal/vllm"
)

// warnings are the conditions for problems that neither vLLM nor Kubernetes reports.
var warnings = []struct {
	condition string
	find      func(*summary) *finding
}{
	{v1alpha1.ConditionHung, hang},
	{v1alpha1.ConditionSleepIncomplete, inAnyEngine(sleepIncomplete)},
	{v1alpha1.ConditionVersionDefect, inAnyEngine(versionDefect)},
	{v1alpha1.ConditionSleepBlocked, inAnyEngine(sleepBlocked)},
	{v1alpha1.ConditionSleepLevelAbandoned, levelAbandoned},
	{v1alpha1.ConditionSleepBackendUnavailable, inAnyEngine(backendUnavailable)},
	{v1alpha1.ConditionWakeBlocked, wakeBlocked},
	{v1alpha1.ConditionPoolUnavailable, poolUnavailable},
	{v1alpha1.ConditionPauseUnavailable, pauseUnavailable},
	{v1alpha1.ConditionCheckpointUnavailable, checkpointUnavailable},
	{v1alpha1.ConditionMemoryUnrequested, memoryUnrequested},
	{v1alpha1.ConditionWakeUnchecked, inAnyEngine(wakeUnchecked)},
	{v1alpha1.ConditionAdapterFailed, adapterFailed},
	{v1alpha1.ConditionKeysIgnored, keysIgnored},
	{v1alpha1.ConditionPortsExposed, portsExposed},
	{v1alpha1.ConditionNameConflict, nameConflict},
	{v1alpha1.ConditionServiceUnavailable, serviceUnavailable},
	{v1alpha1.ConditionScheduleInvalid, scheduleInvalid},
}

func inAnyEngine(find func(*summary, replica) *finding) func(*summary) *finding {
	return func(s *summary) *finding {
		for _, r := range s.where(func(r replica) bool { return r.engine != nil }) {
			if f := find(s, r); f != nil {
				return f
			}
		}
		return nil
	}
}

// hang covers terminating pods too, since a hung driver can keep a pod from ending. A hung driver
// hides any hung engine, as only the driver needs someone to act.
func hang(s *summary) *finding {
	var drivers, engines []string
	for _, pod := range s.seen.Pods {
		report := pod.Report(s.seen.Now)
		if report == nil || report.Hang == nil {
			continue
		}
		sentence := fmt.Sprintf("Pod %s on the node %s: %s.", pod.Name, pod.Spec.NodeName, units.Clip(report.Hang.Message, 350))
		if pod.HasHungDriver() {
			drivers = append(drivers, sentence)
		} else {
			engines = append(engines, sentence)
		}
	}
	switch {
	case len(drivers) > 0:
		return found(v1alpha1.ReasonDriverHung, "%s Catnap cannot mend a driver: look for Xid errors in the node's kernel log, and reset the GPU or restart the node", strings.Join(drivers, " "))
	case len(engines) > 0:
		return found(v1alpha1.ReasonEngineHung, "%s The supervisor replaces the engine", strings.Join(engines, " "))
	}
	return nil
}

func sleepIncomplete(_ *summary, r replica) *finding {
	memory := r.engine.Memory
	freed := memory.Freed()
	if freed == nil {
		return nil
	}
	// vLLM logs sizes to 0.01 GiB, so the weights can seem a little larger than they are.
	const rounding = 0.98
	var expected string
	switch {
	case memory.Weights != nil && float64(*freed) < rounding*float64(*memory.Weights):
		expected = fmt.Sprintf("less than its %s of weights", units.Bytes(*memory.Weights))
	// A large KV cache can hide weights that stayed, so the share is checked too. That needs the engine's
	// own figures, as a whole device's include its neighbours.
	case *freed < *memory.Awake/3 && (memory.Source == control.SourceNVMLProcess || memory.Weights == nil):
		expected = "under a third of what it held"
	default:
		return nil
	}
	return found(v1alpha1.ReasonFreedTooLittle, "Pod %s %s, which is %s; %s stays in use. Look for a newer vLLM, and unset expandable_segments in PYTORCH_CUDA_ALLOC_CONF",
		r.Name, describeFreed(&memory), expected, units.Bytes(*memory.Sleeping))
}

func versionDefect(s *summary, r replica) *finding {
	if !vllm.KeepsWeightsOnGPU(r.engine.Version) || s.model.Spec.Sleep.Mode == v1alpha1.SleepDisabled {
		return nil
	}
	return found(v1alpha1.ReasonWeightsStayOnGPU, "vLLM %s, like all of 0.14 to 0.16, frees only its KV cache when it sleeps and leaves the weights on the GPU. Use 0.17 or later", r.engine.Version)
}

func sleepBlocked(s *summary, r replica) *finding {
	short := r.engine.HostRAMShortfall
	if short == nil && !r.Outlook.LacksHostRAM || !policy.RestStateOf(r.report, &s.model.Spec, s.status.WakeFailures).Traits().KeepsWeights {
		return nil
	}
	var alternative string
	if r.report.CanRest(rest.Discarded) && policy.AbandonmentOf(s.status.WakeFailures, rest.Discarded) == nil {
		alternative = fmt.Sprintf(", or set spec.sleep.level to %d", rest.Discarded.Level())
	}
	if short == nil {
		return found(v1alpha1.ReasonNodeMemoryFull,
			"Pod %s stays awake, and an eviction stops it: level 1 copies the weights to host RAM (%s), and the node %s has no room for that, nor a colder member to stop. Free some of the node's memory%s",
			r.Name, units.Bytes(accounting.Footprint(s.status.Footprint).WeightsCopy), r.Spec.NodeName, alternative)
	}
	return found(v1alpha1.ReasonMemoryLimitTooSmall,
		"Pod %s stays awake: level 1 copies the weights to host RAM, for which the container needs %s in all, and it may use %s. Raise its memory limit to %s%s",
		r.Name, units.Bytes(short.Needed), units.Bytes(short.Available), units.Bytes(advisedHostRAM(short.Needed)), alternative)
}

func memoryUnrequested(s *summary) *finding {
	size := accounting.HostRAM(&s.status, policy.RestState(&s.model.Spec, s.status.WakeFailures), s.seen.PoolCheckpoints)
	if size == 0 || len(s.where(func(r replica) bool { return !workload.RequestsMemory(r.Pod.Pod) })) == 0 {
		return nil
	}
	return found(v1alpha1.ReasonNoMemoryRequest,
		"Its pods have no memory request, so the scheduler does not count their host RAM, and a full node evicts them first. Give the template's vllm container a memory request of %s",
		units.Bytes(advisedHostRAM(size)))
}

// advisedHostRAM adds 5% to a size and rounds it up to a whole Gi, since an engine's own use varies between starts.
func advisedHostRAM(needed int64) int64 {
	const gibibyte = 1 << 30
	return (needed + needed/20 + gibibyte - 1) / gibibyte * gibibyte
}

func levelAbandoned(s *summary) *finding {
	spec, failures := &s.model.Spec, s.status.WakeFailures
	inUse := policy.RestState(spec, failures)
	reason := v1alpha1.ReasonLevelUnsupported
	var causes []string
	for state := rest.ForLevel(int(spec.Sleep.Level)); state != inUse; state = state.Traits().Fallback {
		switch failure := policy.AbandonmentOf(failures, state); {
		case failure == nil:
		case failure.Unsupported:
			causes = append(causes, fmt.Sprintf("Level %d is ruled out: %s.", failure.Level, failure.Message))
		default:
			reason = v1alpha1.ReasonWakesFailed
			causes = append(causes, fmt.Sprintf("Level %d failed %d times, last because %s.", failure.Level, failure.Count, units.Clip(failure.Message, 350)))
		}
	}
	if len(causes) == 0 {
		return nil
	}
	instead := "stays awake"
	if inUse.IsSleep() {
		instead = fmt.Sprintf("sleeps at level %d", inUse.Level())
	} else if policy.ScaleToZeroAfter(spec, failures) > 0 {
		instead = "scales to zero when idle"
	}
	return found(reason, "%s The model %s instead, until a change to its spec replaces its pods", strings.Join(causes, " "), instead)
}

func backendUnavailable(_ *summary, r replica) *finding {
	backend := r.engine.SleepBackend
	if backend.Obstacle == "" {
		return nil
	}
	reason, inUse := v1alpha1.ReasonStockBackend, "vLLM's own backend"
	if backend.Name == vllm.BackendCustom {
		reason, inUse = v1alpha1.ReasonCustomBackend, "the backend that its flags choose"
	}
	return found(reason, "Pod %s sleeps with %s, and not with Catnap's: %s. Set spec.sleep.backend to Stock to accept that", r.Name, inUse, units.Clip(backend.Obstacle, 600))
}

func wakeBlocked(s *summary) *finding {
	for _, r := range s.replicas {
		if r.report != nil && r.report.Blocked().Message != "" && !r.report.Blocked().Final && !r.report.Blocked().PutOff {
			return found(v1alpha1.ReasonGPUMemoryInUse, "Pod %s: %s", r.Name, r.report.Explain())
		}
	}
	return inAnyEngine(gpuFull)(s)
}

// poolUnavailable warns a model that already has replicas. It is left out for a model that is Stalled.
func poolUnavailable(s *summary) *finding {
	if s.seen.PoolProblem == nil || s.seen.IsStalledByPool() {
		return nil
	}
	return found(s.seen.PoolProblem.Reason, "%s. The model's replicas carry on, and none is added or updated", s.seen.PoolProblem.Message)
}

func pauseUnavailable(s *summary) *finding {
	for _, r := range s.replicas {
		if r.report != nil && r.report.Pool != nil && r.report.Pool.Pause.Failed {
			return found(v1alpha1.ReasonPauseFailed, "Pod %s is drained when it is evicted, so its neighbours wait for its longest answer: %s. Delete the pod to try a pause again",
				r.Name, units.Clip(r.report.Pool.Pause.Obstacle, 600))
		}
	}
	return nil
}

func gpuFull(_ *summary, r replica) *finding {
	if r.engine.GPUShortfall == nil {
		return nil
	}
	return found(v1alpha1.ReasonGPUMemoryInUse, "Pod %s stays asleep: %s. Something else is using its GPU (%s)", r.Name, r.report.Explain(), r.engine.Memory.GPU)
}

func wakeUnchecked(s *summary, r replica) *finding {
	if r.engine.Unchecked == "" || s.model.Spec.Wake.Check == v1alpha1.CheckNever {
		return nil
	}
	return found(v1alpha1.ReasonNoUsableRoute, "Pod %s cannot check all of a wake: %s. Set spec.wake.check to Never to accept that", r.Name, r.engine.Unchecked)
}

func serviceUnavailable(s *summary) *finding {
	if s.seen.ServiceRefusal == "" || s.seen.ServiceRefusal == s.refusal {
		return nil
	}
	return found(v1alpha1.ReasonObjectRefused, "While the model has no ready pod, only the gateway's URL leads to it, so it does not scale to zero: %s", s.seen.ServiceRefusal)
}

func nameConflict(s *summary) *finding {
	var conflicts []string
	for _, name := range s.model.Spec.AllNames() {
		if owner := s.otherOwnerOf(name); owner != nil {
			conflicts = append(conflicts, fmt.Sprintf("%q to %s", name, owner.Name))
		}
	}
	if len(conflicts) == 0 {
		return nil
	}
	return found(v1alpha1.ReasonNameTaken, "The gateway sends %s, which is older. Set spec.servedNames, or use this model's Service", strings.Join(conflicts, ", and "))
}

func scheduleInvalid(s *summary) *finding {
	if err := policy.CheckSchedules(s.model.Spec.Sleep.Schedules, s.seen.Now); err != nil {
		return found(v1alpha1.ReasonUnreadableSchedule, "%s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return nil
}
