package metrics

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func TestOnlyTheTokenOpensMetrics(t *testing.T) {
	g := NewWithT(t)
	file := filepath.Join(t.TempDir(), "token")
	store := func(text string) { g.Expect(os.WriteFile(file, []byte(text), 0o600)).To(Succeed()) }
	scrape := func(access Access, authorization string) *httptest.ResponseRecorder {
		answer, request := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, Path, nil)
		request.Header.Set("Authorization", authorization)
		access.Guard(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "series") })).ServeHTTP(answer, request)
		return answer
	}
	beRefused := func(status int) OmegaMatcher {
		return SatisfyAll(HaveHTTPStatus(status), HaveHTTPBody(ContainSubstring(TokenSecret)), HaveHTTPBody(Not(ContainSubstring("series"))))
	}
	guarded := Access{TokenFile: file}

	g.Expect(scrape(Access{Anonymous: true}, "")).To(HaveHTTPBody("series"))
	g.Expect(scrape(Access{}, "")).To(beRefused(http.StatusServiceUnavailable))
	g.Expect(scrape(guarded, "Bearer ")).To(beRefused(http.StatusServiceUnavailable))
	store("\n")
	g.Expect(scrape(guarded, "Bearer ")).To(beRefused(http.StatusServiceUnavailable))

	for _, saved := range []string{"sesame", "sesame\n", "\ufeffsesame\r\n"} {
		store(saved)
		g.Expect(scrape(guarded, "Bearer sesame")).To(HaveHTTPBody("series"))
		for _, wrong := range []string{"", "Bearer ", "Bearer sesam", "Bearer sesame2", "Basic sesame"} {
			g.Expect(scrape(guarded, wrong)).To(beRefused(http.StatusUnauthorized), wrong)
		}
	}
	store("next")
	g.Expect(scrape(guarded, "Bearer sesame")).To(beRefused(http.StatusUnauthorized))
	g.Expect(scrape(guarded, "Bearer next")).To(HaveHTTPBody("series"))
}
