package apikey

import (
	"net/http"
	"testing"

	. "github.com/onsi/gomega"
)

func authorization(value string) http.Header { return http.Header{"Authorization": {value}} }

func TestNewForgivesWhatEditorsAdd(t *testing.T) {
	g := NewWithT(t)
	for _, stored := range []string{"se:same", "se:same\n", "se:same\r\n", "\ufeffse:same\r\n", " se:same "} {
		digest, err := New("salt", []byte(stored))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(digest.Admits(authorization("Bearer se:same"))).To(BeTrue(), "%q", stored)
	}
}

func TestNewRefusesWhatNoCallerCouldSend(t *testing.T) {
	for stored, want := range map[string]string{
		"": "is empty", "\ufeff\r\n": "is empty", "one\ntwo": "one line", "\xff\xfek\x00e\x00y\x00": "UTF-8", "cl\xe9": "UTF-8",
	} {
		NewWithT(t).Expect(New("salt", []byte(stored))).Error().To(MatchError(ContainSubstring(want)), "%q", stored)
	}
}

func TestAdmits(t *testing.T) {
	g := NewWithT(t)
	digest, err := New("salt", []byte("sesame"))
	g.Expect(err).NotTo(HaveOccurred())
	for value, want := range map[string]bool{
		"Bearer sesame": true, "bearer  sesame": true,
		"": false, "Bearer ": false, "sesame": false, "Basic sesame": false, "Bearer Sesame": false, "Bearer " + string(digest): false,
	} {
		g.Expect(digest.Admits(authorization(value))).To(Equal(want), value)
		g.Expect(Digest("").Admits(authorization(value))).To(BeFalse(), value)
	}
}

// Supervisors outlive the operator that writes their digests, so the format is fixed.
func TestDigestFormat(t *testing.T) {
	NewWithT(t).Expect(New("salt", []byte("sesame"))).To(Equal(Digest("salt:c6ef4299cbec029df5b74e1adf4193671f5a5bf0a618bd58648112414373a39b")))
}
