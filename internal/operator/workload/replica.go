package workload

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"catnap.dev/catnap/api/v1alpha1"
)

// Replica is what a Deployment and a LeaderWorkerSet have in common.
type Replica struct {
	metav1.Object
	// Template is that of the pod which serves.
	Template *corev1.PodTemplateSpec
	// Scale is the object's own count of replicas, and Pods the size of each.
	Scale, Pods int
	// Refusal says why the API server refuses a pod, if that is known.
	Refusal string
}

// IsParked reports whether the replica is kept at zero pods.
func (r *Replica) IsParked() bool { return r.Scale == 0 }

// IsGroup reports whether the replica is a LeaderWorkerSet.
func (r *Replica) IsGroup() bool {
	_, is := r.Object.(*lws.LeaderWorkerSet)
	return is
}

// OfDeployment returns the replica that a Deployment is.
func OfDeployment(deployment *appsv1.Deployment) *Replica {
	replica := &Replica{Object: deployment, Template: &deployment.Spec.Template, Scale: int(*deployment.Spec.Replicas), Pods: 1}
	for _, c := range deployment.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			replica.Refusal = c.Message
		}
	}
	return replica
}

// OfGroup returns the replica that a LeaderWorkerSet is. If its leader's template was removed, the replica
// has no revision, and so is updated.
func OfGroup(group *lws.LeaderWorkerSet) *Replica {
	pods := &group.Spec.LeaderWorkerTemplate
	return &Replica{
		Object: group, Template: new(ptr.Deref(pods.LeaderTemplate, corev1.PodTemplateSpec{})),
		Scale: int(ptr.Deref(group.Spec.Replicas, 1)), Pods: int(ptr.Deref(pods.Size, 1)),
	}
}

func replicaMeta(model *v1alpha1.ModelDeployment, index int) metav1.ObjectMeta {
	meta := objectMeta(model, "-"+strconv.Itoa(index))
	meta.Labels[v1alpha1.LabelReplica] = strconv.Itoa(index)
	return meta
}

func replicaParts(model *v1alpha1.ModelDeployment, index int, template corev1.PodTemplateSpec, parked bool) (metav1.ObjectMeta, corev1.PodTemplateSpec, int32) {
	meta := replicaMeta(model, index)
	template = *template.DeepCopy()
	template.Labels = merged(template.Labels, map[string]string{v1alpha1.LabelReplica: strconv.Itoa(index)})
	if parked {
		return meta, template, 0
	}
	return meta, template, 1
}
