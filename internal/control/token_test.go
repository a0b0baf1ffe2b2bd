package control

import (
	"crypto/ed25519"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

var leader = Identity{Key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), Term: 7}

func TestATokenOpensOneDoorOfOnePod(t *testing.T) {
	g, now := NewWithT(t), time.Now()
	signed := func(token string, err error) string {
		g.Expect(err).NotTo(HaveOccurred())
		return token
	}
	server := NewServer("ours", &countingPod{key: leader.Key.Public().(ed25519.PublicKey)})
	doors := map[string]http.Handler{"stream": server.Handler(), "instruments": server.GuardInstruments(http.NotFoundHandler())}
	for name, c := range map[string]struct{ token, opens string }{
		"the operator's":           {signed(leader.Token("ours", now)), "stream"},
		"a runner's":               {signed(leader.InstrumentToken("ours", now)), "instruments"},
		"from a clock that lags":   {signed(leader.Token("ours", now.Add(-time.Minute))), "stream"},
		"another pod's":            {signed(leader.Token("theirs", now)), ""},
		"a runner's for another":   {signed(leader.InstrumentToken("theirs", now)), ""},
		"a runner's, 3 minutes on": {signed(leader.InstrumentToken("ours", now.Add(-3*time.Minute))), ""},
	} {
		for door, handler := range doors {
			request, answer := httptest.NewRequestWithContext(t.Context(), http.MethodGet, PathStream, nil), httptest.NewRecorder()
			request.Header.Set("Authorization", "Bearer "+c.token)
			handler.ServeHTTP(answer, request)
			opened := answer.Code != http.StatusUnauthorized
			g.Expect(opened).To(Equal(door == c.opens), "%s, at the %s", name, door)
		}
	}
}
