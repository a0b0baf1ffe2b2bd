package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Distribution sums up some times. Percentiles are linearly interpolated.
type Distribution struct {
	// count is the number of samples.
	// +required
	Count int64 `json:"count"`

	// total is their sum.
	// +required
	Total metav1.Duration `json:"total"`

	// min is the least.
	// +required
	Min metav1.Duration `json:"min"`

	// mean is the arithmetic mean.
	// +required
	Mean metav1.Duration `json:"mean"`

	// p50 is the median.
	// +required
	P50 metav1.Duration `json:"p50"`

	// p90 is the 90th percentile.
	// +required
	P90 metav1.Duration `json:"p90"`

	// p95 is the 95th percentile.
	// +required
	P95 metav1.Duration `json:"p95"`

	// p99 is the 99th percentile.
	// +required
	P99 metav1.Duration `json:"p99"`

	// max is the greatest.
	// +required
	Max metav1.Duration `json:"max"`

	// stdev divides by n-1 in the sleep and swap suites, and by n elsewhere. It is 0 for one sample.
	// +required
	Stdev metav1.Duration `json:"stdev"`
}

// SleepResult is what the sleep suite found. Sizes are exact, in bytes.
type SleepResult struct {
	// level is the sleep level.
	// +required
	Level int32 `json:"level"`

	// backend is the sleep backend that the engine used, as in a model's status.
	// +optional
	Backend string `json:"backend,omitempty"`

	// memory is that of the first cycle.
	// +optional
	Memory *MemoryStatus `json:"memory,omitempty"`

	// sleepingGrowth is the last cycle's sleeping memory minus the first's. It is absent with only one
	// cycle.
	// +optional
	SleepingGrowth *resource.Quantity `json:"sleepingGrowth,omitempty"`

	// wake times the engine's wake calls, with the reload after level 2.
	// +required
	Wake Distribution `json:"wake"`

	// firstToken times a request to the sleeping engine until its first token. That includes any restore.
	// +required
	FirstToken Distribution `json:"firstToken"`

	// checkpoint is absent unless the suite made checkpoints.
	// +optional
	Checkpoint *CheckpointResult `json:"checkpoint,omitempty"`

	// coldStart is the time that the engine took from its launch until it was healthy.
	// +optional
	ColdStart *metav1.Duration `json:"coldStart,omitempty"`

	// sameAnswer means that the greedy answer after each wake equalled the answer from before the sleep.
	// +required
	SameAnswer bool `json:"sameAnswer"`

	// serving holds vLLM's own means over the requests of this suite, after its warm-up.
	// +optional
	Serving *ServingStatus `json:"serving,omitempty"`

	// cycles are the samples.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Cycles []SleepCycle `json:"cycles"`
}

// CheckpointResult is what the sleep suite's checkpoints cost.
type CheckpointResult struct {
	// duration times the checkpoints.
	// +required
	Duration Distribution `json:"duration"`

	// restore times the restores, each of which comes before a wake.
	// +required
	Restore Distribution `json:"restore"`

	// gpuMemory is the most that was in use after a checkpoint, measured as the suite's other GPU memory is.
	// +optional
	GPUMemory *resource.Quantity `json:"gpuMemory,omitempty"`

	// hostRAM is the most that a checkpoint added to the resident memory of the engine's processes.
	// +optional
	HostRAM *resource.Quantity `json:"hostRAM,omitempty"`
}

// SleepCycle is one sleep and wake.
type SleepCycle struct {
	// sleep is the length of the sleep call.
	// +required
	Sleep metav1.Duration `json:"sleep"`

	// checkpoint is the length of the checkpoint, if the cycle had one.
	// +optional
	Checkpoint *metav1.Duration `json:"checkpoint,omitempty"`

	// restore is the length of the restore from that checkpoint.
	// +optional
	Restore *metav1.Duration `json:"restore,omitempty"`

	// wake is the length of the wake calls.
	// +required
	Wake metav1.Duration `json:"wake"`

	// firstToken is the time from the request to its first token.
	// +required
	FirstToken metav1.Duration `json:"firstToken"`

	// sleeping is the GPU memory in use while asleep.
	// +optional
	Sleeping *resource.Quantity `json:"sleeping,omitempty"`
}

// PhasesResult is what the phases suite found.
type PhasesResult struct {
	// loadModel is from the engine's last start. Its latency is vLLM's own time for the weights,
	// and its memory covers the whole start, but for PyTorch's peaks, which vLLM resets during the start.
	// +optional
	LoadModel *PhaseResult `json:"loadModel,omitempty"`

	// prefill lasts from the request until the batch has its first tokens. Throughput is in samples.
	// +required
	Prefill PhaseResult `json:"prefill"`

	// decode lasts from there to the last token. Throughput is in tokens, and memory covers the prefill too.
	// +required
	Decode PhaseResult `json:"decode"`

	// perToken has the gaps between the tokens of one answer.
	// +required
	PerToken PhaseResult `json:"perToken"`
}

// PhaseResult is one phase.
type PhaseResult struct {
	// latency has a sample for each time that the phase ran.
	// +optional
	Latency *Distribution `json:"latency,omitempty"`

	// throughput is the phase's samples or tokens divided by its mean latency, per second.
	// +optional
	Throughput Decimal `json:"throughput,omitempty"`

	// memory holds the peaks during the phase.
	// +optional
	Memory *PeakMemory `json:"memory,omitempty"`
}

// PeakMemory holds peaks, in bytes, summed over the engine's GPUs.
type PeakMemory struct {
	// maxRAM is the resident memory of all the engine's processes.
	// +optional
	MaxRAM *resource.Quantity `json:"maxRAM,omitempty"`

	// maxGlobalVRAM is what was in use on the GPUs, by anyone.
	// +optional
	MaxGlobalVRAM *resource.Quantity `json:"maxGlobalVRAM,omitempty"`

	// maxProcessVRAM is what the engine's processes used of that.
	// +optional
	MaxProcessVRAM *resource.Quantity `json:"maxProcessVRAM,omitempty"`

	// maxReserved is PyTorch's own peak of memory reserved. It leaves out what is outside PyTorch's allocator: the
	// CUDA context and, by default in vLLM 0.35.0, the KV cache. With data parallelism it covers only the first engine.
	// +optional
	MaxReserved *resource.Quantity `json:"maxReserved,omitempty"`

	// maxAllocated is PyTorch's own peak of memory in tensors. It leaves out the same as maxReserved.
	// +optional
	MaxAllocated *resource.Quantity `json:"maxAllocated,omitempty"`
}

// ServingResult is what the serving suite found at one rate. Failed requests count in duration, but in no
// latency and no token count. Embeddings have no output tokens, ttft, tpot or itl.
type ServingResult struct {
	// rate is in requests a second, or inf.
	// +required
	Rate string `json:"rate"`

	// duration lasts from the schedule's start until the last answer's end.
	// +required
	Duration metav1.Duration `json:"duration"`

	// completed counts the requests whose stream gave a finish reason and no error, or that got their
	// embeddings.
	// +required
	Completed int32 `json:"completed"`

	// failed counts the rest.
	// +required
	Failed int32 `json:"failed"`

	// failures counts them by cause, commonest first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	Failures []FailureCount `json:"failures,omitempty"`

	// inputTokens is summed over completed requests.
	// +optional
	InputTokens *int64 `json:"inputTokens,omitempty"`

	// outputTokens is summed over completed requests.
	// +optional
	OutputTokens *int64 `json:"outputTokens,omitempty"`

	// requestsPerSecond is completed divided by duration.
	// +required
	RequestsPerSecond Decimal `json:"requestsPerSecond"`

	// goodRequestsPerSecond counts only those within the goodput limits.
	// +optional
	GoodRequestsPerSecond Decimal `json:"goodRequestsPerSecond,omitempty"`

	// outputTokensPerSecond is outputTokens divided by duration.
	// +optional
	OutputTokensPerSecond Decimal `json:"outputTokensPerSecond,omitempty"`

	// totalTokensPerSecond counts inputTokens too.
	// +optional
	TotalTokensPerSecond Decimal `json:"totalTokensPerSecond,omitempty"`

	// ttft is the time from sending a request to its first chunk.
	// +optional
	TTFT *Distribution `json:"ttft,omitempty"`

	// tpot is the time per output token: each request's time after its first chunk, divided by its tokens
	// after the first.
	// +optional
	TPOT *Distribution `json:"tpot,omitempty"`

	// itl has the gaps between chunks, of all requests together.
	// +optional
	ITL *Distribution `json:"itl,omitempty"`

	// e2e is the time from sending a request to its last chunk.
	// +optional
	E2E *Distribution `json:"e2e,omitempty"`

	// lateness is how far the load generator itself fell behind its schedule. Waits for a slot under
	// maxConcurrency do not count.
	// +optional
	Lateness *Distribution `json:"lateness,omitempty"`
}

// FailureCount counts the requests that failed in one way.
type FailureCount struct {
	// cause is a class, such as "HTTP 503", and then the server's own reason, less any prompt or key that it
	// quoted. N stands for a number that differed between the requests.
	// +required
	Cause string `json:"cause"`

	// count is the number of requests.
	// +required
	Count int32 `json:"count"`
}
