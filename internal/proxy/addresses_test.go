package proxy

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestACauseKeepsItsWordsAndLosesItsAddresses(t *testing.T) {
	g := NewWithT(t)
	for cause, want := range map[string]string{
		"dial tcp 10.1.2.3:8000: connect: connection refused":   "dial tcp (address): connect: connection refused",
		"dial tcp [fd00::1:2]:8000: i/o timeout":                "dial tcp (address): i/o timeout",
		"no route to fd00:1::a: giving up":                      "no route to (address): giving up",
		"peer ::ffff:10.0.0.1 left":                             "peer (address) left",
		"rank:0:10.0.0.1 left":                                  "rank:0:(address) left",
		"lookup registry on 10.96.0.10:53, then on 10.0.0.1.":   "lookup registry on (address), then on (address).",
		"dial unix /run/catnap/vllm.sock: connect: no such":     "dial unix (address): connect: no such",
		"bind to ipc:///tmp/4f-a1 failed, and tcp://m-0:29501.": "bind to (address) failed, and (address).",
		"m-0.m-0.team.svc.cluster.local:9750 is silent":         "(address) is silent",
		"node ip-10-0-1-2.ec2.internal is not ready":            "node (address) is not ready",
		"on the node gpu-7.example.com, the driver hangs":       "on its node, the driver hangs",
	} {
		g.Expect(withoutAddresses(cause)).To(Equal(want))
	}
	for _, cause := range []string{
		"vllm/vllm-openai:v0.35.0 needs driver 580.65.06", "c10::OutOfMemoryError in std::bad_alloc at 12:30:45",
		"model.py:120: no file /models/config.json", "torch.distributed.DistStoreError: cuda:0",
	} {
		g.Expect(withoutAddresses(cause)).To(Equal(cause))
	}
}

func TestNoErrorQuotesAnAddress(t *testing.T) {
	const cause = "dial tcp 10.1.2.3:8000: refused"
	for _, err := range []*Error{
		ModelFailed(cause), AdapterFailed("sql", cause), Unavailable(cause), HoldTimeout(time.Second, cause), connectionLost("the engine", errors.New(cause)),
	} {
		NewWithT(t).Expect(err.Message).To(ContainSubstring("dial tcp (address): refused"))
	}
}

func FuzzWithoutAddresses(f *testing.F) {
	f.Add([]byte{10, 0, 0, 1}, uint16(8000), "refused")
	f.Add([]byte("sixteen bytes..."), uint16(1), "::")
	f.Fuzz(func(t *testing.T, raw []byte, port uint16, text string) {
		withoutAddresses(text)
		address, ok := netip.AddrFromSlice(raw)
		if !ok || address.IsUnspecified() {
			return
		}
		if got := withoutAddresses(fmt.Sprintf("from %s to %s: lost", address, netip.AddrPortFrom(address, port))); strings.Contains(got, address.String()) {
			t.Errorf("%q still has %s", got, address)
		}
	})
}
