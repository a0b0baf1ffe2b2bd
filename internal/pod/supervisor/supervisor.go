// Package supervisor is vLLM's parent, and the only way in for its requests. One process owns both
// the gate and the sleep call, so no request can meet a sleeping engine.
//
// The package is wiring. Request handlers touch only the gate. Package lifecycle decides what
// happens to the engine, the loop feeds it events, and an executor does the slow work that it asks for.
//
// Where a replica spans several pods, all that is the leader's work. See follower for the others'.
package supervisor

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"

	"catnap.dev/catnap/internal/accesslog"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/instrument"
	"catnap.dev/catnap/internal/pod/engine"
	"catnap.dev/catnap/internal/pod/gate"
	"catnap.dev/catnap/internal/pod/group"
	"catnap.dev/catnap/internal/pod/lifecycle"
	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/tracing"
	"catnap.dev/catnap/internal/vllm"
)

// A pool member reads its GPUs at these intervals, the shorter while it waits for a turn.
const gpuWatchInterval, gpuWaitInterval = 2 * time.Second, 200 * time.Millisecond

// Config is what stays fixed for the life of a pod.
type Config struct {
	Launch       vllm.Launch
	SettingsPath string
	PodUID       string
	BindAddress  string
	// MemoryLimit is the container's, in bytes; 0 is unknown.
	MemoryLimit int64
	// Pooled means that the GPUs are shared, so every move of memory takes a turn.
	Pooled bool
	// AdaptersOf is the revision whose adapters the pod takes from the settings. It is empty if Launch has them.
	AdaptersOf string
	// ShutdownDelay is how long new requests are still taken after SIGTERM, until gateways and
	// kube-proxy have learned of it.
	ShutdownDelay time.Duration
	Limits        proxy.Limits
	// Labels name the pod and its model, in the access log and in spans.
	Labels proxy.Labels
	// Tracer is nil if tracing is off.
	Tracer *tracing.Tracer
}

func (c Config) listen(ctx context.Context, port int) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(c.BindAddress, strconv.Itoa(port)))
}

func (c Config) membership() group.Membership {
	return group.Membership{Size: c.Launch.Nodes, Rank: c.Launch.Rank, Leader: c.Launch.Leader}
}

type supervisor struct {
	Config
	log         logr.Logger
	host        *engine.Host
	names       []string
	reader      *proxy.RequestReader
	gate        *gate.Gate
	loop        *loop
	settings    *settings
	control     *control.Server[control.Report]
	instruments *instruments
	traffic     traffic
	store       store
	// accessLog is written to while the settings ask for it.
	accessLog *accesslog.Log
	// api is replaced whole, by each engine that starts.
	api atomic.Pointer[control.API]
	// answers counts the inference requests that engines have answered whole.
	answers atomic.Int64
	// engineBusyAt is when the engine's gauges last showed a request, in Unix nanoseconds. lacksGauges means that the last scrape had none.
	engineBusyAt atomic.Int64
	lacksGauges  atomic.Bool
	// lobby is nil in a replica of one pod.
	lobby *group.Lobby
	// stopping ends on SIGTERM, some time before the work does.
	stopping context.Context
}

// Run supervises until ctx ends, then finishes the requests in hand and stops the engine.
func Run(ctx context.Context, config Config, log logr.Logger) error {
	config.Launch.LoadsAdapters = config.AdaptersOf != ""
	if config.Launch.Rank > 0 {
		return runFollower(ctx, config, log)
	}
	// A group cannot do without any of its pods, so a follower's SIGTERM is the leader's too.
	ctx, terminate := context.WithCancel(ctx)
	defer terminate()
	s, err := newSupervisor(ctx, config, log)
	if err != nil {
		return err
	}
	defer s.accessLog.Flush()
	if s.Launch.Nodes > 1 {
		s.lobby = group.NewLobby(s.membership(), func() string { return s.settings.get().GroupKey }, terminate)
	}
	serving, err := s.listen(ctx, control.ServingPort)
	if err != nil {
		return err
	}
	controlling, err := s.listen(ctx, control.Port)
	if err != nil {
		return errors.Join(err, serving.Close())
	}
	servingServer := s.Limits.NewPodServer(s)
	controlServer := s.Limits.NewServer(s.controlHandler())

	tasks, alive := errgroup.WithContext(context.WithoutCancel(ctx))
	context.AfterFunc(alive, terminate)
	go s.loop.run()
	go s.settings.follow(alive)
	go s.watchGPUs(alive)
	go s.limitSockets(alive)
	tasks.Go(func() error { return proxy.Serve(servingServer, serving) })
	tasks.Go(func() error { return proxy.Serve(controlServer, controlling) })
	tasks.Go(func() error {
		<-ctx.Done()
		return errors.Join(s.shutDown(alive, servingServer), controlServer.Close())
	})
	return tasks.Wait()
}

func newSupervisor(stopping context.Context, config Config, log logr.Logger) (s *supervisor, err error) {
	config.Launch = config.Launch.WithToolFlags().WithFrontEndFlags()
	s = &supervisor{Config: config, log: log, stopping: stopping, names: config.Launch.AllNames(), reader: proxy.NewRequestReader(config.Limits)}
	s.reader.PodUID = config.PodUID
	s.store.isOn, s.store.podTag = config.Launch.StoresResponses(), vllm.PodTag(config.PodUID)
	s.api.Store(&control.API{CORS: config.Launch.CORS()})
	if s.host, err = engine.NewHost(config.Launch, config.MemoryLimit, log); err != nil {
		return nil, err
	}
	s.accessLog = accesslog.New(s.host.Stdout.BetweenLines(), log)
	if s.settings, err = loadSettings(config.SettingsPath, log, s.applySettings); err != nil {
		return nil, err
	}
	fixed := lifecycle.Config{
		ID: strings.ToLower(rand.Text()[:10]), Pooled: s.Pooled, HasFollowers: s.Launch.Nodes > 1,
		SleepMode: s.Launch.SleepMode, Unsupported: s.unsupported(""), AdaptersOf: s.AdaptersOf,
		Fetches: s.host.Launch.FetchCommand() != nil, WaitsForTurn: s.Pooled && s.host.Launch.WaitsForTurn(),
	}
	if s.Pooled {
		if s.host.Launch, fixed.Utilization, err = s.host.Launch.Bounded(os.Getenv, os.ReadFile); err != nil {
			fixed.StartError = engine.Publishable(err.Error())
		}
		fixed.GPUsNeeded = s.host.Launch.GPUsNeeded(os.Getenv, os.ReadFile)
	}
	s.control = control.NewServer(config.PodUID, s)
	s.control.OnConnection = func(connected bool) { s.loop.post(lifecycle.Operator{Connected: connected}) }
	s.host.Driver.OnHang = func(hung bool) { s.loop.post(lifecycle.Driver{Hung: hung}) }
	s.gate = gate.New(s.control.LoadChanged)
	s.instruments = &instruments{supervisor: s}
	s.loop = newLoop(s, lifecycle.New(fixed, *s.settings.get(), time.Now()))
	s.refuseIfKeptAsleep()
	return s, nil
}

// shutDown answers the requests in hand, stops the engine, and tells the operator.
func (s *supervisor) shutDown(ctx context.Context, serving *proxy.Server) error {
	s.log.Info("Stopping, once the requests in hand are answered")
	s.loop.post(lifecycle.Terminate{})
	if s.state().Ready() {
		engine.Wait(ctx, s.ShutdownDelay)
	}
	s.awaitBackground(ctx)
	err := serving.Shutdown(ctx)
	s.reader.Sockets.Close(proxy.ErrPodStopping)
	s.loop.post(lifecycle.Shutdown{})
	for state := s.state(); !state.Finished(); state = s.state() {
		<-state.outdated
	}
	s.control.Farewell(ctx)
	return err
}

func (s *supervisor) controlHandler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", s.control.Handler())
	instruments := instrument.Handler(s.instruments)
	mux.Handle(instrument.PathPrefix, s.control.GuardInstruments(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		proxy.NoteKey(r)
		instruments.ServeHTTP(w, r)
	})))
	if s.lobby != nil {
		mux.Handle("GET "+control.PathGroup, s.lobby)
	}
	return mux
}

// watchGPUs tells the life cycle what others do to a pool member's GPUs.
func (s *supervisor) watchGPUs(ctx context.Context) {
	for last := time.Now(); s.Pooled && engine.Wait(ctx, gpuWaitInterval); {
		turn := s.state().Report(last).Pool.Turn
		if turn != nil && !turn.Granted || time.Since(last) >= gpuWatchInterval {
			last = time.Now()
			s.loop.post(lifecycle.GPUsRead(s.host.ReadGPUs()))
		}
	}
}

func (s *supervisor) state() *snapshot { return s.loop.published.Load() }

// serving returns the executor of an engine that has started, or nil. That engine may be asleep.
func (s *supervisor) serving() *executor {
	if state := s.state(); state.HasEngine() {
		return state.executor
	}
	return nil
}

func (s *supervisor) isStopping() bool { return s.stopping.Err() != nil }

func (s *supervisor) applySettings(settings *control.Settings) {
	s.refuseIfKeptAsleep()
	s.loop.post(lifecycle.Settings(*settings))
	s.control.StateChanged()
}

func (s *supervisor) refuseIfKeptAsleep() {
	var refusal *proxy.Error
	if s.settings.get().StayAsleep {
		refusal = proxy.KeptAsleep()
	}
	s.gate.Refuse(gate.KeptAsleep, refusal)
}

// Report implements control.Pod.
func (s *supervisor) Report() control.Report {
	report := s.state().Report(time.Now())
	report.SettingsSerial, report.API, report.StoresResponses = s.settings.get().Serial, s.api.Load(), s.store.isOn
	report.Requests, report.IdleFor = s.gate.Requests()
	load, _ := s.gate.Load()
	report.Traffic = s.traffic.report(load.Held, s.settings.get().Keys())
	report.Traffic.OldestFor = s.gate.OldestFor()
	if report.Pool != nil {
		report.Pool.Pause.MustDrain = report.Pool.Pause.In != "" && load.Unpausable > 0
	}
	return report
}

// Obey implements control.Pod.
func (s *supervisor) Obey(command control.Command) {
	if command.Settings != nil {
		s.settings.offer(command.Settings)
	} else {
		s.loop.post(lifecycle.Command(command))
	}
}

// OperatorKeys implements control.Pod.
func (s *supervisor) OperatorKeys() []ed25519.PublicKey {
	return s.settings.get().OperatorKeys
}

// Ready implements control.Pod.
func (s *supervisor) Ready() bool { return s.state().Ready() && !s.isStopping() }
