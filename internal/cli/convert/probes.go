package convert

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"catnap.dev/catnap/internal/control"
)

// defaultPeriod is the kubelet's time between two probes, in seconds.
const defaultPeriod = 10

var onlySleeps = regexp.MustCompile(`^(\S*sh -c )?(\S*/)?sleep [\d.]+s?\s*$`)

// action is what a probe or a hook does.
type action struct {
	field   string
	exec    *corev1.ExecAction
	httpGet *corev1.HTTPGetAction
	tcp     *corev1.TCPSocketAction
	// probe is nil for a hook, and hook for a probe.
	probe **corev1.Probe
	hook  **corev1.LifecycleHandler
}

func actionsOf(container *corev1.Container) (actions []action) {
	probe := func(field string, at **corev1.Probe) {
		if p := *at; p != nil {
			actions = append(actions, action{field, p.Exec, p.HTTPGet, p.TCPSocket, at, nil})
		}
	}
	hook := func(field string, at **corev1.LifecycleHandler) {
		if h := *at; h != nil {
			actions = append(actions, action{field, h.Exec, h.HTTPGet, h.TCPSocket, nil, at})
		}
	}
	probe("startupProbe", &container.StartupProbe)
	probe("readinessProbe", &container.ReadinessProbe)
	probe("livenessProbe", &container.LivenessProbe)
	if container.Lifecycle != nil {
		hook("lifecycle.postStart", &container.Lifecycle.PostStart)
		hook("lifecycle.preStop", &container.Lifecycle.PreStop)
	}
	return actions
}

func (a action) command() string {
	return strings.Join(cmp.Or(a.exec, &corev1.ExecAction{}).Command, " ")
}

// port returns the port of the pod that the action calls, or nil.
func (a action) port() *intstr.IntOrString {
	switch {
	case a.httpGet != nil && isLocal(a.httpGet.Host):
		return &a.httpGet.Port
	case a.tcp != nil && isLocal(a.tcp.Host):
		return &a.tcp.Port
	}
	return nil
}

func isLocal(host string) bool {
	return host == "" || host == "localhost" || host == "::1" || strings.HasPrefix(host, "127.")
}

// asksEngine reports whether an action calls vLLM. Call it before the port is moved.
func (c *conversion) asksEngine(a action) bool {
	port := a.port()
	if port == nil {
		command := c.vars.substitute(c.vars.mark(a.command()), func(string) bool { return true })
		return regexp.MustCompile(`[:/,]\s?(` + strconv.Itoa(int(c.port)) + `\b|\$\{?\w*PORT\b)`).MatchString(command)
	}
	// Knative's probes name no port, and Catnap adds the name http.
	return slices.Contains([]int{int(c.port), control.ServingPort}, port.IntValue()) || port.String() == "0" || port.StrVal == "http" ||
		slices.ContainsFunc(c.engine.Ports, func(p corev1.ContainerPort) bool { return p.Name == port.String() && p.ContainerPort == c.port })
}

// reviewProbes removes the probes and hooks whose work Catnap does, and notes what the others cost.
func (c *conversion) reviewProbes() {
	var replaced []string
	for path, container := range c.containers {
		for _, a := range actionsOf(container) {
			field, isEngine := path+"."+a.field, container == c.engine
			switch {
			case a.probe != nil && isEngine && c.asksEngine(a):
				*a.probe, replaced = nil, append(replaced, field)
			case a.field == "livenessProbe" && isEngine:
				c.change(field, "is kept. If it fails while the engine sleeps or restarts, it ends the requests that Catnap holds; remove it to get Catnap's own")
			case a.field == "readinessProbe" && isEngine:
				c.change(field, "is kept, but must pass while the engine sleeps, and each start waits for it; remove it to get Catnap's own")
			case a.probe != nil:
				if wait := int((*a.probe).InitialDelaySeconds) + int(cmp.Or((*a.probe).PeriodSeconds, defaultPeriod)); wait > defaultPeriod && a.field != "livenessProbe" {
					c.change(field, "is kept, and may hold the callers of each start for %d s; remove initialDelaySeconds, set periodSeconds to 1, and raise failureThreshold to match", wait)
				}
			case !isEngine:
			case a.field == "lifecycle.preStop" && ((*a.hook).Sleep != nil || onlySleeps.MatchString(a.command()) || c.asksEngine(a)):
				*a.hook = nil
				c.change(field, "left out: Catnap finishes a pod's requests before it stops, so waiting for them would only hold the GPU")
			default:
				c.change(field, "is kept. It runs once for each pod, not at a sleep, a wake or a restart of the engine, and the pod waits for it")
			}
		}
	}
	c.noteAll(Change, replaced, "left out: Catnap's own probes wait out any load, pass during a sleep, and delay no caller")
}
