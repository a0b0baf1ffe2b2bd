package gateway

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/accesslog"
	pt "catnap.dev/catnap/internal/proxy/proxytest"
)

// logLines takes what the access log writes.
type logLines chan string

func (l logLines) Write(lines []byte) (int, error) {
	for line := range strings.Lines(string(lines)) {
		l <- line
	}
	return len(lines), nil
}

func startLogging(t *testing.T, routes ...Route) (gw *running, nextLine func() map[string]any) {
	lines, config := make(logLines, 16), testConfig()
	config.AccessLog = accesslog.New(lines, logr.Discard())
	gw = launch(t, config)
	gw.set(routes...)
	gw.synced()
	return gw, func() (fields map[string]any) {
		NewWithT(t).Expect(json.Unmarshal([]byte(pt.Await(t, lines)), &fields)).To(Succeed())
		return fields
	}
}

func TestTheAccessLogNamesTheKeyThePodAndTheCauseOfAHold(t *testing.T) {
	g := pt.Parallel(t)
	gw, nextLine := startLogging(t, withKey(t, routeTo("m")))
	answer := gw.begin("m", rightKey)
	g.Eventually(gw.heldFor("m")).Should(Equal(1))
	p := startPod(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"usage":{"prompt_tokens":7,"completion_tokens":3}}`)
	})
	p.Name = "m-0"
	gw.set(withKey(t, routeTo("m", p)))

	header := pt.Await(t, answer).Header
	g.Expect(header.Get("Server-Timing")).To(MatchRegexp(`^catnap-start;dur=[0-9.]+$`))
	g.Expect(nextLine()).To(SatisfyAll(
		HaveKeyWithValue("id", header.Get("X-Request-Id")), HaveKeyWithValue("namespace", "team"), HaveKeyWithValue("model", "m"),
		HaveKeyWithValue("key", "alice"), HaveKeyWithValue("pod", "m-0"), HaveKeyWithValue("status", 200.0),
		HaveKeyWithValue("heldCause", "start"), HaveKeyWithValue("promptTokens", 7.0), HaveKeyWithValue("completionTokens", 3.0)))
}

func TestACutAnswerIsLoggedAsFailed(t *testing.T) {
	g := pt.Parallel(t)
	gw, nextLine := startLogging(t, routeTo("m", startPod(t, streams(crashes))))
	g.Expect(gw.stream("m").Answer()).To(pt.BeCut())
	g.Expect(nextLine()).To(SatisfyAll(
		HaveKeyWithValue("status", 200.0), HaveKeyWithValue("outcome", "failed"), HaveKeyWithValue("error", "connection_lost"), Not(HaveKey("promptTokens"))))
}

func TestNoTextOfACallersEntersTheAccessLog(t *testing.T) {
	const text = "private"
	g := pt.Parallel(t)
	gw, nextLine := startLogging(t, withKey(t, routeTo("m")), routeTo("open", startPod(t, says(text))))
	for _, c := range []struct {
		path, body string
		status     float64
	}{
		{"/" + text + chatPath, chat("m"), 404},
		{"/team/" + text, chat("m"), 404},
		{"/team/v1/videos/" + text, chat("m"), 501},
		{"/team" + chatPath, chat(text), 404},
		{"/team" + chatPath, text, 400},
		{"/team" + chatPath, chat("m"), 401},
		{"/team" + chatPath + "?" + text, `{"model":"open","prompt":"` + text + `"}`, 200},
	} {
		pt.Get(t.Context(), gw.url("/health"))
		pt.Post(t.Context(), gw.url(c.path), c.body, "Authorization: Bearer "+text, "User-Agent: "+text, `X-Request-Id: "`+text)
		line := nextLine()
		g.Expect(line).To(HaveKeyWithValue("status", c.status), c.path)
		g.Expect(json.Marshal(line)).NotTo(ContainSubstring(text))
	}
}
