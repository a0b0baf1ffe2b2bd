package gateway

import (
	"net/http"
	"testing"

	"github.com/coder/websocket"
	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/proxy"
	pt "catnap.dev/catnap/internal/proxy/proxytest"
	"catnap.dev/catnap/internal/vllm"
)

// storing gives a pod a UID, and returns the id of a response of its.
func (p *pod) storing(uid string) string {
	p.UID = uid
	return vllm.Home{Pod: vllm.PodTag(uid), Engine: vllm.NewEngineTag()}.NewResponseID()
}

func TestAStoredResponseIsFoundByItsIDAlone(t *testing.T) {
	g := pt.Parallel(t)
	ctx := t.Context()
	awake, asleep, leaving := startPod(t, says("awake")), startPod(t, says("asleep")).asleep(), startPod(t, says("leaving"))
	ids := map[string]string{"awake": awake.storing("1"), "asleep": asleep.storing("2"), "leaving": leaving.storing("3")}
	route := withKey(t, onPort(routeTo("m", awake, asleep)))
	route.Unready = []Endpoint{leaving.Endpoint}
	open := startPod(t, says("open"))
	gw := start(t, route, routeTo("open", open))

	for want, id := range ids {
		for _, base := range []string{gw.url("/team/v1/responses"), gw.portURL("/v1/responses")} {
			g.Expect(pt.Get(ctx, base+"/"+id+"?model=open")).To(pt.BeRefused(http.StatusUnauthorized, "invalid_api_key"))
			g.Expect(pt.Get(ctx, base+"/"+id, rightKey)).To(pt.BeServed(want))
			g.Expect(pt.Post(ctx, base+"/"+id+"/cancel", "", rightKey)).To(pt.BeServed(want))
			g.Expect(pt.Post(ctx, base, `{"model":"m","previous_response_id":"`+id+`"}`, rightKey)).To(pt.BeServed(want))
			g.Expect(pt.Post(ctx, base, `{"previous_response_id":"`+id+`"}`, rightKey)).To(pt.BeServed(want))
		}
		g.Expect(pt.Post(ctx, gw.url("/team/v1/responses"), `{"model":"open","previous_response_id":"`+id+`"}`)).To(pt.BeRefused(http.StatusNotFound, "response_lost"))
		g.Expect(pt.Get(ctx, gw.url("/other/v1/responses/"+id), rightKey)).To(pt.BeRefused(http.StatusNotFound, "response_lost"))
	}
	g.Expect(open.count()).To(BeZero())

	route.Pods, route.Refusal = []Endpoint{asleep.Endpoint}, proxy.KeptAsleep()
	gw.set(route)
	g.Expect(pt.Get(ctx, gw.url("/team/v1/responses/"+ids["asleep"]), rightKey)).To(pt.BeServed("asleep"))
	route.Pods, route.Refusal = nil, nil
	gw.set(route)
	gw.begin("m", rightKey)
	g.Eventually(gw.heldFor("m")).Should(Equal(1), "an unready pod gets no other request")
}

func TestAResponseThatCannotBeHadStartsNothing(t *testing.T) {
	g := pt.Parallel(t)
	ctx, gw := t.Context(), start(t)
	dead, stopping, other := gw.deadPod(), startPod(t, declines), startPod(t, says("other"))
	lost := pt.BeRefused(http.StatusNotFound, "response_lost", "has gone")
	wants := map[string]OmegaMatcher{
		new(pod).storing("gone"): lost, dead.storing("dead"): lost,
		stopping.storing("stopping"): pt.BeRefused(http.StatusServiceUnavailable, "pod_stopping"),
	}
	gw.set(routeTo("m", dead, stopping, other))
	for id, want := range wants {
		g.Expect(pt.Get(ctx, gw.url("/team/v1/responses/"+id))).To(want)
		g.Expect(pt.Post(ctx, gw.url("/team/v1/responses"), `{"model":"m","previous_response_id":"`+id+`"}`)).To(want)
	}
	unknown := pt.Get(ctx, gw.url("/team/v1/responses/resp_%22%0d%0a"))
	g.Expect(unknown).To(And(HaveField("Status", http.StatusNotFound), HaveField("Body", MatchJSON(vllm.ResponseNotFound("resp_\"\r\n")))))
	g.Expect(other.count()).To(BeZero())
	g.Expect(gw.busy()).To(BeZero())
}

func TestASocketIsHeldLikeARequestAndOutlivesNoGateway(t *testing.T) {
	g := pt.Parallel(t)
	gw := start(t, withKey(t, routeTo("m")))
	_, refused := pt.OpenSocket(t, gw.url("/team/v1/realtime"), rightKey)
	g.Expect(refused).To(pt.BeRefused(http.StatusBadRequest, "invalid_request", "?model="))
	_, refused = pt.OpenSocket(t, gw.url("/team/v1/realtime?model=m"))
	g.Expect(refused).To(pt.BeRefused(http.StatusUnauthorized, "invalid_api_key"))

	opened := make(chan *pt.Socket, 1)
	go func() {
		socket, _ := pt.OpenSocket(t, gw.url("/team/v1/realtime?model=m"), rightKey)
		opened <- socket
	}()
	g.Eventually(gw.heldFor("m")).Should(Equal(1))
	gw.set(withKey(t, routeTo("m", startPod(t, declines), startPod(t, pt.Echo))))
	socket := pt.Await(t, opened)
	g.Expect(socket.Ask("hello")).To(Equal("hello"))
	g.Expect(gw.busy()).To(Equal(1))

	gw.stop()
	g.Expect(socket.End()).To(And(HaveField("Code", websocket.StatusGoingAway), HaveField("Reason", HavePrefix("gateway_stopping"))))
}

// vLLM's example clients name their model only in a message.
func TestASocketNeedsNoModelAtAModelsOwnPort(t *testing.T) {
	g := pt.Parallel(t)
	gw := start(t, onPort(routeTo("m")))
	opened := make(chan *pt.Socket, 1)
	go func() {
		socket, _ := pt.OpenSocket(t, gw.portURL("/v1/realtime"))
		opened <- socket
	}()
	g.Eventually(gw.heldFor("m")).Should(Equal(1))
	gw.set(onPort(routeTo("m", startPod(t, pt.Echo))))
	socket := pt.Await(t, opened)
	g.Expect(socket.Ask("hello")).To(Equal("hello"))
}
