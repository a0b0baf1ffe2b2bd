package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// asProjection puts every volume made of API objects in one form. It is nil for other volumes.
func asProjection(volume *corev1.VolumeSource) *corev1.ProjectedVolumeSource {
	single := func(mode *int32, source corev1.VolumeProjection) *corev1.ProjectedVolumeSource {
		return &corev1.ProjectedVolumeSource{DefaultMode: mode, Sources: []corev1.VolumeProjection{source}}
	}
	switch {
	case volume.Secret != nil:
		return single(volume.Secret.DefaultMode, corev1.VolumeProjection{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: volume.Secret.SecretName},
			Items:                volume.Secret.Items,
			Optional:             volume.Secret.Optional,
		}})
	case volume.ConfigMap != nil:
		return single(volume.ConfigMap.DefaultMode, corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: volume.ConfigMap.LocalObjectReference,
			Items:                volume.ConfigMap.Items,
			Optional:             volume.ConfigMap.Optional,
		}})
	case volume.DownwardAPI != nil:
		return single(volume.DownwardAPI.DefaultMode, corev1.VolumeProjection{
			DownwardAPI: &corev1.DownwardAPIProjection{Items: volume.DownwardAPI.Items},
		})
	default:
		return volume.Projected
	}
}

// project returns the files that a volume should hold now.
func (v *volumes) project(ctx context.Context, volume *corev1.ProjectedVolumeSource) (files, error) {
	content := projected{files: files{}, defaultMode: volume.DefaultMode}
	for _, source := range volume.Sources {
		if err := v.projectSource(ctx, content, source); err != nil {
			return nil, err
		}
	}
	return content.files, nil
}

func (v *volumes) projectSource(ctx context.Context, content projected, source corev1.VolumeProjection) error {
	objects, namespace := v.pod.node.objects, v.pod.manifest.Namespace
	switch {
	case source.Secret != nil:
		data, err := objects.secretData(namespace, source.Secret.Name, source.Secret.Optional)
		if err != nil {
			return err
		}
		return content.addKeys("secret", data, source.Secret.Items, source.Secret.Optional)
	case source.ConfigMap != nil:
		data, err := objects.configMapData(namespace, source.ConfigMap.Name, source.ConfigMap.Optional)
		if err != nil {
			return err
		}
		return content.addKeys("config", data, source.ConfigMap.Items, source.ConfigMap.Optional)
	case source.DownwardAPI != nil:
		return content.addFields(v.pod.downwardAPI(), source.DownwardAPI.Items)
	case source.ServiceAccountToken != nil:
		value, err := v.token(ctx, source.ServiceAccountToken)
		content.add(source.ServiceAccountToken.Path, value, nil)
		return err
	default:
		return errors.New("the simulated node projects only secret, configMap, downwardAPI and serviceAccountToken")
	}
}

// projected collects a volume's files.
type projected struct {
	files       files
	defaultMode *int32
}

func (p projected) add(path, content string, mode *int32) {
	p.files[path] = file{content: content, mode: fs.FileMode(ptr.Deref(cmp.Or(mode, p.defaultMode), 0o644))}
}

func (p projected) addKeys(kind string, data map[string]string, items []corev1.KeyToPath, optional *bool) error {
	if len(items) == 0 {
		for key, value := range data {
			p.add(key, value, nil)
		}
	}
	for _, item := range items {
		if value, found := data[item.Key]; found {
			p.add(item.Path, value, item.Mode)
		} else if !ptr.Deref(optional, false) {
			return fmt.Errorf("references non-existent %s key: %s", kind, item.Key)
		}
	}
	return nil
}

func (p projected) addFields(self downwardAPI, items []corev1.DownwardAPIVolumeFile) error {
	for _, item := range items {
		var value string
		var err error
		if item.FieldRef != nil {
			value, err = self.field(item.FieldRef.FieldPath)
		} else {
			value, err = self.resource("", item.ResourceFieldRef)
		}
		if err != nil {
			return err
		}
		p.add(item.Path, value, item.Mode)
	}
	return nil
}
