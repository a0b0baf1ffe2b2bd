package convert

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
)

// containerKey matches the annotations whose keys name a container, and finds that name.
var containerKey = regexp.MustCompile(`^(container\.apparmor\.security\.beta\.kubernetes\.io/|ad\.datadoghq\.com/|co\.elastic\.(?:logs|metrics)\.)([a-z0-9-]+)(.*)$`)

// renameEngine renames the engine's container to vllm, by which Catnap finds it, and updates the pod's
// references to the old name.
func (c *conversion) renameEngine() {
	old := c.engine.Name
	if old == v1alpha1.EngineContainer {
		return
	}
	var renamed []string
	rename := func(field string, name *string) {
		if *name == old {
			*name, renamed = v1alpha1.EngineContainer, append(renamed, field)
		}
	}
	renameInEnv := func(field string, variables []corev1.EnvVar) {
		for _, env := range variables {
			if env.ValueFrom != nil && env.ValueFrom.ResourceFieldRef != nil {
				rename(field, &env.ValueFrom.ResourceFieldRef.ContainerName)
			}
		}
	}
	renameInFiles := func(field string, files []corev1.DownwardAPIVolumeFile) {
		for _, file := range files {
			if file.ResourceFieldRef != nil {
				rename(field, &file.ResourceFieldRef.ContainerName)
			}
		}
	}
	for path, container := range c.containers {
		if container.Name == v1alpha1.EngineContainer {
			c.refuse(path+".name", "Catnap takes the container of this name for the engine; rename it")
		}
		renameInEnv(path+".env", container.Env)
	}
	rename(c.inEngine("name"), &c.engine.Name)
	renameInEnv(c.inEngine("env"), c.model.Spec.Env)
	for i, volume := range c.pod.Volumes {
		field := c.inPod(fmt.Sprintf("volumes[%d]", i))
		renameInFiles(field, cmp.Or(volume.DownwardAPI, &corev1.DownwardAPIVolumeSource{}).Items)
		for _, source := range cmp.Or(volume.Projected, &corev1.ProjectedVolumeSource{}).Sources {
			renameInFiles(field, cmp.Or(source.DownwardAPI, &corev1.DownwardAPIProjection{}).Items)
		}
	}
	annotations := c.model.Spec.Template.Annotations
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		field, value := c.templatePrefix+"metadata.annotations."+key, annotations[key]
		if match := containerKey.FindStringSubmatch(key); match != nil && match[2] == old {
			delete(annotations, key)
			annotations[match[1]+v1alpha1.EngineContainer+match[3]], renamed = value, append(renamed, field)
		} else if strings.Contains(key, "container") && old != "" {
			names := strings.Split(value, ",")
			for i := range names {
				rename(field, &names[i])
			}
			annotations[key] = strings.Join(names, ",")
		}
	}
	c.noteAll(Change, renamed, "the engine's container is now named %s; change any log query or policy that has the old name", v1alpha1.EngineContainer)
}

// removeDefaults removes the values that the API server filled in as defaults.
func (c *conversion) removeDefaults() {
	var removed []string
	remove := func(field string, pointer, fallback any) {
		if value := reflect.ValueOf(pointer).Elem(); !value.IsZero() && reflect.DeepEqual(value.Interface(), fallback) {
			value.SetZero()
			removed = append(removed, field)
		}
	}
	pod := c.pod
	// Catnap reads only the newer field, to see whether the pod needs a token.
	pod.ServiceAccountName = cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount)
	remove(c.inPod("serviceAccount"), &pod.DeprecatedServiceAccount, pod.ServiceAccountName)
	remove(c.inPod("dnsPolicy"), &pod.DNSPolicy, corev1.DNSClusterFirst)
	remove(c.inPod("restartPolicy"), &pod.RestartPolicy, corev1.RestartPolicyAlways)
	remove(c.inPod("schedulerName"), &pod.SchedulerName, corev1.DefaultSchedulerName)
	remove(c.inPod("securityContext"), &pod.SecurityContext, &corev1.PodSecurityContext{})
	for path, container := range c.containers {
		remove(path+".terminationMessagePath", &container.TerminationMessagePath, corev1.TerminationMessagePathDefault)
		remove(path+".terminationMessagePolicy", &container.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	}
	remove(c.inEngine("lifecycle"), &c.engine.Lifecycle, &corev1.Lifecycle{})
	c.noteAll(Detail, removed, "left out: the API server fills in the same")

	removed = nil
	remove(c.inPod("restartPolicy"), &pod.RestartPolicy, pod.RestartPolicy)
	remove(c.inPod("activeDeadlineSeconds"), &pod.ActiveDeadlineSeconds, pod.ActiveDeadlineSeconds)
	c.noteAll(Change, removed, "left out: a model's pods run, and are restarted, until Catnap removes them")

	removed = nil
	remove(c.inPod("terminationGracePeriodSeconds"), &pod.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	c.noteAll(Detail, removed, "left out: Kubernetes' default would cut long streams, and Catnap's lets them finish")
}

// reviewPod notes the pod's settings that are kept, but work differently under Catnap.
func (c *conversion) reviewPod() {
	pod, spec := c.pod, &c.model.Spec
	if pod.EnableServiceLinks == nil {
		c.detail(c.inPod("enableServiceLinks"), "is not set, so Catnap turns it off; set it if a container reads *_SERVICE_HOST")
	}
	if pod.ServiceAccountName == "" && pod.AutomountServiceAccountToken == nil {
		c.detail(c.inPod("automountServiceAccountToken"), "is not set, so Catnap turns it off; set it if a container calls the Kubernetes API")
	}
	if grace := pod.TerminationGracePeriodSeconds; grace != nil {
		c.change(c.inPod("terminationGracePeriodSeconds"), "is kept, so a pod that stops cuts its answers after %d s; remove it to let them finish", *grace)
	}
	for i, spread := range pod.TopologySpreadConstraints {
		if slices.ContainsFunc(spread.MatchLabelKeys, controllerLabel.MatchString) {
			c.change(c.inPod(fmt.Sprintf("topologySpreadConstraints[%d]", i)), "spreads nothing, as each replica has a Deployment of its own; remove matchLabelKeys")
		}
	}
	for path, container := range c.containers {
		if placeholder.MatchString(container.Image) {
			c.stop(path+".image", unrendered)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(spec.Template.Labels)) {
		if placeholder.MatchString(spec.Template.Labels[key]) {
			c.stop(c.templatePrefix+"metadata.labels."+key, unrendered)
		}
	}
	if len(pod.ReadinessGates) > 0 {
		c.stop(c.inPod("readinessGates"), "is kept, so each start waits for a load balancer or a controller to pass the pod, which it may never do; remove it")
	}
	if pod.HostNetwork {
		c.change(c.inPod("hostNetwork"), "is kept, so Catnap's ports %d and %d are the node's: one model fits on a node, and none beside an old pod that has either", control.ServingPort, control.Port)
	}
	if limit, limited := c.engine.Resources.Limits[corev1.ResourceMemory]; limited && spec.Sleep.Mode != v1alpha1.SleepDisabled {
		c.change(c.inEngine("resources.limits.memory"), "a sleep copies the weights to RAM, and if %s has no room for that, the model stays awake; its status then names the limit that it needs", limit.String())
	}
	for i, volume := range pod.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		if modes := getText(c.lookUp("PersistentVolumeClaim", volume.PersistentVolumeClaim.ClaimName), "spec.accessModes"); modes != "" && !strings.Contains(modes, "Many") {
			c.change(c.inPod(fmt.Sprintf("volumes[%d]", i)), "its claim can be mounted on one node only, so a new pod may wait for the old one, or for another replica, to go")
		}
	}
}
