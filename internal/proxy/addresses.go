package proxy

import (
	"net/netip"
	"regexp"
	"strings"
)

const hiddenAddress = "(address)"

var (
	// namedAddress matches a socket's URL or path, a host name that only a cluster resolves, and a cloud's name for a node's address.
	namedAddress = regexp.MustCompile(`\b(tcp|ipc|unix)://[^\s"',)]*[^\s"',).:]|[\w./-]*\.sock(et)?\b|` +
		`\b(ip(-\d{1,3}){4}(\.[\w-]+)*|([\w-]+\.)+(svc|internal|local)(\.[\w-]+)*)\b(:\d+)?`)
	// numericAddress matches what may be an IP address, with or without a port.
	numericAddress = regexp.MustCompile(`(?i)\[[\da-f:.]+(%\w+)?\](:\d+)?|\b\d+(\.\d+){3,}(:\d+)?|\w*(:\w*){2,}(\.\d+)*`)
	namedNode      = regexp.MustCompile(`\bon the node [\w-]+(\.[\w-]+)*`)
)

// withoutAddresses makes a cause fit for a caller, who has no business with the cluster's network. Causes
// come from Go, the kubelet and the engine, so they are searched. Status and the logs have them whole.
func withoutAddresses(cause string) string {
	cause = namedNode.ReplaceAllString(cause, "on its node")
	cause = namedAddress.ReplaceAllString(cause, hiddenAddress)
	return numericAddress.ReplaceAllStringFunc(cause, func(found string) string {
		// A colon that follows an address belongs to the sentence.
		for _, text := range []string{found, strings.TrimSuffix(found, ":")} {
			if isAddress(text) {
				return hiddenAddress + found[len(text):]
			}
		}
		// A label such as "host:" may run into its address.
		if label, rest, ok := strings.Cut(found, ":"); ok && found[0] != '[' {
			return label + ":" + withoutAddresses(rest)
		}
		return found
	})
}

func isAddress(text string) bool {
	_, errWithPort := netip.ParseAddrPort(text)
	address, err := netip.ParseAddr(strings.Trim(text, "[]"))
	return errWithPort == nil || err == nil && !address.IsUnspecified()
}
