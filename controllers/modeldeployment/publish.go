package modeldeployment

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/controllers/writes"
	"catnap.dev/catnap/internal/status"
)

// statusInterval bounds the writes of a model that never rests. It delays no decision.
const statusInterval = time.Second

// publish writes a changed status, or says how long to wait first. Events and metrics follow the
// write that counts their entries, so each comes once, whichever operator gets there.
func (r *Reconciler) publish(ctx context.Context, model *v1alpha1.ModelDeployment, next v1alpha1.ModelDeploymentStatus, happenings []status.Event, seen *observation) (time.Duration, error) {
	memory := seen.memory
	if equality.Semantic.DeepEqual(model.Status, next) {
		memory.dropDeparted()
		return 0, nil
	}
	if wait := statusInterval - time.Since(memory.statusWritten); wait > 0 {
		return wait, nil
	}
	happenings = append(happenings, status.Changes(&model.Status, &next)...)
	entries := status.Uncounted(model, seen.Pods)
	model.Status = next
	if err := r.Client.Status().Update(ctx, model); err != nil {
		return 0, client.IgnoreNotFound(err)
	}
	memory.statusWritten = time.Now()
	memory.dropDeparted()
	r.Metrics.Count(client.ObjectKeyFromObject(model), entries)
	for _, event := range happenings {
		r.Events.Eventf(model, nil, event.Type, event.Reason, cmp.Or(event.Action, "Reconcile"), "%s", event.Message)
	}
	writes.Await(ctx, r.Client, model)
	return 0, nil
}
