package node

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// resolvePeers stands in for cluster DNS. A variable that names a pod in the same subdomain, as
// HOSTNAME.SUBDOMAIN.NAMESPACE, gets that pod's address. It fails while DNS would not answer.
func (n *Node) resolvePeers(self *corev1.Pod, variables map[string]string) error {
	subdomain := self.Spec.Subdomain
	if subdomain == "" {
		return nil
	}
	for name, value := range variables {
		hostname, isPeer := strings.CutSuffix(value, "."+subdomain+"."+self.Namespace)
		if !isPeer {
			continue
		}
		if _, err := n.objects.services.Services(self.Namespace).Get(subdomain); err != nil {
			return err
		}
		if variables[name] = n.addressOf(self.Namespace, subdomain, hostname); variables[name] == "" {
			return fmt.Errorf("no pod is called %s", value)
		}
	}
	return nil
}

func (n *Node) addressOf(namespace, subdomain, hostname string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.pods {
		if m := p.manifest; m.Namespace == namespace && m.Spec.Subdomain == subdomain && m.Spec.Hostname == hostname {
			return m.Status.PodIP
		}
	}
	return ""
}
