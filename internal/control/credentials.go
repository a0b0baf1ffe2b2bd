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

// MaxRoutedModels is how many models the gateways serve. Each takes one of their ports, and may
// take a digest in the Secret, which has room for no more.
const MaxRoutedModels = 10000

// GatewayCredentials let a gateway check callers and the operator, with no access to any key.
type GatewayCredentials struct {
	OperatorKeys []ed25519.PublicKey `json:"operatorKeys"`
	// APIKeys are each salted with their model's UID.
	APIKeys []apikey.Digest `json:"apiKeys,omitempty"`
}

// APIKeysByModel returns them by the model's UID.
func (c GatewayCredentials) APIKeysByModel() map[string]apikey.Digest {
	byModel := make(map[string]apikey.Digest, len(c.APIKeys))
	for _, digest := range c.APIKeys {
		byModel[digest.Salt()] = digest
	}
	return byModel
}
