// Package lws installs LeaderWorkerSet in a local cluster: its own CRD, controllers and webhooks,
// from the module that go.mod pins. They run in the caller's process, which spares a build.
package lws

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/go-logr/logr"
	admission "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	api "sigs.k8s.io/lws/api/leaderworkerset/v1"
	"sigs.k8s.io/lws/pkg/controllers"
	"sigs.k8s.io/lws/pkg/webhooks"
	"sigs.k8s.io/yaml"
)

const (
	// webhookPort is on the API server's own address, which belongs to one cluster.
	webhookPort  = 9443
	pollInterval = 50 * time.Millisecond
	startTimeout = time.Minute
)

// Install returns once LeaderWorkerSets can be created. It may be called once in a process, and
// runs until ctx ends.
func Install(ctx context.Context, cluster *rest.Config, log logr.Logger) error {
	server, err := url.Parse(cluster.Host)
	if err != nil {
		return err
	}
	certificatePEM, keyPEM, err := cert.GenerateSelfSignedCertKey(server.Hostname(), nil, nil)
	if err != nil {
		return err
	}
	certificate, err := tls.X509KeyPair(certificatePEM, keyPEM)
	if err != nil {
		return err
	}
	kinds := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(kinds), api.AddToScheme(kinds)); err != nil {
		return err
	}
	manager, err := ctrl.NewManager(cluster, ctrl.Options{
		Scheme: kinds, Logger: log, Metrics: metrics.Options{BindAddress: "0"},
		WebhookServer: webhook.NewServer(webhook.Options{Host: server.Hostname(), Port: webhookPort, TLSOpts: []func(*tls.Config){func(c *tls.Config) {
			c.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &certificate, nil }
		}}}),
	})
	if err != nil {
		return err
	}

	// The webhooks go first, so that no LeaderWorkerSet is ever made without its defaults.
	address := net.JoinHostPort(server.Hostname(), strconv.Itoa(webhookPort))
	if err := errors.Join(registerWebhooks(ctx, manager.GetClient(), address, certificatePEM), createCRD(ctx, manager.GetClient())); err != nil {
		return err
	}
	if err := await(ctx, func() error { return manager.GetAPIReader().List(ctx, new(api.LeaderWorkerSetList)) }); err != nil {
		return err
	}
	events := manager.GetEventRecorder("leaderworkerset")
	if err := errors.Join(
		controllers.SetupIndexes(manager.GetFieldIndexer()),
		controllers.NewLeaderWorkerSetReconciler(manager.GetClient(), kinds, events).SetupWithManager(manager),
		controllers.NewPodReconciler(manager.GetClient(), kinds, events, nil).SetupWithManager(manager),
		webhooks.SetupLeaderWorkerSetWebhook(manager),
		webhooks.NewPodWebhook(nil).Setup(manager),
	); err != nil {
		return err
	}
	go func() {
		if err := manager.Start(ctx); err != nil {
			log.Error(err, "LeaderWorkerSet's manager has ended")
		}
	}()
	return await(ctx, func() error { return manager.GetWebhookServer().StartedChecker()(nil) })
}

func await(ctx context.Context, check func() error) (last error) {
	if err := wait.PollUntilContextTimeout(ctx, pollInterval, startTimeout, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	}); err != nil {
		return errors.Join(err, last)
	}
	return nil
}

func createCRD(ctx context.Context, kube client.Client) error {
	dir, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/lws").Output()
	if err != nil {
		return fmt.Errorf("finding LeaderWorkerSet's module: %w", err)
	}
	text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "config/crd/bases/leaderworkerset.x-k8s.io_leaderworkersets.yaml"))
	if err != nil {
		return err
	}
	crd := new(unstructured.Unstructured)
	if err := yaml.Unmarshal(text, crd); err != nil {
		return err
	}
	return kube.Create(ctx, crd)
}

// registerWebhooks does as LeaderWorkerSet's manifests do, with an address in place of their Service.
func registerWebhooks(ctx context.Context, kube client.Client, address string, authority []byte) error {
	const setPath = "-leaderworkerset-x-k8s-io-v1-leaderworkerset"
	at := func(path string) admission.WebhookClientConfig {
		return admission.WebhookClientConfig{URL: new("https://" + address + path), CABundle: authority}
	}
	rule := func(group, resource string, operations ...admission.OperationType) []admission.RuleWithOperations {
		return []admission.RuleWithOperations{{Operations: operations, Rule: admission.Rule{APIGroups: []string{group}, APIVersions: []string{"v1"}, Resources: []string{resource}}}}
	}
	sets := rule(api.GroupVersion.Group, "leaderworkersets", admission.Create, admission.Update)
	ours := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: api.SetNameLabelKey, Operator: metav1.LabelSelectorOpExists}}}
	meta, none, v1 := metav1.ObjectMeta{Name: "lws"}, new(admission.SideEffectClassNone), []string{"v1"}
	return errors.Join(
		kube.Create(ctx, &admission.MutatingWebhookConfiguration{ObjectMeta: meta, Webhooks: []admission.MutatingWebhook{
			{Name: "mleaderworkerset.kb.io", ClientConfig: at("/mutate" + setPath), Rules: sets, SideEffects: none, AdmissionReviewVersions: v1},
			{Name: "mpod.kb.io", ClientConfig: at("/mutate--v1-pod"), Rules: rule("", "pods", admission.Create), ObjectSelector: ours, SideEffects: none, AdmissionReviewVersions: v1},
		}}),
		kube.Create(ctx, &admission.ValidatingWebhookConfiguration{ObjectMeta: meta, Webhooks: []admission.ValidatingWebhook{
			{Name: "vleaderworkerset.kb.io", ClientConfig: at("/validate" + setPath), Rules: sets, SideEffects: none, AdmissionReviewVersions: v1},
		}}),
	)
}
