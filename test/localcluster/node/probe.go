package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"iter"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"catnap.dev/catnap/test/localcluster/internal/process"
)

// eagerProbeInterval paces the extra checks for a container's first success,
// which spare tests a whole period. Their failures do not count.
const eagerProbeInterval = 200 * time.Millisecond

type probeKind string

const (
	startup   probeKind = "Startup"
	liveness  probeKind = "Liveness"
	readiness probeKind = "Readiness"
)

// Like the kubelet's, this client checks no certificate and keeps no connection.
var probeClient = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// runProbes probes until ctx ends. It sends unhealthy the probe, if any, that calls for a restart.
func (i *instance) runProbes(ctx context.Context, unhealthy chan<- *corev1.Probe) {
	began := time.Now()
	if probe := i.spec.StartupProbe; probe != nil {
		next, stop := iter.Pull(i.verdicts(ctx, startup, probe, began))
		started, _ := next()
		stop()
		if !started {
			unhealthy <- probe
			return
		}
	}
	i.setStarted()

	var probes sync.WaitGroup
	defer probes.Wait()
	if probe := i.spec.LivenessProbe; probe != nil {
		probes.Go(func() {
			for alive := range i.verdicts(ctx, liveness, probe, began) {
				if !alive {
					unhealthy <- probe
					return
				}
			}
		})
	}
	if probe := i.spec.ReadinessProbe; probe != nil {
		for ready := range i.verdicts(ctx, readiness, probe, began) {
			i.setReady(ready)
		}
	} else if !i.step {
		i.setReady(true)
	}
}

// verdicts runs a probe until ctx ends, and yields its result each time that a threshold is reached.
func (i *instance) verdicts(ctx context.Context, kind probeKind, probe *corev1.Probe, began time.Time) iter.Seq[bool] {
	period := time.Duration(probe.PeriodSeconds) * time.Second
	return func(yield func(bool) bool) {
		var results streak
		eager := kind != liveness && probe.SuccessThreshold == 1
		due := began.Add(time.Duration(probe.InitialDelaySeconds) * time.Second)
		if kind == liveness && probe.InitialDelaySeconds == 0 {
			// The kubelet's first check falls anywhere in the first period.
			due = time.Now().Add(period)
		}
		for pause := time.Until(due); sleep(ctx, pause); {
			checkedAt := time.Now()
			err := i.check(ctx, probe)
			if ctx.Err() != nil {
				return
			}
			if err == nil || !checkedAt.Before(due) {
				due = checkedAt.Add(period)
				decided := results.add(err == nil, probe)
				if err != nil && results.length == 1 {
					i.pod.warn(ctx, "Unhealthy", fmt.Sprintf("%s probe failed: %v", kind, err))
				}
				if decided && !yield(err == nil) {
					return
				}
			}
			pause = time.Until(due)
			if eager = eager && err != nil; eager {
				pause = min(pause, eagerProbeInterval)
			}
		}
	}
}

// streak counts a probe's equal results in a row.
type streak struct {
	success bool
	length  int32
}

// add reports whether this result is the one that reaches its threshold.
func (s *streak) add(success bool, probe *corev1.Probe) bool {
	if success != s.success {
		*s = streak{success: success}
	}
	s.length++
	if success {
		return s.length == probe.SuccessThreshold
	}
	return s.length == probe.FailureThreshold
}

func (i *instance) check(ctx context.Context, probe *corev1.Probe) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(probe.TimeoutSeconds)*time.Second)
	defer cancel()
	switch {
	case probe.HTTPGet != nil:
		return i.httpGet(ctx, probe.HTTPGet)
	case probe.TCPSocket != nil:
		return i.dial(ctx, probe.TCPSocket)
	case probe.Exec != nil:
		return i.exec(ctx, probe.Exec)
	default:
		return errors.New("the simulated node has only httpGet, tcpSocket and exec probes")
	}
}

func (i *instance) runHook(ctx context.Context, hook *corev1.LifecycleHandler) error {
	switch {
	case hook.HTTPGet != nil:
		return i.httpGet(ctx, hook.HTTPGet)
	case hook.Exec != nil:
		return i.exec(ctx, hook.Exec)
	case hook.Sleep != nil:
		select {
		case <-time.After(time.Duration(hook.Sleep.Seconds) * time.Second):
		case <-i.process.Done():
		case <-ctx.Done():
		}
	}
	return nil
}

func (i *instance) httpGet(ctx context.Context, action *corev1.HTTPGetAction) error {
	address, err := i.address(action.Host, action.Port)
	if err != nil {
		return err
	}
	url := fmt.Sprintf("%s://%s/%s", strings.ToLower(string(action.Scheme)), address, strings.TrimPrefix(action.Path, "/"))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return err
	}
	for _, header := range action.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	request.Host = request.Header.Get("Host")
	response, err := probeClient.Do(request)
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("HTTP probe failed with statuscode: %d", response.StatusCode)
	}
	return nil
}

func (i *instance) dial(ctx context.Context, action *corev1.TCPSocketAction) error {
	address, err := i.address(action.Host, action.Port)
	if err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (i *instance) exec(ctx context.Context, action *corev1.ExecAction) error {
	if output, err := process.Run(ctx, i.command(action.Command)); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

func (i *instance) address(host string, port intstr.IntOrString) (string, error) {
	host = cmp.Or(host, i.pod.manifest.Status.PodIP)
	if port.Type == intstr.Int {
		return net.JoinHostPort(host, port.String()), nil
	}
	for _, declared := range i.spec.Ports {
		if declared.Name == port.StrVal {
			return net.JoinHostPort(host, strconv.Itoa(int(declared.ContainerPort))), nil
		}
	}
	return "", fmt.Errorf("port %q not found", port.StrVal)
}
