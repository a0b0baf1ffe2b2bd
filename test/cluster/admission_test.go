package cluster_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

var _ = Describe("A model's pod", func() {
	It("meets a LimitRange and a quota that its engine only just meets, and stays Guaranteed", func() {
		must(kubectl(`{apiVersion: v1, kind: LimitRange, metadata: {name: tight}, spec: {limits: [{type: Container, min: {memory: 512Mi}, max: {cpu: 250m}}]}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: tight}, spec: {hard: {requests.cpu: 250m, limits.memory: 512Mi}}}`, "apply", "-f-"))
		Eventually(kubectl).WithArguments("", "get", "quota/tight", "-o=jsonpath={.status.used}").ShouldNot(BeEmpty())

		m := deploy("m", "template: {spec: {containers: [{name: vllm, resources: {limits: {cpu: 250m, memory: 512Mi}}}]}}")
		Expect(m.pod().Status.QOSClass).To(Equal(corev1.PodQOSGuaranteed))
	})
})
