package control

import (
	"crypto/ed25519"

	"catnap.dev/catnap/internal/apikey"
)

// The Secret in the operator's namespace that carries GatewayCredentials, and its one key.
const (
	GatewaySecret    = "catnap-gateway"
	GatewaySecretKey = "credentials.json"
)

// GatewayCredentials let a gateway check callers and the operator, with no access to any key.
type GatewayCredentials struct {
	OperatorKeys []ed25519.PublicKey `json:"operatorKeys"`
	// APIKeys are by the model's UID.
	APIKeys map[string]apikey.Digest `json:"apiKeys,omitempty"`
}
