package supervisor_test

import (
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/test/sim/engine"
)

const hubToken = "hf_not_a_real_token"

func TestFailedStartsBackOffAndHeal(t *testing.T) {
	p := newPod(t, engine.Behaviour{StartError: "OSError: " + hubToken + " may not read this model"})
	p.launch()
	p.connect()
	p.Eventually(p.report).Should(HaveField("Restarts", BeNumerically(">=", 4)))

	const cause = "the engine exited with status 1 before it served: OSError: $HF_TOKEN may not read this model"
	p.Expect(p.report()).To(And(HaveField("State", control.Failed), HaveField("Failure", cause)))
	p.Expect(p.ask()).To(And(beDeclined("model_failed"), HaveField("Cause", ContainSubstring(cause))))
	p.Expect(p.probe(control.PathLive)).To(Equal(http.StatusOK))
	p.Expect(p.probe(control.PathReady)).To(Equal(http.StatusServiceUnavailable))
	starts, exits := p.events(engine.KindStart), p.events(engine.KindExit)
	for i := range 3 {
		p.Expect(starts[i+1].Time.Sub(exits[i].Time)).To(BeNumerically(">=", 100*time.Millisecond<<i))
	}

	p.behave(func(b *engine.Behaviour) { b.StartError = "" })
	p.awaitState(control.Awake)
	p.Expect(p.ask()).To(beWhole())
	p.Expect(p.probe(control.PathReady)).To(Equal(http.StatusOK))
}

func TestKilledStartIsNotBlamedOnTheLog(t *testing.T) {
	p := newPod(t, engine.Behaviour{})
	p.command = []string{"sh", "-c", `echo "ImportError: an optional kernel is missing"; kill -KILL $$`}
	p.launch()
	p.connect()
	p.Eventually(p.report).Should(HaveField("Failure", "the engine was killed by SIGKILL before it served"))
}

func TestFailedTransitionIsBlamedOnItsLevel(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		behaviour engine.Behaviour
		kind      control.EntryKind
		message   string
	}{
		"sleep fails":    {engine.Behaviour{SleepFault: engine.FaultError}, control.SleepFailed, "^the sleep at level 2 failed: .*Memory usage increased"},
		"reload fails":   {engine.Behaviour{ReloadFault: engine.FaultError}, control.WakeFailed, "^the wake from level 2 failed: /collective_rpc answered 500"},
		"wakes nonsense": {engine.Behaviour{NonsenseAfterLevels: []int{2}}, control.WakeFailed, `^the wake from level 2 failed: cat woke changed: it answers "!!!`},
	} {
		t.Run(name, func(t *testing.T) {
			p := startPod(t, tt.behaviour)
			p.insist(sleepByHand(2))
			p.Expect(p.ask()).To(beWhole())
			p.Eventually(p.failures).Should(ConsistOf(And(
				HaveField("Kind", tt.kind), HaveField("Level", 2), HaveField("Message", MatchRegexp(tt.message)))))
		})
	}
}

func TestEngineKilledInAWakeIsSaidToBe(t *testing.T) {
	p := startPod(t, engine.Behaviour{HoldAt: []engine.Point{engine.PointWake}})
	p.sleep(1)
	held := p.stream(t.Context())
	p.awaitHeldAt(engine.PointWake)
	p.kill(p.lastEngine().PID)
	p.Eventually(held).Should(Receive(beWhole()))
	p.Eventually(p.failures).Should(ConsistOf(HaveField("Message", "the wake from level 1 failed: the engine was killed by SIGKILL")))
}

func TestEngineThatIsDeadAlreadyIsNotPutToSleep(t *testing.T) {
	p := startPod(t, engine.Behaviour{})
	p.behave(func(b *engine.Behaviour) { b.Unhealthy = true })
	p.link.Send(sleepByHand(1))
	p.Eventually(p.failures).Should(ConsistOf(HaveField("Kind", control.EngineFailed)))
	p.Expect(p.events(engine.KindSleepBegin)).To(BeEmpty())
}

func TestNextEngineIsMeasuredAfresh(t *testing.T) {
	p := startPod(t, engine.Behaviour{})
	p.Expect(p.ask()).To(beWhole())
	p.Eventually(p.report).Should(HaveField("Engine.E2E.Count", int64(1)))
	p.kill(p.lastEngine().CorePID)
	p.Eventually(p.report).Should(And(HaveField("Restarts", 1), HaveField("State", control.Awake)))
	p.Expect(p.report().Engine.E2E).To(BeZero())
}

func TestOrphansAreReapedAndTheWholeTreeIsEnded(t *testing.T) {
	p := newPod(t, engine.Behaviour{})
	const orphans = `(true & echo $! > brief); (trap '' TERM; sleep 600 & echo $! > stubborn); exec "$@"`
	p.command = append([]string{"sh", "-c", orphans, "sh"}, p.command...)
	p.start()
	pid := func(file string) int {
		pid, err := strconv.Atoi(strings.TrimSpace(p.read(file)))
		p.Expect(err).NotTo(HaveOccurred())
		return pid
	}
	p.Eventually(p.owns).WithArguments(pid("brief")).Should(BeFalse(), "a zombie is left")

	ready, stubborn := p.lastEngine(), pid("stubborn")
	p.Expect([]int{ready.CorePID, stubborn}).To(HaveEach(Satisfy(p.owns)))
	p.kill(ready.PID)
	p.Eventually(p.report).Should(And(HaveField("Restarts", 1), HaveField("State", control.Awake)))
	p.Expect([]int{ready.PID, ready.CorePID, stubborn}).NotTo(ContainElement(Satisfy(p.owns)))

	p.terminate()
	p.awaitExit()
	p.Expect(p.owns(pid("stubborn"))).To(BeFalse())
}

func TestBrokenLogDoesNotEndTheModel(t *testing.T) {
	p := newPod(t, engine.Behaviour{})
	reader, writer, err := os.Pipe()
	p.Expect(err).NotTo(HaveOccurred())
	defer writer.Close()
	p.Expect(reader.Close()).To(Succeed())
	p.stdout = writer
	p.start()
	p.Expect(p.ask()).To(beWhole())
}
