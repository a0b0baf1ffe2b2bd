package gateway

import (
	"crypto/ed25519"
	"maps"
	"sync"
	"sync/atomic"

	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/vllm"
)

// reporter triggers a report to the operator.
type reporter interface {
	StateChanged()
	LoadChanged()
}

// Catalog holds the routes. One goroutine sets them, and requests read them.
type Catalog struct {
	ports    *ports
	reporter reporter
	// unrouted counts the requests that ended before a model was found for them.
	unrouted outcomeCounter
	// operatorKeys are the keys that the operator's tokens are checked with.
	operatorKeys atomic.Pointer[[]ed25519.PublicKey]
	// credentialsVersion is the resourceVersion of the Secret whose API keys the routes have.
	credentialsVersion atomic.Pointer[string]

	mu         sync.RWMutex
	namespaces map[string]*namespace
}

// A namespace is an immutable index of one namespace's models. An update replaces the whole index,
// and carries the same *model values over.
type namespace struct {
	byUID, byName map[string]*model
	// account is charged for bodies whose model is not known yet.
	account string
}

func newCatalog(ports *ports, reporter reporter) *Catalog {
	return &Catalog{ports: ports, reporter: reporter, namespaces: map[string]*namespace{}}
}

// ReplaceRoutes removes a namespace's routes for the models with these UIDs, and adds the given routes.
func (c *Catalog) ReplaceRoutes(name string, uids []string, routes []Route) {
	previous := c.namespace(name)
	next := &namespace{byUID: maps.Clone(previous.byUID), byName: maps.Clone(previous.byName), account: name}
	for _, uid := range uids {
		next.drop(uid)
	}
	// A held request that is told of a change finds the new index, since it waits for this lock.
	c.mu.Lock()
	for _, route := range routes {
		m := previous.byUID[route.UID]
		if m == nil {
			m = newModel(name+"/"+route.Name, c.reporter)
		}
		m.update(route)
		next.byUID[route.UID] = m
		for _, served := range route.Owned {
			next.byName[served] = m
		}
	}
	if c.namespaces[name] = next; len(next.byUID) == 0 {
		delete(c.namespaces, name)
	}
	c.mu.Unlock()

	for _, uid := range uids {
		if m := previous.byUID[uid]; m != nil && next.byUID[uid] == nil {
			m.remove()
			c.ports.assign(m, 0)
		}
	}
	for _, route := range routes {
		c.ports.assign(next.byUID[route.UID], route.Port)
	}
}

func (n *namespace) drop(uid string) {
	m := n.byUID[uid]
	if m == nil {
		return
	}
	delete(n.byUID, uid)
	for _, served := range m.route.Load().Owned {
		if n.byName[served] == m {
			delete(n.byName, served)
		}
	}
}

// modelFor returns the model that a request to the namespace's URL is for.
func (n *namespace) modelFor(x *proxy.Exchange) (*model, *proxy.Error) {
	switch {
	case x.Fields.Model == "" && x.HasHome():
		if m := n.find(func(m *model) bool { return m.hasPod(x.Home.Pod) }); m != nil {
			return m, nil
		}
		return nil, proxy.ResponseLost(proxy.ReplicaGone)
	case x.Fields.Model == "" && x.Route.Body == vllm.NoBody:
		return nil, proxy.InvalidRequest("its URL has no ?model=NAME, which the gateway routes by")
	case x.Fields.Model == "":
		return nil, proxy.InvalidRequest(`it has no "model", which the gateway routes by`)
	}
	if m := n.byName[x.Fields.Model]; m != nil {
		return m, nil
	}
	return nil, proxy.ModelNotFound(x.Fields.Model)
}

// find returns a model that fits, or nil.
func (n *namespace) find(fits func(*model) bool) *model {
	for _, m := range n.byUID {
		if fits(m) {
			return m
		}
	}
	return nil
}

var emptyNamespace = &namespace{byUID: map[string]*model{}, byName: map[string]*model{}}

func (c *Catalog) namespace(name string) *namespace {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if found, ok := c.namespaces[name]; ok {
		return found
	}
	return emptyNamespace
}

// count returns a figure for each model where it is above 0, by the model's key.
func (c *Catalog) count(of func(*model) int) map[string]int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	counts := map[string]int{}
	for _, namespace := range c.namespaces {
		for _, m := range namespace.byUID {
			if count := of(m); count > 0 {
				counts[m.key] = count
			}
		}
	}
	return counts
}
