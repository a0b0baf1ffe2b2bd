// Package job is the program inside a benchmark's Job. It has no Kubernetes credentials: the operator dials
// it, assigns one engine after another to measure, and collects the results. The runner keeps the results
// until the operator has stored them, so an operator's restart loses none.
package job

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/bench"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/instrument"
)

// The variables that hold a runner's API keys.
const (
	KeyVariable          = "OPENAI_API_KEY"
	NeighbourKeyVariable = "CATNAP_NEIGHBOUR_API_KEY"
)

// State is the runner's report to the operator.
type State struct {
	// Prepared means that the dataset has been read, so an engine is worth starting.
	Prepared bool `json:"prepared,omitempty"`
	// Done counts the finished assignments.
	Done int `json:"done"`
	// Measuring is the UID of the pod that is being measured, and Neighbour that of the pod that it swaps with.
	Measuring string `json:"measuring,omitempty"`
	Neighbour string `json:"neighbour,omitempty"`
	Progress  string `json:"progress,omitempty"`
	// Runs are the results so far. The last run may be unfinished.
	Runs []v1alpha1.Run `json:"runs,omitempty"`
	// Failure says why the benchmark failed. No further assignment is run.
	Failure string `json:"failure,omitempty"`
}

// Config is what a Job is given.
type Config struct {
	Plan bench.Plan
	// APIKey goes only to the model, and NeighbourAPIKey only to its neighbour.
	APIKey, NeighbourAPIKey string
	// NeighbourWasAwake is as in bench.Neighbour.
	NeighbourWasAwake bool
	// SettingsPath is the file of the model's settings, which has the operator's public keys.
	SettingsPath string
	PodUID       string
	BindAddress  string
}

type runner struct {
	Config
	log      logr.Logger
	operator *control.Server[State]
	assigned control.Signal
	// stop ends the work, once the operator has stored the results.
	stop context.CancelFunc

	mu         sync.Mutex
	state      State
	assignment *control.Assignment
}

// Run carries out the operator's assignments until the operator has stored the results. It returns the
// benchmark's failure, if any.
func Run(ctx context.Context, config Config, log logr.Logger) error {
	working, stop := context.WithCancel(ctx)
	defer stop()
	r := &runner{Config: config, log: log, assigned: control.NewSignal(), stop: stop}
	r.operator = control.NewServer(config.PodUID, r)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(config.BindAddress, strconv.Itoa(control.Port)))
	if err != nil {
		return err
	}
	server := &http.Server{Handler: r.operator.Handler(), ReadHeaderTimeout: 10 * time.Second}
	go server.Serve(listener) //nolint:errcheck // It returns when it is closed.
	defer server.Close()

	err = r.work(working)
	if ctx.Err() != nil {
		err = errors.New("the runner's pod was stopped")
	}
	if err != nil {
		r.update(func(s *State) { s.Failure = err.Error() })
	}
	<-working.Done()
	r.operator.Farewell(context.WithoutCancel(ctx))
	return err
}

func (r *runner) work(ctx context.Context) error {
	if err := bench.CheckDataset(ctx, r.Plan); err != nil {
		return err
	}
	r.update(func(s *State) { s.Prepared = true })
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-r.assigned:
		}
		if err := r.measure(ctx, r.latestAssignment()); err != nil {
			return err
		}
		r.update(func(s *State) { s.Done, s.Measuring, s.Neighbour, s.Progress = s.Done+1, "", "", "" })
	}
}

func targetOf(pod control.Subject, key string, token func() string) bench.Target {
	return bench.Target{
		BaseURL: "http://" + net.JoinHostPort(pod.PodIP, strconv.Itoa(control.ServingPort)) + "/v1",
		Model:   pod.ServedName, APIKey: key, SleepLevel: pod.SleepLevel,
		Engine: instrument.Client{Address: control.PeerAt(pod.PodUID, pod.PodIP).Address, Token: token},
	}
}

func (r *runner) measure(ctx context.Context, a control.Assignment) error {
	target := targetOf(a.Subject, r.APIKey, func() string { return r.latestAssignment().Token })
	if swap := a.Swap; swap != nil {
		target.Neighbour = &bench.Neighbour{
			Target: targetOf(swap.Neighbour, r.NeighbourAPIKey, func() string { return r.latestAssignment().Swap.Neighbour.Token }),
			Source: swap.Neighbour.Model, Waiter: swap.Waiter, WasAwake: r.NeighbourWasAwake,
			MinAwakeTime: func() time.Duration { return r.latestAssignment().Swap.MinAwakeTime },
		}
	}
	for repeat := int32(1); repeat <= r.Plan.Spec.Repeats; repeat++ {
		earlier := slices.Clip(r.Report().Runs)
		where := place(a.Variant, repeat, r.Plan.Spec.Repeats)
		keep := func(run v1alpha1.Run, progress string) {
			run.Variant, run.Repeat = a.Variant, repeat
			run.Environment.Model, run.Environment.Image, run.Environment.Node = a.Model, a.Image, a.Node
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.state.Progress = where + progress; run.HasResults() {
				r.state.Runs = append(earlier, run) //nolint:gocritic // earlier is clipped, so reports already made keep their own.
			}
			r.operator.LoadChanged()
		}
		r.log.Info("Measuring", "variant", a.Variant, "repeat", repeat, "pod", a.PodIP)
		run, err := bench.Run(ctx, target, r.Plan, func(p bench.Progress) { keep(p.Finished, p.String()) })
		if keep(run, "done"); err != nil {
			return fmt.Errorf("%s%w", where, err)
		}
	}
	return nil
}

// place returns a prefix that names the variant and the repeat, if the benchmark has several.
func place(variant string, repeat, repeats int32) (prefix string) {
	if variant != "" {
		prefix = "variant " + variant + ": "
	}
	if repeats > 1 {
		prefix += fmt.Sprintf("repeat %d of %d: ", repeat, repeats)
	}
	return prefix
}

func (r *runner) update(change func(*State)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.state)
	r.operator.StateChanged()
}

func (r *runner) latestAssignment() control.Assignment {
	r.mu.Lock()
	defer r.mu.Unlock()
	return *r.assignment
}

// Report implements control.Pod.
func (r *runner) Report() State {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state
}

// Obey implements control.Pod. The operator sends the current assignment again whenever it renews the token.
func (r *runner) Obey(command control.Command) {
	if command.ResultsStored {
		r.stop()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch a := command.Assign; {
	case a == nil || a.Index != r.state.Done:
	case r.state.Measuring == "":
		r.assignment, r.state.Measuring, r.state.Neighbour = a, a.PodUID, a.NeighbourUID()
		r.assigned.Raise()
		r.operator.StateChanged()
	case r.state.Measuring == a.PodUID && r.state.Neighbour == a.NeighbourUID():
		r.assignment = a
	}
}

// OperatorKeys implements control.Pod. It reads the file each time, since a key may be reissued.
func (r *runner) OperatorKeys() []ed25519.PublicKey {
	settings, err := control.ReadSettings(r.SettingsPath)
	if err != nil {
		r.log.Error(err, "The operator cannot be recognised")
		return nil
	}
	return settings.OperatorKeys
}

// Ready implements control.Pod.
func (r *runner) Ready() bool { return true }
