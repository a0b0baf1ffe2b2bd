package modeldeployment

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"catnap.dev/catnap/internal/operator/workload"
)

// +kubebuilder:rbac:groups="",resources=events,verbs=list

const (
	// absenceGrace gives a StatefulSet the time to try, since until then its last Event is about an earlier pod.
	absenceGrace = 3 * time.Second
	// maxAbsenceInterval bounds the time between two looks at its Events, which doubles from absenceGrace.
	maxAbsenceInterval = time.Minute
)

// absence is a StatefulSet that lacks a pod. generation is that of its LeaderWorkerSet, whose change starts a new absence.
type absence struct {
	generation      int64
	since, nextLook time.Time
	refusal         string
}

// observeRefusals notes on each group why its missing pod is refused, and returns how soon to look again. Unlike a
// Deployment, a StatefulSet says that only in Events. They are too many to watch, so they are read while a pod is missing.
func (r *Reconciler) observeRefusals(ctx context.Context, seen *observation) (lookAfter time.Duration) {
	before := seen.state.absences
	seen.state.absences = map[types.UID]absence{}
	for _, live := range seen.Workloads {
		set, is := live.Object.(*lws.LeaderWorkerSet)
		if !is || live.IsParked() {
			continue
		}
		owner := workload.OwnerOfMissingPod(set, seen.AllPods())
		if owner == nil {
			continue
		}
		a, known := before[owner.GetUID()]
		if !known || a.generation != set.Generation {
			a = absence{generation: set.Generation, since: seen.Now, nextLook: seen.Now.Add(absenceGrace)}
		}
		// A new operator looks at once, or it would take a refusal out of status for a moment.
		if before == nil || !seen.Now.Before(a.nextLook) {
			a.nextLook = seen.Now.Add(min(max(seen.Now.Sub(a.since), absenceGrace), maxAbsenceInterval))
			if refusal, err := r.readRefusal(ctx, owner); err != nil {
				ctrl.LoggerFrom(ctx).Error(err, "Cannot tell why a group lacks a pod", "group", set.Name)
			} else {
				a.refusal = refusal
			}
		}
		live.Refusal, seen.state.absences[owner.GetUID()] = a.refusal, a
		if wait := a.nextLook.Sub(seen.Now); lookAfter == 0 || wait < lookAfter {
			lookAfter = wait
		}
	}
	return lookAfter
}

// readRefusal reads the Events of the StatefulSet that has an owner's name.
func (r *Reconciler) readRefusal(ctx context.Context, owner metav1.Object) (string, error) {
	var events corev1.EventList
	err := r.API.List(ctx, &events, client.InNamespace(owner.GetNamespace()), client.MatchingFields{"involvedObject.kind": "StatefulSet", "involvedObject.name": owner.GetName()})
	return workload.RefusalIn(slices.DeleteFunc(events.Items, func(event corev1.Event) bool {
		return event.LastTimestamp.Time.Before(owner.GetCreationTimestamp().Time)
	})), err
}
