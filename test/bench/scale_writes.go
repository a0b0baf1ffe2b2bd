package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"catnap.dev/catnap/internal/units"
	"catnap.dev/catnap/test/localcluster"
)

// restTime outlasts the operator's pings and its longest retry, which are 10 s each.
const restTime = 15 * time.Second

// writesSince reads Catnap's requests from the API server's audit log, refused ones included.
func (r *rig) writesSince(since time.Time) ([]localcluster.Write, error) {
	writes, err := r.cluster.Writes()
	return slices.DeleteFunc(writes, func(w localcluster.Write) bool {
		return w.Time.Before(since) || !strings.HasPrefix(w.User, "system:serviceaccount:"+catnapNamespace+":")
	}), err
}

func count(writes []localcluster.Write, match func(localcluster.Write) bool) (n int) {
	for _, w := range writes {
		if match(w) {
			n++
		}
	}
	return n
}

func (r *rig) measureRest(ctx context.Context) ([]figure, error) {
	log.Print("Counting writes")
	// The last sleep's Event follows its status.
	time.Sleep(time.Second)
	before, err := r.cpuTimes(ctx)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	time.Sleep(restTime)
	after, err := r.cpuTimes(ctx)
	if err != nil {
		return nil, err
	}
	writes, err := r.writesSince(began)
	if err != nil {
		return nil, err
	}
	renewals := count(writes, func(w localcluster.Write) bool { return w.Resource == "leases" })
	if renewals == 0 {
		return nil, fmt.Errorf("the audit log shows no leader in the last %s", restTime)
	}
	return []figure{{
		name: "API writes while nothing changes, at 1,000 models", value: float64(len(writes) - renewals), format: "%.0f", limit: new(0.0),
		basis: fmt.Sprintf("in %s, besides %d renewals of the leader's Lease; the operators took %s of CPU",
			restTime, renewals, units.RoundDuration(after.since(before).operators)),
	}}, nil
}

// measureRestless uses a pool, in which a model sleeps far sooner than spec.sleep.after allows.
func (r *rig) measureRestless(ctx context.Context) ([]figure, error) {
	swaps, err := r.timeSwaps(ctx)
	if err != nil {
		return nil, err
	}
	writes, err := r.writesSince(swaps.began)
	if err != nil {
		return nil, err
	}
	writes = slices.DeleteFunc(writes, func(w localcluster.Write) bool {
		return w.Name != swappers[0] || w.Subresource != "status" || w.Time.After(swaps.ended)
	})
	if len(writes) < 2 {
		return nil, fmt.Errorf("the audit log has %d status writes for %s", len(writes), swappers[0])
	}
	span := writes[len(writes)-1].Time.Sub(writes[0].Time)
	return []figure{{
		name: "Status writes a second, for a model that sleeps and wakes without pause", value: float64(len(writes)-1) / span.Seconds(), format: "%.2f", limit: new(1.0),
		basis: fmt.Sprintf("%d more writes within %s of the first, for %d sleeps and wakes", len(writes)-1, units.RoundDuration(span), swapRounds),
	}}, nil
}
