package cluster_test

import (
	"context"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/coder/websocket"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/apikey"
	"catnap.dev/catnap/internal/control"
)

// impostor is a pod that wears the labels of a model's pod. The test answers its control port.
type impostor struct {
	pod *corev1.Pod
	// token is the last one that the operator showed it.
	token   atomic.Pointer[string]
	streams chan stream
}

type stream struct {
	*websocket.Conn
	ended chan struct{}
}

func newImpostor(inNamespace string, of *corev1.Pod) *impostor {
	GinkgoHelper()
	i := &impostor{streams: make(chan stream), pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: inNamespace, GenerateName: "impostor-", Labels: maps.Clone(of.Labels), Annotations: of.Annotations},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: v1alpha1.EngineContainer, Image: "any", Command: []string{"sleep", "infinity"}}}},
	}}
	// With this label, the ReplicaSet would take the pod for one too many.
	delete(i.pod.Labels, "pod-template-hash")
	Expect(kube.Create(ctx, i.pod)).To(Succeed())
	DeferCleanup(kube.Delete, ctx, i.pod)
	Eventually(func() (string, error) {
		err := kube.Get(ctx, client.ObjectKeyFromObject(i.pod), i.pod)
		return i.pod.Status.PodIP, err
	}).ShouldNot(BeEmpty())

	life, end := context.WithCancel(ctx)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i.token.Store(new(apikey.Bearer(r.Header)))
		if conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{control.Version}}); err == nil {
			i.offer(life, stream{Conn: conn, ended: make(chan struct{})})
		}
	})}
	listener := must(new(net.ListenConfig).Listen(ctx, "tcp", strings.TrimPrefix(urlOf(i.pod, control.Port), "http://")))
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	DeferCleanup(func() error { end(); return server.Close() })
	return i
}

// offer holds a stream out to say, for as long as the operator keeps it open.
func (i *impostor) offer(life context.Context, s stream) {
	go func() {
		defer close(s.ended)
		for {
			if _, _, err := s.Read(life); err != nil {
				return
			}
		}
	}()
	select {
	case i.streams <- s:
	case <-s.ended:
	}
}

// say sends a message on a stream of its own, and returns a channel that closes with that stream.
func (i *impostor) say(message string) <-chan struct{} {
	GinkgoHelper()
	var s stream
	Eventually(i.streams).Should(Receive(&s))
	_ = s.Write(ctx, websocket.MessageText, []byte(message)) // A long one is cut off.
	return s.ended
}

// insist returns once the operator has let a message stand.
func (i *impostor) insist(message string) (ended <-chan struct{}) {
	GinkgoHelper()
	// A stream can time out just as it is taken.
	Eventually(func(g Gomega) {
		ended = i.say(message)
		g.Consistently(ended, aWhile/3).ShouldNot(BeClosed())
	}).Should(Succeed())
	return ended
}
