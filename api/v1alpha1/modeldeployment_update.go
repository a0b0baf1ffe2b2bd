package v1alpha1

import "slices"

// UpdateSpec says how pods are replaced.
type UpdateSpec struct {
	// maxSurge is the most extra replicas during an update. Above 0, an old pod serves until its successor does.
	// That takes a spare GPU, except in a pool. With 0, each pod stops before its successor starts.
	// +optional
	// +kubebuilder:default=0
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=128
	MaxSurge int32 `json:"maxSurge"`

	// rollback says what follows a change that fails to start.
	// +optional
	// +kubebuilder:default=Auto
	Rollback RollbackPolicy `json:"rollback,omitempty"`
}

// RollbackPolicy says what follows a change that fails to start. Auto brings back the last revision that served,
// and leaves the spec as it is. Never leaves the failing pod in place, and replaces no other.
//
// +kubebuilder:validation:Enum=Auto;Never
type RollbackPolicy string

// The rollback policies.
const (
	RollbackAuto  RollbackPolicy = "Auto"
	RollbackNever RollbackPolicy = "Never"
)

// Fallback is what gateways and pools need to know of the last revision that served.
type Fallback struct {
	// inUse means that the model is rolled back, so that these values stand in for those of the spec.
	// +optional
	InUse bool `json:"inUse,omitempty"`

	// servedNames are the revision's names, without its adapters.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	ServedNames []string `json:"servedNames"`

	// adapters are the names of the revision's adapters.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Adapters []string `json:"adapters,omitempty"`

	// pool is the revision's pool.
	// +optional
	Pool *PoolMembership `json:"pool,omitempty"`
}

// ConditionUpdateFailed is present while the spec's revision is one that failed to start. It has the pod's own reason and error.
const ConditionUpdateFailed = "UpdateFailed"

// ConditionUntried is present while the spec has changed, and no engine has yet shown whether the change works.
const ConditionUntried = "Untried"

// Reasons of a Stalled condition under which requests are still held and answered.
const (
	ReasonRolledBack   = "RolledBack"
	ReasonUpdateFailed = "UpdateFailed"
)

// ReasonNeverReady is one of UpdateFailed's reasons, and ReasonNotStarted that of Untried.
const (
	ReasonNeverReady = "NeverReady"
	ReasonNotStarted = "NotStarted"
)

// AnnotationReplaces is on a replica that an update has added, and holds the UID of the one that it succeeds.
const AnnotationReplaces = "catnap.dev/replaces"

// IsRolledBack reports whether the model's pods are made from an earlier revision than that of its spec.
func (m *ModelDeployment) IsRolledBack() bool {
	return m.Status.Fallback != nil && m.Status.Fallback.InUse
}

// RoutedNames returns the names that lead to the model, and those of them that are not adapters. The names of
// the last revision that served are among them until another has served, so that a bad change turns no caller away.
func (m *ModelDeployment) RoutedNames() (all, bases []string) {
	if !m.IsRolledBack() {
		all, bases = m.Spec.AllNames(), m.Spec.BaseNames()
	}
	fallback := m.Status.Fallback
	if fallback == nil || !fallback.InUse && m.Spec.KeptReplicas() == 0 {
		return all, bases
	}
	for i, name := range slices.Concat(fallback.ServedNames, fallback.Adapters) {
		if slices.Contains(all, name) {
			continue
		}
		if all = append(all, name); i < len(fallback.ServedNames) {
			bases = append(bases, name)
		}
	}
	return all, bases
}

// AllNames returns the first result of RoutedNames.
func (m *ModelDeployment) AllNames() []string {
	all, _ := m.RoutedNames()
	return all
}

// PoolInUse returns the pool that the model's pods are made for, or nil.
func (m *ModelDeployment) PoolInUse() *PoolMembership {
	if m.IsRolledBack() {
		return m.Status.Fallback.Pool
	}
	return m.Spec.Pool
}
