package arbiter

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"catnap.dev/catnap/internal/rest"
)

var (
	now   = time.Unix(1_000_000, 0)
	terms = Pool{
		Key: "ours", MinAwakeTime: new(10 * time.Second), MaxWait: new(30 * time.Second), DrainTimeout: time.Minute, Headroom: new(int64(5)),
		Allows: func(string) bool { return false },
	}
)

type trait func(*Member)

// member is on the GPU "0", of 100 bytes, and keeps 5 of them asleep.
func member(id string, state State, awake int64, traits ...trait) *Member {
	gpu := GPU{UUID: "0", Total: 100, Awake: awake, Asleep: 5, Own: map[State]int64{Awake: awake, Draining: awake, Asleep: 5}[state]}
	m := &Member{
		ID: id, Model: id, Pool: terms, EvictionPolicy: &EvictionPolicy{RestState: rest.Offloaded}, State: state,
		Since: now.Add(-time.Hour), LastUsed: now.Add(-time.Minute), GPUs: []GPU{gpu}, ReadAt: now,
	}
	for _, apply := range traits {
		apply(m)
	}
	return m
}

func asking(move rest.Move, since time.Duration) trait {
	return func(m *Member) { m.Turn = &Turn{ID: m.ID, Move: move, Since: now.Add(-since)} }
}

func on(uuids ...string) trait {
	return func(m *Member) {
		m.GPUs = slices.Repeat(m.GPUs, len(uuids))
		for i, uuid := range uuids {
			m.GPUs[i].UUID = uuid
		}
	}
}

func keeping(bytes int64) trait {
	return func(m *Member) { m.GPUs[0].Own, m.GPUs[0].Asleep = bytes, bytes }
}

func evictedForW(since time.Duration) trait {
	return func(m *Member) { m.EvictedFor, m.Since = "w", now.Add(-since) }
}

func calledFor(move rest.Move, since time.Duration) trait {
	return func(m *Member) { asking(move, since)(m); called(m) }
}

var (
	waiting = calledFor(rest.MoveWake, 0)
	overdue = calledFor(rest.MoveWake, time.Minute)
)

func moving(m *Member)      { m.Turn = &Turn{ID: m.ID, Move: rest.MoveStart, Granted: true} }
func busy(m *Member)        { m.Requests++ }
func called(m *Member)      { m.Requests, m.Held = m.Requests+1, m.Held+1 }
func cold(m *Member)        { m.LastUsed = now.Add(-time.Hour) }
func fresh(m *Member)       { m.Since = now.Add(-time.Second) }
func important(m *Member)   { m.EvictionPolicy.Priority = 1 }
func pinned(m *Member)      { m.EvictionPolicy.Pinned = true }
func evictLast(m *Member)   { m.EvictionPolicy.EvictLast = true }
func sleepless(m *Member)   { m.EvictionPolicy.RestState = rest.Stopped }
func leaving(m *Member)     { m.Terminating = true }
func stranger(m *Member)    { m.Pool.Key = "theirs" }
func lost(m *Member)        { m.Contact = Lost }
func unheard(m *Member)     { m.Contact = Unheard }
func blind(m *Member)       { m.GPUs = nil }
func shrunk(m *Member)      { m.GPUs[0].Own = 10 }
func all(m ...*Member) node { return m }

type node []*Member

// decide fills in each GPU's use, and puts the orders into words.
func (n node) decide(foreign int64) (string, time.Duration) {
	used := map[string]int64{}
	for _, m := range n {
		for _, gpu := range m.GPUs {
			used[gpu.UUID] += gpu.Own
		}
	}
	for _, m := range n {
		for i := range m.GPUs {
			gpu := &m.GPUs[i]
			gpu.Used = used[gpu.UUID] + foreign
			gpu.Free = gpu.Total - gpu.Used
		}
	}
	plan := Decide(n, now)
	var words []string
	for _, order := range plan.Orders {
		verb := [...]string{Grant: "grant", Evict: "sleep", CancelEviction: "cancel", ReportIdle: "watch", FailWait: "fail", SetBlocked: "block", GrantHostRAM: "lend", RefuseHostRAM: "deny"}[order.Kind]
		if order.Kind == Evict && order.RestState == rest.Stopped {
			verb = "stop"
		}
		switch {
		case order.Pause:
			verb = "pause"
		case order.Blocked.Final:
			verb = "refuse"
		case order.Blocked.PutOff:
			verb = "put off"
		case order.Kind == SetBlocked && order.Blocked.Message == "":
			verb = "unblock"
		}
		words = append(words, fmt.Sprint(verb, " ", order.To))
	}
	return strings.Join(words, ", "), plan.RecheckAfter
}

func TestDecide(t *testing.T) {
	w := func(traits ...trait) *Member { return member("w", Asleep, 50, traits...) }
	for name, c := range map[string]struct {
		node    node
		foreign int64
		want    string
	}{
		"what fits is let in":             {node: all(w(waiting), member("a", Awake, 45)), want: "grant w"},
		"headroom counts":                 {node: all(w(waiting), member("a", Awake, 46)), want: "sleep a"},
		"room to grow back is kept":       {node: all(w(waiting), member("a", Awake, 60, shrunk)), want: "sleep a"},
		"a turn locks the GPU":            {node: all(w(waiting), member("a", NoEngine, 10, moving))},
		"and no other GPU":                {node: all(w(waiting), member("a", NoEngine, 10, moving, on("1"))), want: "grant w"},
		"a lost member keeps its turn":    {node: all(w(waiting), member("a", NoEngine, 10, moving, lost))},
		"and its memory":                  {node: all(w(waiting), member("a", Awake, 60, lost)), want: "block w"},
		"nothing moves until all report":  {node: all(w(waiting), member("a", NoEngine, 10, unheard, on("1")))},
		"releases go first":               {node: all(w(overdue), member("a", Draining, 10, asking(rest.MoveSleep, 0))), want: "grant a"},
		"idle before busy":                {node: all(w(overdue), member("a", Awake, 40, busy, cold), member("b", Awake, 40, important)), want: "sleep b"},
		"low priority before high":        {node: all(w(waiting), member("a", Awake, 40, cold, important), member("b", Awake, 40)), want: "sleep b"},
		"then least recently used":        {node: all(w(waiting), member("a", Awake, 40), member("b", Awake, 40, cold)), want: "sleep b"},
		"no more than will do":            {node: all(w(waiting), member("a", Awake, 15, cold), member("b", Awake, 70)), want: "sleep b"},
		"all victims or none":             {node: all(member("w", Asleep, 80, waiting), member("a", Awake, 40), member("b", Awake, 40, busy)), want: "watch b"},
		"the busy go after maxWait":       {node: all(w(overdue), member("a", Awake, 60, busy)), want: "sleep a"},
		"but not within minAwakeTime":     {node: all(w(overdue), member("a", Awake, 60, fresh))},
		"a benchmark is spared":           {node: all(w(waiting), member("a", Awake, 40, evictLast, cold), member("b", Awake, 40, busy)), want: "watch b"},
		"unless nothing else would do":    {node: all(w(waiting), member("a", Awake, 60, evictLast)), want: "sleep a"},
		"what cannot sleep is stopped":    {node: all(w(waiting), member("a", Awake, 60, sleepless)), want: "stop a"},
		"the coldest leftover is stopped": {node: all(w(waiting), member("a", Asleep, 50, keeping(30)), member("b", Asleep, 50, keeping(30), cold)), want: "stop b"},
		"a sleep is preferred to a stop":  {node: all(w(waiting), member("a", Asleep, 50, keeping(30), cold), member("b", Awake, 30)), want: "sleep b"},
		"a leaving pod is waited for":     {node: all(w(waiting), member("a", Awake, 40, leaving, busy), member("b", Awake, 40))},
		"but not past maxWait":            {node: all(w(overdue), member("a", Awake, 40, leaving, busy), member("b", Awake, 40)), want: "sleep b"},
		"another pool is left alone":      {node: all(w(overdue), member("a", Awake, 60, stranger)), want: "block w"},
		"nobody is evicted in vain":       {node: all(w(overdue), member("a", Awake, 20)), foreign: 60, want: "block w"},
		"the blocked hold nobody up":      {node: all(w(overdue), member("a", Asleep, 20, waiting)), foreign: 60, want: "block w, grant a"},
		"too large is refused unasked":    {node: all(member("w", NoEngine, 96)), want: "refuse w"},
		"pinned memory is not on offer":   {node: all(w(overdue), member("a", Awake, 60, pinned)), want: "refuse w"},
		"the longer queue goes first":     {node: all(w(waiting), member("a", Asleep, 50, waiting, called)), want: "grant a"},
		"after higher priority":           {node: all(w(waiting, important), member("a", Asleep, 50, waiting, called)), want: "grant w"},
		"after a much longer wait":        {node: all(w(overdue), member("a", Asleep, 50, waiting, important)), want: "grant w"},
		"after a swap that has begun":     {node: all(w(waiting), member("a", Asleep, 50, overdue, evictedForW(0))), want: "grant w"},
		"the overdue keep all their GPUs": {node: all(w(overdue, on("0", "1")), member("a", NoEngine, 9, moving), member("b", Asleep, 9, waiting, on("1")))},
		"a long drain is given up":        {node: all(w(overdue), member("a", Draining, 60, busy, evictedForW(time.Minute))), want: "fail w"},
		"and one that nobody waits for":   {node: all(w(), member("a", Draining, 60, busy, evictedForW(0))), want: "cancel a"},
		"but not one that has just ended": {node: all(w(overdue), member("a", Draining, 60, evictedForW(time.Minute)))},
		"without NVML, one is awake":      {node: all(w(waiting, blind), member("a", Awake, 1)), want: "sleep a"},
		"so too if nobody has it":         {node: all(w(waiting, blind), member("a", Awake, 1, blind, func(m *Member) { m.Namespace, m.Pool.Key = "theirs", "theirs" })), want: "block w"},
	} {
		t.Run(name, func(t *testing.T) {
			if got, _ := c.node.decide(c.foreign); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestDecideLooksAgainWhenAClockRunsOut(t *testing.T) {
	for want, neighbour := range map[time.Duration]*Member{9 * time.Second: member("a", Awake, 60, fresh), 30 * time.Second: member("a", Awake, 60, busy)} {
		if _, got := all(member("w", Asleep, 50, waiting), neighbour).decide(0); got != want {
			t.Errorf("looks again after %s, want %s", got, want)
		}
	}
}

func TestLedgerGrantsATurnOnce(t *testing.T) {
	var ledger Ledger
	a, b := member("a", Asleep, 10, waiting), member("b", Asleep, 10, waiting)
	a.GPUs[0].Free, b.GPUs[0].Free = 90, 90
	for _, want := range []int{1, 0} {
		// The second time, the reports are from before the grant arrived.
		ledger.Put("node", *a)
		ledger.Put("node", *b)
		if orders := ledger.Decide("node", now).Orders; len(orders) != want {
			t.Fatalf("got %+v, want %d orders", orders, want)
		}
	}
	ledger.Remove("node", "a")
	if orders := ledger.Decide("node", now).Orders; !slices.Equal(orders, []Order{{To: "b", Kind: Grant, Turn: "b"}}) {
		t.Errorf("got %+v, want a grant to b", orders)
	}
}
