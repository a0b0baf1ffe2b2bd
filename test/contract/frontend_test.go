package contract

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/cors"
	"catnap.dev/catnap/internal/vllm"
)

type browserRequest struct {
	Method string            `json:"method"`
	Header map[string]string `json:"header"`
}

type frontEndCase struct {
	Flags    []string         `json:"flags"`
	Requests []browserRequest `json:"requests"`
}

type frontEndReply struct {
	Status int
	Header map[string]string
	Body   string
}

// frontEnd is what test/vllm/front_end.py finds.
type frontEnd struct {
	Flags, Routes []string
	Cases         []struct {
		LogsErrorStack, HasScaleOut bool
		Replies                     []frontEndReply
	}
}

// TestFrontEnd compares Catnap with vLLM's own HTTP server, built with no engine.
func TestFrontEnd(t *testing.T) {
	program := os.Getenv("CATNAP_CONTRACT_ENGINE")
	if program == "" {
		t.Skip("it needs real vLLM, which make test-vllm gives it")
	}
	config := filepath.Join(t.TempDir(), "config.yaml")
	NewWithT(t).Expect(os.WriteFile(config, []byte("allowed_origins: '[\"https://a.example\"]'\r\nallow-credentials: yes\r\nno-log-error-stack: true\r\n"), 0o644)).To(Succeed())
	const page = `--allowed-origins=["https://a.example", "https://*.example"]`
	// Catnap adds this where the user asks for nothing.
	quiet := vllm.Launch{Command: []string{"vllm", "serve", "m"}, Socket: "/s", Names: []string{"m"}, SleepMode: true}.WithFrontEndFlags().Argv()[3:]
	var cases []frontEndCase
	for _, flags := range [][]string{
		{}, quiet, {page}, {`--allowed-origins=["*"]`, "--no-enable-scale-out"}, {"--allowed_o", `["*"]`, "--allow-c", "--no-enable-sc", "--tokens-only"},
		{page, "--allowed-methods", `["POST", "get"]`, "--allowed-headers", `["Authorization", "x-api-key"]`, "--allow-credentials"},
		{page, "--allowed-methods=[]", "--allowed-headers=[]", "--allow-credentials", "--no-allow-credentials"},
		{"--enable-scale-out", "--disable-scale-out"}, {"--config", config}, {"--no-allow-credentials", "--log-e", `--allowed-origins="*"`, "--config", config},
	} {
		cases = append(cases, frontEndCase{flags, browserRequests()})
	}
	for _, name := range []string{"VLLM_SERVER_DEV_MODE", "VLLM_ALLOW_RUNTIME_LORA_UPDATING", "VLLM_ENABLE_COHERE_API"} {
		t.Setenv(name, "1")
	}
	found := askFrontEnd(t, filepath.Join(filepath.Dir(program), "python"), cases)

	t.Run("has the flags that Catnap lists", func(t *testing.T) {
		listed, err := os.ReadFile("../../internal/vllm/serve_flags.txt")
		NewWithT(t).Expect(strings.Fields(string(listed)), err).To(ConsistOf(found.Flags))
	})
	t.Run("has no route that Catnap has not decided", func(t *testing.T) {
		g := NewWithT(t)
		g.Expect(found.Routes).To(ContainElements("POST /sleep", "POST /cohere/v2/chat", "GET /v1/realtime", "GET /metrics", "POST /adapters"))
		g.Expect(slices.DeleteFunc(found.Routes, func(route string) bool {
			method, path, _ := strings.Cut(regexp.MustCompile(`\{.*?\}`).ReplaceAllString(route, "x"), " ")
			return vllm.LookupRoute(method, path).Kind != vllm.Unknown
		})).To(BeEmpty(), "add these to internal/vllm/routes_table.go")
	})
	for i, c := range cases {
		t.Run("reads flags and answers browsers as Catnap does", func(t *testing.T) {
			g, want := NewWithT(t), found.Cases[i]
			launch := vllm.Launch{Command: append([]string{"vllm", "serve", "m"}, c.Flags...)}.WithFrontEndFlags()
			g.Expect(launch.Hides(vllm.LookupRoute(http.MethodPost, "/inference/v1/generate"), "0.35.0")).To(Equal(!want.HasScaleOut), "%q", c.Flags)
			g.Expect(slices.Contains(launch.Argv()[len(launch.Command):], "--no-log-error-stack")).To(Equal(!want.LogsErrorStack), "%q", c.Flags)
			for j, request := range c.Requests {
				g.Expect(corsPart(request, catnapsReply(t, launch.CORS(), request))).To(Equal(corsPart(request, want.Replies[j])), "%q %v", c.Flags, request)
			}
		})
	}
	NewWithT(t).Expect(found.Cases[0].LogsErrorStack).To(BeTrue(), "development mode logs stack traces")
	NewWithT(t).Expect(found.Cases[1].LogsErrorStack).To(BeFalse(), "Catnap's flags take that back")
}

func askFrontEnd(t *testing.T, python string, cases []frontEndCase) (found frontEnd) {
	g, path := NewWithT(t), filepath.Join(t.TempDir(), "found.json")
	input, err := json.Marshal(cases)
	g.Expect(err).NotTo(HaveOccurred())
	script := exec.CommandContext(t.Context(), python, "-B", "../vllm/front_end.py", path)
	script.Stdin = bytes.NewReader(input)
	log, err := script.CombinedOutput()
	g.Expect(err).NotTo(HaveOccurred(), string(log))
	output, err := os.ReadFile(path)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(json.Unmarshal(output, &found)).To(Succeed())
	return found
}

func browserRequests() (all []browserRequest) {
	for _, origin := range []string{"https://a.example", "https://A.example", "https://b.example", "null"} {
		all = append(all, browserRequest{http.MethodGet, map[string]string{"Origin": origin}})
		for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodTrace} {
			for _, more := range [][]string{{}, {"Headers", "authorization,Content-Type, X-API-Key"}, {"Headers", "x-other"}, {"Private-Network", "true"}} {
				header := map[string]string{"Origin": origin, "Access-Control-Request-Method": method}
				if len(more) > 0 {
					header["Access-Control-Request-"+more[0]] = more[1]
				}
				all = append(all, browserRequest{http.MethodOptions, header})
			}
		}
	}
	return all
}

func catnapsReply(t *testing.T, policy *cors.Policy, request browserRequest) frontEndReply {
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), request.Method, "/version", nil)
	for name, value := range request.Header {
		r.Header.Set(name, value)
	}
	if cors.IsPreflight(r) {
		policy.AnswerPreflight(w, r)
	} else {
		policy.Mark(w.Header(), r)
	}
	got := frontEndReply{Status: w.Code, Header: map[string]string{}, Body: w.Body.String()}
	for name, values := range w.Header() {
		got.Header[strings.ToLower(name)] = strings.Join(values, ", ")
	}
	return got
}

// corsPart returns the part of a reply that CORS decides.
func corsPart(request browserRequest, all frontEndReply) frontEndReply {
	part := frontEndReply{Status: all.Status, Header: map[string]string{}}
	if request.Method == http.MethodOptions {
		part.Body = all.Body
	}
	for name, value := range all.Header {
		if name == "vary" || strings.HasPrefix(name, "access-control-") {
			part.Header[name] = value
		}
	}
	return part
}
