package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BenchmarkReport holds a benchmark's results. The operator writes it once, and it outlives its
// Job and its benchmark. A figure that was not measured is absent.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=breport,categories=catnap
// +kubebuilder:printcolumn:name=Model,type=string,JSONPath=.report.spec.modelRef.name
// +kubebuilder:printcolumn:name=Outcome,type=string,JSONPath=.report.outcome
// +kubebuilder:printcolumn:name=Freed,type=string,JSONPath=.report.summary.freed
// +kubebuilder:printcolumn:name=Wake,type=string,JSONPath=.report.summary.meanWake
// +kubebuilder:printcolumn:name=TTFT,type=string,JSONPath=.report.summary.medianTTFT
// +kubebuilder:printcolumn:name="Tok/s",type=string,JSONPath=.report.summary.outputTokensPerSecond
// +kubebuilder:printcolumn:name=GPU,type=string,JSONPath=.report.summary.gpu
// +kubebuilder:printcolumn:name=Swap,type=string,priority=1,JSONPath=.report.summary.meanSwap
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
type BenchmarkReport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// report holds the results, and cannot be changed. It is not in status, so that backups and kubectl
	// apply keep it.
	// +required
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a report cannot be changed"
	Report Report `json:"report"`
}

// BenchmarkReportList is a list of BenchmarkReports.
//
// +kubebuilder:object:root=true
type BenchmarkReportList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []BenchmarkReport `json:"items"`
}

// Decimal is a number in decimal notation, such as "139.014". The API has no floats.
//
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:Pattern=`^-?[0-9]+(\.[0-9]+)?$`
type Decimal string

// Report is what a benchmark found.
type Report struct {
	// benchmark is the ModelBenchmark's name.
	// +required
	Benchmark string `json:"benchmark"`

	// spec is what was asked for.
	// +required
	Spec ModelBenchmarkSpec `json:"spec"`

	// seed repeats the same arrivals and lengths when given as spec.seed.
	// +required
	Seed int32 `json:"seed"`

	// startTime is when the benchmark began, after any wait for the model's other benchmarks.
	// +required
	StartTime metav1.Time `json:"startTime"`

	// completionTime is when it completed or failed.
	// +required
	CompletionTime metav1.Time `json:"completionTime"`

	// outcome is Complete or Failed.
	// +required
	Outcome BenchmarkPhase `json:"outcome"`

	// failure says why the benchmark failed. The suites that had finished are kept.
	// +optional
	Failure string `json:"failure,omitempty"`

	// missedThresholds has an entry for each threshold that did not hold, with the worst figure of each variant that missed it.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	MissedThresholds []string `json:"missedThresholds,omitempty"`

	// summary holds the headline figures.
	// +optional
	Summary ReportSummary `json:"summary,omitzero"`

	// runs has an entry for each variant and repeat, in the order that they ran.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=80
	Runs []Run `json:"runs,omitempty"`
}

// ReportSummary holds rounded figures of the first run.
type ReportSummary struct {
	// gpu is the GPU's product name.
	// +optional
	GPU string `json:"gpu,omitempty"`

	// freed is the GPU memory that a sleep freed.
	// +optional
	Freed *resource.Quantity `json:"freed,omitempty"`

	// meanWake is the mean wake call.
	// +optional
	MeanWake *metav1.Duration `json:"meanWake,omitempty"`

	// meanSwap is the mean time to the first token in a swap.
	// +optional
	MeanSwap *metav1.Duration `json:"meanSwap,omitempty"`

	// decodeTokensPerSecond is the decode phase's throughput.
	// +optional
	DecodeTokensPerSecond Decimal `json:"decodeTokensPerSecond,omitempty"`

	// rate is the serving rate with the most output, which the next two figures are from.
	// +optional
	Rate string `json:"rate,omitempty"`

	// outputTokensPerSecond is the output throughput at that rate.
	// +optional
	OutputTokensPerSecond Decimal `json:"outputTokensPerSecond,omitempty"`

	// medianTTFT is the median time to the first token at that rate.
	// +optional
	MedianTTFT *metav1.Duration `json:"medianTTFT,omitempty"`

	// warnings counts the warnings of all runs.
	// +optional
	Warnings int32 `json:"warnings,omitempty"`
}

// Run is one pass of the suites over one engine.
type Run struct {
	// variant is the variant's name, or empty for the model itself.
	// +optional
	Variant string `json:"variant,omitempty"`

	// repeat counts from 1.
	// +required
	Repeat int32 `json:"repeat"`

	// environment says what was measured, and what else went on.
	// +required
	Environment Environment `json:"environment"`

	// warnings are reasons to doubt a figure.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Warnings []string `json:"warnings,omitempty"`

	// sleep is the sleep suite's result.
	// +optional
	Sleep *SleepResult `json:"sleep,omitempty"`

	// phases is the phases suite's result.
	// +optional
	Phases *PhasesResult `json:"phases,omitempty"`

	// serving has the serving suite's result at each rate.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	Serving []ServingResult `json:"serving,omitempty"`

	// route is where the serving suite's requests went. A report from before this field existed used
	// Completions, at temperature 0.
	// +optional
	Route Route `json:"route,omitempty"`

	// sampling is what those requests asked for.
	// +optional
	Sampling *Sampling `json:"sampling,omitempty"`

	// swap is the swap suite's result.
	// +optional
	Swap *SwapResult `json:"swap,omitempty"`
}

// Environment says what was measured, and what else went on.
type Environment struct {
	// model is the model's id or path.
	// +required
	Model string `json:"model"`

	// image is the engine's container image.
	// +optional
	Image string `json:"image,omitempty"`

	// vllmVersion is the version that the engine reports.
	// +optional
	VLLMVersion string `json:"vllmVersion,omitempty"`

	// gpu is the GPU's product name.
	// +optional
	GPU string `json:"gpu,omitempty"`

	// gpus is the number of GPUs that the engine uses.
	// +optional
	GPUs int32 `json:"gpus,omitempty"`

	// node is where the engine ran.
	// +optional
	Node string `json:"node,omitempty"`

	// otherRequests counts the requests that other callers sent to the same replica during the run.
	// +optional
	OtherRequests *int64 `json:"otherRequests,omitempty"`

	// otherGPUMemory is the most memory that other processes were seen to use on the same GPUs.
	// +optional
	OtherGPUMemory *resource.Quantity `json:"otherGPUMemory,omitempty"`
}
