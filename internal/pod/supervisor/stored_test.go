package supervisor

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/control"
)

func TestAnOrphanIsCancelled(t *testing.T) {
	g, s := NewWithT(t), new(supervisor)
	s.Launch.Socket = filepath.Join(t.TempDir(), "s")
	var polls, pollsAtCancel atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/v1/responses/id/cancel":
			pollsAtCancel.Store(polls.Load())
		case polls.Add(1) <= 2:
			s.engineBusyAt.Store(time.Now().UnixNano())
		case polls.Load() <= 4:
			s.lacksGauges.Store(polls.Load() == 3)
		}
		_, _ = io.WriteString(w, `{"status":"queued"}`)
	}))
	g.Expect(server.Listener.Close()).To(Succeed())
	var err error
	server.Listener, err = new(net.ListenConfig).Listen(t.Context(), "unix", s.Launch.Socket)
	g.Expect(err).NotTo(HaveOccurred())
	server.Start()
	defer server.Close()

	b := &background{supervisor: s, id: "id"}
	g.Expect(b.await(t.Context(), time.Nanosecond, time.Hour)).To(Equal(control.Usage{Requests: 1, Unknown: 1}))
	g.Expect(pollsAtCancel.Load()).To(BeEquivalentTo(4), "it is left alone while the engine has requests, or may have")

	s.lacksGauges.Store(true)
	b.await(t.Context(), time.Nanosecond, time.Nanosecond)
	g.Expect(pollsAtCancel.Load()).To(BeEquivalentTo(5), "with no gauges, the wait still ends")
}
