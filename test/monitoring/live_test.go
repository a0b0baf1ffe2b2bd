//go:build chart

package monitoring

import (
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/prometheus/common/model"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/proxy/proxytest"
	"catnap.dev/catnap/test/localcluster"
)

const systemNamespace = "catnap-system"

func patient(t *testing.T) *WithT {
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(90 * time.Second)
	g.SetDefaultEventuallyPollingInterval(200 * time.Millisecond)
	return g
}

// live is Catnap on a local cluster, scraped by Prometheus.
type live struct {
	*WithT
	prometheus
	t       *testing.T
	cluster *localcluster.Cluster
	// unseen has the alerts that have yet to be raised.
	unseen map[string]bool
}

func startLive(t *testing.T) *live {
	l := &live{WithT: patient(t), t: t, unseen: map[string]bool{}}
	var err error
	l.cluster, err = localcluster.Start(t.Context(), localcluster.Options{Dir: t.TempDir()})
	l.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { l.Expect(l.cluster.Stop()).To(Succeed()) })
	var targets []string
	for ip := range strings.FieldsSeq(l.kubectl("-n", systemNamespace, "get", "pods", "-ojsonpath={.items[*].status.podIP}")) {
		targets = append(targets, net.JoinHostPort(ip, strconv.Itoa(control.MetricsPort)))
	}
	l.prometheus = startPrometheus(t, targets, l.kubectl("-n", systemNamespace, "get", "secret", "catnap-metrics-token", "--output=go-template={{.data.token | base64decode}}"))
	for _, rule := range readRules(t) {
		l.unseen[rule.Alert] = true
	}
	return l
}

func (l *live) kubectl(args ...string) string {
	l.t.Helper()
	output, err := exec.CommandContext(l.t.Context(), l.cluster.Kubectl, append([]string{"--kubeconfig", l.cluster.Kubeconfig}, args...)...).CombinedOutput()
	l.Expect(err).NotTo(HaveOccurred(), "%s", output)
	return string(output)
}

func (l *live) ask(name string) int {
	body := fmt.Sprintf(`{"model":%q,"messages":[{"role":"user","content":"hello"}]}`, name)
	return proxytest.Post(l.t.Context(), l.cluster.GatewayURL+"/default/v1/chat/completions", body, "Content-Type: application/json").Status
}

func (l *live) swap() {
	l.t.Helper()
	l.Expect([]int{l.ask("a"), l.ask("b")}).To(HaveEach(http.StatusOK))
}

// raises waits until an alert's expression has data, and its description has the words. Each look
// comes after a call of provoke, if there is one.
func (l *live) raises(alert, words string, provoke func()) {
	l.t.Helper()
	l.Eventually(func() (map[string][]string, error) {
		if provoke != nil {
			provoke()
		}
		return l.alerts(l.t)
	}).Should(HaveKeyWithValue(alert, ContainElement(ContainSubstring(words))))
	delete(l.unseen, alert)
}

func TestEveryQueryAndAlertHasData(t *testing.T) {
	t.Parallel()
	l := startLive(t)
	l.kubectl("apply", "-f", "testdata/healthy.yaml")
	l.Eventually(l.query).WithArguments(t, `catnap_model_condition{namespace="default",condition="Ready",status="True"}`).Should(HaveLen(2))
	l.Eventually(l.query).WithArguments(t, `count(catnap_held_requests{namespace="default"}) == 6`).ShouldNot(BeEmpty(), "two models, at the leader and two gateways")
	l.swap()
	l.Eventually(l.query).WithArguments(t, `sum(catnap_requests_total{namespace="default"}) == 2`).ShouldNot(BeEmpty())
	l.Eventually(l.alerts).WithArguments(t).Should(BeEmpty())

	l.kubectl("apply", "-f", "testdata/faulty.yaml", "-f", "testdata/crowded.yaml")
	for range 8 { // The alert needs more slow swaps than one wait has time for.
		l.swap()
	}
	l.raises("CatnapPoolThrashing", "default/a", l.swap)
	l.raises("CatnapRequestsFailing", "default/unschedulable", func() { l.ask("unschedulable") })
	l.raises("CatnapModelStalled", "mdep -n default crashing", nil)
	l.raises("CatnapEngineRestarting", "-n default --for mdep/crashing", nil)
	l.raises("CatnapModelNotReady", "mdep -n default unschedulable", nil)
	l.raises("CatnapSleepIneffective", "VersionDefect", nil)
	l.raises("CatnapPoolBlocked", "gpupool -n default small", nil)
	l.raises("CatnapGatewayUnreachable", "port 9750", nil)
	for _, name := range []string{"c", "d", "e", "c", "d", "e"} { // Each is checkpointed before its turn comes again.
		l.Expect(l.ask(name)).To(Equal(http.StatusOK))
	}
	l.checkDashboard(readDashboard(t))

	l.kubectl("-n", systemNamespace, "delete", "deployment/catnap-gateway", "pod/deaf")
	l.raises("CatnapNoGateway", "catnap-gateway", nil)
	l.kubectl("-n", systemNamespace, "delete", "deployment/catnap-operator")
	l.raises("CatnapNoLeader", "catnap-operator", nil)
	l.Expect(l.unseen).To(BeEmpty())
}

var (
	labelValues = regexp.MustCompile(`^label_values\((.+), (\w+)\)$`)
	legendLabel = regexp.MustCompile(`\{\{(\w+)\}\}`)
)

// checkDashboard fills in the variables as Grafana does when all is selected.
func (l *live) checkDashboard(d dashboard) {
	values := []string{"$__rate_interval", "5m", "$__range", "1h"}
	for _, variable := range d.Templating.List {
		if variable.Type == "query" {
			parts := labelValues.FindStringSubmatch(strings.NewReplacer(values...).Replace(variable.Query))
			l.Expect(parts).NotTo(BeNil(), variable.Query)
			l.expectData("$"+variable.Name, parts[1], parts[2])
			values = append(values, "$"+variable.Name, variable.AllValue)
		}
	}
	for _, panel := range d.Panels {
		l.Expect(panel.Targets).NotTo(BeEmpty(), panel.Title)
		for _, target := range panel.Targets {
			var labels []string
			for _, match := range legendLabel.FindAllStringSubmatch(target.LegendFormat, -1) {
				labels = append(labels, match[1])
			}
			l.expectData(panel.Title, strings.NewReplacer(values...).Replace(target.Expr), labels...)
		}
	}
}

func (l *live) expectData(what, expr string, labels ...string) {
	l.Eventually(func(g Gomega) {
		samples, err := l.query(l.t, expr)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(samples).NotTo(BeEmpty())
		for _, label := range labels {
			g.Expect(samples).To(HaveEach(HaveField("Metric", HaveKey(model.LabelName(label)))))
		}
	}).Should(Succeed(), "%s: %s", what, expr)
}
