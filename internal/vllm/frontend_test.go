package vllm

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/cors"
)

func TestDevelopmentModeTurnsOnOnlyWhatTheUserAsksFor(t *testing.T) {
	config := filepath.Join(t.TempDir(), "config.yaml")
	NewWithT(t).Expect(os.WriteFile(config, []byte("\ufeffenable_scale_out: true\r\nlog-error-stack: off\r\n"), 0o644)).To(Succeed())
	for _, c := range []struct {
		devMode, flags          string
		hasScaleOut, logsStacks bool
	}{
		{"", "", false, false},
		{"0", "--enable-sleep-mode --enable-lora --tokenizer t", false, false},
		{"", "--enable-scale-out", true, false},
		{"", "--tokens-only --log_error_stack", true, true},
		{"", "--enable-sc --no-enable-scale-out --no-log-error-stack --log-e", false, true},
		{"", "--config " + config, true, false},
		{"", "--no-enable-scale-out --log-error-stack --config " + config, false, true},
		{"1", "", true, true},
		{"1", "--no-enable-scale-out --no-log-error-stack", false, false},
		{"1", "--enable-scale-out --disable-scale-out", false, true},
	} {
		t.Setenv(devModeVariable, c.devMode)
		g, launch := NewWithT(t), Launch{Command: strings.Fields("vllm serve m " + c.flags), SleepMode: true}.WithFrontEndFlags()
		for _, path := range []string{"/inference/v1/generate", "/v1/messages/render", "/cohere/v2/chat/render"} {
			g.Expect(launch.Hides(LookupRoute(http.MethodPost, path), "0.35.0")).To(Equal(!c.hasScaleOut), "%v", c)
		}
		g.Expect(launch.Hides(LookupRoute(http.MethodPost, "/v1/completions"), "0.35.0")).To(BeFalse())
		g.Expect(slices.Contains(launch.Argv()[len(launch.Command):], "--no-log-error-stack")).To(Equal(!c.logsStacks), "%v", c)
	}
}

func TestAnOldReleaseKeepsTheRoutesThatNeededNoFlag(t *testing.T) {
	g, render := NewWithT(t), LookupRoute(http.MethodPost, "/v1/completions/render")
	g.Expect(Launch{}.Hides(render, "0.17.1")).To(BeFalse())
	g.Expect(Launch{}.Hides(render, "")).To(BeTrue())
}

func TestTheUsersOwnDevelopmentModeIsKept(t *testing.T) {
	t.Setenv(devModeVariable, "1")
	NewWithT(t).Expect(Launch{}.WithFrontEndFlags().Environ(nil)).To(ConsistOf(devModeVariable + "=1"))
}

func TestAnEngineThatStoresResponsesHasOneAPIServer(t *testing.T) {
	for _, c := range []struct {
		store, flags string
		rank         int
		want         string
	}{
		{"1", "-dp 2", 0, "1"}, {"1", "--api-server-count=4", 0, "1"}, {"1", "-dp 2", 1, "0"},
		{"0", "--api-server-count=4", 0, "4"}, {"", "-dp 2", 0, ""},
	} {
		t.Setenv("VLLM_ENABLE_RESPONSES_API_STORE", c.store)
		launch := Launch{Command: strings.Fields("vllm serve m " + c.flags), Rank: c.rank}.WithFrontEndFlags()
		servers, _ := lastUse(launch.Argv(), apiServersFlag, "")
		NewWithT(t).Expect(first(servers)).To(Equal(c.want), "%v", c)
	}
}

func TestCORSOf(t *testing.T) {
	anything := []string{"*"}
	for name, c := range map[string]struct {
		args []string
		want *cors.Policy
	}{
		"by default":     {[]string{"--allow-credentials"}, nil},
		"no origin":      {[]string{"--allowed-origins", "[]"}, nil},
		"not JSON":       {[]string{"--allowed-origins", "*"}, nil},
		"a pod variable": {[]string{"--allowed-origins=$(ORIGINS)"}, nil},
		"one string":     {[]string{"--allowed-origins", `"*"`}, &cors.Policy{Origins: anything, Methods: anything, Headers: anything}},
		"every flag": {
			[]string{`--allowed_origins=["a", "b"]`, "--allowed-met", `["POST"]`, "--allowed-headers", "[]", "--allow-credentials"},
			&cors.Policy{Origins: []string{"a", "b"}, Methods: []string{"POST"}, Headers: []string{}, Credentials: true},
		},
	} {
		NewWithT(t).Expect(CORSOf(append([]string{"vllm", "serve", "m"}, c.args...))).To(Equal(c.want), name)
	}
	NewWithT(t).Expect(CORSOf([]string{"sh", "-c", `exec vllm serve "$@" --allowed-origins '["a"]'`, "sh", "m"})).To(HaveField("Origins", ConsistOf("a")))
}

func TestAVideoMayBeAskedForWithAPlainForm(t *testing.T) {
	const plainForm = "application/x-www-form-urlencoded"
	g, body := NewWithT(t), []byte("model=first&prompt=a+cat&model=org%2Fm")
	g.Expect(ReadFields(LookupRoute(http.MethodPost, "/v1/videos/sync"), plainForm, body)).To(HaveField("Model", "org/m"))
	g.Expect(ReadFields(LookupRoute(http.MethodPost, "/v1/audio/translations"), plainForm, body)).Error().To(MatchError(ContainSubstring("multipart")))
}
