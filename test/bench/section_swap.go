package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/stats"
	"catnap.dev/catnap/internal/units"
	"catnap.dev/catnap/test/bench/engine/script"
	"catnap.dev/catnap/test/sim/engine"
)

const (
	swapRounds = 41
	// enginesOwn is how long a simulated engine takes to sleep, and to wake.
	enginesOwn = 100 * time.Millisecond
)

var swapSection = section{
	name: "swap",
	simulated: "The swap: two simulated engines take turns on a simulated GPU, behind real NVML calls. " +
		"Each waits 100 ms to sleep and 100 ms to wake; whatever it takes beyond that counts against Catnap.",
	measure: measureSwap,
}

var swappers = []string{"swap-a", "swap-b"}

func measureSwap(ctx context.Context, r *rig) ([]figure, error) {
	swaps, err := r.timeSwaps(ctx)
	if err != nil {
		return nil, err
	}
	swap, request := swaps.toSleeper, swaps.toAwake
	return []figure{{
		name:  "A swap as the caller sees it ÷ (the engines' sleep + wake + the same request when awake)",
		value: float64(swap) / float64(2*enginesOwn+request), format: "%.3f", limit: new(1.10),
		basis: fmt.Sprintf("%s ÷ (%s + %s + %s)", units.RoundDuration(swap), enginesOwn, enginesOwn, units.RoundDuration(request)),
	}}, nil
}

type swapTimes struct {
	wakeTimes
	began, ended time.Time
}

// timeSwaps has two models take a GPU from each other without pause.
func (r *rig) timeSwaps(ctx context.Context) (times swapTimes, err error) {
	pool := &v1alpha1.GPUPool{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "swap"},
		Spec:       v1alpha1.GPUPoolSpec{Claims: &v1alpha1.PoolClaims{}, MinAwakeTime: &metav1.Duration{}},
	}
	if err := r.client.Create(ctx, pool); err != nil {
		return times, err
	}
	r.afterSection(func() error { return r.client.Delete(context.WithoutCancel(ctx), pool) })

	var calls []func() (time.Duration, error)
	for _, name := range swappers {
		p, err := r.startCatnap(ctx, poolMember(pool, name))
		if err != nil {
			return times, err
		}
		c, err := p.dial(ctx)
		if err != nil {
			return times, err
		}
		defer c.hangUp()
		request := p.chat(script.Plain, smallestChat)
		calls = append(calls, func() (time.Duration, error) {
			began := time.Now()
			_, err := c.call(request)
			return time.Since(began), err
		})
	}

	var swapped, awake []time.Duration
	times.began = time.Now()
	for round := range swapRounds {
		first, firstErr := calls[round%2]()
		second, secondErr := calls[round%2]()
		if err := errors.Join(firstErr, secondErr); err != nil {
			return times, err
		}
		swapped, awake = append(swapped, first), append(awake, second)
	}
	times.wakeTimes, times.ended = wakeTimes{stats.Percentile(swapped, 50), stats.Percentile(awake, 50)}, time.Now()
	// The count shows that every timed request did need a swap. So did the second model's start.
	return times, await(ctx, "the count of swaps", func(ctx context.Context) (bool, error) {
		err := r.client.Get(ctx, client.ObjectKeyFromObject(pool), pool)
		return pool.Status.Swaps == swapRounds+1, err
	})
}

// poolMember takes most of a simulated GPU, and answers at once.
func poolMember(pool *v1alpha1.GPUPool, name string) *v1alpha1.ModelDeployment {
	behaviour := fmt.Sprintf(`{"asleepMiB":300,"sleepDelay":%[1]q,"wakeDelay":%[1]q,"firstTokenDelay":"0s","tokenDelay":"0s"}`, enginesOwn)
	return &v1alpha1.ModelDeployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: pool.Namespace, Name: name},
		Spec: v1alpha1.ModelDeploymentSpec{
			Model: name, Pool: &v1alpha1.PoolMembership{Name: pool.Name},
			Env: []corev1.EnvVar{{Name: engine.BehaviourEnv, Value: behaviour}},
		},
	}
}
