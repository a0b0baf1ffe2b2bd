package node

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"catnap.dev/catnap/test/sim/gpu"
)

var referencePattern = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand replaces $(NAME) with its value, if it has one, and $$ with $.
func expand(text string, variables map[string]string) string {
	return referencePattern.ReplaceAllStringFunc(text, func(reference string) string {
		if reference == "$$" {
			return "$"
		}
		if value, ok := variables[reference[2:len(reference)-1]]; ok {
			return value
		}
		return reference
	})
}

// processEnvironment lays the container's variables over those that the node supplies.
func (i *instance) processEnvironment(gpus []string) ([]string, error) {
	manifest, config := i.pod.manifest, i.pod.node.config
	all := map[string]string{
		"HOSTNAME":               cmp.Or(manifest.Spec.Hostname, manifest.Name),
		"CATNAP_BIND_ADDRESS":    manifest.Status.PodIP,
		gpu.DirEnv:               config.GPUDir,
		"NVIDIA_VISIBLE_DEVICES": cmp.Or(strings.Join(gpus, ","), "void"),
	}
	maps.Copy(all, config.Env)
	if credentials, mounted := i.mounts[serviceAccountMountPath]; mounted {
		kubeconfig, err := i.writeKubeconfig(credentials)
		if err != nil {
			return nil, err
		}
		all["KUBECONFIG"] = kubeconfig
	}
	for name, value := range i.variables {
		all[name] = i.mounts.rewrite(value)
	}
	var env []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		env = append(env, name+"="+all[name])
	}
	return env, nil
}

// environment resolves the variables that the kubelet would give a container, with the kubelet's errors.
func (o objects) environment(self downwardAPI, container *corev1.Container) (map[string]string, error) {
	services, err := o.services.List(labels.Everything())
	if err != nil {
		return nil, err
	}
	variables := serviceLinks(self.pod, services)

	for _, source := range container.EnvFrom {
		var data map[string]string
		switch {
		case source.SecretRef != nil:
			data, err = o.secretData(self.pod.Namespace, source.SecretRef.Name, source.SecretRef.Optional)
		case source.ConfigMapRef != nil:
			data, err = o.configMapData(self.pod.Namespace, source.ConfigMapRef.Name, source.ConfigMapRef.Optional)
		}
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			variables[source.Prefix+key] = value
		}
	}

	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			variables[variable.Name] = expand(variable.Value, variables)
			continue
		}
		value, found, err := o.valueFrom(self, container.Name, variable.ValueFrom)
		if err != nil {
			return nil, err
		}
		if found {
			variables[variable.Name] = value
		}
	}
	return variables, nil
}

func (o objects) valueFrom(self downwardAPI, container string, source *corev1.EnvVarSource) (value string, found bool, err error) {
	namespace := self.pod.Namespace
	pick := func(data map[string]string, kind, name, key string, optional *bool) (string, bool, error) {
		value, found := data[key]
		if !found && !ptr.Deref(optional, false) {
			return "", false, fmt.Errorf("couldn't find key %s in %s %s/%s", key, kind, namespace, name)
		}
		return value, found, nil
	}
	switch {
	case source.SecretKeyRef != nil:
		ref := source.SecretKeyRef
		data, err := o.secretData(namespace, ref.Name, ref.Optional)
		if err != nil {
			return "", false, err
		}
		return pick(data, "Secret", ref.Name, ref.Key, ref.Optional)
	case source.ConfigMapKeyRef != nil:
		ref := source.ConfigMapKeyRef
		data, err := o.configMapData(namespace, ref.Name, ref.Optional)
		if err != nil {
			return "", false, err
		}
		return pick(data, "ConfigMap", ref.Name, ref.Key, ref.Optional)
	case source.FieldRef != nil:
		value, err = self.field(source.FieldRef.FieldPath)
	case source.ResourceFieldRef != nil:
		value, err = self.resource(container, source.ResourceFieldRef)
	default:
		err = fmt.Errorf("the simulated node does not support %v", source)
	}
	return value, err == nil, err
}

// secretData is empty for an optional Secret that is missing.
func (o objects) secretData(namespace, name string, optional *bool) (map[string]string, error) {
	secret, err := o.secrets.Secrets(namespace).Get(name)
	if err != nil {
		return nil, unlessOptional(err, optional)
	}
	return asStrings(secret.Data), nil
}

// configMapData is empty for an optional ConfigMap that is missing.
func (o objects) configMapData(namespace, name string, optional *bool) (map[string]string, error) {
	configMap, err := o.configMaps.ConfigMaps(namespace).Get(name)
	if err != nil {
		return nil, unlessOptional(err, optional)
	}
	data := asStrings(configMap.BinaryData)
	maps.Copy(data, configMap.Data)
	return data, nil
}

func unlessOptional(err error, optional *bool) error {
	if apierrors.IsNotFound(err) && ptr.Deref(optional, false) {
		return nil
	}
	return err
}

func asStrings(data map[string][]byte) map[string]string {
	converted := make(map[string]string, len(data))
	for key, value := range data {
		converted[key] = string(value)
	}
	return converted
}

// serviceLinks returns the Docker-style variables for the Services that a pod sees.
func serviceLinks(pod *corev1.Pod, services []*corev1.Service) map[string]string {
	envName := func(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }
	links := map[string]string{}
	for _, service := range services {
		linked := service.Namespace == pod.Namespace && ptr.Deref(pod.Spec.EnableServiceLinks, true)
		apiServer := service.Namespace == metav1.NamespaceDefault && service.Name == "kubernetes"
		ip := service.Spec.ClusterIP
		if !linked && !apiServer || ip == "" || ip == corev1.ClusterIPNone {
			continue
		}
		prefix := envName(service.Name)
		links[prefix+"_SERVICE_HOST"] = ip
		for index, port := range service.Spec.Ports {
			number, protocol := strconv.Itoa(int(port.Port)), strings.ToLower(string(port.Protocol))
			url := protocol + "://" + net.JoinHostPort(ip, number)
			if index == 0 {
				links[prefix+"_SERVICE_PORT"], links[prefix+"_PORT"] = number, url
			}
			if port.Name != "" {
				links[prefix+"_SERVICE_PORT_"+envName(port.Name)] = number
			}
			link := fmt.Sprintf("%s_PORT_%s_%s", prefix, number, port.Protocol)
			links[link], links[link+"_PROTO"], links[link+"_PORT"], links[link+"_ADDR"] = url, protocol, number, ip
		}
	}
	return links
}
