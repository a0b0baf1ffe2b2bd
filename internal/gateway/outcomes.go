package gateway

import (
	"net/http"
	"sync"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/metrics"
	"catnap.dev/catnap/internal/proxy"
)

// outcomeCounter counts the requests that end at this gateway. Pods count the requests that they answer.
type outcomeCounter struct {
	mu     sync.Mutex
	counts control.Outcomes
}

func (c *outcomeCounter) count(ending proxy.Ending) {
	if ending.CountsAtGateway() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.counts[ending.Outcome]++
	}
}

// refuse answers with the error, if there is one. It counts no probe or scrape.
func (c *outcomeCounter) refuse(x *proxy.Exchange, r *http.Request, err *proxy.Error) {
	if err == nil {
		return
	}
	if proxy.IsCall(r) {
		c.count(err.Ending())
	}
	x.Fail(err)
}

func (c *outcomeCounter) read() control.Outcomes {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counts
}

func (c *Catalog) traffic() metrics.Gateway {
	c.mu.RLock()
	defer c.mu.RUnlock()
	traffic := metrics.Gateway{Unrouted: c.unrouted.read()}
	for name, namespace := range c.namespaces {
		for _, m := range namespace.byUID {
			traffic.Models = append(traffic.Models, metrics.GatewayModel{
				Namespace: name, Name: m.route.Load().Name, Held: m.heldCount(), Ended: m.ended.read(),
			})
		}
	}
	return traffic
}
