package node

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// downwardAPI answers a pod's questions about itself.
type downwardAPI struct {
	pod         *corev1.Pod
	allocatable corev1.ResourceList
}

func (p *pod) downwardAPI() downwardAPI {
	current := *p.manifest
	current.ObjectMeta = p.latest.Load().ObjectMeta
	return downwardAPI{pod: &current, allocatable: p.node.allocatable()}
}

func (d downwardAPI) field(path string) (string, error) {
	path, subscript, hasSubscript := strings.Cut(path, "['")
	fromMap := func(entries map[string]string) string {
		if hasSubscript {
			return entries[strings.TrimSuffix(subscript, "']")]
		}
		var lines []string
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			lines = append(lines, fmt.Sprintf("%s=%q", key, entries[key]))
		}
		return strings.Join(lines, "\n")
	}
	switch path {
	case "metadata.name":
		return d.pod.Name, nil
	case "metadata.namespace":
		return d.pod.Namespace, nil
	case "metadata.uid":
		return string(d.pod.UID), nil
	case "metadata.labels":
		return fromMap(d.pod.Labels), nil
	case "metadata.annotations":
		return fromMap(d.pod.Annotations), nil
	case "spec.nodeName":
		return d.pod.Spec.NodeName, nil
	case "spec.serviceAccountName":
		return d.pod.Spec.ServiceAccountName, nil
	case "status.podIP", "status.podIPs":
		return d.pod.Status.PodIP, nil
	case "status.hostIP", "status.hostIPs":
		return d.pod.Status.HostIP, nil
	default:
		return "", fmt.Errorf("unsupported fieldPath: %s", path)
	}
}

// resource returns a request or a limit in units of the divisor, rounded up. An unset limit is the node's.
func (d downwardAPI) resource(defaultContainer string, selector *corev1.ResourceFieldSelector) (string, error) {
	name := cmp.Or(selector.ContainerName, defaultContainer)
	containers := slices.Concat(d.pod.Spec.InitContainers, d.pod.Spec.Containers)
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name })
	if i < 0 {
		return "", fmt.Errorf("container %s not found", name)
	}

	bound, suffix, _ := strings.Cut(selector.Resource, ".")
	kind := corev1.ResourceName(suffix)
	amount := containers[i].Resources.Requests[kind]
	if bound == "limits" {
		if amount = containers[i].Resources.Limits[kind]; amount.IsZero() {
			amount = d.allocatable[kind]
		}
	}
	divisor := selector.Divisor
	if divisor.IsZero() {
		divisor = resource.MustParse("1")
	}
	value, unit := amount.Value(), divisor.Value()
	if kind == corev1.ResourceCPU {
		value, unit = amount.MilliValue(), divisor.MilliValue()
	}
	return strconv.FormatInt((value+unit-1)/unit, 10), nil
}
