package localcluster

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"catnap.dev/catnap/test/localcluster/internal/process"
)

// hopelessRestarts is how many restarts of a container fail the start, well before its time runs out.
const hopelessRestarts = 2

func (c *Cluster) applyManifests(ctx context.Context) error {
	output, err := process.Run(ctx, process.Spec{Args: []string{
		c.Kubectl, "apply",
		"--kustomize=" + c.options.Kustomization,
		"--kubeconfig=" + c.Kubeconfig,
		"--cache-dir=" + filepath.Join(c.scratch, "kubectl"),
	}})
	if err != nil {
		return fmt.Errorf("applying %s: %w\n%s", c.options.Kustomization, err, output)
	}

	client, err := apiextensions.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	return await(ctx, "the CRDs", func() error {
		crds, err := client.CustomResourceDefinitions().List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, crd := range crds.Items {
			if !slices.ContainsFunc(crd.Status.Conditions, isEstablished) {
				return fmt.Errorf("%s is not established", crd.Name)
			}
		}
		return nil
	})
}

func isEstablished(condition apiextensionsv1.CustomResourceDefinitionCondition) bool {
	return condition.Type == apiextensionsv1.Established && condition.Status == apiextensionsv1.ConditionTrue
}

func (c *Cluster) awaitDeployments(ctx context.Context) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	return await(ctx, "the Deployments", func() error {
		if err := c.findCrashLoop(); err != nil {
			giveUp(err)
		}
		deployments, err := c.client.AppsV1().Deployments(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, d := range deployments.Items {
			if available, wanted := d.Status.AvailableReplicas, *d.Spec.Replicas; available < wanted {
				return fmt.Errorf("%s/%s has %d of %d replicas available%s", d.Namespace, d.Name, available, wanted, c.lastWarning(ctx, d.Namespace))
			}
		}
		// Until this exists, the API server refuses pods in the namespace.
		_, err = c.client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

// lastWarning is a clause about the likely cause of a delay, or empty.
func (c *Cluster) lastWarning(ctx context.Context, namespace string) string {
	events, err := c.client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=" + corev1.EventTypeWarning})
	if err != nil || len(events.Items) == 0 {
		return ""
	}
	last := slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	return fmt.Sprintf(" (%s: %s)", last.InvolvedObject.Name, last.Message)
}

func (c *Cluster) findCrashLoop() error {
	pods, err := c.node.Pods().List(labels.Everything())
	if err != nil {
		return err
	}
	for _, pod := range pods {
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			last := status.LastTerminationState.Terminated
			if last == nil || status.RestartCount < hopelessRestarts {
				continue
			}
			words := last.Message
			if log, err := c.PodLog(pod.Namespace, pod.Name, status.Name); err == nil && words == "" {
				words = log
			}
			return fmt.Errorf("container %s of pod %s/%s keeps exiting with status %d: %s\nIts logs are in %s",
				status.Name, pod.Namespace, pod.Name, last.ExitCode, lastLine(words), c.podLogs().Dir(pod.Namespace, pod.Name, status.Name))
		}
	}
	return nil
}
