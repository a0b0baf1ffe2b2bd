package modeldeployment

import (
	"context"
	"strconv"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
)

// emptyCache counts its lists.
type emptyCache struct {
	client.Reader
	lists int
}

func (c *emptyCache) List(context.Context, client.ObjectList, ...client.ListOption) error {
	c.lists++
	return nil
}

func TestAModelPastTheLimitGetsTheNextPortThatComesFree(t *testing.T) {
	g, allocator, cache := NewWithT(t), new(portAllocator), new(emptyCache)
	assign := func(i int) (int32, error) {
		return allocator.assign(t.Context(), cache, &v1alpha1.ModelDeployment{ObjectMeta: metav1.ObjectMeta{UID: types.UID(strconv.Itoa(i))}})
	}
	owners := map[int32]int{}
	for i := range control.MaxRoutedModels {
		port, err := assign(i)
		g.Expect(err).NotTo(HaveOccurred())
		owners[port] = i
	}
	g.Expect(owners).To(HaveLen(control.MaxRoutedModels))
	g.Expect(assign(control.MaxRoutedModels)).Error().To(MatchError(errNoPort))

	const freed = firstGatewayPort + 7
	allocator.release(types.UID(strconv.Itoa(owners[freed])))
	g.Expect(assign(control.MaxRoutedModels)).To(BeEquivalentTo(freed))
	g.Expect(cache.lists).To(Equal(1))
}
