package v1alpha1

// ServedAPI is what the pods of one revision offer their callers.
type ServedAPI struct {
	// revision is that of the pod which reported this.
	// +required
	Revision string `json:"revision"`

	// root is the model's id or path in /v1/models.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Root string `json:"root,omitempty"`

	// ownedBy is the model's owned_by in /v1/models.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	OwnedBy string `json:"ownedBy,omitempty"`

	// maxModelLen is the model's max_model_len in /v1/models, in tokens.
	// +optional
	MaxModelLen int64 `json:"maxModelLen,omitempty"`

	// routes are those that the engine has, among the routes that depend on the model or its flags.
	// It is absent until an engine has started.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=256
	Routes []string `json:"routes,omitempty"`

	// cors says which web pages may call the model. It is absent if none may.
	// +optional
	CORS *CORS `json:"cors,omitempty"`
}

// CORS holds the values of vLLM's flags for browsers. In a list, "*" allows anything.
type CORS struct {
	// origins is --allowed-origins.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=256
	Origins []string `json:"origins,omitempty"`

	// methods is --allowed-methods.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=256
	Methods []string `json:"methods,omitempty"`

	// headers is --allowed-headers.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=256
	Headers []string `json:"headers,omitempty"`

	// credentials is --allow-credentials.
	// +optional
	Credentials bool `json:"credentials,omitempty"`
}
