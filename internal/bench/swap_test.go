package bench

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/instrument"
	"catnap.dev/catnap/internal/units"
)

// Every figure in these tests is made up.

// memberFacts are those of an engine that holds 5000Mi awake and 300Mi asleep, beside 1000Mi of a third member's.
func memberFacts(state control.State, journal ...control.Entry) instrument.Facts {
	journal = slices.Clone(journal)
	for i := range journal {
		journal[i].Seq = int64(i + 1)
	}
	return instrument.Facts{GPUs: 1, OtherGPUBytes: new(int64(1300 * units.MiB)), Report: control.Report{
		State: state, StateFor: time.Minute, Journal: journal, Pool: &control.PoolReport{Eviction: &control.Eviction{Model: "m"}},
		Engine: &control.Engine{Memory: control.Memory{Source: control.SourceNVMLProcess, Sleeping: new(int64(300 * units.MiB))}},
	}}
}

var (
	evictedEntry = control.Entry{Kind: control.Evicted}
	sleptEntry   = control.Entry{Kind: control.Slept, Level: 1, Took: 300 * time.Millisecond}
	wokeEntry    = control.Entry{Kind: control.Woke, Level: 2, Took: 500 * time.Millisecond}
)

func soundRound() round {
	r := round{
		model:     change{memberFacts(control.Sleeping, wokeEntry, sleptEntry), memberFacts(control.Awake, wokeEntry, sleptEntry, wokeEntry)},
		neighbour: change{memberFacts(control.Awake, wokeEntry), memberFacts(control.Sleeping, wokeEntry, evictedEntry, sleptEntry)},
	}
	r.ping.Took, r.ping.Held = 900*time.Millisecond, map[string]time.Duration{"queue": 320 * time.Millisecond, "wake": 505 * time.Millisecond, "check": 40 * time.Millisecond}
	return r
}

func TestOnlyASwapWithTheNeighbourAloneCounts(t *testing.T) {
	for want, spoil := range map[string]func(*round){
		"the model did not stay asleep":    func(r *round) { r.model.before.Report.Pool.Turn = &control.Turn{} },
		"the neighbour was busy":           func(r *round) { r.neighbour.before.Report.Requests = 1 },
		"the neighbour did not stay awake": func(r *round) { r.neighbour.before.Report.StateFor = 9 * time.Second },
		"the model had others'":            func(r *round) { r.model.after.OtherRequests++ },
		"the neighbour had others'":        func(r *round) { r.neighbour.after.OtherRequests++ },
		"did more than wake":               func(r *round) { r.model.before = memberFacts(control.Sleeping) },
		"did not go to sleep for the":      func(r *round) { r.neighbour.after = memberFacts(control.Sleeping, wokeEntry, sleptEntry) },
		"not only for it":                  func(r *round) { r.neighbour.after.Report.Pool.Eviction.Model = "third" },
		"took or freed 700Mi":              func(r *round) { r.model.after.OtherGPUBytes = new(int64(600 * units.MiB)) },
		"had begun before":                 func(r *round) { r.ping.Held["queue"] = time.Millisecond },
	} {
		r := soundRound()
		spoil(&r)
		err := errors.Join(r.checkStart(10*time.Second), r.checkSwap("m"))
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(want)))
		NewWithT(t).Expect(errors.As(err, new(disturbance))).To(BeTrue(), want)
	}

	g, r := NewWithT(t), soundRound()
	g.Expect(errors.Join(r.checkStart(10*time.Second), r.checkSwap("m"))).To(Succeed())
	r.ping.Held = nil
	g.Expect(r.checkSwap("m")).To(MatchError(ContainSubstring("kubectl catnap restart")))
	r.neighbour.after = r.neighbour.before
	g.Expect(r.checkSwap("m")).To(MatchError(errFitsBeside))
}

func TestTheHoldIsSplitIntoItsParts(t *testing.T) {
	const ms = time.Millisecond
	g, crowded := NewWithT(t), soundRound()
	crowded.neighbour.after = memberFacts(control.Sleeping, wokeEntry, evictedEntry, sleptEntry, evictedEntry, control.Entry{Kind: control.Checkpointed, Took: 700 * ms})
	crowded.model.after.Report.Journal[2].RestoreTook = 200 * ms
	crowded.ping.Held = map[string]time.Duration{"queue": 1030 * ms, "wake": 705 * ms}
	crowded.neighbour.after.Report.Engine.Checkpointed, crowded.model.after.OtherGPUBytes = true, new(int64(1000*units.MiB))
	g.Expect(crowded.checkSwap("m")).To(Succeed())

	result := swapResult([]round{soundRound(), crowded})
	g.Expect(result.Rounds).To(Equal([]v1alpha1.SwapRound{
		{FirstToken: duration(900 * ms), Held: duration(865 * ms), Sleep: duration(300 * ms), Wake: duration(500 * ms), Check: new(duration(40 * ms)), Handover: duration(25 * ms)},
		{
			FirstToken: duration(900 * ms), Held: duration(1735 * ms), Sleep: duration(300 * ms), Wake: duration(500 * ms),
			Checkpoint: new(duration(700 * ms)), Restore: new(duration(200 * ms)), Handover: duration(35 * ms),
		},
	}))
	g.Expect([]int64{result.Wake.Count, result.Check.Count, result.Checkpoint.Count, result.Restore.Count}).To(Equal([]int64{2, 1, 1, 1}))
	g.Expect([]time.Duration{result.Held.Mean.Duration, result.Handover.Mean.Duration}).To(HaveExactElements(1300*ms, 30*ms))
	g.Expect([]int32{result.Level, result.Neighbour.Level}).To(Equal([]int32{2, 1}))
	g.Expect(swapResult([]round{soundRound()}).Checkpoint).To(BeNil())
}

// fakeMember is one of two engines that do not fit beside each other.
type fakeMember struct {
	instrument.Engine
	// mu guards both members.
	mu    *sync.Mutex
	name  string
	other *fakeMember

	state   control.State
	journal []control.Entry
	others  int64
	busy    bool
	// onSwap is called with the number of each swap in which this member takes the GPU.
	onSwap func(int)
	swaps  int
}

func (f *fakeMember) Facts(context.Context) (instrument.Facts, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	facts := memberFacts(f.state, f.journal...)
	facts.OtherRequests, facts.Report.Pool.Eviction.Model = f.others, f.other.name
	if f.busy {
		facts.Report.Requests = 1
	}
	return facts, nil
}

func (f *fakeMember) Sleep(context.Context, int) (control.Entry, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.state != control.Awake {
		return control.Entry{}, errors.New("the engine is asleep already")
	}
	f.state, f.journal = control.Sleeping, append(f.journal, sleptEntry)
	return sleptEntry, nil
}

func (f *fakeMember) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if r.Header.Get("Authorization") != "Bearer key-of-"+f.name || r.URL.Path != "/v1/completions" {
		http.NotFound(w, r)
		return
	}
	if f.state == control.Sleeping {
		if f.other.state == control.Awake {
			f.other.state, f.other.journal = control.Sleeping, append(f.other.journal, evictedEntry, sleptEntry)
			f.swaps++
			f.onSwap(f.swaps)
		}
		f.state, f.journal = control.Awake, append(f.journal, wokeEntry)
		w.Header().Set("Server-Timing", fmt.Sprintf("catnap-queue;dur=%d, catnap-wake;dur=500", 300+f.swaps))
	}
	_, _ = fmt.Fprint(w, `data: {"choices":[{"text":"a","finish_reason":"stop"}]}`+"\n\n")
}

// newFakePair returns a model that sleeps, and its neighbour, which is awake.
func newFakePair(t *testing.T) (*fakeMember, Target) {
	mu := new(sync.Mutex)
	model := &fakeMember{mu: mu, name: "m", state: control.Sleeping}
	model.other = &fakeMember{mu: mu, name: "n", state: control.Awake, other: model, onSwap: func(int) {}}
	serve := func(f *fakeMember) Target {
		server := httptest.NewServer(f)
		t.Cleanup(server.Close)
		return Target{BaseURL: server.URL + "/v1", Model: f.name, APIKey: "key-of-" + f.name, Engine: f}
	}
	target := serve(model)
	target.Neighbour = &Neighbour{Target: serve(model.other), Waiter: "m", MinAwakeTime: func() time.Duration { return 0 }}
	return model, target
}

func (f *fakeMember) states() []control.State {
	f.mu.Lock()
	defer f.mu.Unlock()
	return []control.State{f.state, f.other.state}
}

var swapPlan = Plan{Spec: &v1alpha1.ModelBenchmarkSpec{Swap: &v1alpha1.SwapSuite{NeighbourRef: v1alpha1.LocalRef{Name: "n"}, Iterations: 1}}}

// The first swap is the run's warm-up, and the second is the suite's.
const firstTimedSwap = 3

func TestADisturbedRoundIsRunAgain(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	model, target := newFakePair(t)
	model.onSwap = func(swap int) {
		if swap == firstTimedSwap {
			model.others++
		}
	}
	run, err := Run(t.Context(), target, swapPlan, nil)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(run.Swap.Rounds).To(ConsistOf(HaveField("Handover.Duration", (firstTimedSwap+1)*time.Millisecond)))
	g.Expect(run.Swap.DiscardedRounds).To(BeEquivalentTo(1))
	g.Expect(run.Warnings).To(ConsistOf(ContainSubstring("the model had others' requests")))
	g.Expect(model.states()).To(HaveExactElements(control.Sleeping, control.Awake))
}

func TestASwapSuiteThatIsAlwaysDisturbedHasNoFigures(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	model, target := newFakePair(t)
	model.state, model.other.state = control.Awake, control.Sleeping
	model.onSwap = func(int) { model.other.others++ }
	run, err := Run(t.Context(), target, swapPlan, nil)
	g.Expect(err).To(MatchError(HaveSuffix("5 rounds in a row were disturbed; in the last, the neighbour had others' requests")))
	g.Expect(run.Swap).To(BeNil())
	g.Expect(model.states()).To(HaveExactElements(control.Awake, control.Sleeping))
}

func TestACancelledSwapSuiteGivesTheGPUBack(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	model, target := newFakePair(t)
	// The model is a copy, whose start has evicted the neighbour.
	model.state, model.other.state, target.Neighbour.WasAwake = control.Awake, control.Sleeping, true
	model.onSwap = func(int) { cancel() }
	_, err := Run(ctx, target, swapPlan, nil)
	g.Expect(err).To(MatchError(context.Canceled))
	g.Expect(model.states()).To(HaveExactElements(control.Sleeping, control.Awake))
}

func TestAModelWithCallersIsNotEvictedAtTheEnd(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	model, target := newFakePair(t)
	model.onSwap = func(int) { model.busy = true; cancel() }
	_, err := Run(ctx, target, swapPlan, nil)
	g := NewWithT(t)
	g.Expect(err).To(MatchError(context.Canceled))
	g.Expect(model.states()).To(HaveExactElements(control.Awake, control.Sleeping))
}
