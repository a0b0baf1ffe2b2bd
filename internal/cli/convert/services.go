package convert

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/operator/workload"
)

// clusterAddress matches what may be an address, and finds its scheme, its host and its port.
var clusterAddress = regexp.MustCompile(`(http://)?([\w.-]+)(?::(\d+)(?:[^\w.-]|$))?`)

// dialsPods matches the fields whose port is a pod's, and not the Service's.
var dialsPods = regexp.MustCompile(`(?i)health|prometheus`)

// oldPodsLabel suggests a label that the old controller adds to its pods.
var oldPodsLabel = map[string]string{
	"Deployment": "such as pod-template-hash", "StatefulSet": "such as controller-revision-hash", "DaemonSet": "such as controller-revision-hash",
}

// service is a Service that selects the pods of a converted workload.
type service struct {
	*object
	model  *conversion
	labels map[string]string
	// isReplaced is set if Catnap's Service for the model has the same name.
	isReplaced bool
}

func (in *input) reviewServices() (services []*service) {
	fronted := map[*conversion]bool{}
	for _, o := range in.objects {
		var given manifest[corev1.ServiceSpec]
		if o.kind != "Service" {
			continue
		}
		if json.Unmarshal(o.json, &given) != nil {
			o.stop("", "has a field of the wrong type, such as a port in quotes, so it was not checked; kubectl apply --dry-run=server says which")
			continue
		}
		var front *service
		for _, c := range in.conversions {
			if !c.isIn(o.namespace) {
				continue
			}
			old, now := c.selectedBy(labels.SelectorFromValidatedSet(given.Spec.Selector))
			old = old && len(given.Spec.Selector) > 0
			fronted[c] = fronted[c] || old
			switch s := (&service{o, c, given.Labels, o.name == workload.BaseName(c.model)}); {
			case old && (front == nil || s.isReplaced):
				front, services = s, append(services, s)
				s.review(&given, now)
			case s.isReplaced && c.kind != knativeService:
				c.stop("metadata.name", "Catnap needs the name of %s, which leads to other pods; rename the ModelDeployment", o)
			}
		}
	}
	for _, c := range in.conversions {
		switch {
		case fronted[c] || c.kind == knativeService:
		case c.port != control.ServingPort:
			c.stop("--port", "the pods serve on port %d in place of %d; change any Service that leads to them, or add it with -f", control.ServingPort, c.port)
		default:
			c.change("", "the input has no Service for its pods, and Catnap makes %s; if the cluster has one, add it with -f", c.address())
		}
	}
	return services
}

// review gives the edit after which the Service's callers reach the model.
func (s *service) review(given *manifest[corev1.ServiceSpec], selectsNew bool) {
	c, spec := s.model, &given.Spec
	rank, edit := Change, fmt.Sprintf(`add %s: "true" to spec.selector, to leave out sleeping pods`, v1alpha1.LabelTraffic)
	if !selectsNew {
		name := workload.BaseName(c.model)
		if s.isReplaced {
			name = "NEW_NAME"
		}
		rank, edit = Stop, fmt.Sprintf(`set spec.selector, which selects none of the new pods, to {%s: %s, %s: "true"}`, v1alpha1.LabelModel, name, v1alpha1.LabelTraffic)
	}
	var lacks, early []string
	for i, port := range spec.Ports {
		field, target := fmt.Sprintf("spec.ports[%d]", i), cmp.Or(port.TargetPort.IntVal, port.Port)
		if name := port.TargetPort.StrVal; name != "" {
			target = 0
			if name == "http" || slices.ContainsFunc(c.engine.Ports, func(p corev1.ContainerPort) bool { return p.Name == name && p.ContainerPort == control.ServingPort }) {
				target = control.ServingPort
			}
		}
		if port.Port != control.ServingPort {
			lacks = append(lacks, fmt.Sprintf("port %d", port.Port))
		}
		switch hasSidecar := len(c.pod.Containers)+len(c.pod.InitContainers) > 1; {
		case target == control.ServingPort && target != c.port && port.TargetPort.StrVal == "" && hasSidecar:
			s.stop(field, "leads to a sidecar on port %d, which Catnap needs; move the sidecar and this targetPort to another", target)
		case target == control.ServingPort:
		case target == c.port:
			rank, edit, early = Stop, fmt.Sprintf("%s, and set %s.targetPort to %d", edit, field, control.ServingPort), append(early, field)
		case hasSidecar:
			s.change(field, "leads to a sidecar, which Catnap's Service and gateway go past; if the sidecar checks callers, set spec.apiKeySecretRef")
		}
	}
	if spec.Type != "" && spec.Type != corev1.ServiceTypeClusterIP {
		lacks = append(lacks, "the type "+string(spec.Type))
	}
	if spec.SessionAffinity == corev1.ServiceAffinityClientIP {
		lacks = append(lacks, "the session affinity")
	}
	if spec.ClusterIP == corev1.ClusterIPNone {
		lacks = append(lacks, "the pods' own addresses in DNS")
		if c.port != control.ServingPort {
			s.stop("spec.clusterIP", "is None, so callers dial the pods themselves, and must change from port %d to %d", c.port, control.ServingPort)
		}
	}
	if maps.DeleteFunc(given.Annotations, func(key, _ string) bool { return toolMetadata.MatchString(key) || forAnyKind.MatchString(key) }); len(given.Annotations) > 0 {
		lacks = append(lacks, "the annotations")
	}
	if c.nodes > 1 {
		rank = Stop // A group's followers get the leader's labels.
	}
	if c.scalesToZero() {
		rank, edit = Stop, edit+". Even then it cannot start a model that is scaled to zero, as "+c.address()+" and the gateway can"
	}
	const taken = "Catnap needs the name of %s, so the model is Stalled until you delete it. Catnap's own then serves at %s"
	switch {
	case !s.isReplaced:
		s.note(rank, "", "once the model %s serves, %s", c.name, edit)
	case lacks == nil:
		s.stop("", taken, s.object, c.address())
	default:
		s.stop("", taken+", without %s. To keep this one, rename the ModelDeployment, and once it serves, %s", s.object, c.address(), strings.Join(lacks, " or "), edit)
	}
	if selectsNew {
		s.noteAll(Stop, early, "leads to port %d, where the new pods refuse connections; from before you apply the model until that edit, add to spec.selector a label that only the old pods have, %s",
			c.port, cmp.Or(oldPodsLabel[c.kind], "adding one if need be"))
	}
}

// reviewAddresses notes the ports in routes, ingresses and URLs that a model's Service will no longer have.
func (in *input) reviewAddresses(o *object, services []*service) {
	for _, s := range services {
		s.reviewPodPorts(o)
	}
	// Kubernetes itself writes a Service's endpoints.
	if o.kind == "Service" || o.isCopy() || strings.HasPrefix(o.kind, "Endpoint") {
		return
	}
	serving, isRoute := strconv.Itoa(control.ServingPort), !slices.Contains(workloadKinds, o.kind)
	check := func(field, host, namespace, port string) {
		host, _, _ = strings.Cut(host, ".svc")
		name, inHost, _ := strings.Cut(host, ".")
		i := slices.IndexFunc(services, func(s *service) bool {
			return s.name == name && !strings.Contains(inHost, ".") && s.isIn(cmp.Or(inHost, namespace, o.namespace))
		})
		switch {
		case i < 0 || port == "" || port == serving:
		case services[i].isReplaced && port != "http":
			o.stop(field, "names a port of %s that Catnap's Service of that name lacks; change it to %s when that takes over", services[i].object, serving)
		case o.kind == "Route" && port == strconv.Itoa(int(services[i].model.port)):
			o.stop(field, "is vLLM's old port; change it to %s together with %s", serving, services[i].object)
		}
	}
	if o.kind == "Route" {
		check("spec.port.targetPort", getText(o.fields, "spec.to.name"), "", getText(o.fields, "spec.port.targetPort"))
	}
	for path, value := range walk("", o.fields) {
		if strings.HasPrefix(path, "metadata") || strings.HasPrefix(path, "status") {
			continue
		}
		text, _ := value.(string)
		for _, address := range clusterAddress.FindAllStringSubmatch(text, -1) {
			if (address[1] != "" || address[3] != "") && !strings.HasSuffix(path, "image") {
				check(path, address[2], "", cmp.Or(address[3], "80"))
			}
			host := strings.Split(address[2], ".")
			if len(host) > 1 && slices.ContainsFunc(in.conversions, func(c *conversion) bool {
				return c.kind == "StatefulSet" && strings.HasPrefix(host[0], c.name+"-") && host[1] == getText(c.fields, "spec.serviceName")
			}) {
				o.stop(path, "has the DNS name of a StatefulSet's pod, which ends with it; use the model's Service, on port %s", serving)
			}
		}
		if port := getText(value, "port.number", "port.name", "port", "servicePort"); port != "" && isRoute && !strings.Contains(path, "listeners") {
			check(path, getText(value, "serviceName", "host", "name"), getText(value, "namespace"), port)
		}
	}
}

// reviewPodPorts notes where the Service, or an object that names it, has a load balancer or a scraper dial the pods.
func (s *service) reviewPodPorts(o *object) {
	var paths []string
	namesIt := o.isIn(s.namespace) && bytes.Contains(o.json, []byte(strconv.Quote(s.name)))
	switch {
	case o == s.object, o.kind == "Ingress" && namesIt:
		paths = s.model.oldPorts("metadata.annotations", get(o.fields, "metadata.annotations"))
	case o.kind == "HealthCheckPolicy" && namesIt, o.kind == "BackendConfig" && strings.Contains(getText(s.fields, "metadata.annotations"), strconv.Quote(o.name)):
		paths = s.model.oldPorts("spec", get(o.fields, "spec"))
	}
	paths = slices.DeleteFunc(paths, func(path string) bool { return !dialsPods.MatchString(path) })
	o.noteAll(Stop, paths, "dials the pods on vLLM's old port; set it to %d once %s leads to the model", control.ServingPort, s.object)
}
