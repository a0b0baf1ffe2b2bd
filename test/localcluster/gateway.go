package localcluster

import (
	"context"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	gatewayNamespace = "catnap-system"
	gatewayPortName  = "http"
)

var gatewaySelector = labels.SelectorFromSet(labels.Set{"app.kubernetes.io/component": "gateway"})

// startGatewayBalancer stands in for the gateway's Service.
func (c *Cluster) startGatewayBalancer(ctx context.Context) error {
	b, err := startBalancer(ctx, func() []string {
		pods, _ := c.node.Pods().Pods(gatewayNamespace).List(gatewaySelector) // A cache cannot fail.
		return endpoints(pods, gatewayPortName)
	})
	if err != nil {
		return err
	}
	c.onStop(b.close)
	c.GatewayURL = "http://" + b.listener.Addr().String()
	return nil
}

// endpoints returns, in a stable order, the addresses to which a Service would send traffic.
func endpoints(pods []*corev1.Pod, portName string) []string {
	var addresses []string
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil || !slices.ContainsFunc(pod.Status.Conditions, isReady) {
			continue
		}
		for _, container := range pod.Spec.Containers {
			for _, port := range container.Ports {
				if port.Name == portName {
					addresses = append(addresses, net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(port.ContainerPort))))
				}
			}
		}
	}
	slices.Sort(addresses)
	return addresses
}

func isReady(condition corev1.PodCondition) bool {
	return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
}
