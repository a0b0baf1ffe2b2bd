package gateway

import (
	"context"
	"net"

	"github.com/go-logr/logr"

	"catnap.dev/catnap/internal/proxy"
)

// ports keeps a listener for each model, for the requests that come through its Service.
type ports struct {
	listen func(port int32) (net.Listener, error)
	server *proxy.Server
	log    logr.Logger
	open   map[*model]*modelListener
	// wanted holds the ports that could not be opened.
	wanted map[*model]int32
}

// A modelListener accepts connections for one model. They stay with that model even after the port
// has passed to another model.
type modelListener struct {
	net.Listener
	model *model
	port  int32
}

func newPorts(listen func(port int32) (net.Listener, error), server *proxy.Server, log logr.Logger) *ports {
	return &ports{listen: listen, server: server, log: log, open: map[*model]*modelListener{}, wanted: map[*model]int32{}}
}

// assign opens a port for a model, or closes the model's port if port is 0. A port that cannot be
// opened is retried on the next call, and when another model releases it: the watch may deliver the
// new owner's change before the old owner's.
func (p *ports) assign(m *model, port int32) {
	if current, ok := p.open[m]; ok {
		if current.port == port {
			return
		}
		p.release(current)
	}
	delete(p.wanted, m)
	if port == 0 {
		return
	}
	socket, err := p.listen(port)
	if err != nil {
		p.log.Error(err, "Requests through the model's Service fail while it has no pod", "model", m.key)
		p.wanted[m] = port
		return
	}
	listener := &modelListener{Listener: socket, model: m, port: port}
	p.open[m] = listener
	go proxy.Serve(p.server, listener) //nolint:errcheck // It returns only when the listener is closed.
}

func (p *ports) release(listener *modelListener) {
	_ = listener.Close() // The server may have closed it first.
	delete(p.open, listener.model)
	for next, port := range p.wanted {
		if port == listener.port {
			p.assign(next, port)
			return
		}
	}
}

type modelKey struct{}

// withListenersModel returns a listener's base context, which carries the model of a modelListener.
func withListenersModel(listener net.Listener) context.Context {
	if l, ok := listener.(*modelListener); ok {
		return context.WithValue(context.Background(), modelKey{}, l.model)
	}
	return context.Background()
}
