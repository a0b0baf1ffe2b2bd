//go:build e2e

package e2e_test

import (
	"fmt"
	"maps"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (m *model) ofService(options ...client.ListOption) []client.ListOption {
	return append(options, client.InNamespace(m.namespace), client.MatchingLabels{discoveryv1.LabelServiceName: m.name})
}

func (m *model) slices() (list discoveryv1.EndpointSliceList) {
	GinkgoHelper()
	Expect(kube.List(ctx, &list, m.ofService()...)).To(Succeed())
	return list
}

// endpoints returns every address that the model's Service knows of.
func (m *model) endpoints() (addresses []string) {
	GinkgoHelper()
	for _, slice := range m.slices().Items {
		for _, endpoint := range slice.Endpoints {
			addresses = append(addresses, endpoint.Addresses...)
		}
	}
	return addresses
}

// watchForGaps follows the model's Service as kube-proxy does. Its result ends the watch, and returns
// each change that left nowhere to send a request. However short that lasts, kube-proxy may act on
// it, and then refuses connections until its next update.
func (m *model) watchForGaps() (stop func() []string) {
	GinkgoHelper()
	list := m.slices()
	serving := map[string]bool{}
	for _, slice := range list.Items {
		serving[slice.Name] = serves(&slice)
	}
	from := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}}
	changes := must(kube.Watch(ctx, new(discoveryv1.EndpointSliceList), m.ofService(from)...))
	DeferCleanup(changes.Stop)

	found := make(chan []string, 1)
	go func() {
		var gaps []string
		for change := range changes.ResultChan() {
			if slice, ok := change.Object.(*discoveryv1.EndpointSlice); ok {
				serving[slice.Name] = change.Type != watch.Deleted && serves(slice)
				if !slices.Contains(slices.Collect(maps.Values(serving)), true) {
					gaps = append(gaps, fmt.Sprintf("%s %s", change.Type, slice.Name))
				}
			}
		}
		found <- gaps
	}()
	return func() []string {
		GinkgoHelper()
		Expect(found).NotTo(Receive(), "the watch ended early")
		changes.Stop()
		return <-found
	}
}

// serves counts a terminating pod that still answers, which kube-proxy uses when there is no other.
func serves(slice *discoveryv1.EndpointSlice) bool {
	return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool {
		return ptr.Deref(e.Conditions.Serving, ptr.Deref(e.Conditions.Ready, true))
	})
}
