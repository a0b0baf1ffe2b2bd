//go:build chart

package monitoring

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/prometheus/common/model"

	"catnap.dev/catnap/internal/proxy/proxytest"
)

// prometheus is the base URL of a running server.
type prometheus string

// startPrometheus scrapes as the chart's ServiceMonitor has it done, with a namespace among the
// targets' own labels. It listens beside its first target, on an address that no other cluster has.
func startPrometheus(t *testing.T, targets []string, token string) prometheus {
	g := patient(t)
	config := writeYAML(t, object{
		"global":     object{"scrape_interval": "1s", "evaluation_interval": "1s"},
		"rule_files": []string{absolute(t, rulesFile)},
		"scrape_configs": []object{{
			"job_name": "any", "honor_labels": true, "authorization": object{"credentials": token},
			"static_configs": []object{{"targets": targets, "labels": object{"namespace": systemNamespace}}},
		}},
	})
	address := netip.AddrPortFrom(netip.MustParseAddrPort(targets[0]).Addr(), 9090).String()
	server := tool(t, "prometheus", "--config.file="+config, "--storage.tsdb.path="+t.TempDir(), "--web.listen-address="+address, "--log.level=warn")
	server.Stderr, server.SysProcAttr = t.Output(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	g.Expect(server.Start()).To(Succeed())
	t.Cleanup(func() { _ = server.Wait() }) // It has been killed.
	p := prometheus("http://" + address)
	g.Eventually(p.query).WithArguments(t, "up == 1").Should(HaveLen(len(targets)))
	return p
}

func (p prometheus) get(t *testing.T, path string, data any) error {
	answer := proxytest.Get(t.Context(), string(p)+path)
	if answer.Status != http.StatusOK {
		return fmt.Errorf("%s: status %d, body %s, error %w", path, answer.Status, answer.Body, answer.Err)
	}
	return json.Unmarshal([]byte(answer.Body), &struct{ Data any }{data})
}

// query leaves out NaN, which Grafana shows as no data.
func (p prometheus) query(t *testing.T, expr string) (model.Vector, error) {
	var data struct{ Result model.Vector }
	err := p.get(t, "/api/v1/query?query="+url.QueryEscape(expr), &data)
	return slices.DeleteFunc(data.Result, func(s *model.Sample) bool { return math.IsNaN(float64(s.Value)) }), err
}

// alerts returns the descriptions of the alerts that are pending or firing, by the alerts' names.
func (p prometheus) alerts(t *testing.T) (map[string][]string, error) {
	var data struct{ Alerts []rule }
	err := p.get(t, "/api/v1/alerts", &data)
	active := map[string][]string{}
	for _, alert := range data.Alerts {
		name := alert.Labels["alertname"]
		active[name] = append(active[name], alert.Annotations["description"])
	}
	return active, err
}
