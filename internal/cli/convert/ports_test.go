package convert

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// withSidecar completes the fields of a container beside an engine on port 81.
func withSidecar(fields, pod string) string {
	return deployment(`containers: [{name: vllm, image: "vllm/vllm-openai:v0.35.0", args: [m, --port=81]}, {name: side, image: i, ` + fields + `}], ` + pod)
}

func TestTheOldPortIsMovedWhereAVariableHoldsIt(t *testing.T) {
	g := NewWithT(t)
	const wait = `curl localhost:$PORT/a localhost:${PORT:-1} 127.0.0.1:$(PORT) localhost:$OTHER peer:$PORT`
	const moved = `curl localhost:8000/a localhost:8000 127.0.0.1:8000 localhost:$OTHER peer:$PORT`
	spec, _ := convertOne(g, engine(fmt.Sprintf(`args: [m, --port, $(PORT)], env: [{name: PORT, value: "81"}, {name: OTHER, value: "82"}], lifecycle: {postStart: {exec: {command: [sh, -c, %q]}}}`, wait)))
	g.Expect(spec.Template.Spec.Containers[0].Lifecycle.PostStart.Exec.Command[2]).To(Equal(moved))

	spec, _ = convertOne(g, engine(`command: [sh, -c, "P=81; Q=82; vllm serve m --port $P & curl localhost:$P localhost:$Q; wait"], env: [{name: Q, value: "81"}]`))
	g.Expect(spec.Command[2]).To(ContainSubstring("curl localhost:8000 localhost:$Q;"))
}

func TestTheOldAddressInAPodsConfigMapIsAStop(t *testing.T) {
	const proxy = "\n---\n{kind: ConfigMap, metadata: {name: c}, data: {conf: 'proxy_pass http://127.0.0.1:81;', other: 'localhost:810'}}"
	for _, tc := range []struct {
		fields, pod string
		want        int
	}{
		{``, `volumes: [{name: v, configMap: {name: c}}]`, 1},
		{``, `volumes: [{name: v, projected: {sources: [{configMap: {name: c}}]}}]`, 1},
		{`envFrom: [{configMapRef: {name: c}}], env: [{name: A, valueFrom: {configMapKeyRef: {name: c, key: conf}}}]`, ``, 1},
		{``, `volumes: [{name: c, configMap: {name: unseen}}]`, 0},
	} {
		g := NewWithT(t)
		_, notes := convertOne(g, withSidecar(tc.fields, tc.pod)+proxy)
		g.Expect(strings.Count(notes, "stop ConfigMap c: data.conf: has vLLM's old port 81")).To(Equal(tc.want), notes)
	}
}

func TestASidecarOnCatnapsPortIsAStop(t *testing.T) {
	for input, want := range map[string]bool{
		withSidecar(`args: ["--http-address=0.0.0.0:8000", "--upstream=http://localhost:81"]`, ""):       true,
		withSidecar(`args: ["--listen=:9750"]`, ""):                                                      true,
		withSidecar(`args: [--port, "8000"]`, ""):                                                        true,
		withSidecar(`readinessProbe: {tcpSocket: {port: 8000}}`, ""):                                     true,
		withSidecar(``, "") + named("s", of("Service", `selector: {app: m}, ports: [{port: 8000}]`)):     true,
		withSidecar(`args: ["--upstream=http://localhost:81", "--peer=http://other:8000", "18000"]`, ""): false,
	} {
		g := NewWithT(t)
		_, notes := convertOne(g, input)
		matcher := MatchRegexp(`(?m)^stop .*port (8000|9750).* which Catnap`)
		if !want {
			matcher = Not(matcher)
		}
		g.Expect(notes).To(matcher, input)
	}
}
