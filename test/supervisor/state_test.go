package supervisor_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/control"
	pt "catnap.dev/catnap/internal/proxy/proxytest"
	"catnap.dev/catnap/internal/vllm"
	"catnap.dev/catnap/test/sim/engine"
)

func startStoringPod(t *testing.T) *pod {
	p := newPod(t, engine.Behaviour{HoldOnlyWithRequestID: true})
	p.env = []string{"VLLM_ENABLE_RESPONSES_API_STORE=1"}
	p.start()
	return p
}

func (p *pod) responses(method, path, body string) outcome {
	return p.call(p.t.Context(), method, control.ServingPort, vllm.PathResponses+path, body, "")
}

// respond makes a response, and returns its id.
func (p *pod) respond(body string) string {
	p.t.Helper()
	var made struct{ ID string }
	answer := p.responses(http.MethodPost, "", body)
	p.Expect(answer.Status).To(Equal(http.StatusOK), answer.Body)
	p.Expect(json.Unmarshal([]byte(answer.Body), &made)).To(Succeed())
	return made.ID
}

func (p *pod) fetch(id string) string { return p.responses(http.MethodGet, "/"+id, "").Body }

func following(id string) string { return fmt.Sprintf(`{"previous_response_id":%q}`, id) }

func TestAStoredResponseOutlastsASleepAndNoRestart(t *testing.T) {
	p := startStoringPod(t)
	id := p.respond(`{"request_id":"mine"}`)
	p.sleep(1)
	p.Expect(p.fetch(id)).To(ContainSubstring(`"status":"completed"`))
	p.Expect(p.fetch(id + "?stream=true")).To(ContainSubstring("event: response.completed"))
	p.Expect(p.fetch("mine")).To(MatchJSON(vllm.ResponseNotFound("mine")))

	// A sibling's address may lead back to the pod itself.
	stranger := vllm.Home{Pod: vllm.PodTag("another"), Engine: vllm.NewEngineTag()}
	for _, siblings := range []map[string]string{nil, {stranger.Pod: p.ip}} {
		p.settings.Siblings = siblings
		p.sendSettings()
		p.Expect(p.responses(http.MethodPost, "", following(stranger.NewResponseID())).Cause).To(ContainSubstring("has gone"))
	}
	p.Expect(p.events(engine.KindWakeBegin)).To(BeEmpty())

	p.respond(following(id))
	p.kill(p.lastEngine().PID)
	p.Eventually(p.failures).Should(HaveLen(1))
	p.awaitState(control.Awake)
	restarted := And(HaveField("Status", http.StatusNotFound), HaveField("Code", "response_lost"), HaveField("Cause", ContainSubstring("restarted")))
	p.Expect(p.responses(http.MethodGet, "/"+id, "")).To(restarted)
	p.Expect(p.responses(http.MethodPost, "", following(id))).To(restarted)
}

func TestABackgroundResponseCountsAsARequestUntilItEnds(t *testing.T) {
	p := startStoringPod(t)
	p.holdAt(engine.PointSecondToken)
	cancelled, completed := p.respond(`{"background":true}`), p.respond(`{"background":true}`)
	p.awaitRequests(2)
	p.link.Send(sleepByHand(1))
	p.awaitState(control.Draining)
	p.Expect(p.responses(http.MethodPost, "/"+cancelled+"/cancel", "").Body).To(ContainSubstring(`"status":"cancelled"`))
	p.awaitRequests(1)
	p.Expect(p.events(engine.KindSleepBegin)).To(BeEmpty())

	p.release()
	p.awaitState(control.Sleeping)
	p.Expect(p.fetch(completed)).To(ContainSubstring(engine.Answer(modelName)))
	p.Eventually(p.report).Should(HaveField("Traffic.Usage", HaveKeyWithValue("", And(
		HaveField("Requests", BeEquivalentTo(2)), HaveField("Unknown", BeEquivalentTo(1)), HaveField("CompletionTokens", BeNumerically(">", 1))))))
}

func TestShutdownWaitsForABackgroundResponse(t *testing.T) {
	p := startStoringPod(t)
	p.holdAt(engine.PointSecondToken)
	id := p.respond(`{"background":true}`)
	p.terminate()
	p.Expect(p.fetch(id)).To(ContainSubstring(`"status":"queued"`))
	p.release()
	p.Eventually(p.fetch).WithArguments(id).Should(ContainSubstring(`"status":"completed"`))
	p.awaitExit()
}

func TestTheStreamsOfACancelledResponseEnd(t *testing.T) {
	p := startStoringPod(t)
	p.holdAt(engine.PointSecondToken)
	const body = `{"background":true,"stream":true}`
	url := fmt.Sprintf("http://%s:%d%s", p.ip, control.ServingPort, vllm.PathResponses)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	p.Expect(err).NotTo(HaveOccurred())
	request.Header = http.Header{"Content-Type": {"application/json"}, "X-Request-Id": {"from-a-caller"}}
	created, err := client.Do(request)
	p.Expect(err).NotTo(HaveOccurred())
	defer created.Body.Close()
	events := bufio.NewReader(created.Body)
	// The first event's response has no object inside it.
	first, err := events.ReadString('}')
	p.Expect(err).NotTo(HaveOccurred())
	id := regexp.MustCompile(`resp_\w+`).FindString(first)

	p.Expect(p.responses(http.MethodPost, "/"+id+"/cancel", "").Status).To(Equal(http.StatusOK))
	p.Expect(p.call(ctx, http.MethodGet, control.ServingPort, vllm.PathResponses+"/"+id+"?stream=true", "", "")).To(And(HaveField("Broken", BeNil()),
		HaveField("Body", HavePrefix("event: response.created")), HaveField("Code", "response_ended"), HaveField("Cause", ContainSubstring("cancelled"))))
	p.Expect(io.ReadAll(events)).To(ContainSubstring(`"code":"response_ended"`))
	p.awaitRequests(0)
}

func TestWithoutTheStoreVLLMAnswersForItself(t *testing.T) {
	p := startPod(t, engine.Behaviour{})
	p.Expect(p.respond(`{"request_id":"mine"}`)).To(Equal("mine"))
	p.Expect(p.responses(http.MethodPost, "", `{"background":true}`)).To(And(HaveField("Status", http.StatusBadRequest), HaveField("Code", "400")))
	p.Expect(p.responses(http.MethodPost, "", following("mine")).Body).To(MatchJSON(vllm.ResponseNotFound("mine")))
}

func (p *pod) openSocket(headers ...string) *pt.Socket {
	p.t.Helper()
	socket, handshake := pt.OpenSocket(p.t, fmt.Sprintf("http://%s:%d/v1/realtime", p.ip, control.ServingPort), headers...)
	p.Expect(handshake.Status).To(Equal(http.StatusSwitchingProtocols), handshake.Body)
	p.Expect(socket.Next()).To(ContainSubstring("session.created"))
	return socket
}

func closeWith(status websocket.StatusCode, code string) OmegaMatcher {
	return And(HaveField("Code", status), HaveField("Reason", HavePrefix(code+": ")))
}

func TestASocketWakesItsModelAndIsToldWhyItEnds(t *testing.T) {
	const commit = `{"type":"input_audio_buffer.commit"}`
	p := startPod(t, engine.Behaviour{})
	p.sleep(1)
	socket := p.openSocket()
	p.awaitRequests(1)
	p.link.Send(sleepByHand(1))
	p.awaitState(control.Draining)
	p.Expect(socket.Ask(commit)).To(ContainSubstring(engine.Answer(modelName)), "a drain waits for a socket")

	p.settings.DrainTimeout = time.Millisecond
	p.sendSettings()
	p.Expect(socket.End()).To(closeWith(websocket.StatusTryAgainLater, "drain_timeout"))
	p.awaitState(control.Sleeping)

	socket = p.openSocket()
	p.kill(p.lastEngine().PID)
	p.Expect(socket.End()).To(closeWith(websocket.StatusInternalError, "connection_lost"))

	p.Eventually(p.failures).Should(HaveLen(1))
	keyless, keyed := p.openSocket(), p.openSocket("X-Api-Key: first")
	p.requireKey("first")
	p.Expect(keyless.End()).To(closeWith(websocket.StatusPolicyViolation, "invalid_api_key"))
	p.Expect(keyed.Ask(commit)).To(ContainSubstring(engine.Answer(modelName)))
	p.requireKey("second")
	p.Expect(keyed.End()).To(closeWith(websocket.StatusPolicyViolation, "invalid_api_key"))

	socket = p.openSocket("X-Api-Key: second")
	p.terminate()
	p.Expect(socket.End()).To(closeWith(websocket.StatusGoingAway, "pod_stopping"))
	p.awaitExit()
}
