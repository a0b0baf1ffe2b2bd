package supervisor_test

import (
	"net/http"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/test/sim/engine"
	"catnap.dev/catnap/test/sim/gpu"
)

// terminate returns once the supervisor has seen the signal.
func (p *pod) terminate() {
	p.t.Helper()
	p.Expect(p.cmd.Process.Signal(syscall.SIGTERM)).To(Succeed())
	p.Eventually(p.probe).WithArguments(control.PathReady).ShouldNot(Equal(http.StatusOK))
}

func (p *pod) awaitExit() {
	p.t.Helper()
	p.Eventually(p.exited).Should(BeClosed())
	p.Expect(p.cmd.ProcessState.ExitCode()).To(BeZero())
	p.Expect(syscall.Kill(-p.cmd.Process.Pid, 0)).To(MatchError(syscall.ESRCH), "a process is left")
	p.Eventually(p.journal).WithArguments(control.Stopped).Should(HaveLen(1))
}

func TestShutdownFinishesStreams(t *testing.T) {
	p := startPod(t, engine.Behaviour{})
	running := p.stallStream()
	p.terminate()
	p.Expect(p.probe(control.PathLive)).To(Equal(http.StatusOK))
	p.release()
	p.Eventually(running).Should(Receive(beWhole()))
	p.awaitExit()
	p.Expect(p.events(engine.KindExit)).To(HaveLen(1), "the engine should be asked to stop, not killed")
}

func TestShutdownCallsOffADrain(t *testing.T) {
	p := startPod(t, engine.Behaviour{})
	running := p.stallStream()
	p.link.Send(sleepByHand(1))
	p.awaitState(control.Draining)
	held := p.stream(t.Context())
	p.awaitRequests(2)

	p.terminate()
	p.release()
	p.Eventually(running).Should(Receive(beWhole()))
	p.Eventually(held).Should(Receive(beWhole()))
	p.awaitExit()
	p.Expect(p.events(engine.KindSleepBegin)).To(BeEmpty())
}

func TestShutdownServesRequestsHeldInATransition(t *testing.T) {
	t.Parallel()
	for _, point := range []engine.Point{engine.PointSleep, engine.PointWakeWeights, engine.PointReload} {
		t.Run(string(point), func(t *testing.T) {
			p := startPod(t, engine.Behaviour{HoldAt: []engine.Point{point}})
			p.link.Send(sleepByHand(2))
			p.Eventually(p.events).WithArguments(engine.KindSleepBegin).Should(HaveLen(1))
			held := p.stream(t.Context())
			p.awaitHeldAt(point)
			p.awaitRequests(1)

			p.terminate()
			p.release()
			p.Eventually(held).Should(Receive(beWhole()))
			p.awaitExit()
		})
	}
}

func TestShutdownOfASleeperCountsItsSleep(t *testing.T) {
	p := startPod(t, engine.Behaviour{})
	p.sleep(1)
	p.terminate()
	p.awaitExit()
	p.Expect(p.journal(control.Stopped)).To(ConsistOf(HaveField("SleptFor", BeNumerically(">", 0))))
	p.Expect(p.events(engine.KindWakeBegin)).To(BeEmpty())
}

func TestShutdownDeclinesRequestsThatWaitForAStart(t *testing.T) {
	p := newPod(t, engine.Behaviour{HoldAt: []engine.Point{engine.PointStart}})
	p.launch()
	p.connect()
	held := p.stream(t.Context())
	p.awaitRequests(1)
	p.terminate()
	p.Eventually(held).Should(Receive(beDeclined("pod_stopping")))
	p.awaitExit()
	p.Expect(p.failures()).To(BeEmpty())
}

func TestShutdownDeclinesRequestsThatWaitForRoom(t *testing.T) {
	p := newPod(t, engine.Behaviour{})
	device := p.addGPU("GPU-a")
	p.start()
	p.sleep(1)
	p.Expect(device.SetForeign(4 * gpu.GiB)).To(Succeed())
	held := p.stream(t.Context())
	p.Eventually(p.report).Should(HaveField("Engine.GPUShortfall", Not(BeNil())))

	p.terminate()
	p.Eventually(held).Should(Receive(beDeclined("pod_stopping")))
	p.awaitExit()
}

func TestShutdownInTheBackOff(t *testing.T) {
	p := newPod(t, engine.Behaviour{StartError: "ValueError: no such model"})
	p.launch()
	p.connect()
	p.Eventually(p.report).Should(HaveField("Restarts", BeNumerically(">=", 3)))
	p.terminate()
	p.awaitExit()
}

func TestShutdownNeverLetsAFailingEngineEndAStreamCleanly(t *testing.T) {
	p := startPod(t, engine.Behaviour{})
	running := p.stallStream()
	p.terminate()
	p.behave(func(b *engine.Behaviour) { b.Unhealthy = true })
	p.Eventually(running).Should(Receive(And(HaveField("Code", "connection_lost"), HaveField("Broken", HaveOccurred()))))
	p.awaitExit()
}
