// Package gateway routes requests by model name, and holds them while a model has no pod.
// It learns all that it needs from watches, so it starts and serves without the operator, and
// goes on serving without the API server.
package gateway

import (
	"context"
	"crypto/ed25519"
	"errors"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/utils/ptr"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"catnap.dev/catnap/internal/accesslog"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/metrics"
	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/tracing"
)

// Config is what stays fixed for the life of a gateway.
type Config struct {
	PodUID      string
	BindAddress string
	// ShutdownDelay is how long new requests are still accepted after SIGTERM, which gives load
	// balancers time to stop sending them.
	ShutdownDelay time.Duration
	Limits        proxy.Limits
	// AccessLog and Tracer are nil if they are off.
	AccessLog *accesslog.Log
	Tracer    *tracing.Tracer
	// Metrics is the registry that the gateway serves, after adding its own metrics.
	Metrics       runtimemetrics.RegistererGatherer
	MetricsAccess metrics.Access
}

// A Source keeps a catalog current until ctx ends. It calls synced once the catalog has every model.
type Source func(ctx context.Context, catalog *Catalog, synced func()) error

type gateway struct {
	Config
	reader  *proxy.RequestReader
	catalog *Catalog

	synced, stopping atomic.Bool
}

// Run serves until ctx ends, and then until its held and running requests have ended.
func Run(ctx context.Context, config Config, source Source, log logr.Logger) error {
	g := &gateway{Config: config, reader: proxy.NewGatewayRequestReader(config.Limits)}
	server := config.Limits.NewGatewayServer(g)
	server.BaseContext = withListenersModel
	operator := control.NewServer(config.PodUID, g)
	controlServer := config.Limits.NewServer(operator.Handler())
	g.catalog = newCatalog(newPorts(g.listen, server, log), operator)
	if err := config.Metrics.Register(metrics.GatewayCollector(g.catalog.traffic)); err != nil {
		return err
	}
	metricsServer := config.Limits.NewServer(config.MetricsAccess.Guard(metrics.Handler(config.Metrics)))

	controlListener, err := g.listen(control.Port)
	if err != nil {
		return err
	}
	metricsListener, err := g.listen(control.MetricsPort)
	if err != nil {
		return errors.Join(err, controlListener.Close())
	}

	// Held requests need the watches and the operator, so those outlive ctx.
	group, alive := errgroup.WithContext(context.WithoutCancel(ctx))
	watching, stopWatching := context.WithCancel(alive)
	defer stopWatching()
	group.Go(func() error { return proxy.Serve(controlServer, controlListener) })
	group.Go(func() error { return proxy.Serve(metricsServer, metricsListener) })
	group.Go(func() error {
		return source(watching, g.catalog, func() {
			// The serving port opens only now. Before the sync, a caller would be told that its model does
			// not exist, or would be dropped if the gateway exits because the API server is down.
			listener, err := g.listen(control.ServingPort)
			if err != nil {
				group.Go(func() error { return err })
				return
			}
			group.Go(func() error { return proxy.Serve(server, listener) })
			g.synced.Store(true)
			log.Info("Serving")
		})
	})
	group.Go(func() error {
		defer stopWatching()
		select {
		case <-ctx.Done():
			log.Info("Stopping, once the requests in hand are answered")
			g.stopping.Store(true)
			time.Sleep(config.ShutdownDelay)
		case <-alive.Done():
		}
		err := server.Shutdown(alive)
		g.reader.Sockets.Close(proxy.ErrGatewayStopping)
		return errors.Join(err, controlServer.Close(), metricsServer.Close())
	})
	return group.Wait()
}

func (g *gateway) listen(port int32) (net.Listener, error) {
	return new(net.ListenConfig).Listen(context.Background(), "tcp", net.JoinHostPort(g.BindAddress, strconv.Itoa(int(port))))
}

// Report implements control.Pod.
func (g *gateway) Report() control.GatewayReport {
	return control.GatewayReport{
		Held: g.catalog.count((*model).heldCount), Refused: g.catalog.count((*model).refusedLately),
		CredentialsVersion: ptr.Deref(g.catalog.credentialsVersion.Load(), ""),
	}
}

// Obey implements control.Pod. A gateway takes no commands.
func (g *gateway) Obey(control.Command) {}

// OperatorKeys implements control.Pod.
func (g *gateway) OperatorKeys() []ed25519.PublicKey {
	return ptr.Deref(g.catalog.operatorKeys.Load(), nil)
}

// Ready implements control.Pod.
func (g *gateway) Ready() bool { return g.synced.Load() && !g.stopping.Load() }
