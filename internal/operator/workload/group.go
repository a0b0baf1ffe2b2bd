package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
)

// maxGroupName leaves room in a label for what LeaderWorkerSet and its StatefulSets add to it.
const maxGroupName = 50

// Group is one replica that spans several pods: a LeaderWorkerSet with one group or, if parked,
// none. The template is the leader's.
func Group(model *v1alpha1.ModelDeployment, index int, template corev1.PodTemplateSpec, parked bool) *lws.LeaderWorkerSet {
	meta, leader, groups := replicaParts(model, index, template, parked)
	meta.Name = GroupName(model, index)
	// A pod on the host's network, as for InfiniBand, must still find its leader by name.
	if leader.Spec.HostNetwork {
		leader.Spec.DNSPolicy = cmp.Or(leader.Spec.DNSPolicy, corev1.DNSClusterFirstWithHostNet)
	}
	engine := engineContainer(&leader.Spec)
	engine.Env = withoutRepeats(engine.Env)
	return &lws.LeaderWorkerSet{
		ObjectMeta: meta,
		Spec: lws.LeaderWorkerSetSpec{
			Replicas: &groups,
			LeaderWorkerTemplate: lws.LeaderWorkerTemplate{
				LeaderTemplate: &leader, WorkerTemplate: follower(leader), Size: &model.Spec.Nodes,
				RestartPolicy: lws.RecreateGroupOnPodRestart,
			},
			// A LeaderWorkerSet has no surge by default, so the old group stops first.
			RolloutStrategy: lws.RolloutStrategy{Type: lws.RollingUpdateStrategyType},
			// The leader cannot turn ready without its followers.
			StartupPolicy: lws.LeaderCreatedStartupPolicy,
		},
	}
}

// GroupName names a replica's LeaderWorkerSet, and so also its headless Service. With only a number added,
// a replica of "llama" could take the Service of the model "llama-3".
func GroupName(model *v1alpha1.ModelDeployment, index int) string {
	return groupName(BaseName(model), index)
}

func groupName(stem string, index int) string {
	suffix := "-group" + strconv.Itoa(index)
	if len(stem+suffix) > maxGroupName {
		suffix = "-" + shortHash([]byte(stem)) + suffix
		stem = strings.TrimRight(stem[:maxGroupName-len(suffix)], "-")
	}
	return stem + suffix
}

// GroupPods returns the names of a group's pods, in order of rank.
func GroupPods(group *lws.LeaderWorkerSet) []string {
	names := []string{group.Name + "-0"}
	for rank := 1; rank < OfGroup(group).Pods; rank++ {
		names = append(names, names[0]+"-"+strconv.Itoa(rank))
	}
	return names
}

// groupFlags use the variables that LeaderWorkerSet gives each container.
func groupFlags(nodes int32) []string {
	return []string{fmt.Sprintf("--nodes=%d", nodes), "--node-rank=$(" + lws.LwsWorkerIndex + ")", "--leader=$(" + lws.LwsLeaderAddress + ")"}
}

// follower returns the followers' template: the leader's, without the parts that serve requests.
func follower(leader corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	template := *leader.DeepCopy()
	template.Labels[v1alpha1.LabelRole] = v1alpha1.RoleFollower
	delete(template.Labels, v1alpha1.LabelTraffic)
	engine := engineContainer(&template.Spec)
	engine.Ports = slices.DeleteFunc(engine.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == control.ServingPort })
	engine.StartupProbe, engine.LivenessProbe, engine.ReadinessProbe = nil, nil, nil
	addProbes(engine)
	return template
}

// withoutRepeats lets a later variable win, as in a pod. LeaderWorkerSet refuses a repeated name.
func withoutRepeats(all []corev1.EnvVar) (kept []corev1.EnvVar) {
	for _, env := range all {
		if i := slices.IndexFunc(kept, func(e corev1.EnvVar) bool { return e.Name == env.Name }); i >= 0 {
			kept[i] = env
		} else {
			kept = append(kept, env)
		}
	}
	return kept
}

// IsFollower reports whether a pod is one of a group's that serve nothing.
func IsFollower(pod *corev1.Pod) bool { return pod.Labels[v1alpha1.LabelRole] == v1alpha1.RoleFollower }
