package control

import "catnap.dev/catnap/internal/cors"

// API is what a pod offers its callers. Gateways answer from it where no engine can.
type API struct {
	// Card and Routes are those of the last engine to start. They are empty until one has.
	Card Card `json:"card,omitzero"`
	// Routes are those that the engine has, among the routes that not every engine has.
	Routes []string `json:"routes,omitempty"`
	// CORS is nil if no origin is allowed.
	CORS *cors.Policy `json:"cors,omitempty"`
}

// Card is what /v1/models says of a base model. What is unknown is zero.
type Card struct {
	Root        string `json:"root,omitempty"`
	OwnedBy     string `json:"ownedBy,omitempty"`
	MaxModelLen int64  `json:"maxModelLen,omitempty"`
}
