package localcluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"syscall"
)

// A cluster takes a range 127.N.0.0/16. The lowest are left to the host, which
// uses a few for its resolver and its name.
const (
	firstRange = 10
	rangeCount = 240
)

// reserveNetwork claims a range by holding an abstract Unix socket of that name:
// a lock that all users see, and that the kernel releases with its holder.
func (c *Cluster) reserveNetwork(ctx context.Context) error {
	for _, offset := range rand.Perm(rangeCount) {
		network := netip.PrefixFrom(netip.AddrFrom4([4]byte{127, byte(firstRange + offset)}), 16)
		lock, err := new(net.ListenConfig).ListenPacket(ctx, "unixgram", "@catnap-localcluster/"+network.String())
		if errors.Is(err, syscall.EADDRINUSE) {
			continue
		}
		if err != nil {
			return fmt.Errorf("reserving %s: %w", network, err)
		}
		c.network = network
		c.onStop(lock.Close)
		return nil
	}
	return errors.New("every loopback range is taken by another cluster")
}

// freePort finds a port on the cluster's first address, where no other cluster can take it meanwhile.
func (c *Cluster) freePort(ctx context.Context) (netip.AddrPort, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", netip.AddrPortFrom(c.network.Addr().Next(), 0).String())
	if err != nil {
		return netip.AddrPort{}, err
	}
	return listener.Addr().(*net.TCPAddr).AddrPort(), listener.Close()
}
