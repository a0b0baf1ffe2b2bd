package v1alpha1

import "slices"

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
