package units

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestBytes(t *testing.T) {
	for bytes, want := range map[int64]string{
		0: "0 bytes", MiB - 1: "1048575 bytes", MiB: "1Mi", 3*MiB/2 - 1: "1Mi", 3 * MiB / 2: "2Mi",
		5272 * MiB: "5272Mi", 8192 * MiB: "8Gi", 8192*MiB - 1: "8Gi",
	} {
		NewWithT(t).Expect(Bytes(bytes)).To(Equal(want))
	}
}

func TestRoundDuration(t *testing.T) {
	for d, want := range map[time.Duration]string{
		123_456: "123µs", 45_549_999: "45.5ms", 999_960_000: "1s", 2_718_281_828: "2.718s",
	} {
		NewWithT(t).Expect(RoundDuration(d).String()).To(Equal(want))
	}
}

func TestClip(t *testing.T) {
	for text, want := range map[string]string{"": "", "cats": "cats", "catnap": "catn…", "café": "caf…", "a\xffb": "a\ufffdb"} {
		NewWithT(t).Expect(Clip(text, 4)).To(Equal(want))
	}
}
