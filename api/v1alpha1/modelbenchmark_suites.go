package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// SleepSuite puts the engine to sleep at the model's level, and wakes it with a request.
type SleepSuite struct {
	// iterations is the number of sleeps and wakes.
	// +optional
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	Iterations int32 `json:"iterations,omitempty"`

	// checkpoint has each iteration also checkpoint the sleeping engine, so that each wake begins with a restore.
	// The benchmark fails if the engine cannot be checkpointed.
	// +optional
	Checkpoint bool `json:"checkpoint,omitempty"`
}

// PhasesSuite generates a fixed number of greedy tokens for one batch at a time.
type PhasesSuite struct {
	// iterations is the number of timed batches.
	// +optional
	// +kubebuilder:default=10
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	Iterations int32 `json:"iterations,omitempty"`

	// batchSize is the number of prompts in a batch.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=256
	BatchSize int32 `json:"batchSize,omitempty"`

	// inputTokens is the length of each prompt.
	// +optional
	// +kubebuilder:default=128
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1048576
	InputTokens int32 `json:"inputTokens,omitempty"`

	// outputTokens is the length of each answer. The first token is the prefill's.
	// +optional
	// +kubebuilder:default=64
	// +kubebuilder:validation:Minimum=2
	// +kubebuilder:validation:Maximum=32768
	OutputTokens int32 `json:"outputTokens,omitempty"`
}

// ServingSuite sends requests on a schedule that does not wait for answers.
//
// +kubebuilder:validation:XValidation:rule="!has(self.route) || self.route != 'Embeddings' || !has(self.sampling) && !(has(self.goodput) && (has(self.goodput.ttft) || has(self.goodput.tpot)))",fieldPath=".route",message="Embeddings generates no tokens, so it takes no sampling, goodput.ttft or goodput.tpot"
type ServingSuite struct {
	// route is where the requests go. Default: Chat for a jsonLines file of conversations, the route that a
	// batch file names, and otherwise Completions.
	// +optional
	Route Route `json:"route,omitempty"`

	// sampling has the defaults of vllm bench serve, except for ignoreEOS. It is not for Embeddings.
	// +optional
	Sampling *Sampling `json:"sampling,omitempty"`

	// requests is the number sent at each rate.
	// +optional
	// +kubebuilder:default=200
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	Requests int32 `json:"requests,omitempty"`

	// rates are in requests a second. Quote a fraction, as in "0.5". inf sends all at once.
	// +optional
	// +listType=atomic
	// +kubebuilder:default={"inf"}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:XIntOrString
	// +kubebuilder:validation:items:MaxLength=16
	// +kubebuilder:validation:items:XValidation:rule=`type(self) == int ? self > 0 && self < 1000000 : self == 'inf' || (self.matches('^[0-9]{1,6}([.][0-9]{1,3})?$') && double(self) > 0.0)`,message=`must be a number above 0, such as 4 or "0.5", or inf`
	Rates []intstr.IntOrString `json:"rates,omitempty"`

	// burstiness shapes the gaps between arrivals: 1 is Poisson, less is burstier, and inf is even.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule=`type(self) == int ? self > 0 && self < 1000000 : self == 'inf' || (self.matches('^[0-9]{1,6}([.][0-9]{1,3})?$') && double(self) > 0.0)`,message=`must be a number above 0, such as 1 or "0.5", or inf`
	Burstiness *intstr.IntOrString `json:"burstiness,omitempty"`

	// maxConcurrency caps the requests in flight. The wait for a slot does not count in any latency.
	// Default: no cap.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=10000
	MaxConcurrency *int32 `json:"maxConcurrency,omitempty"`

	// dataset gives the prompts.
	// +optional
	// +kubebuilder:default={random: {}}
	Dataset Dataset `json:"dataset,omitzero"`

	// goodput gives the limits that a request must meet to count as good.
	// +optional
	Goodput *GoodputLimits `json:"goodput,omitempty"`
}

// GoodputLimits bound one request's latencies.
//
// +kubebuilder:validation:MinProperties=1
type GoodputLimits struct {
	// ttft bounds the time to the first token.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(us|µs|ms|s|m|h))+$') && duration(self) > duration('0s')",message="must be a time above 0 with its unit, such as 250ms or 2s"
	TTFT *metav1.Duration `json:"ttft,omitempty"`

	// tpot bounds the time per output token.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(us|µs|ms|s|m|h))+$') && duration(self) > duration('0s')",message="must be a time above 0 with its unit, such as 250ms or 2s"
	TPOT *metav1.Duration `json:"tpot,omitempty"`

	// e2e bounds the time to the last token.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(us|µs|ms|s|m|h))+$') && duration(self) > duration('0s')",message="must be a time above 0 with its unit, such as 250ms or 2s"
	E2E *metav1.Duration `json:"e2e,omitempty"`
}

// Dataset gives prompts, in exactly one way.
//
// +kubebuilder:validation:XValidation:rule="[has(self.random), has(self.shareGPT), has(self.jsonLines)].exists_one(set, set)",message="set exactly one of random, shareGPT and jsonLines"
type Dataset struct {
	// random makes up prompts, and runs each answer to its full length.
	// +optional
	Random *RandomDataset `json:"random,omitempty"`

	// shareGPT is a file of conversations. The person's first turn is the prompt, and the next turn
	// gives the answer's greatest length.
	// +optional
	ShareGPT *FileDataset `json:"shareGPT,omitempty"`

	// jsonLines is a file of records with a column such as "prompt", "messages", "turns" or "instruction", and
	// optionally "output_tokens". It may also be an OpenAI batch file, a JSON array or CSV.
	// +optional
	JSONLines *FileDataset `json:"jsonLines,omitempty"`
}

// RandomDataset makes up prompts.
type RandomDataset struct {
	// inputTokens is the mean length of a prompt.
	// +optional
	// +kubebuilder:default=1024
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1048576
	InputTokens int32 `json:"inputTokens,omitempty"`

	// outputTokens is the mean length of an answer.
	// +optional
	// +kubebuilder:default=128
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=32768
	OutputTokens int32 `json:"outputTokens,omitempty"`

	// rangePercent spreads both lengths evenly, this far to either side.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=99
	RangePercent int32 `json:"rangePercent,omitempty"`
}

// FileDataset is a file of prompts, plain or gzipped, in exactly one place.
//
// +kubebuilder:validation:XValidation:rule="has(self.configMap) != has(self.volume)",message="set exactly one of configMap and volume"
type FileDataset struct {
	// configMap names an entry of a ConfigMap.
	// +optional
	ConfigMap *KeyRef `json:"configMap,omitempty"`

	// volume names a file on a volume.
	// +optional
	Volume *VolumeFile `json:"volume,omitempty"`

	// outputTokens is the length of each answer. Default: the file's, or else up to 256.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=32768
	OutputTokens *int32 `json:"outputTokens,omitempty"`
}

// VolumeFile is a file on a volume, which is mounted read-only.
//
// +kubebuilder:validation:XValidation:rule="[has(self.persistentVolumeClaim), has(self.hostPath), has(self.nfs), has(self.csi)].exists_one(set, set)",message="set exactly one of persistentVolumeClaim, hostPath, nfs and csi"
type VolumeFile struct {
	// path is the file's, within the volume.
	// +required
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule="self.matches('^[^/]') && !self.matches('(^|/)[.][.](/|$)')",message="must be relative to the volume, with no .."
	Path string `json:"path"`

	// persistentVolumeClaim is as in a pod's volume.
	// +optional
	PersistentVolumeClaim *corev1.PersistentVolumeClaimVolumeSource `json:"persistentVolumeClaim,omitempty"`

	// hostPath is as in a pod's volume.
	// +optional
	HostPath *corev1.HostPathVolumeSource `json:"hostPath,omitempty"`

	// nfs is as in a pod's volume.
	// +optional
	NFS *corev1.NFSVolumeSource `json:"nfs,omitempty"`

	// csi is as in a pod's volume.
	// +optional
	CSI *corev1.CSIVolumeSource `json:"csi,omitempty"`
}
