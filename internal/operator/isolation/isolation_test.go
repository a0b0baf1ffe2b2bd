package isolation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"
	"sigs.k8s.io/yaml"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/operator/workload"
)

const (
	sidecarPort = 9400
	template    = `{metadata: {labels: {team: a}}, spec: {containers: [
		{name: vllm, ports: [{name: dist, containerPort: 29501}]}, {name: exporter, ports: [{name: metrics, containerPort: 9400}]}]}}`
)

var (
	publicOnes  = []int32{8000, 9750, sidecarPort}
	privateOnes = []int32{22, 8001, 29501, 40000}
)

func parse[T any](text string) (value T) {
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		panic(err)
	}
	return value
}

func groupOf(index int, template string) Group {
	model := &v1alpha1.ModelDeployment{
		ObjectMeta: metav1.ObjectMeta{Name: "m", UID: "uid"},
		Spec:       v1alpha1.ModelDeploymentSpec{Model: "m", Nodes: 3, Template: new(parse[corev1.PodTemplateSpec](template))},
	}
	set := workload.Group(model, index, workload.Renderer{}.PodTemplate(model), false)
	return Group{Name: set.Name, ModelUID: model.UID, Set: set}
}

// podsOf makes a group's pods as LeaderWorkerSet would.
func podsOf(g Group) (pods []*corev1.Pod) {
	for rank, name := range workload.GroupPods(g.Set) {
		template := g.Set.Spec.LeaderWorkerTemplate.WorkerTemplate.DeepCopy()
		if rank == 0 {
			template = g.Set.Spec.LeaderWorkerTemplate.LeaderTemplate.DeepCopy()
		}
		template.Name, template.Labels[lws.SetNameLabelKey], template.Labels[lws.WorkerIndexLabelKey] = name, g.Name, strconv.Itoa(rank)
		pods = append(pods, &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec})
	}
	return pods
}

func named(name, spec string) *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: parse[networkingv1.NetworkPolicySpec](spec)}
}

func (d Decision) policies() []*networkingv1.NetworkPolicy {
	if d.Rest == nil {
		return []*networkingv1.NetworkPolicy{{Spec: d.Main}}
	}
	return []*networkingv1.NetworkPolicy{{Spec: d.Main}, {Spec: *d.Rest}}
}

// source is a pod in a namespace or, with no namespace, an address outside the cluster. The group's namespace is "own".
type source struct {
	namespace string
	labels    labels.Set
}

func matches(selector *metav1.LabelSelector, set labels.Set) bool {
	return labels.ValidatedSetSelector(selector.MatchLabels).Matches(set) && !slices.ContainsFunc(selector.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool {
		isIn := set.Has(e.Key) && (len(e.Values) == 0 || slices.Contains(e.Values, set[e.Key]))
		return isIn != (e.Operator == metav1.LabelSelectorOpIn || e.Operator == metav1.LabelSelectorOpExists)
	})
}

func (s source) is(peer networkingv1.NetworkPolicyPeer) bool {
	if peer.IPBlock != nil || s.namespace == "" {
		return peer.IPBlock != nil && s.namespace == ""
	}
	inNamespace := s.namespace == "own"
	if peer.NamespaceSelector != nil {
		inNamespace = matches(peer.NamespaceSelector, labels.Set{corev1.LabelMetadataName: s.namespace})
	}
	return inNamespace && (peer.PodSelector == nil || matches(peer.PodSelector, s.labels))
}

// reaches is Kubernetes' rule for a TCP connection: it is let in if no policy selects the pod, or any that does allows it.
func reaches(policies []*networkingv1.NetworkPolicy, from source, to *corev1.Pod, number int32) bool {
	isPort := func(p networkingv1.NetworkPolicyPort) bool {
		switch {
		case p.Protocol != nil && *p.Protocol != corev1.ProtocolTCP:
			return false
		case p.Port == nil:
			return true
		case p.EndPort != nil:
			return p.Port.IntVal <= number && number <= *p.EndPort
		}
		return p.Port.IntVal == number || p.Port.StrVal != "" && slices.ContainsFunc(to.Spec.Containers, func(c corev1.Container) bool {
			return slices.Contains(c.Ports, corev1.ContainerPort{Name: p.Port.StrVal, ContainerPort: number})
		})
	}
	isolated := false
	for _, policy := range policies {
		if !slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) || !matches(&policy.Spec.PodSelector, to.Labels) {
			continue
		}
		isolated = true
		for _, rule := range policy.Spec.Ingress {
			if (len(rule.From) == 0 || slices.ContainsFunc(rule.From, from.is)) && (len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, isPort)) {
				return true
			}
		}
	}
	return !isolated
}

var (
	selectors = []string{
		`{}`, `{matchLabels: {team: a}}`, `{matchLabels: {team: b}}`, `{matchLabels: {catnap.dev/model: m}}`,
		`{matchLabels: {catnap.dev/role: model}}`, `{matchLabels: {catnap.dev/role: follower}}`,
		`{matchLabels: {catnap.dev/traffic: "true"}}`, `{matchLabels: {catnap.dev/traffic: "false"}}`,
		`{matchExpressions: [{key: catnap.dev/traffic, operator: NotIn, values: ["true"]}]}`,
		`{matchLabels: {leaderworkerset.sigs.k8s.io/name: m-group0}}`, `{matchLabels: {leaderworkerset.sigs.k8s.io/name: m-group1}}`,
		`{matchLabels: {leaderworkerset.sigs.k8s.io/worker-index: "2"}}`,
	}
	peers = []string{
		`[]`, `[{podSelector: {}}]`, `[{ipBlock: {cidr: 192.0.2.0/24}}]`, `[{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: other}}}]`,
		`[{podSelector: {matchLabels: {leaderworkerset.sigs.k8s.io/name: m-group0}}}]`,
		`[{namespaceSelector: {}, podSelector: {matchLabels: {leaderworkerset.sigs.k8s.io/name: m-group0}}}]`,
		`[{podSelector: {matchExpressions: [{key: leaderworkerset.sigs.k8s.io/name, operator: Exists}]}}]`,
	}
	ports = []string{
		`[]`, `[{port: 8000}]`, `[{port: 8000}, {port: 9750}]`, `[{port: http}]`, `[{port: metrics}]`, `[{port: dist}]`, `[{port: absent}]`,
		`[{port: 22}]`, `[{port: 8000, endPort: 8001}]`, `[{port: 30000, endPort: 65535}]`, `[{protocol: UDP}]`, `[{protocol: TCP}]`,
	}
	policyTypes = []string{`[Ingress]`, `[Ingress]`, `[Ingress, Egress]`, `[Egress]`}
)

func randomPolicies(random *rand.Rand) (all []*networkingv1.NetworkPolicy) {
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	for i := range random.IntN(4) {
		var rules strings.Builder
		for range random.IntN(3) {
			fmt.Fprintf(&rules, "{from: %s, ports: %s},", pick(peers), pick(ports))
		}
		all = append(all, named(strconv.Itoa(i), fmt.Sprintf("{podSelector: %s, policyTypes: %s, ingress: [%s]}", pick(selectors), pick(policyTypes), &rules)))
	}
	return all
}

func TestOnlyThePrivatePortsChange(t *testing.T) {
	g, split, exposed := NewWithT(t), 0, 0
	group, sibling := groupOf(0, template), groupOf(1, template)
	members := podsOf(group)
	outOfTraffic := members[0].DeepCopy()
	outOfTraffic.Labels[v1alpha1.LabelTraffic] = "false"
	targets := append(slices.Clone(members), outOfTraffic)
	outsiders := []source{{}, {namespace: "own"}, {"own", podsOf(sibling)[0].Labels}, {"other", members[0].Labels}}

	for seed := range uint64(250) {
		theirs := randomPolicies(rand.New(rand.NewPCG(seed, 0)))
		others := slices.Concat(theirs, Decide(sibling, theirs).policies())
		decision := Decide(group, others)
		all := slices.Concat(others, decision.policies())
		// Followers share one rule, so a policy that selects one of them closes the public ports of all.
		isUneven := reaches(denials(theirs), source{}, members[1], 1) != reaches(denials(theirs), source{}, members[2], 1)

		openers := map[string]bool{}
		for _, to := range targets {
			for _, from := range outsiders {
				for _, number := range publicOnes {
					before, after := reaches(theirs, from, to, number), reaches(all, from, to, number)
					if after != before && (after || !isUneven || !workload.IsFollower(to)) {
						t.Fatalf("seed %d: whether %v reaches port %d of %v went from %t to %t", seed, from, number, to.Labels, before, after)
					}
				}
				for _, number := range privateOnes {
					g.Expect(reaches(decision.policies(), from, to, number)).To(BeFalse(), "seed %d", seed)
					for _, other := range others {
						if reaches(append(decision.policies(), other), from, to, number) {
							openers[other.Name] = true
						}
					}
				}
			}
			for _, from := range members {
				g.Expect(reaches(all, source{"own", from.Labels}, to, 40000)).To(BeTrue(), "seed %d", seed)
				g.Expect(reaches(all[len(all)-1:], source{"own", from.Labels}, to, 40000)).To(BeTrue(), "seed %d: with one policy missing", seed)
			}
		}
		g.Expect(decision.Exposure.Policies).To(Equal(slices.Sorted(maps.Keys(openers))), "seed %d", seed)

		for _, pods := range [][]*corev1.Pod{members, targets[1:], members[:1]} {
			started := group
			started.Pods = pods
			g.Expect(Decide(started, others)).To(Equal(decision), "seed %d: pods that come, go and leave traffic cause no write", seed)
		}
		if exposed += min(len(openers), 1); decision.Rest != nil {
			split++
		}
	}
	g.Expect([]int{split, exposed}).To(HaveEach(BeNumerically(">", 25)))
}

// denials returns policies that select the same pods, and allow nothing.
func denials(policies []*networkingv1.NetworkPolicy) (all []*networkingv1.NetworkPolicy) {
	for _, policy := range policies {
		all = append(all, policy.DeepCopy())
		all[len(all)-1].Spec.Ingress = nil
	}
	return all
}

func TestThePolicyOfALoneGroup(t *testing.T) {
	const own = `{matchLabels: {catnap.dev/model-uid: uid, leaderworkerset.sigs.k8s.io/name: m-group0}}`
	NewWithT(t).Expect(Decide(groupOf(0, "{}"), nil)).To(Equal(Decision{Main: named("", `{podSelector: `+own+`, policyTypes: [Ingress], ingress: [
		{from: [{podSelector: `+own+`}]}, {ports: [{port: 8000, protocol: TCP}, {port: 9750, protocol: TCP}]}]}`).Spec}))
}

func TestWhatWebhooksAddCounts(t *testing.T) {
	g, group := NewWithT(t), groupOf(0, "{}")
	group.Pods = podsOf(group)
	for _, pod := range group.Pods {
		pod.Labels["meshed"] = "yes"
		pod.Spec.InitContainers = parse[[]corev1.Container](`[{name: proxy, restartPolicy: Always, ports: [{containerPort: 4143}]}, {name: once, ports: [{containerPort: 22}]}]`)
		g.Expect(workload.TrimPod(pod)).To(BeIdenticalTo(pod))
	}
	opens := func(number int32, selector string) bool {
		others := []*networkingv1.NetworkPolicy{named("deny", "{policyTypes: [Ingress], podSelector: "+selector+"}")}
		return reaches(Decide(group, others).policies(), source{}, group.Pods[0], number)
	}
	const unmeshed = "{matchExpressions: [{key: meshed, operator: DoesNotExist}]}"
	g.Expect([]bool{opens(8000, unmeshed), opens(4143, unmeshed)}).To(HaveEach(BeTrue()))
	g.Expect([]bool{opens(22, unmeshed), opens(8000, `{matchLabels: {meshed: "yes"}}`)}).To(HaveEach(BeFalse()))
}

func TestTheHostsNetworkIsAnExposure(t *testing.T) {
	g, group := NewWithT(t), groupOf(0, "{spec: {hostNetwork: true, containers: []}}")
	g.Expect(Decide(group, nil).Exposure.HostNetwork).To(BeTrue())

	last := podsOf(group)[1]
	g.Expect(workload.TrimPod(last)).To(BeIdenticalTo(last))
	group.Set, group.Pods = nil, []*corev1.Pod{last}
	g.Expect(Decide(group, nil).Exposure.HostNetwork).To(BeTrue())
}
