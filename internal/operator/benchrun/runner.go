package benchrun

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/workload"
)

// A model cannot sleep while its benchmark runs, and its next benchmark waits for the runner to
// stop, so a runner may not keep either waiting for good.
const (
	runnerTimeout  = 10 * time.Minute
	datasetTimeout = 30 * time.Minute
	// These bound the wait for a runner to stop after the benchmark's end: the first if it is out of
	// reach, the second if it was told to stop.
	silenceAfterEnd = 10 * time.Second
	lifeAfterEnd    = time.Minute
)

// startingRunner is status.progress until the Job has been seen. With any other progress, a new operator
// knows that a missing Job was deleted.
const startingRunner = "starting the runner"

func (o Observation) awaitRunner() Step {
	pod, trouble := o.RunnerPod, ""
	switch {
	case o.Job == nil && o.Runner.Report == nil && o.Benchmark.Status.Progress == startingRunner:
		return o.createJob()
	case pod != nil && workload.HasEnded(pod):
		return fail("the runner ended before its work did: %s", describeEnd(pod))
	case o.Job == nil || o.Job.Status.Failed > 0 || pod == nil && o.Runner.Report != nil:
		return fail("the runner's Job or its pod was deleted")
	case pod == nil:
		trouble = fmt.Sprintf("the Job %s has no pod yet; its Events say why", o.Job.Name)
	case o.Runner.Err != nil:
		trouble = fmt.Sprintf("the operator cannot reach its port %d", control.Port)
	default:
		trouble = describeWait(pod)
	}
	if o.Now.Sub(o.LastContact) > runnerTimeout {
		return fail("nothing was heard from the runner for %s: %s", runnerTimeout, trouble)
	}
	if workload.IsDialable(cmp.Or(pod, &corev1.Pod{})) && o.Runner.Err == nil {
		// Keep the stored progress until the first attempt to connect has ended.
		return Step{Progress: o.Benchmark.Status.Progress}
	}
	return wait("waiting for the runner: %s", trouble)
}

// createJob first waits for what the Job is made from.
func (o Observation) createJob() Step {
	if step := cmp.Or(o.awaitKey("the model", o.Model), o.awaitKey("the neighbour", o.Neighbour)); step != nil {
		return *step
	}
	// Only a pod shows a ServiceAccount's pull secrets, and a model at zero is about to get one.
	if template := o.Model.Spec.Template; template != nil && template.Spec.ServiceAccountName != "" &&
		len(o.Benchmark.Spec.Variants)+len(o.podsOf(o.Model)) == 0 && o.Now.Sub(o.LastContact) < stallGrace {
		return Step{Progress: startingRunner}
	}
	return Step{CreateJob: true, Progress: startingRunner}
}

// awaitKey waits for a model with named keys to list one, since the Job must name an entry of the Secret. It
// returns nil if there is nothing to wait for.
func (o Observation) awaitKey(role string, model *v1alpha1.ModelDeployment) *Step {
	if model == nil {
		return nil
	}
	if ref := model.Spec.APIKeySecretRef; ref == nil || ref.Key != "" || runnerKey(model) != "" && model.Status.ObservedGeneration == model.Generation {
		return nil
	}
	if stalled := o.lastingStall(model); stalled != nil {
		return new(fail("%s has no API key in force: %s", role, stalled.Message))
	}
	if o.Now.Sub(o.LastContact) > runnerTimeout {
		return new(fail("%s has had no API key in force for %s; its KeysPending condition says why", role, runnerTimeout))
	}
	return &Step{Progress: startingRunner}
}

// awaitDataset gives up on a volume that hangs, as a lost NFS server's does.
func (o Observation) awaitDataset() Step {
	if pod := o.RunnerPod; pod != nil && pod.Status.StartTime != nil && o.Now.Sub(pod.Status.StartTime.Time) > datasetTimeout {
		return fail("the runner has not read its dataset in %s", datasetTimeout)
	}
	return wait("reading the dataset")
}

// RunnerLingers reports whether the runner of a benchmark that has ended will not stop by itself.
func (o Observation) RunnerLingers() bool {
	if !o.Runner.Connected {
		return o.Now.Sub(o.LastContact) > silenceAfterEnd
	}
	end := o.Benchmark.Status.CompletionTime
	return end != nil && o.Now.Sub(end.Time) > lifeAfterEnd
}

func describeEnd(pod *corev1.Pod) string {
	for _, container := range pod.Status.ContainerStatuses {
		if end := container.State.Terminated; end != nil {
			return strings.TrimSpace(fmt.Sprintf("%s (status %d) %s", end.Reason, end.ExitCode, lastLine(end.Message)))
		}
	}
	return strings.TrimSpace(pod.Status.Reason + " " + pod.Status.Message)
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}

func describeWait(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return "its pod is not scheduled: " + condition.Message
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil {
			return strings.TrimSpace("its pod is in " + waiting.Reason + " " + waiting.Message)
		}
	}
	return "its pod is starting"
}
