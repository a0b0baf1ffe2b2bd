package localcluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/internal/metrics"
)

// MetricsToken returns what a scraper sends to the operator and the gateways of a namespace.
func MetricsToken(ctx context.Context, reader client.Reader, namespace string) (string, error) {
	var secret corev1.Secret
	err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: metrics.TokenSecret}, &secret)
	return string(secret.Data[metrics.TokenKey]), err
}
