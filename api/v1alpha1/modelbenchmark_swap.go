package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// SwapSuite wakes a neighbour in the model's pool, and then times a request that takes the GPU from it.
type SwapSuite struct {
	// neighbourRef names a ModelDeployment in the same namespace and the same pool, which is on the model's
	// GPU and does not fit there beside it.
	// +required
	NeighbourRef LocalRef `json:"neighbourRef"`

	// iterations is the number of timed swaps.
	// +optional
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	Iterations int32 `json:"iterations,omitempty"`
}

// SwapResult is what the swap suite found. Each distribution sums up the field of that name in rounds.
type SwapResult struct {
	// level is the sleep level that the model woke from.
	// +required
	Level int32 `json:"level"`

	// backend is the model's sleep backend, as in its status.
	// +optional
	Backend string `json:"backend,omitempty"`

	// neighbour is the model that gave up the GPU.
	// +required
	Neighbour SwapNeighbour `json:"neighbour"`

	// minAwakeTime is the pool's. The suite let it pass before each request, so it is in no figure.
	// +optional
	MinAwakeTime *metav1.Duration `json:"minAwakeTime,omitempty"`

	// discardedRounds counts the rounds that were run again, since something else took part in them.
	// +optional
	DiscardedRounds int32 `json:"discardedRounds,omitempty"`

	// firstToken is what the caller waited in all.
	// +required
	FirstToken Distribution `json:"firstToken"`

	// held is the part of that before the engine got the request.
	// +required
	Held Distribution `json:"held"`

	// sleep times the neighbour's sleep calls.
	// +required
	Sleep Distribution `json:"sleep"`

	// checkpoint times the neighbour's checkpoints, in the rounds that had one.
	// +optional
	Checkpoint *Distribution `json:"checkpoint,omitempty"`

	// restore times the model's restores, in the rounds that had one.
	// +optional
	Restore *Distribution `json:"restore,omitempty"`

	// wake times the model's wake calls.
	// +required
	Wake Distribution `json:"wake"`

	// check times the wake checks, in the rounds that had one.
	// +optional
	Check *Distribution `json:"check,omitempty"`

	// handover is the rest of the hold.
	// +required
	Handover Distribution `json:"handover"`

	// rounds are the samples.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Rounds []SwapRound `json:"rounds"`
}

// SwapNeighbour describes the model that gave up the GPU.
type SwapNeighbour struct {
	// model is its id or path.
	// +required
	Model string `json:"model"`

	// level is the sleep level that it went to.
	// +required
	Level int32 `json:"level"`

	// backend is its sleep backend, as in its status.
	// +optional
	Backend string `json:"backend,omitempty"`
}

// SwapRound is one swap. Its parts, from sleep to handover, add up to held.
type SwapRound struct {
	// firstToken is the time from sending a request for one token until its answer, by the runner's clock.
	// +required
	FirstToken metav1.Duration `json:"firstToken"`

	// held is how long the model's pod held that request, from the answer's Server-Timing.
	// +required
	Held metav1.Duration `json:"held"`

	// sleep is the length of the neighbour's sleep call, from its supervisor's journal.
	// +required
	Sleep metav1.Duration `json:"sleep"`

	// checkpoint is the length of the neighbour's checkpoint, if the swap needed one, from the same journal.
	// +optional
	Checkpoint *metav1.Duration `json:"checkpoint,omitempty"`

	// restore is the length of the model's restore, if it was checkpointed, from its supervisor's journal.
	// +optional
	Restore *metav1.Duration `json:"restore,omitempty"`

	// wake is the length of the model's wake calls, with the reload after level 2, from its supervisor's journal.
	// +required
	Wake metav1.Duration `json:"wake"`

	// check is the length of the wake check, from Server-Timing. It is absent if the wake was not checked.
	// +optional
	Check *metav1.Duration `json:"check,omitempty"`

	// handover is held minus the other parts: the operator's turns, the neighbour's drain, and readings of the GPU.
	// +required
	Handover metav1.Duration `json:"handover"`
}
