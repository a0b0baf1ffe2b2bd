package control

import (
	"crypto/ed25519"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// countingPod numbers its reports, and is slow to hand over one of them.
type countingPod struct {
	key     ed25519.PublicKey
	reports atomic.Int64
	slow    int64
	resume  chan struct{}
}

func (p *countingPod) Report() int64 {
	number := p.reports.Add(1)
	if number == p.slow {
		<-p.resume
	}
	return number
}

func (p *countingPod) Obey(Command)                      {}
func (p *countingPod) OperatorKeys() []ed25519.PublicKey { return []ed25519.PublicKey{p.key} }
func (p *countingPod) Ready() bool                       { return true }

func TestFarewellNeverOvertakesAnEarlierReport(t *testing.T) {
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(time.Minute)
	public, private, err := ed25519.GenerateKey(nil)
	g.Expect(err).NotTo(HaveOccurred())
	pod := &countingPod{key: public, slow: 2, resume: make(chan struct{})}
	server := NewServer("uid", pod)
	port := httptest.NewServer(server.Handler())
	t.Cleanup(port.Close)

	received := make(chan int64, 100)
	link := Dial(t.Context(), Peer{PodUID: "uid", Address: port.Listener.Addr().String()},
		func() Identity { return Identity{Key: private} },
		func(_, after View[int64]) {
			if after.Connected {
				received <- *after.Report
			}
		})
	defer link.Close()
	g.Eventually(received).Should(Receive(BeEquivalentTo(1)))
	server.StateChanged()
	g.Eventually(pod.reports.Load).Should(BeEquivalentTo(2))

	go server.Farewell(t.Context())
	g.Consistently(received).ShouldNot(Receive())
	close(pod.resume)
	for _, want := range []int64{2, 3} {
		g.Eventually(received).Should(Receive(Equal(want)))
	}
}
