package modeldeployment

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/controllers/writes"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/observed"
	"catnap.dev/catnap/internal/operator/policy"
	"catnap.dev/catnap/internal/operator/status"
	"catnap.dev/catnap/internal/operator/workload"
)

// act carries out a plan, in an order that leaves requests somewhere to go at every step. A
// step that fails does not keep the model from sleeping and waking.
func (r *Reconciler) act(ctx context.Context, model *v1alpha1.ModelDeployment, seen *observation, failures []v1alpha1.WakeFailure, plan policy.Plan) (status.Outcome, error) {
	settingsErr := r.applySettings(ctx, model, seen, failures)
	var missing error
	switch {
	case seen.GroupsUnavailable && plan.Running() > 0:
		missing = errNoGroups
	case seen.GatewayFull:
		missing = errNoPort
	}
	defer sendCommands(seen, plan)
	trafficErr := r.applyTraffic(ctx, seen, plan)
	mayCreate := settingsErr == nil && !seen.GroupsUnavailable && !seen.GatewayFull && seen.KeyProblem == "" && seen.PoolProblem == nil
	isolationErr := r.applyIsolation(ctx, model, seen, plan)
	done, workloadsErr := r.applyWorkloads(ctx, model, seen, plan, mayCreate)
	seen.noteRefusal(workloadsErr)
	err := errors.Join(settingsErr, missing, trafficErr, workloadsErr, r.removeEndedPods(ctx, seen))
	// A refused NetworkPolicy stalls the model only through the pods that it holds back.
	return status.Outcome{Plan: done, Failed: err != nil, Refusal: refusal(err)}, errors.Join(err, isolationErr)
}

func (r *Reconciler) applySettings(ctx context.Context, model *v1alpha1.ModelDeployment, seen *observation, failures []v1alpha1.WakeFailure) error {
	key := client.ObjectKey{Namespace: model.Namespace, Name: workload.SettingsName(model)}
	stored, err := r.Secrets.GetOwn(ctx, key)
	if err != nil {
		return err
	}
	settings := workload.Settings(&model.Spec, seen.Keys.Set, r.Keyring.PublicKeys())
	settings.APIKey = workload.SingleKey(seen.Keys.Set, stored)
	seen.Keys.Single = ptr.Deref(settings.APIKey, "")
	if settings.GroupKey = workload.GroupKey(stored); settings.GroupKey == "" && model.Spec.Nodes > 1 {
		settings.GroupKey = rand.Text()
	}
	settings.AccessLog = r.AccessLog
	if api := seen.API(model.Status.API); api != nil && api.Revision == seen.Revision {
		settings.Card = observed.CardOf(api)
	}
	settings.Adapters = workload.Adapters(&model.Spec, seen.Revision, seen.RevisionsInUse(), stored)
	settings.SleepIn = policy.ExpectedSleep(&model.Spec, failures)
	if seen.pool != nil {
		settings.StartTimeout, settings.PauseIn = seen.pool.StartTimeout.Duration, policy.PauseState(&model.Spec, seen.pool, failures)
		settings.DrainTimeout = seen.pool.DrainTimeout.Duration
	}
	settings.Siblings = siblings(seen, stored)
	settings = workload.Stamp(settings, stored, seen.Now)
	desired := workload.SettingsSecret(model, settings)
	if written, err := write(ctx, r.Client, model, stored, desired, func(live *corev1.Secret) { live.Data = desired.Data }); err != nil {
		return err
	} else if written {
		r.Secrets.Forget(key)
	}
	seen.Keys.Serial = settings.Serial
	for _, pod := range seen.Pods {
		if report := pod.Report(seen.Now); report != nil && report.SettingsSerial < settings.Serial {
			seen.state.pods[pod.UID].link.Send(control.Command{Settings: &settings})
		}
	}
	return nil
}

// applyTraffic adds pods to traffic before it takes any out.
func (r *Reconciler) applyTraffic(ctx context.Context, seen *observation, plan policy.Plan) error {
	for _, inTraffic := range []bool{true, false} {
		for index, replica := range plan.Replicas {
			pod := seen.PodOf(index)
			if pod == nil || replica.Parked || replica.InTraffic != inTraffic || workload.InTraffic(pod.Pod) == inTraffic {
				continue
			}
			patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, v1alpha1.LabelTraffic, strconv.FormatBool(inTraffic))
			patched := pod.DeepCopy()
			if err := r.Client.Patch(ctx, patched, client.RawPatch(types.MergePatchType, patch)); err != nil {
				return client.IgnoreNotFound(err)
			}
			writes.Await(ctx, r.Client, patched)
		}
	}
	return nil
}

func sendCommands(seen *observation, plan policy.Plan) {
	for index, replica := range plan.Replicas {
		if replica.Command != nil {
			seen.state.pods[seen.PodOf(index).UID].link.Send(*replica.Command)
		}
		if replica.HandBack {
			seen.state.pods[seen.PodOf(index).UID].link.Send(control.Command{HandBack: true})
		}
	}
}
