package gateway

import (
	"context"
	"net"
	"net/http"

	"github.com/go-logr/logr"
)

// ports keeps a listener for each model, for the requests that come through its Service.
type ports struct {
	listen func(port int32) (net.Listener, error)
	server *http.Server
	log    logr.Logger
	open   map[*model]*modelListener
}

// A modelListener's connections lead to its model for good, even once the port is another's.
type modelListener struct {
	net.Listener
	model *model
	port  int32
}

// assign gives a model a port, or with 0 takes it away. A failure is retried on the next call.
func (p *ports) assign(m *model, port int32) {
	if current, ok := p.open[m]; ok {
		if current.port == port {
			return
		}
		_ = current.Close() // The server may have closed it first.
		delete(p.open, m)
	}
	if port == 0 {
		return
	}
	socket, err := p.listen(port)
	if err != nil {
		p.log.Error(err, "Requests through the model's Service fail while it has no pod", "model", m.key)
		return
	}
	listener := &modelListener{Listener: socket, model: m, port: port}
	if p.open == nil {
		p.open = map[*model]*modelListener{}
	}
	p.open[m] = listener
	go p.server.Serve(listener) //nolint:errcheck // It returns only when the listener is closed.
}

type modelKey struct{}

func withListenersModel(listener net.Listener) context.Context {
	if l, ok := listener.(*modelListener); ok {
		return context.WithValue(context.Background(), modelKey{}, l.model)
	}
	return context.Background()
}

func listenersModel(ctx context.Context) *model {
	m, _ := ctx.Value(modelKey{}).(*model)
	return m
}
