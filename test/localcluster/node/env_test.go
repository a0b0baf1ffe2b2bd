package node

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestExpand(t *testing.T) {
	variables := map[string]string{"A": "1", "EMPTY": "", "NESTED": "$(A)"}
	for text, want := range map[string]string{
		"x$(A)$(A)y":  "x11y",
		"$(EMPTY)":    "",
		"$(UNKNOWN)":  "$(UNKNOWN)",
		"$(NESTED)":   "$(A)",
		"$$(A)":       "$(A)",
		"$$$(A)":      "$1",
		"$$":          "$",
		"$A ${A} $":   "$A ${A} $",
		"$(A and $$":  "$(A and $",
		"$(echo $$A)": "$(echo $$A)",
	} {
		NewWithT(t).Expect(expand(text, variables)).To(Equal(want), text)
	}
}

func TestServiceLinks(t *testing.T) {
	g := NewWithT(t)
	service := func(namespace, name, ip string) *corev1.Service {
		return &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
			Spec: corev1.ServiceSpec{
				ClusterIP: ip,
				Ports:     []corev1.ServicePort{{Name: "open-ai", Port: 8000, Protocol: corev1.ProtocolTCP}},
			},
		}
	}
	services := []*corev1.Service{
		service("a", "my-vllm", "198.18.0.2"),
		service("a", "headless", corev1.ClusterIPNone),
		service("b", "elsewhere", "198.18.0.3"),
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "a"}}
	g.Expect(serviceLinks(pod, services)).To(Equal(map[string]string{
		"MY_VLLM_SERVICE_HOST":         "198.18.0.2",
		"MY_VLLM_SERVICE_PORT":         "8000",
		"MY_VLLM_SERVICE_PORT_OPEN_AI": "8000",
		"MY_VLLM_PORT":                 "tcp://198.18.0.2:8000",
		"MY_VLLM_PORT_8000_TCP":        "tcp://198.18.0.2:8000",
		"MY_VLLM_PORT_8000_TCP_PROTO":  "tcp",
		"MY_VLLM_PORT_8000_TCP_PORT":   "8000",
		"MY_VLLM_PORT_8000_TCP_ADDR":   "198.18.0.2",
	}))

	pod.Spec.EnableServiceLinks = new(false)
	g.Expect(serviceLinks(pod, append(services, service("default", "kubernetes", "198.18.0.1")))).To(
		And(HaveKey("KUBERNETES_SERVICE_HOST"), Not(HaveKey("MY_VLLM_PORT"))))
}

func TestDownwardAPI(t *testing.T) {
	g := NewWithT(t)
	self := downwardAPI{
		allocatable: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("4Gi")},
		pod: &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"b": "2", "a.io/x": "1"}},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{
				Limits: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1500m")},
			}}}},
		},
	}
	g.Expect(self.field("metadata.labels['a.io/x']")).To(Equal("1"))
	g.Expect(self.field("metadata.labels")).To(Equal("a.io/x=\"1\"\nb=\"2\""))

	for _, test := range []struct{ resource, divisor, want string }{
		{"limits.cpu", "0", "2"},
		{"limits.cpu", "1m", "1500"},
		{"limits.memory", "1Mi", "4096"},
		{"requests.memory", "1", "0"},
	} {
		selector := &corev1.ResourceFieldSelector{Resource: test.resource, Divisor: resource.MustParse(test.divisor)}
		g.Expect(self.resource("main", selector)).To(Equal(test.want), "%+v", test)
	}
}
