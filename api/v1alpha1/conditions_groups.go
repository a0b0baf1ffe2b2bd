package v1alpha1

// ConditionPortsExposed is a warning: vLLM's own ports in a replica across nodes can be reached from outside that replica.
const ConditionPortsExposed = "PortsExposed"

// Reasons of the PortsExposed condition.
const (
	ReasonHostNetwork    = "HostNetwork"
	ReasonPolicyRefused  = "PolicyRefused"
	ReasonOpenedByPolicy = "OpenedByPolicy"
)
