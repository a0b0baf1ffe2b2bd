package convert

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"catnap.dev/catnap/api/v1alpha1"
)

// defaultIdle is the default of spec.sleep.after, and of KEDA's cooldown.
const defaultIdle = 5 * time.Minute

// reviewAutoscaler says what becomes of an autoscaler, and reports whether it scales a converted workload. One
// that goes to 0 cannot stay, since a model with no replicas refuses its requests.
func (c *conversion) reviewAutoscaler(o *object) bool {
	spec := get(o.fields, "spec")
	target := get(spec, "scaleTargetRef")
	if getText(target, "name", "deployment") != c.name || cmp.Or(getText(target, "kind"), "Deployment") != c.kind {
		return false
	}
	number := func(paths ...string) int {
		value, _ := strconv.Atoi(getText(spec, paths...))
		return value
	}
	least := number("idleReplicaCount", "minReplicaCount", "minReplicas", "replicas.min")
	if o.kind == "HorizontalPodAutoscaler" && get(spec, "minReplicas") == nil {
		least = 1
	}
	retarget := fmt.Sprintf("set spec.scaleTargetRef to {apiVersion: %s, kind: ModelDeployment, name: %s}", v1alpha1.GroupVersion, c.name)
	if strings.Contains(getText(spec, "metrics", "triggers"), "container") {
		retarget += ", and name the container " + v1alpha1.EngineContainer + " in its metrics"
	}
	if o.owner != nil {
		o.change("", "is kept by %s %s, which undoes any edit; add that with -f, and convert again", o.owner.Kind, o.owner.Name)
	}
	// The HPA that KEDA keeps has a minimum of 1, even where KEDA itself goes to 0.
	if isParked := c.model.Spec.KeptReplicas() == 0; least > 0 && (!isParked || o.owner == nil) {
		if isParked {
			c.change("spec.replicas", "was 0, and the model has %s, the minimum of %s", c.scale(least, least, 0), o)
		}
		if o.owner == nil {
			o.change("", "scales the old %s; %s. Or delete it, and use spec.autoscaling, which follows requests", c.kind, retarget)
		}
		return true
	}
	scale := c.scale(0, number("maxReplicaCount", "maxReplicas", "replicas.max"), number("cooldownPeriod", "scaledownPeriod"))
	if o.owner != nil {
		c.change("spec.replicas", "was 0, and the model has %s, so a request starts it", scale)
		return true
	}
	if o.kind == "HTTPScaledObject" {
		o.stop("", "tells KEDA's interceptor where requests go; before you delete it, point the routes and callers that use the interceptor at %s or the gateway", c.address())
	}
	o.change("", "delete it with the old %s, as a model that it took to 0 would refuse requests. In its place the model has %s, so a request starts it. To keep its triggers, give it a minimum of 1, remove spec.autoscaling from the model, and %s",
		c.kind, scale, retarget)
	return true
}

// scale has Catnap do the work of an autoscaler with these bounds, and describes the fields that it has set.
// If most is 0, the autoscaler states no maximum.
func (c *conversion) scale(least, most, idleSeconds int) string {
	spec := &c.model.Spec
	switch {
	case c.unsharedClaim != "" && most != 1:
		least, most = min(least, 1), 1
		c.change("spec.replicas", "the model keeps to one replica, since only one node can mount the claim %s; for more, give it a ReadWriteMany claim", c.unsharedClaim)
	case most == 0:
		most = max(least, spec.KeptReplicas(), 1)
		c.change("spec.replicas", "its autoscaler states no maximum, so the model's is %d; to let it grow further, set spec.autoscaling.maxReplicas", min(most, maxReplicas))
	}
	spec.Replicas = new(int32(min(max(least, 1), maxReplicas)))
	set := fmt.Sprintf("spec.replicas %d", *spec.Replicas)
	if most = min(most, maxReplicas); most > int(*spec.Replicas) {
		spec.Autoscaling = &v1alpha1.AutoscalingSpec{MaxReplicas: int32(most)}
		set += fmt.Sprintf(", spec.autoscaling.maxReplicas %d", most)
	}
	if least == 0 {
		const maxSeconds = 8760 * 60 * 60
		// A short cooldown suits a trigger that stays active. Between requests it would cost a start each time.
		spec.Sleep.ScaleToZeroAfter = &metav1.Duration{Duration: max(time.Duration(min(max(idleSeconds, 0), maxSeconds))*time.Second, defaultIdle)}
		set += fmt.Sprintf(" and spec.sleep.scaleToZeroAfter %s", spec.Sleep.ScaleToZeroAfter.Duration)
	}
	return set
}

func (c *conversion) scalesToZero() bool {
	return c.model.Spec.Sleep.ScaleToZeroAfter != nil || c.model.Spec.Sleep.Mode == v1alpha1.SleepDisabled
}
