package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Phase sums up a model or a replica in a word. Programs should read conditions instead.
//
// +kubebuilder:validation:Enum=Pending;Starting;Awake;Sleeping;Waiting;Waking;ScaledToZero;Failed
type Phase string

// The phases.
const (
	PhasePending  Phase = "Pending"
	PhaseStarting Phase = "Starting"
	PhaseAwake    Phase = "Awake"
	PhaseSleeping Phase = "Sleeping"
	// PhaseWaiting is asleep, with requests that wait for a turn on a shared GPU.
	PhaseWaiting      Phase = "Waiting"
	PhaseWaking       Phase = "Waking"
	PhaseScaledToZero Phase = "ScaledToZero"
	PhaseFailed       Phase = "Failed"
)

// ModelDeploymentStatus says what was observed and measured. A figure that was not measured is
// absent. Counts outlive pods and operators.
type ModelDeploymentStatus struct {
	// observedGeneration is the generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// phase sums up the model in a word.
	// +optional
	Phase Phase `json:"phase,omitempty"`

	// conditions follow the kstatus convention. Ready stays true while the model sleeps.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// url is the base URL for an OpenAI client.
	// +optional
	URL string `json:"url,omitempty"`

	// serviceName names the model's Service. It is the model's own name where Kubernetes allows that.
	// +optional
	ServiceName string `json:"serviceName,omitempty"`

	// servedNames are the names, adapters included, that reach this model at url.
	// +optional
	// +listType=atomic
	ServedNames []string `json:"servedNames,omitempty"`

	// apiKeys names the API keys that are in force. An added or removed key shows here only once every gateway
	// and every pod has the change.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	APIKeys []string `json:"apiKeys,omitempty"`

	// gatewayPort is the port of the gateway's pods that the Service uses while no pod is ready.
	// +optional
	GatewayPort int32 `json:"gatewayPort,omitempty"`

	// selector selects one pod for each replica. It leaves out the followers of a replica that spans
	// nodes.
	// +optional
	Selector string `json:"selector,omitempty"`

	// replicas is the number of replicas that have, or are getting, a pod.
	// +optional
	Replicas int32 `json:"replicas"`

	// pods is the number of pods in those replicas. It differs only where spec.nodes is above 1.
	// +optional
	Pods int32 `json:"pods"`

	// awakeReplicas is the number of replicas that answer without a wake.
	// +optional
	AwakeReplicas int32 `json:"awakeReplicas"`

	// requests counts the requests that wait for more than a wake. It is absent while none does. The
	// condition Waiting says what they wait for.
	// +optional
	Requests *WaitingRequests `json:"requests,omitempty"`

	// vllmVersion is the version of the engine that started last, as that engine reports it.
	// +optional
	VLLMVersion string `json:"vllmVersion,omitempty"`

	// api is what gateways answer from where no engine can. It outlives pods, and a change that replaces them clears it.
	// +optional
	API *ServedAPI `json:"api,omitempty"`

	// sleepBackend is the code that carries out the sleeps of the engine that started last. Stock is vLLM's own, and Catnap is
	// Catnap's. Custom is a backend that the engine's flags name, or vLLM's checkpoint executor. It is absent without sleep mode.
	// +optional
	SleepBackend string `json:"sleepBackend,omitempty"`

	// coldStart is the time that the engine which started last took from its launch until it was healthy, less any wait for its turn.
	// +optional
	ColdStart *metav1.Duration `json:"coldStart,omitempty"`

	// memory describes one replica: the last to sleep or, before any sleep, the last to start.
	// +optional
	Memory *MemoryStatus `json:"memory,omitempty"`

	// footprint is the most that a replica was seen to take, which a pool plans with. It outlives pods, and a change
	// that replaces them clears it. It is absent outside a pool.
	// +optional
	Footprint *Footprint `json:"footprint,omitempty"`

	// sleepingSince is when the last awake replica fell asleep. It is absent unless all sleep.
	// +optional
	SleepingSince *metav1.Time `json:"sleepingSince,omitempty"`

	// sleep totals the finished sleeps of all replicas.
	// +optional
	Sleep *SleepStatus `json:"sleep,omitempty"`

	// wake times the engine's wake calls, with the reload after level 2.
	// +optional
	Wake *WakeStatus `json:"wake,omitempty"`

	// checkpoint counts the checkpoints of all replicas, and gives the cost of the latest.
	// +optional
	Checkpoint *CheckpointStatus `json:"checkpoint,omitempty"`

	// restore times the restores from those checkpoints. A restore comes before a wake, and wake leaves it out.
	// +optional
	Restore *RestoreStatus `json:"restore,omitempty"`

	// callerWait times how long the first caller of each wake waited in the pod. That includes any wait
	// for a turn, any restore, and the wake check.
	// +optional
	CallerWait *CallerWaitStatus `json:"callerWait,omitempty"`

	// serving holds vLLM's own means since the running engines started. Wake checks count as requests.
	// +optional
	Serving *ServingStatus `json:"serving,omitempty"`

	// savings accounts the GPU time that the model has held and saved, and what its callers have waited.
	// +optional
	Savings *SavingsStatus `json:"savings,omitempty"`

	// wakeFailures lists the sleep levels that have failed lately, or that the engine's flags rule out. A
	// change that replaces the pods clears the list.
	// +optional
	// +listType=map
	// +listMapKey=level
	WakeFailures []WakeFailure `json:"wakeFailures,omitempty"`

	// revision is the one that new pods are made from: updateRevision or, after a rollback, currentRevision.
	// +optional
	Revision string `json:"revision,omitempty"`

	// updateRevision identifies the part of the spec that makes the pods.
	// +optional
	UpdateRevision string `json:"updateRevision,omitempty"`

	// currentRevision is the last revision that served. It is absent until one has.
	// +optional
	CurrentRevision string `json:"currentRevision,omitempty"`

	// failedRevision is updateRevision, if that failed to start. The condition UpdateFailed has the error.
	// +optional
	FailedRevision string `json:"failedRevision,omitempty"`

	// fallback has the names and the pool of currentRevision.
	// +optional
	Fallback *Fallback `json:"fallback,omitempty"`

	// replicaStatuses has an entry for each pod that is not a follower.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	ReplicaStatuses []ReplicaStatus `json:"replicaStatuses,omitempty"`

	// lastHandledSleepRequest is the last value of catnap.dev/sleep-requested-at that was acted on.
	// +optional
	LastHandledSleepRequest string `json:"lastHandledSleepRequest,omitempty"`

	// lastHandledWakeRequest is the last value of catnap.dev/wake-requested-at that was acted on.
	// +optional
	LastHandledWakeRequest string `json:"lastHandledWakeRequest,omitempty"`

	// lastHandledRestartRequest is the last value of catnap.dev/restart-requested-at that was acted on.
	// The condition Reconciling is present until every pod has been replaced.
	// +optional
	LastHandledRestartRequest string `json:"lastHandledRestartRequest,omitempty"`
}

// WaitingRequests counts requests that wait.
type WaitingRequests struct {
	// held is the number that have not reached an engine.
	// +optional
	Held int32 `json:"held,omitempty"`

	// paused is the number whose answers have begun, and go on when their engine wakes.
	// +optional
	Paused int32 `json:"paused,omitempty"`
}

// MemorySource says how GPU memory was measured. NVMLProcess counts the engine's own processes. NVMLDevice
// reads the whole devices before and after a sleep, so neighbours can distort it. EngineLog reads vLLM's
// log, whose figures also cover whole devices, and are rounded to 0.01 GiB.
//
// +kubebuilder:validation:Enum=NVMLProcess;NVMLDevice;EngineLog
type MemorySource string

// The memory sources, best first.
const (
	SourceNVMLProcess MemorySource = "NVMLProcess"
	SourceNVMLDevice  MemorySource = "NVMLDevice"
	SourceEngineLog   MemorySource = "EngineLog"
)

// MemoryStatus is a replica's memory, summed over its pods and GPUs. In a model's status it is rounded to MiB.
type MemoryStatus struct {
	// gpu is the GPU's product name.
	// +optional
	GPU string `json:"gpu,omitempty"`

	// source says how awake, sleeping and freed were measured.
	// +optional
	Source MemorySource `json:"source,omitempty"`

	// total is the size of the GPUs.
	// +optional
	Total *resource.Quantity `json:"total,omitempty"`

	// awake is what was in use just before the sleep or, before any sleep, after the start.
	// +optional
	Awake *resource.Quantity `json:"awake,omitempty"`

	// sleeping is what was in use just after the sleep, or after the checkpoint that followed it.
	// +optional
	Sleeping *resource.Quantity `json:"sleeping,omitempty"`

	// freed is awake minus sleeping.
	// +optional
	Freed *resource.Quantity `json:"freed,omitempty"`

	// freedPercent is freed as a share of awake, to one decimal.
	// +optional
	FreedPercent string `json:"freedPercent,omitempty"`

	// weights is the size of the weights, from vLLM's log. It is absent unless every worker logs its share.
	// +optional
	Weights *resource.Quantity `json:"weights,omitempty"`

	// hostRAM is the resident memory of the engine's processes, summed.
	// +optional
	HostRAM *resource.Quantity `json:"hostRAM,omitempty"`

	// measuredAt is when these figures were taken.
	// +required
	MeasuredAt metav1.Time `json:"measuredAt"`
}

// Footprint is a pool member's measured size. Each figure is rounded up to 64Mi.
type Footprint struct {
	// gpuExcess is the most that an engine has used of a GPU beyond its --gpu-memory-utilization.
	// +optional
	GPUExcess *resource.Quantity `json:"gpuExcess,omitempty"`

	// resident is the host RAM of an engine's processes after their start.
	// +optional
	Resident *resource.Quantity `json:"resident,omitempty"`

	// weightsCopy is the host RAM that a level 1 sleep adds to that.
	// +optional
	WeightsCopy *resource.Quantity `json:"weightsCopy,omitempty"`
}

// SleepStatus totals finished sleeps.
type SleepStatus struct {
	// count is the number of sleeps that have ended.
	// +required
	Count int64 `json:"count"`

	// total is their summed length.
	// +required
	Total metav1.Duration `json:"total"`
}

// WakeStatus times the wakes that succeeded. The statistics cover the wakes listed in recent.
type WakeStatus struct {
	// count is the number of wakes ever.
	// +required
	Count int64 `json:"count"`

	// last is the latest wake.
	// +required
	Last metav1.Duration `json:"last"`

	// min is the fastest.
	// +required
	Min metav1.Duration `json:"min"`

	// mean is the arithmetic mean.
	// +required
	Mean metav1.Duration `json:"mean"`

	// p50 is the median.
	// +required
	P50 metav1.Duration `json:"p50"`

	// p95 is the 95th percentile, linearly interpolated.
	// +required
	P95 metav1.Duration `json:"p95"`

	// max is the slowest.
	// +required
	Max metav1.Duration `json:"max"`

	// stdev is the sample standard deviation. It is absent until there have been two wakes.
	// +optional
	Stdev *metav1.Duration `json:"stdev,omitempty"`

	// recent are the last 20 wakes, oldest first.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Recent []metav1.Duration `json:"recent"`
}

// CheckpointStatus counts the checkpoints that succeeded.
type CheckpointStatus struct {
	// count is the number of checkpoints ever.
	// +required
	Count int64 `json:"count"`

	// last is the time that the latest checkpoint took.
	// +required
	Last metav1.Duration `json:"last"`

	// hostRAM is what the latest checkpoint added to the resident memory of the engine's processes.
	// +optional
	HostRAM *resource.Quantity `json:"hostRAM,omitempty"`
}

// RestoreStatus times the restores that led to a good wake.
type RestoreStatus struct {
	// count is the number of restores ever.
	// +required
	Count int64 `json:"count"`

	// last is the latest restore.
	// +required
	Last metav1.Duration `json:"last"`

	// max is the slowest restore ever.
	// +required
	Max metav1.Duration `json:"max"`
}

// CallerWaitStatus times callers' waits.
type CallerWaitStatus struct {
	// count is the number of wakes that had a caller waiting.
	// +required
	Count int64 `json:"count"`

	// last is the latest wait.
	// +required
	Last metav1.Duration `json:"last"`

	// max is the longest wait ever.
	// +required
	Max metav1.Duration `json:"max"`
}

// ServingStatus holds figures from vLLM's metrics.
type ServingStatus struct {
	// requests is the number of requests behind the means.
	// +required
	Requests int64 `json:"requests"`

	// meanTTFT is the mean time to the first token.
	// +optional
	MeanTTFT *metav1.Duration `json:"meanTTFT,omitempty"`

	// meanE2E is the mean time to the last token.
	// +optional
	MeanE2E *metav1.Duration `json:"meanE2E,omitempty"`
}

// WakeFailure counts the failed sleeps and wakes of one level. After two failures, the level is no longer
// used.
type WakeFailure struct {
	// level is the sleep level.
	// +required
	Level int32 `json:"level"`

	// count is the number of failures. If it is 1, ten good wakes in a row clear the entry.
	// +required
	Count int32 `json:"count"`

	// goodWakesSince is the number of wakes from this level that have succeeded since the last failure.
	// +optional
	GoodWakesSince int32 `json:"goodWakesSince,omitempty"`

	// unsupported means that the engine's flags rule the level out, so it is not used at all.
	// +optional
	Unsupported bool `json:"unsupported,omitempty"`

	// message gives the cause of the last failure, or the reason that the level is unsupported.
	// +required
	Message string `json:"message"`
}

// ReplicaStatus is the state of one pod.
type ReplicaStatus struct {
	// pod is the pod's name.
	// +required
	Pod string `json:"pod"`

	// phase sums up the replica in a word.
	// +required
	Phase Phase `json:"phase"`

	// message says what the replica waits for, or why it fails.
	// +optional
	Message string `json:"message,omitempty"`

	// fetch is present while the replica downloads its weights.
	// +optional
	Fetch *FetchStatus `json:"fetch,omitempty"`

	// engineRestarts counts the engine's restarts inside the running container.
	// +optional
	EngineRestarts int32 `json:"engineRestarts,omitempty"`

	// checkpointed means that the GPU's driver has moved the sleeping engine's CUDA contexts to host RAM. The next
	// wake begins with a restore.
	// +optional
	Checkpointed bool `json:"checkpointed,omitempty"`

	// freed is the GPU memory that this replica's sleep frees right now.
	// +optional
	Freed *resource.Quantity `json:"freed,omitempty"`

	// cursor marks the last entry of the pod's journal that this status counts, so that no entry is
	// counted twice.
	// +optional
	Cursor string `json:"cursor,omitempty"`

	// requestCursor marks the pod's requests that savings.requests counts, so that none is counted twice.
	// +optional
	RequestCursor *RequestCursor `json:"requestCursor,omitempty"`
}
