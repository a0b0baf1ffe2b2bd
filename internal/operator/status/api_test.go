package status

import (
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/api/v1alpha1"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/cors"
	"catnap.dev/catnap/internal/operator/observed"
)

func offering(api control.API) observed.Pod {
	pod := awake()
	pod.Link.Report.API = &api
	return pod
}

func ofLength(tokens int64) observed.Pod {
	return offering(control.API{Card: control.Card{MaxModelLen: tokens}})
}

func TestTheAPIOutlastsThePodsOfItsRevision(t *testing.T) {
	g, s := NewWithT(t), sceneOf(ofLength(2048), ofLength(4096))
	want := &v1alpha1.ServedAPI{Revision: s.Revision, MaxModelLen: 2048}
	g.Expect(s.status().API).To(Equal(want))
	for name, pods := range map[string][]observed.Pod{
		"at zero": nil, "during a start": {offering(control.API{})}, "out of reach": {unreachable()}, "with an earlier supervisor": {awake()},
	} {
		next := sceneOf(pods...)
		next.model.Status = s.model.Status
		g.Expect(next.status().API).To(Equal(want), name)
	}
	g.Expect(sceneOf(awake()).status().API).To(BeNil())
}

func TestTheAPIFollowsAnUpdate(t *testing.T) {
	g, s := NewWithT(t), sceneOf(ofLength(2048), offering(control.API{}))
	old := s.status().API
	updating(s)
	s.Pods[1].Annotations = map[string]string{v1alpha1.AnnotationRevision: s.Revision}
	g.Expect(s.API(old)).To(Equal(old), "the new engine has not started")
	s.Pods[0].Link.Report = nil
	g.Expect(s.API(old)).To(Equal(old), "the old pod may still serve")
	s.Pods[1].Link.Report.API.Card.MaxModelLen = 4096
	g.Expect(s.API(old)).To(Equal(&v1alpha1.ServedAPI{Revision: s.Revision, MaxModelLen: 4096}))
	s.Pods = nil
	g.Expect(s.API(old)).To(BeNil())
}

func TestTheAPIIsBounded(t *testing.T) {
	long := strings.Repeat("é", 1000)
	many := append([]string{long}, slices.Repeat([]string{"a"}, 1000)...)
	api := sceneOf(offering(control.API{
		Card: control.Card{Root: long, OwnedBy: long, MaxModelLen: -1}, Routes: many, CORS: &cors.Policy{Origins: many, Methods: many, Headers: many},
	})).status().API
	g := NewWithT(t)
	g.Expect([]int{len(api.Root), len(api.OwnedBy)}).To(HaveEach(BeNumerically("<=", 1024)))
	g.Expect(api.MaxModelLen).To(BeZero())
	g.Expect([][]string{api.Routes, api.CORS.Origins, api.CORS.Methods, api.CORS.Headers}).To(HaveEach(And(HaveLen(127), HaveEach("a"))))
}
