package node

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

func TestAStreakDecidesOnceAtItsThreshold(t *testing.T) {
	probe := &corev1.Probe{SuccessThreshold: 2, FailureThreshold: 3}
	var results streak
	var decidedAt []int
	for i, result := range "--+--+++----" {
		if results.add(result == '+', probe) {
			decidedAt = append(decidedAt, i)
		}
	}
	NewWithT(t).Expect(decidedAt).To(Equal([]int{6, 10}))
}
