package lifecycle_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"catnap.dev/catnap/internal/control"
	"catnap.dev/catnap/internal/pod/lifecycle"
	"catnap.dev/catnap/internal/rest"
)

func TestASleepThatHangsKeepsItsTurnOnlyUntilItsDeadline(t *testing.T) {
	const coldStart, longest = 20 * time.Second, 10 * time.Minute
	tests := map[string]struct {
		stallTimeout time.Duration
		// trialIn is the rest state of the start's trial of a pause, and earlier the level of a sleep before the one that hangs.
		trialIn rest.State
		earlier int
		want    time.Duration
	}{
		"the first":                     {stallTimeout: time.Minute, want: longest},
		"the first at its level":        {stallTimeout: time.Minute, earlier: 2, want: longest},
		"a repeated one":                {stallTimeout: 2 * time.Minute, earlier: 1, want: 2*time.Minute + coldStart},
		"a pause":                       {stallTimeout: 2 * time.Minute, trialIn: rest.Offloaded, want: 2*time.Minute + coldStart},
		"outlasting a hung driver call": {stallTimeout: time.Second, earlier: 1, want: time.Minute + coldStart},
		"with a very long stallTimeout": {stallTimeout: time.Hour, earlier: 1, want: longest},
		"with no stallTimeout":          {earlier: 1, want: longest},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			g, r := NewWithT(t), memberWith(t, control.Settings{HoldTimeout: time.Hour, StallTimeout: tt.stallTimeout, PauseIn: tt.trialIn})
			r.advanceUntil(func() bool { return r.op.Kind == lifecycle.Start })
			r.end(lifecycle.Done{Took: coldStart})
			r.settle()
			if tt.earlier > 0 {
				r.post(lifecycle.Command{Sleep: &control.Sleep{Level: tt.earlier}})
				r.settle()
				r.post(lifecycle.Command{Wake: &control.Wake{Request: "by hand"}})
				r.settle()
			}
			if tt.trialIn != "" {
				r.request()
			}
			r.evict(control.Eviction{Pause: true})
			r.advanceUntil(func() bool { return r.op.Kind == lifecycle.Sleep })
			g.Expect(r.op.Pause).To(Equal(tt.trialIn != ""))

			r.wait(tt.want - time.Millisecond)
			g.Expect(r.isGivenUp).To(BeFalse())
			r.wait(time.Millisecond)
			g.Expect(r.isGivenUp).To(BeTrue())
		})
	}
}
