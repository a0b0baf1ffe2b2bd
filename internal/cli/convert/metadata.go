package convert

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"catnap.dev/catnap/internal/control"
)

// kserveSource is the annotation by which KServe adds a model's files to a pod.
const kserveSource = "internal.serving.kserve.io/storage-initializer-sourceuri"

var (
	// toolMetadata matches the labels and annotations by which deployment tools track their objects. A tool would
	// prune a model that had them, and the last applied configuration repeats every secret in the spec.
	toolMetadata = regexp.MustCompile(`^(kubectl\.kubernetes\.io/(last-applied-configuration|restartedAt)$|app\.kubernetes\.io/(managed-by|instance)$|` +
		`(deployment\.kubernetes\.io|meta\.helm\.sh|helm\.toolkit\.fluxcd\.io|serving\.knative\.dev|rollout\.argoproj\.io)/|helm\.sh/chart$|` +
		`argocd\.argoproj\.io/(instance|tracking-id)$|kustomize\.toolkit\.fluxcd\.io/name(space)?$|` +
		`kubernetes\.io/change-cause$|autopilot\.gke\.io/(resource-adjustment|warden-version)$|field\.cattle\.io/publicEndpoints$|` +
		`cni\.projectcalico\.org/(containerID|podIPs?)$|k8s\.v1\.cni\.cncf\.io/networks?-status$|k8s\.ovn\.org/pod-networks$|openshift\.io/scc$)`)
	// controllerLabel matches the labels that a controller adds to its own pods.
	controllerLabel = regexp.MustCompile(`^((rollouts-)?pod-template-hash|controller-revision-hash|controller-uid|job-name)$|` +
		`^(batch\.kubernetes\.io|statefulset\.kubernetes\.io|apps\.kubernetes\.io|leaderworkerset\.sigs\.k8s\.io|serving\.knative\.dev)/`)
	// forAnyKind matches the annotations that mean the same on an object of any kind.
	forAnyKind = regexp.MustCompile(`^([^/]*$|(argocd\.argoproj\.io|helm\.sh|kustomize\.toolkit\.fluxcd\.io|(app\.|config\.)?kubernetes\.io|(app\.)?openshift\.io)/)`)
	reloader   = regexp.MustCompile(`(^|\.)reloader\.stakater\.com/`)
	// queueLabel matches the labels by which a workload waits for its quota.
	queueLabel = regexp.MustCompile(`^(kueue\.x-k8s\.io|kai\.scheduler)/`)
)

// take removes the entries whose keys match, and returns their paths.
func take(entries map[string]string, path string, matches func(string) bool) (paths []string) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if matches(key) {
			delete(entries, key)
			paths = append(paths, path+"."+key)
		}
	}
	return paths
}

func (c *conversion) carryMetadata(meta *metav1.ObjectMeta) {
	if len(validation.IsDNS1123Subdomain(c.name)) > 0 {
		c.refuse("metadata.name", "must be a name of lower-case letters, digits, dashes and dots")
	}
	if len(validation.IsDNS1123Label(cmp.Or(c.namespace, "default"))) > 0 {
		c.refuse("metadata.namespace", "must be a name of lower-case letters, digits and dashes")
	}
	c.model.Labels, c.model.Annotations = meta.Labels, meta.Annotations
	if strings.Contains(getText(c.fields, "metadata"), "argocd.argoproj.io/") {
		c.change("metadata", "Argo CD takes any ModelDeployment for healthy, until you add the health check in docs/operations.md")
	}
	removed := slices.Concat(
		c.fieldsExcept("metadata", "name", "namespace", "labels", "annotations"),
		take(meta.Labels, "metadata.labels", toolMetadata.MatchString),
		take(meta.Annotations, "metadata.annotations", toolMetadata.MatchString),
	)
	if get(c.fields, "status") != nil {
		removed = append(removed, "status")
	}
	c.noteAll(Detail, removed, "left out: what the cluster and your tools recorded holds only for the old object")
	if c.owner != nil {
		c.change("metadata.ownerReferences", "%s %s will bring the old pods back until you remove it", c.owner.Kind, c.owner.Name)
	}
}

// carryPodMetadata keeps the pods' labels and annotations, and sees to those that other controllers read.
func (c *conversion) carryPodMetadata() {
	template, path := c.model.Spec.Template, c.templatePrefix+"metadata"
	removed := slices.Concat(
		take(template.Labels, path+".labels", controllerLabel.MatchString),
		take(template.Annotations, path+".annotations", toolMetadata.MatchString),
	)
	if c.kind != "Pod" {
		removed = append(removed, c.fieldsExcept(path, "labels", "annotations")...)
	}
	c.noteAll(Detail, removed, "left out: it holds only for the old pods")
	template.ObjectMeta = metav1.ObjectMeta{Labels: template.Labels, Annotations: template.Annotations}

	var moved, unread []string
	for _, key := range slices.Sorted(maps.Keys(c.model.Annotations)) {
		switch field := "metadata.annotations." + key; {
		case reloader.MatchString(key) && c.nodes == 1:
			metav1.SetMetaDataAnnotation(&template.ObjectMeta, key, c.model.Annotations[key])
			delete(c.model.Annotations, key)
			moved = append(moved, field)
		case !forAnyKind.MatchString(key):
			unread = append(unread, field)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(c.model.Labels)) {
		if queueLabel.MatchString(key) && template.Labels[key] == "" {
			unread = append(unread, "metadata.labels."+key)
		}
	}
	c.noteAll(Change, moved, "is now in spec.template, where Reloader finds it. It restarts all replicas at once")
	c.noteAll(Change, unread, "is kept on the ModelDeployment, where a controller that watches only the kind %s does not read it; remove it, or move it to spec.template if it also works on pods", c.kind)

	says := func(key string) string { return cmp.Or(template.Labels[key], template.Annotations[key]) }
	const mesh = "the operator and the gateway call the pod by its address, so the mesh must let them in; if they are outside it, add the annotation %s: \"%d,%d\" to spec.template"
	namespace := getMap(c.lookUp("Namespace", c.namespace), "metadata.labels")
	if inject := says("sidecar.istio.io/inject"); inject == "true" || inject == "" && (namespace["istio-injection"] == "enabled" || namespace["istio.io/rev"] != nil) {
		c.change(path, mesh, "traffic.sidecar.istio.io/excludeInboundPorts", control.ServingPort, control.Port)
	}
	if inject := says("linkerd.io/inject"); inject != "" && inject != "disabled" {
		c.change(path, mesh, "config.linkerd.io/skip-inbound-ports", control.ServingPort, control.Port)
	}
	if says(kserveSource) != "" {
		c.stop(path+".annotations."+kserveSource, "KServe adds the model's files only to a container named kserve-container; remove KServe's labels and annotations from spec.template, and mount the files there or set spec.model to a Hugging Face id")
	}
}
