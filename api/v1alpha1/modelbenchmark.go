package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ModelBenchmark measures a model once, in a Job, and leaves a BenchmarkReport.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=mbench,categories=catnap
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Model,type=string,JSONPath=.spec.modelRef.name
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=.status.phase
// +kubebuilder:printcolumn:name=Progress,type=string,JSONPath=.status.progress
// +kubebuilder:printcolumn:name=Passed,type=string,JSONPath=`.status.conditions[?(@.type=="Passed")].status`
// +kubebuilder:printcolumn:name=Report,type=string,JSONPath=.status.latestReport
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
type ModelBenchmark struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what to measure. It cannot be changed.
	// +required
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a benchmark runs once, so its spec cannot be changed; create another"
	Spec ModelBenchmarkSpec `json:"spec"`

	// status says how far the benchmark has got.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status ModelBenchmarkStatus `json:"status,omitzero"`
}

// ModelBenchmarkList is a list of ModelBenchmarks.
//
// +kubebuilder:object:root=true
type ModelBenchmarkList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ModelBenchmark `json:"items"`
}

// ModelBenchmarkSpec says what to measure. The suites run in the order sleep, phases, serving, swap,
// against one replica. Counts are exact, and come after a warm-up.
//
// +kubebuilder:validation:XValidation:rule="has(self.sleep) || has(self.phases) || has(self.serving) || has(self.swap)",message="name at least one suite: sleep, phases, serving or swap"
// +kubebuilder:validation:XValidation:rule="!has(self.serving) || (has(self.variants) ? size(self.variants) : 1) * self.repeats * size(self.serving.rates) <= 160",fieldPath=".serving.rates",message="variants times repeats times rates may be 160 at most, which keeps a report small; split the benchmark"
// +kubebuilder:validation:XValidation:rule="!has(self.sleep) || (has(self.variants) ? size(self.variants) : 1) * self.repeats * self.sleep.iterations <= 500",fieldPath=".sleep.iterations",message="variants times repeats times iterations may be 500 at most, which keeps a report small; split the benchmark"
// +kubebuilder:validation:XValidation:rule="has(self.sleep) || !has(self.thresholds) || !(has(self.thresholds.maxWake) || has(self.thresholds.maxFirstTokenFromSleep) || has(self.thresholds.minFreedPercent))",fieldPath=".thresholds",message="maxWake, maxFirstTokenFromSleep and minFreedPercent need the sleep suite; add spec.sleep"
// +kubebuilder:validation:XValidation:rule="has(self.phases) || !has(self.thresholds) || !has(self.thresholds.minDecodeTokensPerSecond)",fieldPath=".thresholds",message="minDecodeTokensPerSecond needs the phases suite; add spec.phases"
// +kubebuilder:validation:XValidation:rule="has(self.serving) || !has(self.thresholds) || !(has(self.thresholds.maxP99TTFT) || has(self.thresholds.maxP99TPOT) || has(self.thresholds.maxP99E2E) || has(self.thresholds.minOutputTokensPerSecond) || has(self.thresholds.maxFailedPercent))",fieldPath=".thresholds",message="the maxP99 limits, minOutputTokensPerSecond and maxFailedPercent need the serving suite; add spec.serving"
// +kubebuilder:validation:XValidation:rule="!has(self.swap) || self.swap.neighbourRef.name != self.modelRef.name",fieldPath=".swap.neighbourRef",message="must name another model than modelRef"
// +kubebuilder:validation:XValidation:rule="!has(self.swap) || (has(self.variants) ? size(self.variants) : 1) * self.repeats * self.swap.iterations <= 500",fieldPath=".swap.iterations",message="variants times repeats times iterations may be 500 at most, which keeps a report small; split the benchmark"
// +kubebuilder:validation:XValidation:rule="has(self.swap) || !has(self.thresholds) || !has(self.thresholds.maxFirstTokenInSwap)",fieldPath=".thresholds",message="maxFirstTokenInSwap needs the swap suite; add spec.swap"
// +kubebuilder:validation:XValidation:rule="!has(self.serving) || !has(self.serving.route) || self.serving.route != 'Embeddings' || !has(self.thresholds) || !(has(self.thresholds.maxP99TTFT) || has(self.thresholds.maxP99TPOT) || has(self.thresholds.minOutputTokensPerSecond))",fieldPath=".thresholds",message="Embeddings generates no tokens, so maxP99TTFT, maxP99TPOT and minOutputTokensPerSecond cannot be met; use maxP99E2E"
type ModelBenchmarkSpec struct {
	// modelRef names a ModelDeployment in the same namespace.
	// +required
	ModelRef LocalRef `json:"modelRef"`

	// sleep measures what a sleep frees and what a wake costs.
	// +optional
	Sleep *SleepSuite `json:"sleep,omitempty"`

	// phases measures the load, the prefill and the decode, one batch at a time.
	// +optional
	Phases *PhasesSuite `json:"phases,omitempty"`

	// serving measures latency and throughput under open-loop load.
	// +optional
	Serving *ServingSuite `json:"serving,omitempty"`

	// swap measures what a caller waits when the model takes its GPU from a neighbour in its pool.
	// +optional
	Swap *SwapSuite `json:"swap,omitempty"`

	// variants run the suites on temporary copies of the model, one after another, in place of
	// the model itself, which may then be stopped.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=8
	Variants []Variant `json:"variants,omitempty"`

	// repeats is how often the suites run on each variant. From 2, tables show the spread.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=10
	Repeats int32 `json:"repeats,omitempty"`

	// seed decides arrivals, lengths and the choice of prompts. Default: a new one, which the
	// report records. Whatever it is, no run finds another's prompts in the prefix cache.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Seed *int32 `json:"seed,omitempty"`

	// thresholds set the Passed condition. Each must hold in every run, and at every rate.
	// +optional
	Thresholds *Thresholds `json:"thresholds,omitempty"`
}

// LocalRef names an object in the same namespace.
type LocalRef struct {
	// name is the object's name.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// Variant is a temporary copy of a model, with one replica, that the gateway does not route to.
type Variant struct {
	// name labels the variant's rows in a report.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// patch is a JSON merge patch on the model's spec.
	// +optional
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Patch *runtime.RawExtension `json:"patch,omitempty"`
}

// Thresholds are what a benchmark must show to pass. A figure that was not measured fails.
//
// +kubebuilder:validation:MinProperties=1
type Thresholds struct {
	// maxWake bounds the slowest wake call.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(us|µs|ms|s|m|h))+$') && duration(self) > duration('0s')",message="must be a time above 0 with its unit, such as 250ms or 2s"
	MaxWake *metav1.Duration `json:"maxWake,omitempty"`

	// maxFirstTokenFromSleep bounds the slowest first token from a sleeping engine.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(us|µs|ms|s|m|h))+$') && duration(self) > duration('0s')",message="must be a time above 0 with its unit, such as 250ms or 2s"
	MaxFirstTokenFromSleep *metav1.Duration `json:"maxFirstTokenFromSleep,omitempty"`

	// maxFirstTokenInSwap bounds the slowest first token of the swap suite.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(us|µs|ms|s|m|h))+$') && duration(self) > duration('0s')",message="must be a time above 0 with its unit, such as 250ms or 2s"
	MaxFirstTokenInSwap *metav1.Duration `json:"maxFirstTokenInSwap,omitempty"`

	// minFreedPercent bounds the share of its GPU memory that a sleep frees.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	MinFreedPercent *int32 `json:"minFreedPercent,omitempty"`

	// minDecodeTokensPerSecond bounds the decode phase's throughput.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MinDecodeTokensPerSecond *int32 `json:"minDecodeTokensPerSecond,omitempty"`

	// maxP99TTFT bounds the 99th percentile of the time to the first token.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(us|µs|ms|s|m|h))+$') && duration(self) > duration('0s')",message="must be a time above 0 with its unit, such as 250ms or 2s"
	MaxP99TTFT *metav1.Duration `json:"maxP99TTFT,omitempty"`

	// maxP99TPOT bounds the 99th percentile of the time per output token.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(us|µs|ms|s|m|h))+$') && duration(self) > duration('0s')",message="must be a time above 0 with its unit, such as 250ms or 2s"
	MaxP99TPOT *metav1.Duration `json:"maxP99TPOT,omitempty"`

	// maxP99E2E bounds the 99th percentile of the time to the last token.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]+)?(us|µs|ms|s|m|h))+$') && duration(self) > duration('0s')",message="must be a time above 0 with its unit, such as 250ms or 2s"
	MaxP99E2E *metav1.Duration `json:"maxP99E2E,omitempty"`

	// minOutputTokensPerSecond bounds the output throughput.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MinOutputTokensPerSecond *int32 `json:"minOutputTokensPerSecond,omitempty"`

	// maxFailedPercent bounds the share of requests that fail.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	MaxFailedPercent *int32 `json:"maxFailedPercent,omitempty"`
}

// BenchmarkPhase sums up a benchmark in a word. Programs should read conditions instead.
//
// +kubebuilder:validation:Enum=Pending;Running;Complete;Failed
type BenchmarkPhase string

// The phases of a benchmark.
const (
	BenchmarkPending  BenchmarkPhase = "Pending"
	BenchmarkRunning  BenchmarkPhase = "Running"
	BenchmarkComplete BenchmarkPhase = "Complete"
	BenchmarkFailed   BenchmarkPhase = "Failed"
)

// The conditions of a benchmark. Reconciling is true until one of Complete and Failed is, and
// Stalled is true with Failed, for kstatus.
const (
	ConditionComplete = "Complete"
	ConditionFailed   = "Failed"
	// ConditionPassed is present at the end of a benchmark that has thresholds.
	ConditionPassed = "Passed"
)

// Reasons of those conditions. That of Reconciling is the phase.
const (
	ReasonReportWritten   = "ReportWritten"
	ReasonRunFailed       = "RunFailed"
	ReasonThresholdsMet   = "ThresholdsMet"
	ReasonThresholdMissed = "ThresholdMissed"
)

// LabelBenchmark is on a benchmark's report, Job and copies of the model. It holds the
// benchmark's name, shortened with a hash if a label cannot.
const LabelBenchmark = "catnap.dev/benchmark"

// ModelBenchmarkStatus says how far a benchmark has got.
type ModelBenchmarkStatus struct {
	// observedGeneration is the generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// phase sums up the benchmark in a word.
	// +optional
	Phase BenchmarkPhase `json:"phase,omitempty"`

	// progress says what is being measured, as in "serving at 4/s: 120 of 200".
	// +optional
	Progress string `json:"progress,omitempty"`

	// conditions are Reconciling, Complete, Failed, Stalled and Passed.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// startTime is when the benchmark began, after any wait for the model's other benchmarks.
	// +optional
	StartTime *metav1.Time `json:"startTime,omitempty"`

	// completionTime is when it completed or failed.
	// +optional
	CompletionTime *metav1.Time `json:"completionTime,omitempty"`

	// latestReport names the BenchmarkReport.
	// +optional
	LatestReport string `json:"latestReport,omitempty"`

	// summary is a copy of the report's summary.
	// +optional
	Summary *ReportSummary `json:"summary,omitempty"`
}
