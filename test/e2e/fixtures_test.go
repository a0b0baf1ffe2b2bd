//go:build e2e

package e2e_test

import (
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"catnap.dev/catnap/internal/vllm"
	"catnap.dev/catnap/test/sim/engine"
	"catnap.dev/catnap/test/sim/gpu"
)

const (
	// draDriver also names the DeviceClass.
	draDriver = "gpu.sim.catnap.dev"

	resourceSlice = `{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: simulated-%[1]s}, spec: {
  driver: %[2]s, nodeName: %[1]s, pool: {name: %[1]s, generation: 1, resourceSliceCount: 1}, devices: [{name: gpu}]}}`
)

// fixtureImage holds the simulated engine, the simulated NVML and ./fixture.
var fixtureImage = registry + "/catnap-fixture:latest"

func installFixtures() {
	By("offering simulated GPUs")
	Expect(gpuNodes()).To(BeEmpty(), "the cluster must not offer GPUs already")
	pushFixtures()
	apply(strings.ReplaceAll(string(must(os.ReadFile(root+"/test/e2e/testdata/fixtures.yaml"))), "$IMAGE", fixtureImage))
	kubectl("-n", fixtureNamespace, "rollout", "status", "daemonset,deployment", "--timeout="+patience.String())
	Eventually(func() int { return len(gpuNodes()) }).Should(BeNumerically(">=", 2), "the suite needs two nodes that take pods")
	for _, node := range gpuNodes() {
		apply(fmt.Sprintf(resourceSlice, node, draDriver))
	}
}

func pushFixtures() {
	image := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			// Our own nodes also use it for each pod's sandbox.
			Entrypoint: []string{"fixture", "pause"},
			Env:        []string{"PATH=/usr/bin", gpu.ContainedEnv + "=1", engine.DirEnv + "=/dev/shm/engine"},
		},
	}))
	image = must(mutate.AppendLayers(image, must(tarball.LayerFromFile(root+"/bin/e2e/fixture.tar", tarball.WithCompressedCaching))))
	tags := []string{fixtureImage}
	if ownCluster {
		tags = append(tags, registry+"/"+vllm.DefaultImage)
	}
	for _, tag := range tags {
		Expect(remote.Write(must(name.NewTag(tag, name.StrictValidation)), image, remote.WithAuthFromKeychain(authn.DefaultKeychain))).To(Succeed())
	}
}

func gpuNodes() (names []string) {
	GinkgoHelper()
	var nodes corev1.NodeList
	Expect(kube.List(ctx, &nodes)).To(Succeed())
	for _, node := range nodes.Items {
		if gpus := node.Status.Allocatable["nvidia.com/gpu"]; !gpus.IsZero() {
			names = append(names, node.Name)
		}
	}
	return names
}

// uninstall leaves the CRDs, as Helm does.
func uninstall() {
	run("helm", "uninstall", "catnap", "--namespace", systemNamespace, "--ignore-not-found")
	kubectl("delete", "namespace/"+systemNamespace, "namespace/"+fixtureNamespace, "deviceclass/"+draDriver, "--ignore-not-found")
	kubectl("delete", "resourceslices", "--field-selector=spec.driver="+draDriver)
}
