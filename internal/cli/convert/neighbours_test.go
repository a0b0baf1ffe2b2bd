package convert

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"
)

// onPort81 gives no notable note but those about its port.
var onPort81 = engine(`args: [m, --port=81], ports: [{name: api, containerPort: 81}], resources: {limits: {nvidia.com/gpu: 1}}`)

var (
	front    = named("front", of("Service", `selector: {app: m}, ports: [{port: 80, targetPort: api}]`))
	sameName = of("Service", `selector: {app: m}, ports: [{name: web, port: 80, targetPort: api}]`)
)

// neighbours maps objects to the notes about them, which are all that is notable besides their Service's.
var neighbours = map[string][]string{
	named("x", of("Service", `selector: {app: m}, ports: [{port: 80, targetPort: api}]`)): {`^change Service x: once the model m serves, add catnap.dev/traffic: "true" to spec.selector`},
	named("x", of("Service", `selector: {app: m}, type: NodePort, ports: [{port: 81}]`)):  {`^stop .*set spec.ports\[0\].targetPort to 8000`, `^stop .*the new pods refuse connections`},
	named("x", of("Service", `selector: {app: m}, clusterIP: None`)):                      {`^stop .*must change from port 81 to 8000`, `^change`},
	named("x", of("Service", `selector: {app: m, pod-template-hash: 1a}`)):                {`^stop .*to \{catnap.dev/model: m, catnap.dev/traffic: "true"\}`},
	named("x", of("Service", `selector: {statefulset.kubernetes.io/pod-name: m-0}`)):      {`^stop .*selects none of the new pods`},
	named("x", of("Service", `selector: {app: m, leaderworkerset.sigs.k8s.io/name: n2}`)): nil,
	named("x", of("Service", `selector: {app: other}`)):                                   nil,
	named("x", of("Service", `ports: [{port: "80"}]`)):                                    {`^stop .*so it was not checked`},
	named("x", of("Service", `type: ExternalName`)):                                       nil,

	sameName + named("x", of("Ingress", `rules: [{http: {paths: [{backend: {service: {name: m, port: {number: 80}}}}]}}]`)):                                                          {`^stop Ingress x: spec.rules\[0\].http.paths\[0\].backend.service: .*change it to 8000`},
	sameName + named("x", of("Ingress", `defaultBackend: {service: {name: m, port: {name: web}}}`)):                                                                                  {`^stop .*change it to 8000`},
	sameName + named("x", of("HTTPRoute", `rules: [{backendRefs: [{name: m, port: 80}, {name: m, port: 8000}]}]`)):                                                                   {`^stop .*backendRefs\[0\]: `},
	sameName + named("x", of("VirtualService", `http: [{route: [{destination: {host: m.team.svc, port: {number: 80}}}]}]`)):                                                          {`^stop .*destination: `},
	sameName + named("x", of("Route", `to: {kind: Service, name: m}, port: {targetPort: web}`)):                                                                                      {`^stop Route x: spec.port.targetPort: .*change it to 8000`},
	sameName + named("x", of("Route", `to: {kind: Service, name: m}, port: {targetPort: http}`)):                                                                                     nil,
	sameName + named("x", of("Pod", `containers: [{name: a, image: i, args: ["http://m/v1", "http://m:8000", "http://m.example.com/"]}]`)):                                           {`^stop Pod x: spec.containers\[0\].args\[0\]: `},
	sameName + named("x", of("Pod", `containers: [{image: "m:80", args: [m, "am:80", "m:80.1", "server m.team.svc.cluster.local:80;"]}]`)):                                           {`^stop Pod x: spec.containers\[0\].args\[3\]: `},
	front + named("x", of("HealthCheckPolicy", `default: {httpHealthCheck: {port: 81}}, targetRef: {name: front}`)):                                                                  {`^stop .*httpHealthCheck.port: dials the pods`},
	front + named(`x, annotations: {alb.ingress.kubernetes.io/healthcheck-port: "81"}`, of("Ingress", `defaultBackend: {service: {name: front}}`)):                                   {`^stop .*healthcheck-port: dials the pods`},
	named(`x, annotations: {prometheus.io/port: "81", example.com/port: "81"}`, of("Service", `selector: {app: m}`)):                                                                 {`^stop .*x: metadata.annotations.prometheus.io/port: dials the pods`, `^change`},
	named(`s, annotations: {cloud.google.com/backend-config: '{"default": "x"}'}`, of("Service", `selector: {app: m}`)) + named("x", of("BackendConfig", `healthCheck: {port: 81}`)): {`^stop .*healthCheck.port: dials the pods`},
	front + named("x", of("Route", `to: {kind: Service, name: front}, port: {targetPort: 81}`)):                                                                                      {`^stop .*is vLLM's old port; change it to 8000`},
	front + named("x", of("HTTPRoute", `rules: [{backendRefs: [{name: front, port: 80}]}]`)):                                                                                         nil,

	front + named("x", of("ServiceMonitor", `selector: {}`)):                                                       {`^change .*use a PodMonitor with the selector \{catnap.dev/model: m, catnap.dev/role: model\}`},
	front + named("x", of("ServiceMonitor", `selector: {matchLabels: {app: other}}`)):                              nil,
	named("x", of("PodMonitor", `selector: {matchLabels: {app: m}}, podMetricsEndpoints: [{portNumber: 81}]`)):     {`^change .*portNumber: is vLLM's old port; set it to 8000`},
	named("x", of("PodMonitor", `selector: {matchLabels: {app: m}}, podMetricsEndpoints: [{port: api}]`)):          nil,
	named("x", of("InferencePool", `selector: {app: m}, targetPortNumber: 81`)):                                    {`^stop .*targetPortNumber: `, `^change .*sleeping pods`},
	named("x", of("PeerAuthentication", `selector: {matchLabels: {app: m}}`)):                                      {`^stop .*ports 8000 and 9750`},
	named("x", of("PodDisruptionBudget", `selector: {matchExpressions: [{key: app, operator: In, values: [m]}]}`)): {`^change .*makes no budget of its own`},

	named("x", of("NetworkPolicy", `podSelector: {}`)):                                                                                                                   {`^stop .*add \{from: .*ports: \[\{port: 8000\}, \{port: 9750\}\]\}`},
	named("x", of("NetworkPolicy", `podSelector: {}, ingress: [{}]`)):                                                                                                    nil,
	named("x", of("NetworkPolicy", `podSelector: {}, ingress: [{from: [{namespaceSelector: {}}]}]`)):                                                                     nil,
	named("x", of("NetworkPolicy", `podSelector: {}`)) + of("NetworkPolicy", `podSelector: {matchLabels: {app: ui}}, ingress: [{}]`):                                     {`^stop .*keeps the operator`},
	named("x", of("NetworkPolicy", `podSelector: {}`)) + of("NetworkPolicy", `podSelector: {matchLabels: {catnap.dev/role: model}}, ingress: [{ports: [{port: 9750}]}]`): nil,
	named("x", of("CiliumNetworkPolicy", `endpointSelector: {matchLabels: {app: m}}, ingress: [{toPorts: [{ports: [{port: "81"}]}]}]`)):                                  {`^stop .*is vLLM's old port`, `^stop .*ports 8000 and 9750`},
	named("x", of("NetworkPolicy", `podSelector: {}, policyTypes: [Egress]`)):                                                                                            nil,
	named("x", of("NetworkPolicy", `podSelector: {}, ingress: [{ports: [{port: 81}, {port: 9750}]}]`)):                                                                   {`^stop .*spec.ingress\[0\].ports\[0\].port: .*add port 8000`},
	named("x", of("NetworkPolicy", `podSelector: {matchLabels: {app: ui}}, egress: [{to: [{podSelector: {matchLabels: {app: m}}}], ports: [{port: 81}]}]`)):              {`^stop .*spec.egress\[0\].ports\[0\].port: `},

	named("x", of("HorizontalPodAutoscaler", `scaleTargetRef: {kind: Deployment, name: m}`)):                    {`^change .*set spec.scaleTargetRef to \{apiVersion: catnap.dev/v1alpha1, kind: ModelDeployment, name: m\}`},
	named("x", of("HorizontalPodAutoscaler", `scaleTargetRef: {kind: StatefulSet, name: m}`)):                   nil,
	named("x", of("VerticalPodAutoscaler", `targetRef: {kind: Deployment, name: m}`)):                           {`^change .*spec.targetRef: .*its kind to ModelDeployment`},
	named("x", of("Canary", `targetRef: {kind: Deployment, name: m}`)):                                          {`^change .*Flagger cannot update a model`},
	named("x", of("Application", `ignoreDifferences: [{kind: Deployment, name: m}]`)):                           {`^change .*spec.ignoreDifferences\[0\]: names the old Deployment`},
	named("x", of("CronJob", `command: [kubectl, scale, deployment, m, --replicas=0]`)):                         {`^change .*spec.command: names the old Deployment m; have a command use mdep/m`},
	named("x", of("CronJob", `args: ["kubectl rollout restart deploy/m", "kubectl get deploy/m-ui sts/m"]`)):    {`^change .*spec.args: names the old Deployment m`},
	named("x", of("CronJob", `args: ["kubectl get deploy/m-ui sts/m"]`)):                                        nil,
	named("x", of("PrometheusRule", `rules: [{expr: 'kube_deployment_status_replicas{deployment="m"} == 0'}]`)): {`^change .*rules\[0\].expr: names the old Deployment m`},
	named("x", of("Deployment", "template: {spec: {"+servingPod+"}}")):                                          {`^change .*serves the same name as Deployment m`},
}

func TestWhatPointedAtTheWorkloadWorksOrGetsItsEdit(t *testing.T) {
	for manifests, patterns := range neighbours {
		g := NewWithT(t)
		result, err := Convert(documents(g, onPort81+manifests), Options{})
		var about []string
		for _, line := range notable(said(g, result, err)) {
			if subject, _, _ := strings.Cut(line, ":"); strings.HasSuffix(subject, " x") {
				about = append(about, line)
			}
		}
		g.Expect(about).To(HaveLen(len(patterns)), manifests)
		for i, pattern := range patterns {
			g.Expect(about[i]).To(MatchRegexp(pattern), manifests)
		}
	}
}

func TestAMonitorMaySelectFromAnotherNamespace(t *testing.T) {
	for selector, want := range map[string]int{`{matchNames: [team]}`: 1, `{any: true}`: 1, `{matchNames: [other]}`: 0, `{}`: 0} {
		g := NewWithT(t)
		monitor := of("PodMonitor", `selector: {matchLabels: {app: m}}, podMetricsEndpoints: [{targetPort: 81}], namespaceSelector: `+selector)
		_, notes := convertOne(g, named("m, namespace: team", onPort81)+named("x, namespace: monitoring", monitor))
		g.Expect(strings.Count(notes, "targetPort: is vLLM's old port")).To(Equal(want), selector)
	}
}

func TestAServiceOfTheModelsNameIsToldWhatItLoses(t *testing.T) {
	for spec, want := range map[string]string{
		`selector: {app: m}, ports: [{port: 8000}]`:                                     `(?m)^stop Service m: Catnap needs the name .* serves at m:8000$`,
		`selector: {app: m}, type: LoadBalancer, ports: [{port: 80, targetPort: 8000}]`: `without port 80 or the type LoadBalancer. To keep this one, rename the ModelDeployment`,
		`selector: {app: m}, sessionAffinity: ClientIP, ports: [{port: 8000}]`:          `without the session affinity. To keep this one`,
		`selector: {app: m}, clusterIP: None, ports: [{port: 8000}]`:                    `without the pods' own addresses in DNS. To keep this one`,
		`selector: {app: router}`:                                                       `^stop .*leads to other pods; rename the ModelDeployment`,
	} {
		g := NewWithT(t)
		_, notes := convertOne(g, deployment(servingPod)+of("Service", spec))
		g.Expect(notes).To(MatchRegexp(want))
	}
}

func TestAWorkloadWithoutItsServiceAsksForIt(t *testing.T) {
	g := NewWithT(t)
	_, notes := convertOne(g, deployment(servingPod))
	g.Expect(notes).To(HavePrefix("change Deployment m: the input has no Service for its pods, and Catnap makes m:8000"))
	_, notes = convertOne(g, onPort81)
	g.Expect(notes).To(HavePrefix("stop Deployment m: --port: the pods serve on port 8000 in place of 81"))
}

func TestWhatStopsAModelComesFirst(t *testing.T) {
	g := NewWithT(t)
	_, notes := convertOne(g, sameName+"\n---\n"+strings.Replace(onPort81, "v0.35.0", "v0.8.0", 1))
	g.Expect(notes).To(MatchRegexp("^stop Deployment m: .*--image.*\nstop Service m"))
}

func TestAWorkloadAtZeroStartsOnARequest(t *testing.T) {
	parked := strings.Replace(deployment(servingPod), "spec: {", "spec: {replicas: 0, ", 1)
	scaled, hpa := of("ScaledObject", `scaleTargetRef: {name: m}`), of("HorizontalPodAutoscaler", `scaleTargetRef: {kind: Deployment, name: m}, minReplicas: 2`)
	for _, tc := range []struct{ input, want, note string }{
		{parked + scaled + ownedBy("ScaledObject", "m", "keda", hpa), `{replicas: 1, sleep: {scaleToZeroAfter: 5m0s}}`, "change ScaledObject m: delete it"},
		{parked + ownedBy("ScaledObject", "m", "keda", hpa), `{replicas: 1, sleep: {scaleToZeroAfter: 5m0s}}`, "a request starts it"},
		{deployment(servingPod) + of("ScaledObject", `scaleTargetRef: {name: m}, maxReplicaCount: 3, cooldownPeriod: 1800`),
			`{replicas: 1, autoscaling: {maxReplicas: 3}, sleep: {scaleToZeroAfter: 30m0s}}`, "a request starts it"},
		{parked + of("HTTPScaledObject", `scaleTargetRef: {name: m}, replicas: {min: 0, max: 999}, scaledownPeriod: 1`),
			`{replicas: 1, autoscaling: {maxReplicas: 128}, sleep: {scaleToZeroAfter: 5m0s}}`, "^stop HTTPScaledObject m: .*point the routes .* at m:8000"},
		{strings.Replace(parked, "replicas: 0", "replicas: 3", 1) + scaled,
			`{replicas: 1, autoscaling: {maxReplicas: 3}, sleep: {scaleToZeroAfter: 5m0s}}`, "states no maximum, so the model's is 3"},
		{deployment(servingPod) + ownedBy("ScaledObject", "m", "keda", hpa), `{}`, "keda: is kept by ScaledObject m, which undoes any edit"},
		{parked + hpa, `{replicas: 2}`, "the minimum of HorizontalPodAutoscaler m"},
		{parked, `{replicas: 0}`, "^stop .*is 0, so the model is stopped"},
		{parked + scaled + named("s", of("Service", `selector: {app: m}`)), `{replicas: 1, sleep: {scaleToZeroAfter: 5m0s}}`, "^stop Service s: .*cannot start a model that is scaled to zero, as m:8000"},
	} {
		g := NewWithT(t)
		spec, notes := convertOne(g, tc.input)
		spec.Template, spec.Image, spec.GPUs = nil, "", nil
		g.Expect(yaml.Marshal(spec)).To(MatchYAML(strings.Replace(tc.want, "{", "{model: m, ", 1)), tc.input)
		g.Expect(notes).To(MatchRegexp(tc.note))
	}
}

func TestAnnotationsReachTheControllersThatReadThem(t *testing.T) {
	g := NewWithT(t)
	input := strings.NewReplacer(
		"{name: m}", `{name: m, namespace: team, labels: {kueue.x-k8s.io/queue-name: q}, annotations: {kubernetes.io/change-cause: c, reloader.stakater.com/auto: "true", keel.sh/policy: minor, argocd.argoproj.io/sync-wave: "1", owner: search}}`,
		"{labels: {app: m}}", `{labels: {example.com/port: "81", size: "81"}, annotations: {prometheus.io/port: "81", config.linkerd.io/opaque-ports: "81,90", `+
			`ad.datadoghq.com/e.checks: "http://%%host%%:81/metrics", instrumentation.opentelemetry.io/container-names: "e,s", internal.serving.kserve.io/storage-initializer-sourceuri: s3://m}}`,
		"name: vllm", "name: e",
	).Replace(onPort81) + "\n---\n{kind: Namespace, metadata: {name: team, labels: {istio-injection: enabled}}}"
	result, err := Convert(documents(g, input), Options{})
	g.Expect(result.Models).To(HaveLen(1))
	g.Expect(result.Models[0].Annotations).To(SatisfyAll(HaveLen(3), Not(HaveKey("reloader.stakater.com/auto"))))
	g.Expect(yaml.Marshal(result.Models[0].Spec.Template.ObjectMeta)).To(MatchYAML(`{labels: {example.com/port: "8000", size: "81"}, annotations: {
  reloader.stakater.com/auto: "true", prometheus.io/port: "8000", config.linkerd.io/opaque-ports: "8000,90", ad.datadoghq.com/vllm.checks: "http://%%host%%:8000/metrics",
  instrumentation.opentelemetry.io/container-names: "vllm,s", internal.serving.kserve.io/storage-initializer-sourceuri: "s3://m"}}`))
	g.Expect(notable(said(g, result, err))).To(ContainElements(
		HavePrefix("change Deployment team/m: metadata.annotations.keel.sh/policy, metadata.labels.kueue.x-k8s.io/queue-name: is kept on the ModelDeployment"), ContainSubstring("Argo CD takes any"),
		ContainSubstring(`excludeInboundPorts: "8000,9750"`), MatchRegexp("^stop .*KServe adds the model's files only"),
	))
}

// Whatever stands beside a workload, it converts, and the notes are in the order of their ranks.
func FuzzNeighbours(f *testing.F) {
	for manifests := range neighbours {
		f.Add(manifests[strings.LastIndex(manifests, "---")+len("---"):])
	}
	f.Fuzz(func(t *testing.T, manifest string) {
		g := NewWithT(t)
		encoded, err := yaml.YAMLToJSON([]byte(manifest))
		if err != nil {
			t.Skip()
		}
		result, err := Convert(append(documents(g, named("the-one", onPort81)+named("the-one", sameName)), Document{JSON: encoded}), Options{})
		if err != nil || strings.Contains(manifest, "the-one") {
			t.Skip()
		}
		g.Expect(result.Models).To(ContainElement(HaveField("Name", "the-one")))
		for i := 1; i < len(result.Notes); i++ {
			g.Expect(result.Notes[i].Rank).To(BeNumerically(">=", result.Notes[i-1].Rank))
		}
	})
}
