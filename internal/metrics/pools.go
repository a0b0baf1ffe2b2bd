package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"catnap.dev/catnap/api/v1alpha1"
)

var (
	poolCondition = describe("pool_condition", "1 for each condition in the pool's status.", "namespace", "pool", "condition", "status", "reason")
	poolMembers   = describe("pool_members", "Pods that have reported from one of the pool's GPUs.", "namespace", "pool")
	poolAwake     = describe("pool_awake_members", "Members that are awake.", "namespace", "pool")
	poolWaiting   = describe("pool_waiting_members", "Members that wait for a turn to start or wake.", "namespace", "pool")
	poolSaved     = describe("pool_saved_gpus", "GPUs that the members would take by themselves, less those that they share.", "namespace", "pool")
	poolSwaps     = describe("pool_swaps_total", "Starts and wakes for which another member was evicted.", "namespace", "pool")
)

// Pools exports the GPUPools that this operator has reconciled. The zero value has none.
type Pools struct {
	store[pool]
}

type pool struct {
	conditions              []condition
	members, awake, waiting int32
	saved                   *int32
	swaps                   int64
}

// Observe takes in how a pool stands.
func (p *Pools) Observe(key types.NamespacedName, status *v1alpha1.GPUPoolStatus) {
	p.update(key, func(p *pool) {
		p.conditions = conditionsOf(status.Conditions)
		p.members, p.awake, p.waiting, p.saved = status.Members, status.Awake, status.Waiting, nil
		if status.GPUsSaved != nil {
			p.saved = new(*status.GPUsSaved)
		}
	})
}

// CountSwaps adds swaps to a pool that has been observed.
func (p *Pools) CountSwaps(key types.NamespacedName, swaps int64) {
	p.update(key, func(p *pool) { p.swaps += swaps })
}

// Describe implements prometheus.Collector.
func (*Pools) Describe(to chan<- *prometheus.Desc) {
	describeAll(to, poolCondition, poolMembers, poolAwake, poolWaiting, poolSaved, poolSwaps)
}

// Collect implements prometheus.Collector.
func (p *Pools) Collect(to chan<- prometheus.Metric) {
	pools, _ := p.snapshot()
	for key, pool := range pools {
		s := samplerOf(to, key.Namespace, key.Name)
		s.conditions(poolCondition, pool.conditions)
		s.gauge(poolMembers, float64(pool.members))
		s.gauge(poolAwake, float64(pool.awake))
		s.gauge(poolWaiting, float64(pool.waiting))
		if pool.saved != nil {
			s.gauge(poolSaved, float64(*pool.saved))
		}
		s.counter(poolSwaps, float64(pool.swaps))
	}
}
