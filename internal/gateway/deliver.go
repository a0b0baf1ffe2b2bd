package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"catnap.dev/catnap/internal/proxy"
	"catnap.dev/catnap/internal/units"
)

// A delivery takes one request to a pod. After each wait it routes the request afresh, so that
// the request ends as a new one would. Only its time held carries over.
type delivery struct {
	*proxy.Exchange
	request *http.Request
	catalog *Catalog
	model   *model
	// isHeld means that the model counts the request as held.
	isHeld bool
	// tried are the pods that have not taken the request since its last hold, and lastAttempt is why the last did not.
	tried       []*backend
	lastAttempt error
}

// deliver forwards a request that may use a model, and holds the request while no pod takes it.
func (c *Catalog) deliver(x *proxy.Exchange, r *http.Request, m *model) {
	d := &delivery{Exchange: x, request: r, catalog: c, model: m}
	x.Routing, x.Labels.ServedName = d, x.Fields.Model
	// This is deferred, because Forward panics to cut a broken answer.
	defer func() {
		d.stopHolding()
		d.model.ended.count(x.Ending())
	}()
	err := x.ChargeTo(m.key)
	// At a model's own port, the key was checked before the body arrived.
	if err == nil && d.isViaService() {
		err = d.reroute()
	}
	for err == nil && d.advance() {
		err = d.reroute()
	}
	if err != nil {
		x.Fail(err)
	}
}

func (d *delivery) isViaService() bool { return d.request.Context().Value(modelKey{}) != nil }

func (d *delivery) namespace() *namespace {
	name, _, _ := strings.Cut(d.model.key, "/")
	return d.catalog.namespace(name)
}

// find returns the model that a new request like this one would go to.
func (d *delivery) find() (*model, *proxy.Error) {
	namespace := d.namespace()
	if !d.isViaService() {
		return namespace.modelFor(d.Exchange)
	}
	route := d.model.route.Load()
	m := namespace.byUID[route.UID]
	if m == nil {
		// A model that is made again gets a Service of the same name.
		m = namespace.find(func(m *model) bool { return m.key == d.model.key })
	}
	if served := d.Fields.Model; m == nil || served != "" && !slices.Contains(m.route.Load().Names, served) {
		return nil, proxy.ModelNotFound(cmp.Or(served, route.Names[0]))
	}
	return m, nil
}

// IsCurrent implements proxy.Routing.
func (d *delivery) IsCurrent() bool {
	if m, _ := d.find(); m != d.model {
		return false
	}
	route := d.model.route.Load()
	_, err := proxy.Authorize(route.APIKeys, d.request.Header)
	return err == nil && route.refusalFor(d.Route.Kind) == nil && d.refuseOrigin() == nil
}

func (d *delivery) refuseOrigin() *proxy.Error {
	if d.isViaService() {
		return nil
	}
	return d.namespace().refuseOrigin(d.request, d.model)
}

// reroute finds the request's model again, and checks its key and origin again.
func (d *delivery) reroute() *proxy.Error {
	m, err := d.find()
	if err != nil {
		return err
	}
	hasMoved := m != d.model
	if hasMoved {
		d.stopHolding()
		d.model, d.tried, d.lastAttempt = m, nil, nil
	}
	if err := cmp.Or(authorize(d.Exchange, d.request, m), d.refuseOrigin()); err != nil || !hasMoved {
		return err
	}
	return d.ChargeTo(m.key)
}

// advance makes one attempt or one hold, and reports whether the request is still unanswered.
func (d *delivery) advance() bool {
	if d.HasHome() {
		return d.goHome()
	}
	if err := d.model.refuseStart(d.Route); err != nil {
		d.Fail(err)
		return false
	}
	step := d.model.advance(d.Route.Kind, d.isHeld, d.tried)
	d.isHeld = step.changed != nil
	switch {
	case step.refusal != nil:
		d.Fail(step.refusal)
		return false
	case d.isHeld:
		d.tried = nil
		// A change from before the step does not show in step.changed.
		return !d.IsCurrent() || d.hold(step.changed)
	}
	d.Delay(step.delay)
	d.tried = append(d.tried, step.backend)
	d.lastAttempt = d.attempt(step.backend)
	return d.lastAttempt != nil
}

// goHome is advance for a request that only one pod can answer. The gateway never holds it, since no other pod would help.
func (d *delivery) goHome() bool {
	if refusal := d.model.route.Load().refusalFor(d.Route.Kind); refusal != nil {
		d.Fail(refusal)
		return false
	}
	var err error = proxy.ResponseLost(proxy.ReplicaGone)
	if b := d.model.take(d.Home.Pod); b != nil {
		err = d.attempt(b)
	}
	if err == nil || errors.Is(err, proxy.ErrRecalled) {
		return err != nil
	}
	d.Fail(proxy.HomeRefusal(err))
	return false
}

// hold waits until the model changes. It returns false if the request timed out or its caller left.
func (d *delivery) hold(changed <-chan struct{}) bool {
	current := d.model.route.Load()
	options, stage := current.HoldOptions, proxy.StageQueue
	if len(current.Pods) == 0 {
		stage = proxy.StageStart
	}
	err := d.Hold(changed, options, proxy.HoldCause{Period: &proxy.Period{Stage: stage}})
	if errors.Is(err, proxy.ErrHoldTimeout) {
		d.stopHolding()
		route := d.model.route.Load()
		cause := route.Awaiting
		if d.lastAttempt != nil && len(route.Pods) > 0 {
			cause = "its pod did not take the request: " + whyNotTaken(d.lastAttempt)
		}
		d.Fail(proxy.HoldTimeout(options.Timeout, cause))
	}
	return err == nil
}

func whyNotTaken(attempt error) string {
	return units.Clip(strings.TrimSuffix(proxy.PlainCause(attempt).Error(), "."), 1024)
}

func (d *delivery) stopHolding() {
	if d.isHeld {
		d.isHeld = false
		d.model.abandon()
	}
}

func (d *delivery) attempt(b *backend) (err error) {
	defer func() {
		_, declined := errors.AsType[*proxy.Error](err)
		if isNews := d.model.finish(b, err != nil && !declined); isNews {
			d.catalog.ports.log.Error(err, "A pod cannot be reached", "model", d.model.key, "pod", b.name)
		}
		if err != nil {
			d.Labels.Pod = ""
		}
	}()
	d.Labels.Pod = b.name
	return d.Forward(b.upstream)
}
