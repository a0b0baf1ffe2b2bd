package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// carryClaim turns a StatefulSet's claim template into a volume. A single replica keeps the old pod's claim, if
// the input shows that it exists or the model cannot start without it. Otherwise each pod gets an empty one.
func (c *conversion) carryClaim(field string, claim *manifest[corev1.PersistentVolumeClaimSpec], isFromCluster bool) {
	old := fmt.Sprintf("%s-%s-%s", claim.Name, c.name, cmp.Or(getText(c.fields, "spec.ordinals.start"), "0"))
	exists, isNeeded := isFromCluster || c.lookUp("PersistentVolumeClaim", old) != nil, c.needsFilesOf(claim.Name)
	volume := corev1.Volume{Name: claim.Name}
	if c.model.Spec.KeptReplicas() <= 1 && (exists || isNeeded) {
		volume.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: old}
		if !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) && !slices.Contains(claim.Spec.AccessModes, corev1.ReadOnlyMany) {
			c.unsharedClaim = old
		}
		c.change(field, "is now the old pod's claim %s, which must exist. Unless it is ReadWriteMany, stop the old pod first, and keep to one replica", old)
		if policy := get(c.fields, "spec.persistentVolumeClaimRetentionPolicy"); slices.Contains([]string{getText(policy, "whenDeleted"), getText(policy, "whenScaled")}, "Delete") {
			c.stop("spec.persistentVolumeClaimRetentionPolicy", "would delete the claim %s; set both of its fields to Retain before you scale or delete the StatefulSet", old)
		}
	} else {
		volume.Ephemeral = &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{
			ObjectMeta: metav1.ObjectMeta{Labels: claim.Labels, Annotations: claim.Annotations}, Spec: claim.Spec,
		}}
		rank, loss := Change, "any weights on it are downloaded again"
		if isNeeded {
			rank, loss = Stop, "the model's files will not be there"
		}
		c.note(rank, field, "is now an ephemeral volume, which each new pod gets empty, so %s. Put in its place a ReadWriteMany claim or, for one replica, persistentVolumeClaim: {claimName: %s}", loss, old)
	}
	c.pod.Volumes = append(slices.DeleteFunc(c.pod.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name }), volume)
}

// needsFilesOf reports whether the engine reads from a volume what nothing in its pod puts there.
func (c *conversion) needsFilesOf(volume string) bool {
	mounts := func(m corev1.VolumeMount) bool { return m.Name == volume }
	if slices.ContainsFunc(c.pod.InitContainers, func(k corev1.Container) bool { return slices.ContainsFunc(k.VolumeMounts, mounts) }) {
		return false
	}
	paths := []string{c.model.Spec.Model}
	for _, adapter := range c.model.Spec.Adapters {
		paths = append(paths, adapter.Path)
	}
	isOffline := slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(c.vars.defined["HF_HUB_OFFLINE"].value))
	return slices.ContainsFunc(c.engine.VolumeMounts, func(m corev1.VolumeMount) bool {
		return mounts(m) && (isOffline || slices.ContainsFunc(paths, func(path string) bool {
			path, _ = c.vars.resolve(c.vars.mark(path))
			return strings.HasPrefix(path+"/", strings.TrimRight(m.MountPath, "/")+"/")
		}))
	})
}
