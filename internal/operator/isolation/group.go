package isolation

import (
	"cmp"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/workload"
)

// Group is one replica that spans several pods.
type Group struct {
	// Name is that of its LeaderWorkerSet.
	Name     string
	ModelUID types.UID
	// Set is the LeaderWorkerSet as it is or is about to be, or nil if only pods are left.
	Set  *lws.LeaderWorkerSet
	Pods []*corev1.Pod
}

// selector needs the model's UID, since an earlier model of the same name may still have pods.
func (g Group) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.LabelModelUID: string(g.ModelUID), lws.SetNameLabelKey: g.Name}}
}

type pod struct {
	labels labels.Set
	spec   *corev1.PodSpec
}

// possiblePods returns the pods that exist and those that are to come. Each leader is there twice, in traffic and out
// of it, so that no policy has to be written when that label changes.
func (g Group) possiblePods() (all []pod) {
	add := func(p pod) {
		if p.labels[v1alpha1.LabelRole] == v1alpha1.RoleFollower {
			all = append(all, p)
			return
		}
		for _, inTraffic := range []string{"true", "false"} {
			all = append(all, pod{labels.Merge(p.labels, labels.Set{v1alpha1.LabelTraffic: inTraffic}), p.spec})
		}
	}
	for _, live := range g.Pods {
		add(pod{live.Labels, &live.Spec})
	}
	if g.Set == nil {
		return all
	}
	for rank, name := range workload.GroupPods(g.Set) {
		template := cmp.Or(g.Set.Spec.LeaderWorkerTemplate.LeaderTemplate, &g.Set.Spec.LeaderWorkerTemplate.WorkerTemplate)
		if rank > 0 {
			template = &g.Set.Spec.LeaderWorkerTemplate.WorkerTemplate
		}
		// A pod that exists says more than its template, since webhooks add labels and containers.
		if !slices.ContainsFunc(g.Pods, func(live *corev1.Pod) bool {
			return live.Name == name && workload.RevisionOf(live) == workload.RevisionOf(template)
		}) {
			add(pod{labels.Merge(template.Labels, labels.Set{
				lws.SetNameLabelKey: g.Name, lws.GroupIndexLabelKey: "0", lws.WorkerIndexLabelKey: strconv.Itoa(rank),
				appsv1.StatefulSetPodNameLabel: name, appsv1.PodIndexLabel: strconv.Itoa(rank),
			}), &template.Spec})
		}
	}
	return all
}

type port struct {
	number   int32
	protocol corev1.Protocol
}

func portOf(declared corev1.ContainerPort) port {
	return port{declared.ContainerPort, cmp.Or(declared.Protocol, corev1.ProtocolTCP)}
}

// publicPorts returns, in order, the supervisor's ports and those that sidecars declare. Whatever else the engine's
// container declares is vLLM's.
func publicPorts(pods []pod) []port {
	ports := []port{{control.ServingPort, corev1.ProtocolTCP}, {control.Port, corev1.ProtocolTCP}}
	for _, p := range pods {
		for _, container := range workload.LastingContainers(p.spec) {
			for _, declared := range container.Ports {
				if container.Name != v1alpha1.EngineContainer {
					ports = append(ports, portOf(declared))
				}
			}
		}
	}
	slices.SortFunc(ports, func(a, b port) int {
		return cmp.Or(cmp.Compare(a.number, b.number), cmp.Compare(a.protocol, b.protocol))
	})
	return slices.Compact(ports)
}
