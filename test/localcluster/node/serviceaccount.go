package node

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// serviceAccountMountPath is where the API server mounts a pod's credentials, unless automount is off.
const serviceAccountMountPath = "/var/run/secrets/kubernetes.io/serviceaccount"

type token struct {
	value   string
	renewAt time.Time
}

// token returns a token that is bound to the pod, and renews it halfway through its life.
func (v *volumes) token(ctx context.Context, source *corev1.ServiceAccountTokenProjection) (string, error) {
	if cached := v.tokens[source]; time.Now().Before(cached.renewAt) {
		return cached.value, nil
	}
	manifest := v.pod.manifest
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: source.ExpirationSeconds,
		BoundObjectRef: &authenticationv1.BoundObjectReference{
			APIVersion: "v1", Kind: "Pod", Name: manifest.Name, UID: manifest.UID,
		},
	}}
	if source.Audience != "" {
		request.Spec.Audiences = []string{source.Audience}
	}
	issued, err := v.pod.node.client.CoreV1().ServiceAccounts(manifest.Namespace).
		CreateToken(ctx, manifest.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("failed to fetch token: %w", err)
	}
	// Round drops the monotonic clock, which stands still while a laptop sleeps.
	renewAt := time.Now().Round(0).Add(time.Until(issued.Status.ExpirationTimestamp.Time) / 2)
	v.tokens[source] = token{value: issued.Status.Token, renewAt: renewAt}
	return issued.Status.Token, nil
}

// writeKubeconfig stands in for in-cluster configuration, whose fixed path cannot be mounted here.
func (i *instance) writeKubeconfig(credentials string) (string, error) {
	api := i.pod.node.config.API
	path := filepath.Join(i.pod.dir, i.spec.Name+".kubeconfig")
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{Name: {Server: api.Host, CertificateAuthorityData: api.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{Name: {TokenFile: filepath.Join(credentials, "token")}},
		Contexts:       map[string]*clientcmdapi.Context{Name: {Cluster: Name, AuthInfo: Name, Namespace: i.pod.manifest.Namespace}},
		CurrentContext: Name,
	}, path)
}
