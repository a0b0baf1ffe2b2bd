package proxy

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"

	pt "catnap.dev/catnap/internal/proxy/proxytest"
)

func serveOK(x *Exchange) { _, _ = io.WriteString(x.w, "ok") }

func padded(size int) string { return plainBody + strings.Repeat(" ", size-len(plainBody)) }

func announce(size int) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: front\r\nContent-Length: %d\r\n\r\n", chatPath, size)
}

func TestTheBodyLimitIsExactAndWaitsForNothing(t *testing.T) {
	for _, limit := range []int{1000, 4096, 200_000} {
		g := NewWithT(t)
		limits := generousLimits()
		limits.MaxBodyBytes, limits.MaxHeldBytes = int64(limit), 2*int64(limit)
		f := startFront(t, limits, serveOK)
		g.Expect(pt.Post(t.Context(), f.url, padded(limit))).To(pt.BeServed("ok"))
		g.Expect(pt.PostFrom(t.Context(), f.url, io.MultiReader(strings.NewReader(padded(limit))))).To(pt.BeServed("ok"))

		// Neither of these bodies ever ends.
		tooLarge := pt.BeRefused(http.StatusRequestEntityTooLarge, "request_too_large", "--max-body-bytes", fmt.Sprint(limit))
		g.Expect(pt.Dial(t, f.address).Send(announce(limit + 1)).Answer()).To(tooLarge)
		chunked := "POST " + chatPath + " HTTP/1.1\r\nHost: front\r\nTransfer-Encoding: chunked\r\n\r\n"
		g.Expect(pt.Dial(t, f.address).Send(chunked + chunk(padded(limit+1))).Answer()).To(tooLarge)
		g.Expect(f.heldBytes()).To(BeZero())
	}
}

// A busy machine can itself outlast so short a limit, so each case gets more than one try.
func TestOnlyASlowSenderRunsOutOfTime(t *testing.T) {
	g := pt.Parallel(t)
	limits := generousLimits()
	limits.SendTimeout = 100 * time.Millisecond
	f := startFront(t, limits, func(x *Exchange) {
		if x.Delay(2 * limits.SendTimeout); x.r.Context().Err() == nil {
			serveOK(x)
		}
	})
	g.Eventually(func() pt.Answer { return pt.Dial(t, f.address).Send(announce(100) + "{").Answer() }).
		Should(pt.BeRefused(http.StatusRequestTimeout, "request_too_slow", "--send-timeout", "100ms"))

	g.Eventually(func() pt.Answer {
		body := padded(60 * sendRate)
		caller := pt.Dial(t, f.address).Send(announce(len(body)+1) + body)
		time.Sleep(2 * limits.SendTimeout)
		return caller.Send(" ").Answer()
	}).Should(pt.BeServed("ok"), "what was sent earns time, and the answer has no limit")

	_, err := io.ReadAll(pt.Dial(t, f.address).Send("POST / HTTP/1.1\r\n"))
	g.Expect(errors.Is(err, os.ErrDeadlineExceeded)).To(BeFalse(), "a head that never ends must be hung up on")
}

func TestRequestsThatAreNotForwardedAreToldWhy(t *testing.T) {
	g := pt.Parallel(t)
	f := startFront(t, generousLimits(), serveOK)
	base := "http://" + f.address
	for _, path := range []string{"/sleep", "/invocations", "/v1/load_lora_adapter", "/v1/completions//", "//v1/completions", "/v1/completions/../../sleep", "/V1/completions"} {
		g.Expect(pt.Post(t.Context(), base+path, plainBody)).To(pt.BeRefused(http.StatusNotFound, "route_not_found", path))
	}
	g.Expect(pt.Post(t.Context(), base+"/v1/videos", plainBody)).To(pt.BeRefused(http.StatusNotImplemented, "not_supported"))
	g.Expect(pt.Post(t.Context(), f.url, "")).To(pt.BeRefused(http.StatusBadRequest, "invalid_request", "JSON"))
	g.Expect(pt.Post(t.Context(), base+"/v1/audio/translations", plainBody)).To(pt.BeRefused(http.StatusBadRequest, "invalid_request", "multipart"))

	wrongMethod := pt.Get(t.Context(), f.url)
	g.Expect(wrongMethod).To(pt.BeRefused(http.StatusMethodNotAllowed, "method_not_allowed"))
	g.Expect(wrongMethod.Header.Get("Allow")).To(Equal(http.MethodPost))
}

func TestLimitsThatCannotWorkAreNamed(t *testing.T) {
	g := pt.Parallel(t)
	g.Expect(DefaultLimits().Validate()).To(Succeed())
	for _, setting := range []string{"--max-body-bytes=0", "--send-timeout=0", "--stall-timeout=-1s", "--max-held-bytes=134217727", "--max-open-requests=63"} {
		limits := DefaultLimits()
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		limits.AddFlags(flags)
		g.Expect(flags.Parse([]string{setting})).To(Succeed())
		name, _, _ := strings.Cut(setting, "=")
		g.Expect(limits.Validate()).To(MatchError(ContainSubstring(name)))
	}
}
