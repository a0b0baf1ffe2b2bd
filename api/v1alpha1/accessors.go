package v1alpha1

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BaseNames returns the names that the model itself is served under.
func (s *ModelDeploymentSpec) BaseNames() []string {
	if len(s.ServedNames) == 0 {
		return []string{s.Model}
	}
	return slices.Clone(s.ServedNames)
}

// AllNames returns the base names, then the adapters' names.
func (s *ModelDeploymentSpec) AllNames() []string {
	names := s.BaseNames()
	for _, adapter := range s.Adapters {
		names = append(names, adapter.Name)
	}
	return names
}

// KeptReplicas returns replicas, or its default.
func (s *ModelDeploymentSpec) KeptReplicas() int {
	if s.Replicas == nil {
		return 1
	}
	return int(*s.Replicas)
}

// PodsPerReplica returns nodes, or its default.
func (s *ModelDeploymentSpec) PodsPerReplica() int { return max(int(s.Nodes), 1) }

// MostReplicas returns the most replicas that the model may have, with autoscaling.
func (s *ModelDeploymentSpec) MostReplicas() int {
	if s.Autoscaling == nil {
		return s.KeptReplicas()
	}
	return max(s.KeptReplicas(), int(s.Autoscaling.MaxReplicas))
}

// ChosenBackend returns sleep.backend, or "" if the spec leaves the choice to Catnap.
func (s *ModelDeploymentSpec) ChosenBackend() SleepBackend {
	if s.Sleep.Backend == BackendAuto {
		return ""
	}
	return s.Sleep.Backend
}

// WithDefaults returns the spec with the defaults for what is unset. A deleted pool's members go on
// taking turns, with an empty spec.
func (s GPUPoolSpec) WithDefaults() GPUPoolSpec {
	s.Preemption = cmp.Or(s.Preemption, PreemptionPause)
	// The CRD stores no default for this field, so that a later release can change the default of existing pools.
	s.WhenCrowded = cmp.Or(s.WhenCrowded, WhenCrowdedStop)
	s.DrainTimeout = cmp.Or(s.DrainTimeout, &metav1.Duration{Duration: 5 * time.Minute})
	s.StartTimeout = cmp.Or(s.StartTimeout, &metav1.Duration{Duration: 20 * time.Minute})
	return s
}

// Checkpoints reports whether whenCrowded, or its default, is Checkpoint.
func (s GPUPoolSpec) Checkpoints() bool { return s.WithDefaults().WhenCrowded == WhenCrowdedCheckpoint }

// Allows reports whether the models of a namespace may join the pool.
func (p *GPUPool) Allows(namespace string) bool {
	return namespace == p.Namespace || p.Spec.Claims == nil && slices.Contains(p.Spec.AllowedNamespaces, namespace)
}

// PlacementOf returns where the pool has placed a model, or nil.
func (s *GPUPoolStatus) PlacementOf(model string) *Placement {
	if i := slices.IndexFunc(s.Placements, func(p Placement) bool { return p.Model == model }); i >= 0 {
		return &s.Placements[i]
	}
	return nil
}

// HasEnded reports whether a benchmark has completed or failed.
func (b *ModelBenchmark) HasEnded() bool {
	return b.Status.Phase == BenchmarkComplete || b.Status.Phase == BenchmarkFailed
}

// Models names a benchmark's model, and then its neighbour if it has one.
func (b *ModelBenchmark) Models() []string {
	if swap := b.Spec.Swap; swap != nil {
		return []string{b.Spec.ModelRef.Name, swap.NeighbourRef.Name}
	}
	return []string{b.Spec.ModelRef.Name}
}

// ModelsInUse names the models whose own pods a benchmark is measuring now. Variants run on copies of the model.
func (b *ModelBenchmark) ModelsInUse() []string {
	switch {
	case b.Status.Phase != BenchmarkRunning:
		return nil
	case len(b.Spec.Variants) > 0:
		return b.Models()[1:]
	}
	return b.Models()
}

// HasResults reports whether any suite of a run has finished.
func (r Run) HasResults() bool {
	return r.Sleep != nil || r.Phases != nil || len(r.Serving) > 0 || r.Swap != nil
}
