package gateway

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/apikey"
	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/proxy"
	pt "catnap.dev/catnap/internal/proxy/proxytest"
)

func TestUploadsWithoutAKeyLeaveRoomForThoseWithOne(t *testing.T) {
	g := pt.Parallel(t)
	const size = 128 << 10
	config := testConfig()
	config.Limits.MaxBodyBytes, config.Limits.MaxHeldBytes = size, 8*size
	gw := launch(t, config)
	served := startPod(t, says("ok"))
	locked := routeTo("locked", served)
	locked.APIKeys, _ = apikey.NewSet("salt", map[string][]byte{"alice": []byte("sesame")})
	gw.set(locked)
	gw.synced()
	large := chat("locked") + strings.Repeat(" ", size-len(chat("locked")))
	begin := func(namespace string) *pt.Conn {
		return pt.Dial(t, gw.address(control.ServingPort)).
			Send(fmt.Sprintf("POST /%s%s HTTP/1.1\r\nHost: gateway\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", namespace, chatPath, size))
	}
	g.Expect(begin("team").Answer()).To(pt.BeRefused(http.StatusUnauthorized, "invalid_api_key"), "no model admits it, so it is not asked for its body")

	// These never end, and ask for four times the limit.
	gw.set(locked, routeTo("open", served))
	for _, namespace := range []string{"team", "a", "b", "c"} {
		if namespace != "team" {
			gw.SetRoutes(namespace, []Route{routeTo("open", served)})
		}
		for range 8 {
			uploader := begin(namespace)
			g.Expect(uploader.Answer().Status).To(Equal(http.StatusContinue))
			uploader.Send(large[:size-1])
		}
	}
	for range 10 {
		g.Expect(pt.Post(t.Context(), gw.url("/team"+chatPath), large, "Authorization: Bearer sesame")).To(pt.BeServed("ok"))
	}
}

func TestConnectionsWithoutAKeyCrowdOutNoneWithOne(t *testing.T) {
	g := pt.Parallel(t)
	gw := launch(t, testConfig())
	locked := routeTo("locked", startPod(t, says("ok")))
	locked.APIKeys, _ = apikey.NewSet("salt", map[string][]byte{"alice": []byte("sesame")})
	gw.set(locked)
	gw.synced()
	body := chat("locked")
	head := func(query, headers string) string {
		return fmt.Sprintf("POST /team%s?%s HTTP/1.1\r\nHost: gateway\r\nContent-Length: %d\r\n%s\r\n", chatPath, query, len(body), headers)
	}
	begin := func(query, headers string) *pt.Conn {
		caller := pt.Dial(t, gw.address(control.ServingPort)).Send(head(query, headers+"Expect: 100-continue\r\n"))
		g.Expect(caller.Answer().Status).To(Equal(http.StatusContinue))
		return caller
	}
	const key = "Authorization: Bearer sesame\r\n"
	kept := pt.Dial(t, gw.address(control.ServingPort)).Send(head("", key) + body)
	g.Expect(kept.Answer()).To(pt.BeServed("ok"))
	sending, oldest := begin("", key), begin("", "")

	// A URL weighs three times its length.
	query := strings.Repeat("a", 60<<10)
	for range proxy.LobbyBytes / (3 * len(query)) {
		begin(query, "")
	}
	g.Expect(oldest.Answer()).To(pt.BeRefused(http.StatusTooManyRequests, "too_many_connections"))
	g.Expect(sending.Send(body).Answer()).To(pt.BeServed("ok"))
	g.Expect(kept.Send(head("", key) + body).Answer()).To(pt.BeServed("ok"))
}
