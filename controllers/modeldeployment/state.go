package modeldeployment

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/disruption"
	"catnap.dev/catnap/internal/operator/policy"
)

// modelState is what the operator keeps of one model between reconciles. A new operator does
// without it. Only the model's own reconcile touches it.
type modelState struct {
	uid types.UID
	// pods are by UID. A pod that has ended stays here until status has counted its last report.
	pods          map[types.UID]*linkedPod
	demand        policy.Demand
	handedOverAt  time.Time
	outages       disruption.Outages
	statusWritten time.Time
	update        policy.UpdateMemory
	refused       refusedRevision
	swapEvents    *rate.Limiter
	// absences are by the UID of the StatefulSet's owner. They are nil until the first look at the model.
	absences map[types.UID]absence
	// lacksPolicy means that a group's NetworkPolicy could not be written.
	lacksPolicy bool
	// fetcher is nil unless an update waits for a Job whose pod runs.
	fetcher *control.Link[control.Fetch]
	// requestWrites limits the status writes that only count requests.
	requestWrites *rate.Limiter
	// secrets names the Secrets that have been read for the model.
	secrets []string
}

// linkedPod is a pod with its link, which the registry opens and closes.
type linkedPod struct {
	pod      *corev1.Pod
	link     *control.Link[control.Report]
	departed bool
}

func (s *modelState) dropFetcher() {
	if s.fetcher != nil {
		s.fetcher.Close()
		s.fetcher = nil
	}
}

func (s *modelState) dropDeparted() {
	maps.DeleteFunc(s.pods, func(_ types.UID, pod *linkedPod) bool { return pod.departed })
}

type modelStates struct {
	mu     sync.Mutex
	byName map[types.NamespacedName]*modelState
}

// get returns the state under a name, or else a new state for the model with this UID.
func (s *modelStates) get(key types.NamespacedName, uid types.UID) *modelState {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byName == nil {
		s.byName = map[types.NamespacedName]*modelState{}
	}
	if s.byName[key] == nil {
		s.byName[key] = &modelState{
			uid: uid, pods: map[types.UID]*linkedPod{}, swapEvents: rate.NewLimiter(rate.Every(swapEventInterval), swapEventBurst),
			requestWrites: rate.NewLimiter(rate.Every(requestWriteInterval), requestWriteBurst),
		}
	}
	return s.byName[key]
}

func (s *modelStates) remove(key types.NamespacedName) *modelState {
	s.mu.Lock()
	defer s.mu.Unlock()
	removed := s.byName[key]
	delete(s.byName, key)
	return removed
}
