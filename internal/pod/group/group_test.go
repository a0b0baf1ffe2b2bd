package group

import (
	"context"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/pod/memory"
	"catnap.dev/catnap/internal/vllm"
)

const (
	key      = "sesame"
	patience = time.Minute
)

func member(rank int) Membership { return Membership{Size: 3, Rank: rank, Leader: "m-group0-0"} }

func TestOnlyAFollowerOfThisLeaderIsAdmitted(t *testing.T) {
	g := NewWithT(t)
	sign := func(m Membership, key string, age time.Duration) string {
		token, err := m.token(key, time.Now().Add(-age))
		g.Expect(err).NotTo(HaveOccurred())
		return token
	}
	g.Expect(member(0).admit(sign(member(2), key, 0), key)).To(Equal(2))
	for name, token := range map[string]string{
		"none":              "",
		"another key":       sign(member(1), "other", 0),
		"an old one":        sign(member(1), key, time.Hour),
		"another replica's": sign(Membership{Size: 3, Rank: 1, Leader: "m-group1-0"}, key, 0),
		"the leader's rank": sign(member(0), key, 0),
		"too high a rank":   sign(member(3), key, 0),
	} {
		g.Expect(member(0).admit(token, key)).Error().To(HaveOccurred(), name)
	}
	g.Expect(member(0).admit(sign(member(1), key, 0), "")).Error().To(MatchError(errNoKey))
}

func TestARun(t *testing.T) {
	g, leaving := NewWithT(t), make(chan struct{})
	lobby := NewLobby(member(0), func() string { return key }, func() { close(leaving) })
	server := httptest.NewServer(lobby)
	defer server.Close()
	join := func(rank int) *Leader {
		leader, err := Join(t.Context(), server.Listener.Addr().String(), member(rank), key)
		g.Expect(err).NotTo(HaveOccurred())
		t.Cleanup(leader.Close)
		return leader
	}

	second := join(2)
	waiting, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	g.Expect(lobby.Gather(waiting, func(missing int) {
		if missing == 1 {
			giveUp()
		}
	})).Error().To(MatchError(context.Canceled))

	first := join(1)
	followers, err := lobby.Gather(t.Context(), func(int) {})
	g.Expect(err).NotTo(HaveOccurred())
	lost := make(chan error, 2)
	followers.Start(func(err error) { lost <- err })
	for i, leader := range []*Leader{first, second} {
		g.Eventually(leader.Requests(), patience).Should(Receive(Equal(Request{})))
		go func() {
			leader.Send(Update{Seq: (<-leader.Requests()).Seq, Reading: &memory.Reading{MemoryLimit: int64(i + 1)}})
		}()
	}
	g.Expect(followers.Read(Whole)).To(Equal([]memory.Reading{{MemoryLimit: 1}, {MemoryLimit: 2}}))

	first.Send(Update{Leaving: true})
	g.Eventually(leaving, patience).Should(BeClosed())
	second.Send(Update{Ended: "the engine exited"})
	g.Eventually(lost, patience).Should(Receive(MatchError("in follower 2, the engine exited")))
	go func() {
		first.Send(Update{Seq: (<-first.Requests()).Seq, Reading: &memory.Reading{Log: vllm.Log{StartCause: "OSError: no disk"}}})
	}()
	g.Expect(followers.StartErrors()).To(Equal([]string{"in follower 1, the engine failed before it served: OSError: no disk", "in follower 2, the engine exited"}))
	followers.StopEngines()
	g.Eventually(first.Gone(), patience).Should(BeClosed())
	g.Expect(followers.Read(Whole)).To(Equal([]memory.Reading{{}, {}}))
}

func FuzzToken(f *testing.F) {
	f.Add("2", "m-group0-0", key)
	f.Add("-1", "m-group0-0", key)
	f.Add("1", "m-group1-0", "other")
	f.Fuzz(func(t *testing.T, subject, audience, signedWith string) {
		g, leader := NewWithT(t), member(0)
		claims := jwt.RegisteredClaims{Subject: subject, Audience: jwt.ClaimStrings{audience}, ExpiresAt: jwt.NewNumericDate(time.Now().Add(time.Hour))}
		token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(signedWith))
		if err != nil {
			t.Skip(err)
		}
		if rank, err := leader.admit(token, key); err == nil {
			g.Expect(rank).To(BeElementOf(1, 2))
			g.Expect(audience).To(Equal(leader.Leader))
			g.Expect(strings.TrimRight(signedWith, "\x00")).To(Equal(key), "HMAC pads a key with zeros, and nothing else")
		}
	})
}
