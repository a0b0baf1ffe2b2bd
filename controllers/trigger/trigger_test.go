package trigger

import (
	"strconv"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func TestARequestThatIsAddedFirstOvertakesABacklog(t *testing.T) {
	const backlog = 1000
	g, source, queue := NewWithT(t), new(Source), priorityqueue.New[reconcile.Request]("")
	defer queue.ShutDown()
	g.Expect(source.Start(t.Context(), queue)).To(Succeed())
	numbered := func(i int) reconcile.Request {
		return reconcile.Request{NamespacedName: types.NamespacedName{Name: strconv.Itoa(i)}}
	}
	for i := range backlog {
		source.Add(numbered(i))
	}
	source.AddFirst(numbered(backlog - 1))

	g.Expect(queue.Len()).To(Equal(backlog))
	for _, want := range []int{backlog - 1, 0, 1} {
		next, _ := queue.Get()
		g.Expect(next).To(Equal(numbered(want)))
	}
}
