package proxy

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestAPassedDeadlineLosesNothingThatHadArrived(t *testing.T) {
	g := NewWithT(t)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	g.Expect(err).NotTo(HaveOccurred())
	defer listener.Close()
	caller, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	g.Expect(err).NotTo(HaveOccurred())
	defer caller.Close()
	socket, err := listener.Accept()
	g.Expect(err).NotTo(HaveOccurred())
	conn := DefaultLimits().NewServer(nil).newCaller(t.Context(), socket.(*net.TCPConn))
	defer conn.Close()

	g.Expect(io.WriteString(caller, "ab")).To(Equal(2))
	g.Expect(conn.Read(make([]byte, 1))).To(Equal(1))
	g.Expect(conn.SetReadDeadline(time.Now().Add(-time.Minute))).To(Succeed())
	rest, err := io.ReadAll(conn)
	g.Expect(string(rest)).To(Equal("b"))
	g.Expect(err).To(MatchError(os.ErrDeadlineExceeded))
}
