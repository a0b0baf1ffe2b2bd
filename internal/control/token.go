package control

import (
	"crypto/ed25519"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// A token is only needed to open a stream, so it can be short-lived.
const (
	tokenLifetime = time.Minute
	clockSkew     = 2 * time.Minute
)

// Identity is what a leading operator proves itself with.
type Identity struct {
	Key ed25519.PrivateKey
	// Term is higher for each new leader.
	Term int64
}

type claims struct {
	jwt.RegisteredClaims
	Term int64 `json:"term"`
}

// Token signs a token that only the pod with this UID accepts.
func (i Identity) Token(podUID string, now time.Time) (string, error) {
	return jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims{
		RegisteredClaims: jwt.RegisteredClaims{
			Audience:  jwt.ClaimStrings{podUID},
			ExpiresAt: jwt.NewNumericDate(now.Add(tokenLifetime)),
		},
		Term: i.Term,
	}).SignedString(i.Key)
}

// InstrumentToken signs a token that opens one pod's instruments, and not its stream.
func (i Identity) InstrumentToken(podUID string, now time.Time) (string, error) {
	return i.Token(instrumentsOf(podUID), now)
}

func instrumentsOf(podUID string) string { return podUID + "/instruments" }

// verify returns the term of the leader that signed the token.
func verify(token, podUID string, keys []ed25519.PublicKey) (int64, error) {
	var set jwt.VerificationKeySet
	for _, key := range keys {
		set.Keys = append(set.Keys, key)
	}
	var got claims
	_, err := jwt.ParseWithClaims(token, &got, func(*jwt.Token) (any, error) { return set, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodEdDSA.Alg()}),
		jwt.WithAudience(podUID), jwt.WithExpirationRequired(), jwt.WithLeeway(clockSkew))
	return got.Term, err
}
