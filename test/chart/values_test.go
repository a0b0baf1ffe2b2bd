//go:build chart

package chart

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/metrics"
)

const everything = "test/chart/testdata/everything.yaml"

var components = []string{"operator", "gateway"}

func decoded(text string) (tree map[string]any) {
	GinkgoHelper()
	Expect(yaml.Unmarshal([]byte(text), &tree)).To(Succeed())
	return tree
}

// unchanged returns the values that have no other setting in changed.
func unchanged(prefix string, defaults, changed map[string]any) (paths []string) {
	for name, value := range defaults {
		if group, _ := value.(map[string]any); len(group) > 0 && name != "labels" {
			others, _ := changed[name].(map[string]any)
			paths = append(paths, unchanged(prefix+name+".", group, others)...)
		} else if same, _ := Equal(value).Match(changed[name]); same || changed[name] == nil {
			paths = append(paths, prefix+name)
		}
	}
	return paths
}

var _ = Describe("With every value set, the chart", Ordered, ContinueOnFailure, func() {
	var all objects
	pod := func(component string) corev1.PodTemplateSpec {
		return typed[appsv1.Deployment](all, "Deployment/platform/catnap-"+component).Spec.Template
	}
	BeforeAll(func() {
		// That value takes objects away, so it has a spec of its own.
		Expect(unchanged("", decoded(read(root, "charts/catnap/values.yaml")), decoded(read(root, everything)))).To(ConsistOf("monitoring.allowAnonymous"))
		all = parse(must(template("platform", "--values", everything)))
	})

	It("passes Helm's lint", func() {
		must(helm("lint", "--strict", "charts/catnap", "--values", everything))
	})

	It("gives each component its own settings, and keeps the labels that Catnap needs", func() {
		const image = "registry.example.com:5000/team/catnap:1.10@sha256:0000000000000000000000000000000000000000000000000000000000000001"
		for i, component := range components {
			Expect(typed[appsv1.Deployment](all, "Deployment/platform/catnap-"+component).Spec.Replicas).To(HaveValue(BeEquivalentTo(3 + i)))
			Expect(pod(component)).To(SatisfyAll(
				HaveField("Labels", SatisfyAll(HaveKeyWithValue("team", component), HaveKeyWithValue("app.kubernetes.io/name", "catnap"))),
				HaveField("Annotations", HaveKeyWithValue("note", component+": {{ yes }}")),
				HaveField("Spec.PriorityClassName", component),
				HaveField("Spec.NodeSelector", HaveKeyWithValue("for", component)),
				HaveField("Spec.Tolerations", ConsistOf(HaveField("Key", component))),
				HaveField("Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution", ConsistOf(HaveField("TopologyKey", component))),
				HaveField("Spec.TopologySpreadConstraints", ConsistOf(HaveField("TopologyKey", component))),
				HaveField("Spec.ImagePullSecrets", ConsistOf(HaveField("Name", "pull"))),
			))
			container := pod(component).Spec.Containers[0]
			Expect(container).To(SatisfyAll(HaveField("Image", image), HaveField("ImagePullPolicy", corev1.PullAlways)))
			Expect(container.Resources.Requests.Cpu().String()).To(Equal("1"))
			Expect(container.Args).To(ContainElements("--watch-namespaces=team-a,platform", "--verbosity=2", "--access-log",
				"--max-body-bytes=1000000", "--max-held-bytes=1610612736", "--max-open-requests=1000000", "--send-timeout=3s", "--stall-timeout=1m30s"))
		}

		operator, gateway := pod("operator"), pod("gateway")
		Expect(operator.Spec.Containers[0].Env).To(ContainElement(corev1.EnvVar{Name: "CATNAP_IMAGE", Value: image}))
		Expect(operator.Spec.Containers[0].Args).To(ContainElements("--gateway-url=https://llm.example.com", "--cache-claim=models"))
		Expect(gateway.Labels).To(HaveKeyWithValue(v1alpha1.LabelRole, v1alpha1.RoleGateway))
		Expect(gateway.Spec.TerminationGracePeriodSeconds).To(HaveValue(BeEquivalentTo(60)))
		Expect(gateway.Spec.Containers[0].Env).To(ContainElement(corev1.EnvVar{Name: "GOMEMLIMIT", Value: "5120MiB"}))
		Expect(typed[corev1.Service](all, "Service/platform/catnap-gateway")).To(SatisfyAll(
			HaveField("Annotations", HaveKeyWithValue("internal", "true")),
			HaveField("Spec.Type", corev1.ServiceTypeLoadBalancer),
			HaveField("Spec.LoadBalancerSourceRanges", ConsistOf("192.0.2.0/24")),
			HaveField("Spec.Ports", ConsistOf(HaveField("Port", BeEquivalentTo(80)))),
		))
	})

	It("gives tracing's variables to the gateway, whose own come first, and to the operator for models' pods", func() {
		Expect(pod("gateway").Spec.Containers[0].Env).To(SatisfyAll(
			ContainElements(corev1.EnvVar{Name: "OTEL_EXPORTER_OTLP_ENDPOINT", Value: "http://$(HOST_IP):4318"}, corev1.EnvVar{Name: "OTEL_TRACES_SAMPLER_ARG", Value: "1"}),
			Not(ContainElement(HaveField("Value", "0.5")))))
		Expect(pod("operator").Spec.Containers[0].Env).To(ContainElements(
			corev1.EnvVar{Name: "CATNAP_POD_OTEL_EXPORTER_OTLP_ENDPOINT", Value: "http://$$(HOST_IP):4318"},
			corev1.EnvVar{Name: "CATNAP_POD_OTEL_TRACES_SAMPLER_ARG", Value: "0.5"}))
	})

	It("makes nothing outside its namespaces", func() {
		for key, object := range all {
			Expect(object.GetNamespace()).To(BeElementOf("platform", "team-a"), key)
		}
	})

	It("opens each port only to those who need it", func() {
		admitted := func(component string, port int32) (peers []string) {
			policy := typed[networkingv1.NetworkPolicy](all, "NetworkPolicy/platform/catnap-"+component).Spec
			Expect(labels.SelectorFromSet(policy.PodSelector.MatchLabels).Matches(labels.Set(pod(component).Labels))).To(BeTrue())
			for _, rule := range policy.Ingress {
				if slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool {
					return p.Port.IntVal == port || p.EndPort != nil && p.Port.IntVal <= port && port <= *p.EndPort
				}) {
					Expect(rule.From).To(HaveLen(1))
					peers = append(peers, metav1.FormatLabelSelector(rule.From[0].NamespaceSelector)+" "+metav1.FormatLabelSelector(rule.From[0].PodSelector))
				}
			}
			return peers
		}
		for _, port := range []int32{8000, 20000, 29999} {
			Expect(admitted("gateway", port)).To(ConsistOf("may=call <none>"))
		}
		Expect(admitted("gateway", 9750)).To(ConsistOf("<none> app.kubernetes.io/component=operator,app.kubernetes.io/name=catnap"))
		Expect(admitted("operator", 9750)).To(BeEmpty())
		for _, component := range components {
			Expect(admitted(component, 9751)).To(ConsistOf("may=scrape <none>"))
		}
	})

	It("leads Prometheus to both components", func() {
		var monitor struct {
			Selector  metav1.LabelSelector
			Endpoints []map[string]any
		}
		Expect(yaml.Unmarshal(must(yaml.Marshal(all["ServiceMonitor/platform/catnap"].Object["spec"])), &monitor)).To(Succeed())
		Expect(all["ServiceMonitor/platform/catnap"].GetLabels()).To(HaveKeyWithValue("for", "monitor"))

		service := typed[corev1.Service](all, "Service/platform/catnap-metrics")
		Expect(labels.SelectorFromSet(monitor.Selector.MatchLabels).Matches(labels.Set(service.Labels))).To(BeTrue())
		token := map[string]any{"name": typed[corev1.Secret](all, "Secret/platform/"+metrics.TokenSecret).Name, "key": metrics.TokenKey}
		Expect(monitor.Endpoints).To(ConsistOf(map[string]any{
			"port": service.Spec.Ports[0].Name, "honorLabels": true, "interval": "15s", "authorization": map[string]any{"credentials": token},
		}))
		for _, component := range components {
			Expect(labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod(component).Labels))).To(BeTrue())
			Expect(pod(component).Spec.Containers[0].Ports).To(ContainElement(corev1.ContainerPort{Name: service.Spec.Ports[0].TargetPort.StrVal, ContainerPort: 9751}))
		}
	})

	It("does without the token only if it is told to", func() {
		const flag = "--metrics-allow-anonymous"
		Expect(template("platform", "--values", everything)).NotTo(ContainSubstring(flag))
		rendered := must(template("platform", "--values", everything, "--set=monitoring.allowAnonymous=true"))
		Expect(strings.Count(rendered, flag)).To(Equal(len(components)))
		Expect(rendered).NotTo(ContainSubstring("authorization:"))
		Expect(parse(rendered)).NotTo(HaveKey("Secret/platform/" + metrics.TokenSecret))
	})

	It("wraps the dashboard, and rules that watch this release's operator alone", func() {
		rules, dashboard := all["PrometheusRule/platform/catnap"], typed[corev1.ConfigMap](all, "ConfigMap/platform/catnap-dashboard")
		Expect(rules.GetLabels()).To(HaveKeyWithValue("for", "rules"))
		const own = `namespace="platform", `
		file := read(root, "charts/catnap/files/rules.yaml")
		rendered := must(template("platform", "--values", everything, "--show-only=templates/monitoring.yaml"))
		Expect(regexp.MustCompile(`(leader_election|catnap_gateways)\S* ?`).FindAllString(rendered, -1)).To(HaveEach(HaveSuffix("{" + own)))
		for _, unscoped := range []string{
			strings.ReplaceAll(rendered, own, ""), must(template("platform", "--set=monitoring.rules.enabled=true")),
		} {
			Expect(yaml.Marshal(parse(unscoped)["PrometheusRule/platform/catnap"].Object["spec"])).To(MatchYAML(file))
		}
		Expect(dashboard.Labels).To(SatisfyAll(HaveKeyWithValue("for", "dashboard"), HaveKeyWithValue("grafana_dashboard", "1")))
		Expect(dashboard.Data["catnap.json"]).To(MatchJSON(read(root, "charts/catnap/files/dashboard.json")))
	})
})

var _ = Describe("The chart", func() {
	DescribeTable("refuses a wrong value, and names it", func(values, named string) {
		Expect(template("platform", "--values", saved(values))).Error().To(MatchError(ContainSubstring(named)))
	},
		func(values, _ string) string { return values },
		Entry(nil, "watchNamespace: [a]", "watchNamespace"),
		Entry(nil, "watchNamespaces: a", "/watchNamespaces"),
		Entry(nil, `watchNamespaces: ["a,b"]`, "/watchNamespaces/0"),
		Entry(nil, "gateway: {replicas: 0}", "/gateway/replicas"),
		Entry(nil, "cache: {claimName: team/models}", "/cache/claimName"),
		Entry(nil, "gateway: {url: llm.example.com}", "/gateway/url"),
		Entry(nil, "image: {repository: localhost/catnap:1.0}", "/image/repository"),
		Entry(nil, "tracing: {env: {ENDPOINT: a}}", "ENDPOINT"),
		Entry(nil, "image: {tag: 1.10}", "/image/tag"),
		Entry(nil, "requestLimits: {sendTimeout: 10}", "/requestLimits/sendTimeout"),
		Entry(nil, "requestLimits: {maxBodyBytes: 64MB}", "/requestLimits/maxBodyBytes"),
		Entry(nil, "requestLimits: {maxBodyBytes: 257Mi}", "at least twice"),
		Entry(nil, "requestLimits: {maxHeldBytes: 2Gi}", "gateway.resources.limits.memory"),
	)

	It("lets the gateway go without a memory limit", func() {
		Expect(template("platform", "--set", "gateway.resources=null")).NotTo(ContainSubstring("GOMEMLIMIT"))
	})

	It("takes the install page's values, and means the same with Windows' line ends", func() {
		values := example("install.md", "# values.yaml")
		rendered := must(template("platform", "--values", saved(values)))
		clean := parse(rendered)
		Expect(clean).To(HaveKey("Role/team-b/catnap-operator"))
		Expect(rendered).NotTo(ContainSubstring("- nodes\n  verbs"), "a namespace's admin may not grant that")

		crlf, chart := strings.NewReplacer("\n", "\r\n"), GinkgoT().TempDir()
		Expect(os.CopyFS(chart, os.DirFS(filepath.Join(root, "charts/catnap")))).To(Succeed())
		Expect(filepath.WalkDir(chart, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			return os.WriteFile(path, []byte(crlf.Replace(read(path))), 0o644)
		})).To(Succeed())
		windows := must(helm("template", "catnap", chart, "--namespace=platform", "--values", saved("\ufeff"+crlf.Replace(values))))
		Expect(parse(windows)).To(BeComparableTo(clean))
	})
})
