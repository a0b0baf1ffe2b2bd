package instrument

import (
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
)

func TestACallWaitsForANewTokenButNotForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, renewal := NewWithT(t), time.Now().Add(renewalTimeout/2)
		g.Expect(withFreshToken(t.Context(), func() error {
			if time.Now().Before(renewal) {
				return errUnauthorized
			}
			return nil
		})).To(Succeed())
		g.Expect(withFreshToken(t.Context(), func() error { return errUnauthorized })).To(MatchError(errUnauthorized))
	})
}
