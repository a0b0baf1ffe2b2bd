package status

import (
	"slices"
	"strings"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/isolation"
	"catnap.dev/catnap/internal/units"
)

// portsExposed names the widest gap in the isolation of the model's groups.
func portsExposed(s *summary) *finding {
	const risk = "Whoever reaches vLLM's own ports can run code in the pods"
	if slices.ContainsFunc(s.seen.Exposures, func(e isolation.Exposure) bool { return e.HostNetwork }) {
		return found(v1alpha1.ReasonHostNetwork, "%s, and no NetworkPolicy applies to a pod with hostNetwork. Remove that, or guard the nodes with a firewall", risk)
	}
	var names []string
	for _, exposure := range s.seen.Exposures {
		if exposure.Refusal != "" {
			return found(v1alpha1.ReasonPolicyRefused, "%s, and %s", risk, exposure.Refusal)
		}
		names = append(names, exposure.Policies...)
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	return found(v1alpha1.ReasonOpenedByPolicy, "%s, and these NetworkPolicies open such ports beyond the replica: %s. Limit their rules to ports %d and %d and those of sidecars, or leave these pods out",
		risk, units.Clip(strings.Join(slices.Compact(names), ", "), 600), control.ServingPort, control.Port)
}
