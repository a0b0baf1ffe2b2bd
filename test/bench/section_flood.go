package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/units"
)

const (
	floodKey = "flood"
	// Each model may take half of what the others leave, so five take 97% of a limit.
	floodedModels = 5
	// floodStreams leaves the gateway within 20,000 open files, since a stream takes two.
	floodStreams = 2000
	// leastFill is the part of each limit that the flood must reach, or the section has measured nothing.
	leastFill = 0.9
)

var floodSection = section{name: "flood", simulated: trivialEngineNote, measure: measureFlood}

func measureFlood(ctx context.Context, r *rig) ([]figure, error) {
	f, gateway, err := r.prepareFlood(ctx)
	if err != nil {
		return nil, err
	}
	ctx, hangUpAll := context.WithCancel(ctx)
	defer hangUpAll()
	floodErr := f.run(ctx)
	peak, err := gateway.peak()
	if err = errors.Join(err, floodErr); err != nil {
		return nil, err
	}

	limits := proxy.DefaultLimits()
	open, bytes := f.open.Load(), f.bytes.Load()
	if float64(open) < leastFill*float64(limits.MaxOpenRequests) || float64(bytes) < leastFill*float64(limits.MaxHeldBytes) {
		return nil, fmt.Errorf("the gateway kept only %d requests and %s of bodies, which is far from its limits", open, units.Bytes(bytes))
	}
	name := "A gateway's peak memory in a flood, with its limit enforced"
	if gateway.cgroup == "" {
		name = "A gateway's peak memory in a flood, with its limit NOT enforced"
	}
	return []figure{{
		name: name, value: float64(peak) / units.MiB, format: "%.0f MiB", limit: new(float64(gateway.limit) / units.MiB),
		basis: fmt.Sprintf("%d open requests, %s of held bodies, %d unfinished heads, %d refused uploads", open, units.Bytes(bytes), f.heads.Load(), f.uploads.Load()),
	}}, nil
}

// prepareFlood starts a confined gateway, an awake model, and models that never get a pod. All take one key.
func (r *rig) prepareFlood(ctx context.Context) (*flood, *confined, error) {
	gateway := new(confined)
	labels, err := r.copyGateway(ctx, "flooded", func(c *corev1.Container) {
		if err := gateway.confine(r, c); err != nil {
			log.Print("The gateway's memory limit is not enforced, which needs root and cgroup v1: ", err)
		}
	})
	if err != nil {
		return nil, nil, err
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "flood"}, StringData: map[string]string{"key": floodKey}}
	if err := r.client.Create(ctx, secret); err != nil {
		return nil, nil, err
	}
	r.afterSection(func() error { return r.client.Delete(context.WithoutCancel(ctx), secret) })
	keyed := func(name string) *v1alpha1.ModelDeployment {
		model := r.trivialModel(name)
		model.Spec.APIKeySecretRef, model.Spec.Wake.MaxHeld = &v1alpha1.APIKeySecretRef{Name: secret.Name}, 65536
		return model
	}

	f := new(flood)
	for i := range 2 * floodedModels {
		model := keyed(fmt.Sprint("podless-", i))
		model.Spec.Template = &corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeSelector: map[string]string{"zone": "nowhere"}}}
		if err := r.client.Create(ctx, model); err != nil {
			return nil, nil, err
		}
		r.afterSection(func() error { return r.client.Delete(context.WithoutCancel(ctx), model) })
		f.podless = append(f.podless, model.Name)
	}
	if f.path, err = r.startBehind(ctx, keyed("streaming"), labels); err != nil {
		return nil, nil, err
	}
	gateway.process = f.processes[0]
	return f, gateway, await(ctx, "the gateway to have every model's key", f.isRouted)
}
