//go:build chaos

package chaos

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/test/chaos/check"
	"catnap.dev/catnap/test/chaos/plan"
)

// direct ignores any proxy that the environment names.
var direct = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// metric returns the first sample of that name, or 0 if the pod does not answer.
func (r *rig) metric(pod *corev1.Pod, name string) (value int) {
	_ = r.try(func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address(pod.Status.PodIP, control.MetricsPort)+"/metrics", nil)
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+r.metricsToken)
		response, err := direct.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		if sample := regexp.MustCompile(`(?m)^` + name + `(?:\{.*\})? (\d+)$`).FindSubmatch(text); sample != nil {
			value, err = strconv.Atoi(string(sample[1]))
		}
		return err
	})
	return value
}

// leader asks the operators themselves, as the Lease names only a host. It is nil during an election.
func (r *rig) leader() *corev1.Pod {
	for _, pod := range r.readySystemPods(operator) {
		if r.metric(pod, "leader_election_master_status") == 1 {
			return pod
		}
	}
	return nil
}

func (r *rig) awaitLeader() (leader *corev1.Pod) {
	r.insist("a leader", func() bool {
		if leader = r.leader(); leader == nil {
			time.Sleep(10 * pollInterval)
		}
		return leader != nil
	})
	return leader
}

func (b *blow) strikeLeader() {
	if leader := b.awaitLeader(); leader != nil {
		b.strikeSystemPod(leader.Name, operator)
		b.awaitLeader()
	}
}

func (b *blow) strikeGateway() {
	if ready := b.readySystemPods(gateway); len(ready) > 0 {
		b.strikeSystemPod(ready[b.Pick%len(ready)].Name, gateway)
	}
	b.insist("two gateways", func() bool { return len(b.readySystemPods(gateway)) == 2 })
}

func (b *blow) strikeSystemPod(pod, component string) {
	process := b.container(systemNamespace, pod, component)
	if process == nil {
		return
	}
	switch b.Kind {
	case plan.KillLeader:
		b.kill(process)
	case plan.KillGateway:
		b.Deaths = []check.Death{{Pod: pod, Span: b.kill(process)}}
	case plan.FreezeLeader, plan.FreezeGateway:
		b.freeze(process.Signal)
	default:
		b.deletePod(systemNamespace, pod)
		b.insist("a deleted pod to stop", func() bool { return hasEnded(process) })
	}
}

func (b *blow) strikeAPIServer() {
	if b.Kind == plan.FreezeAPIServer {
		b.freeze(b.cluster.SignalAPIServer)
		return
	}
	b.strikeNow()
	b.cluster.KillAPIServer()
	time.Sleep(b.For)
	ctx, cancel := context.WithTimeout(b.t.Context(), patience)
	defer cancel()
	if err := b.cluster.RestartAPIServer(ctx); err != nil {
		b.t.Error(err)
	}
}
