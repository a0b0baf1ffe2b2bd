package v1alpha1

import "k8s.io/apimachinery/pkg/util/intstr"

// Route is a route of OpenAI's API that the serving suite can measure.
//
// +kubebuilder:validation:Enum=Completions;Chat;Embeddings
type Route string

// The routes.
const (
	RouteCompletions Route = "Completions"
	RouteChat        Route = "Chat"
	RouteEmbeddings  Route = "Embeddings"
)

// Path returns the route's path, or "" for an unknown route.
func (r Route) Path() string {
	switch r {
	case RouteCompletions:
		return "/v1/completions"
	case RouteChat:
		return "/v1/chat/completions"
	case RouteEmbeddings:
		return "/v1/embeddings"
	}
	return ""
}

// Sampling says how the server chooses an answer's tokens. In a report, an absent field was not sent.
type Sampling struct {
	// temperature is 0 for greedy answers. Quote a fraction, as in "0.7". Default: the server's.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule=`type(self) == int ? self >= 0 && self <= 2 : self.matches('^[0-2]([.][0-9]{1,3})?$') && double(self) <= 2.0`,message=`must be a number from 0 to 2, such as 0 or "0.7"`
	Temperature *intstr.IntOrString `json:"temperature,omitempty"`

	// repetitionPenalty is 1 for none. Default: 1 on the route Completions, and the server's on Chat.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule=`type(self) == int ? self > 0 && self <= 2 : self.matches('^[0-2]([.][0-9]{1,3})?$') && double(self) > 0.0 && double(self) <= 2.0`,message=`must be a number above 0 and up to 2, such as 1 or "1.05"`
	RepetitionPenalty *intstr.IntOrString `json:"repetitionPenalty,omitempty"`

	// ignoreEOS runs each answer to its full length. Default: true if the spec or a column of the file gives
	// the lengths.
	// +optional
	IgnoreEOS *bool `json:"ignoreEOS,omitempty"`
}
