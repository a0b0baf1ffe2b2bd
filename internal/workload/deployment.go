package workload

import (
	"math"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
)

// Deployment is one replica, with one pod or, if parked, none.
func Deployment(model *v1alpha1.ModelDeployment, index int, template corev1.PodTemplateSpec, parked bool) *appsv1.Deployment {
	replica := map[string]string{v1alpha1.LabelReplica: strconv.Itoa(index)}
	meta := objectMeta(model, "-"+strconv.Itoa(index))
	meta.Labels = merged(meta.Labels, replica)
	template = *template.DeepCopy()
	template.Labels = merged(template.Labels, replica)
	pods := int32(1)
	if parked {
		pods = 0
	}
	return &appsv1.Deployment{
		ObjectMeta: meta,
		Spec: appsv1.DeploymentSpec{
			Replicas: &pods,
			Selector: &metav1.LabelSelector{MatchLabels: merged(Selector(model), replica)},
			Template: template,
			// The new pod may need the very GPU that the old one holds.
			Strategy:                appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
			RevisionHistoryLimit:    new(int32(0)),
			ProgressDeadlineSeconds: new(int32(math.MaxInt32)),
		},
	}
}

// IsParked reports whether a Deployment is at zero pods.
func IsParked(deployment *appsv1.Deployment) bool { return *deployment.Spec.Replicas == 0 }
