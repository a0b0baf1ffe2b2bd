package v1alpha1

// Conditions that follow the kstatus convention.
const (
	// ConditionReady is true when a request would be answered, be it after a wake.
	ConditionReady = "Ready"
	// ConditionReconciling is present while pods are being started, replaced or removed.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is present while the model cannot serve its spec until someone mends something.
	ConditionStalled = "Stalled"
)

// ConditionSleeping is true when the model has pods and all of them are asleep.
const ConditionSleeping = "Sleeping"

// ConditionWaiting is present while requests wait for more than a wake. It says how many, and behind whom.
const ConditionWaiting = "Waiting"

// Reasons of the Waiting condition. Sleeping has them too, while requests wait.
const (
	ReasonRequestsHeld   = "RequestsHeld"
	ReasonRequestsPaused = "RequestsPaused"
)

// Warnings, each present only while it is true.
const (
	// ConditionSleepIncomplete means that a sleep succeeded but freed too little.
	ConditionSleepIncomplete = "SleepIncomplete"
	// ConditionVersionDefect means that this vLLM release keeps the weights on the GPU.
	ConditionVersionDefect = "VersionDefect"
	// ConditionSleepBlocked means that an idle replica stays awake.
	ConditionSleepBlocked = "SleepBlocked"
	// ConditionSleepLevelAbandoned means that a level is not used: its wakes kept failing, or the engine's flags rule it out.
	ConditionSleepLevelAbandoned = "SleepLevelAbandoned"
	// ConditionSleepBackendUnavailable means that an engine does not use Catnap's sleep backend, although sleep.backend chooses it.
	ConditionSleepBackendUnavailable = "SleepBackendUnavailable"
	// ConditionWakeBlocked means that the GPU has no room for a wake.
	ConditionWakeBlocked = "WakeBlocked"
	// ConditionWakeUnchecked means that the model answers no request that a wake could be checked with.
	ConditionWakeUnchecked = "WakeUnchecked"
	// ConditionReplicaFailure means that some replicas fail while others serve.
	ConditionReplicaFailure = "ReplicaFailure"
	// ConditionHung means that a pod's engine or its node's GPU driver has stopped answering.
	ConditionHung = "Hung"
	// ConditionNameConflict means that an older model serves one of this model's names.
	ConditionNameConflict = "NameConflict"
	// ConditionServiceUnavailable means that the model's Service cannot be made to lead to the gateways, so the model keeps its pods.
	ConditionServiceUnavailable = "ServiceUnavailable"
	// ConditionScheduleInvalid means that a schedule is ignored.
	ConditionScheduleInvalid = "ScheduleInvalid"
)

// Reasons of the Ready, Reconciling, Stalled and ReplicaFailure conditions. A failing pod
// passes on the kubelet's or the scheduler's own reason, such as ErrImagePull or Unschedulable.
const (
	ReasonServing                = "Serving"
	ReasonScaledToZero           = "ScaledToZero"
	ReasonStopped                = "Stopped"
	ReasonStarting               = "Starting"
	ReasonUpdating               = "Updating"
	ReasonScaling                = "Scaling"
	ReasonEngineFailed           = "EngineFailed"
	ReasonDriverHung             = "DriverHung"
	ReasonSecretMissing          = "SecretMissing"
	ReasonObjectRefused          = "ObjectRefused"
	ReasonLeaderWorkerSetMissing = "LeaderWorkerSetMissing"
	ReasonGatewayFull            = "GatewayFull"
	ReasonSupervisorUnreachable  = "SupervisorUnreachable"
)

// Reasons of a Sleeping condition that is true. While it is false, its reason is the phase.
const (
	ReasonIdle       = "Idle"
	ReasonKeptAsleep = "KeptAsleep"
	// ReasonStartPutOff means that no engine has started yet, because its pool's GPU is in use and nobody has called.
	ReasonStartPutOff = "StartPutOff"
)

// Reasons of the warnings. Hung also uses ReasonDriverHung.
const (
	ReasonFreedTooLittle      = "FreedTooLittle"
	ReasonWeightsStayOnGPU    = "WeightsStayOnGPU"
	ReasonMemoryLimitTooSmall = "MemoryLimitTooSmall"
	ReasonWakesFailed         = "WakesFailed"
	ReasonLevelUnsupported    = "LevelUnsupported"
	ReasonStockBackend        = "StockBackend"
	ReasonCustomBackend       = "CustomBackend"
	ReasonEngineHung          = "EngineHung"
	ReasonGPUMemoryInUse      = "GPUMemoryInUse"
	ReasonNoUsableRoute       = "NoUsableRoute"
	ReasonNameTaken           = "NameTaken"
	ReasonUnreadableSchedule  = "UnreadableSchedule"
)
