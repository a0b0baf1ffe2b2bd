package supervisor_test

import (
	"crypto/rand"
	"slices"
	"sync"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/control"
)

type (
	link = control.Link[control.Report]
	view = control.View[control.Report]
)

// operator is the test's end of the control stream.
type operator struct {
	link *link

	mu      sync.Mutex
	entries []control.Entry
}

func (p *pod) dial(identity control.Identity) *link {
	return control.Dial(p.t.Context(), control.PeerAt(podUID, p.ip), func() control.Identity { return identity }, p.account)
}

func (p *pod) connect() {
	p.t.Helper()
	p.link = p.dial(p.leader)
	p.Eventually(p.link.View).Should(HaveField("Connected", true))
}

func (o *operator) account(_, after view) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if after.Report == nil {
		return
	}
	for _, entry := range after.Report.Journal {
		if len(o.entries) == 0 || entry.Seq > o.entries[len(o.entries)-1].Seq {
			o.entries = append(o.entries, entry)
		}
	}
}

func (o *operator) report() control.Report { return *o.link.View().Report }

// journal returns the entries of some kinds, which a report keeps only for a while.
func (o *operator) journal(kinds ...control.EntryKind) []control.Entry {
	o.account(view{}, o.link.View())
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(o.entries), func(e control.Entry) bool { return !slices.Contains(kinds, e.Kind) })
}

func (o *operator) failures() []control.Entry {
	return o.journal(control.EngineFailed, control.SleepFailed, control.WakeFailed)
}

func (p *pod) awaitState(state control.State) {
	p.t.Helper()
	p.Eventually(p.report).Should(HaveField("State", state))
}

func (p *pod) awaitRequests(count int) {
	p.t.Helper()
	p.Eventually(p.report).Should(HaveField("Requests", count))
}

func sleepByHand(level int) control.Command {
	return control.Command{Sleep: &control.Sleep{Level: level, Request: rand.Text()}}
}

func wakeByHand() control.Command { return control.Command{Wake: &control.Wake{Request: rand.Text()}} }

// insist repeats a command by hand until a report acknowledges it, as the operator does.
func (p *pod) insist(command control.Command) {
	p.t.Helper()
	p.Eventually(func() bool {
		report := p.report()
		if command.Sleep != nil && report.HandledSleep == command.Sleep.Request || command.Wake != nil && report.HandledWake == command.Wake.Request {
			return true
		}
		p.link.Send(command)
		return false
	}).Should(BeTrue(), "the command was never acknowledged")
}

func (p *pod) sleep(level int) {
	p.t.Helper()
	p.insist(sleepByHand(level))
	p.Expect(p.report().State).To(Equal(control.Sleeping))
}

// sendSettings returns once they are in force, and so once every earlier command has arrived.
func (p *pod) sendSettings() {
	p.t.Helper()
	p.settings.Serial++
	p.link.Send(control.Command{Settings: new(p.settings)})
	p.Eventually(p.report).Should(HaveField("SettingsSerial", p.settings.Serial))
}
