package localcluster

import (
	"io"
	"net"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestEndpointsAreReadyPodsThatAreNotTerminating(t *testing.T) {
	pod := func(ip string, ready corev1.ConditionStatus, deleted *metav1.Time) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: deleted},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{
				Ports: []corev1.ContainerPort{{Name: "control", ContainerPort: 9750}, {Name: "http", ContainerPort: 8000}},
			}}},
			Status: corev1.PodStatus{PodIP: ip, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
		}
	}
	NewWithT(t).Expect(endpoints([]*corev1.Pod{
		pod("127.10.0.2", corev1.ConditionTrue, nil),
		pod("127.10.0.3", corev1.ConditionFalse, nil),
		pod("127.10.0.4", corev1.ConditionTrue, new(metav1.Now())),
	}, "http")).To(ConsistOf("127.10.0.2:8000"))
}

func TestBalancerPassesOnHowAConnectionEnded(t *testing.T) {
	for name, test := range map[string]struct {
		end  func(*net.TCPConn)
		want error
	}{
		"close": {func(conn *net.TCPConn) { _ = conn.Close() }, io.EOF},
		"break": {reset, syscall.ECONNRESET},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
			g.Expect(err).NotTo(HaveOccurred())
			defer func() { g.Expect(listener.Close()).To(Succeed()) }()
			b, err := startBalancer(t.Context(), func() []string { return []string{listener.Addr().String()} })
			g.Expect(err).NotTo(HaveOccurred())
			defer func() { g.Expect(b.close()).To(Succeed()) }()

			client, err := net.DialTCP("tcp", nil, b.listener.Addr().(*net.TCPAddr))
			g.Expect(err).NotTo(HaveOccurred())
			defer reset(client)
			backend, err := listener.AcceptTCP()
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(backend.Write([]byte("x"))).To(Equal(1))
			g.Expect(client.Read(make([]byte, 1))).To(Equal(1))

			test.end(backend)
			_, err = client.Read(make([]byte, 1))
			g.Expect(err).To(MatchError(test.want))
		})
	}
}
