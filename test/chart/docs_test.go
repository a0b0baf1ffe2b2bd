//go:build chart

package chart

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
)

const policyVersion = "apiVersion: networking.k8s.io/v1\n"

// peer is a pod, in a model's namespace unless it names another.
type peer struct {
	namespace string
	labels    labels.Set
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	return must(metav1.LabelSelectorAsSelector(selector)).Matches(set)
}

func (p peer) is(wanted networkingv1.NetworkPolicyPeer) bool {
	inNamespace := p.namespace == ""
	if wanted.NamespaceSelector != nil {
		inNamespace = selects(wanted.NamespaceSelector, labels.Set{corev1.LabelMetadataName: p.namespace})
	}
	return inNamespace && (wanted.PodSelector == nil || selects(wanted.PodSelector, p.labels))
}

func admits(policy networkingv1.NetworkPolicySpec, from peer, port int32) bool {
	return slices.ContainsFunc(policy.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
		return (len(rule.From) == 0 || slices.ContainsFunc(rule.From, from.is)) &&
			(len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool { return p.Port.IntVal == port }))
	})
}

var _ = Describe("The docs", func() {
	It("have no YAML example that the tests pass over", func() {
		// The cluster tests apply Catnap's own kinds, from any page.
		taken := map[string][]string{"install.md": {"# values.yaml\n", "# kustomization.yaml\n"}, "security.md": {policyVersion}, "operations.md": {"# argocd-cm.yaml\n"}}
		pages := must(filepath.Glob(filepath.Join(root, "docs/*.md")))
		Expect(pages).NotTo(BeEmpty())
		for _, path := range pages {
			page := filepath.Base(path)
			for _, block := range examples(page, "") {
				Expect(append(taken[page], "apiVersion: catnap.dev/")).To(ContainElement(Satisfy(func(beginning string) bool {
					return strings.HasPrefix(block, beginning)
				})), "%s:\n%s", page, block)
			}
		}
	})

	It("explain every condition", func() {
		var types strings.Builder
		for _, path := range must(filepath.Glob(filepath.Join(root, "api/v1alpha1/*.go"))) {
			types.WriteString(read(path))
		}
		pages := read(root, "docs/troubleshooting.md") + read(root, "docs/gpupool.md") + read(root, "docs/modeldeployment.md")
		conditions := regexp.MustCompile(`\bCondition\w+ += "(\w+)"`).FindAllStringSubmatch(types.String(), -1)
		Expect(conditions).NotTo(BeEmpty())
		for _, match := range conditions {
			Expect(strings.Contains(pages, "`"+match[1]+"`")).To(BeTrue(), match[0])
		}
	})

	It("have a policy that lets Catnap in, and opens none of vLLM's own ports", func() {
		const rendezvousPort = 29501
		var (
			all      = parse(strings.Join(examples("security.md", policyVersion), "---\n"))
			base     = typed[networkingv1.NetworkPolicy](all, "NetworkPolicy//catnap").Spec
			system   = peer{namespace: "catnap-system"}
			runner   = peer{labels: labels.Set{v1alpha1.LabelRole: v1alpha1.RoleRunner}}
			single   = peer{labels: labels.Set{v1alpha1.LabelRole: v1alpha1.RoleModel}}
			leader   = peer{labels: labels.Set{v1alpha1.LabelRole: v1alpha1.RoleModel, lws.SetNameLabelKey: "m-group0"}}
			follower = peer{labels: labels.Set{v1alpha1.LabelRole: v1alpha1.RoleFollower, lws.SetNameLabelKey: "m-group0"}}
			foreign  = peer{labels: labels.Set{lws.SetNameLabelKey: "training"}}
		)
		for _, port := range []int32{control.ServingPort, control.Port} {
			Expect(admits(base, system, port) && admits(base, runner, port)).To(BeTrue())
			Expect(admits(base, single, port) || admits(base, foreign, port)).To(BeFalse())
		}
		for _, own := range []peer{runner, single, leader, follower} {
			Expect(selects(&base.PodSelector, own.labels)).To(BeTrue(), "%v", own)
		}
		for _, other := range []peer{system, runner, single, foreign, {namespace: "other", labels: leader.labels}} {
			Expect(admits(base, other, rendezvousPort)).To(BeFalse(), "%v", other)
		}
	})
})
