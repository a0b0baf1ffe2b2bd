package proxy

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"catnap.dev/catnap/internal/units"
)

// Limits bound what callers can make one process hold.
type Limits struct {
	// MaxBodyBytes bounds one request.
	MaxBodyBytes int64
	// MaxHeldBytes bounds all the bodies in memory, from their first byte until their answers begin.
	MaxHeldBytes int64
	// SendTimeout bounds the sending of a request. A body earns a second more for each sendRate bytes.
	SendTimeout time.Duration
	// StallTimeout bounds the time that a caller leaves its answer unread, which would block a sleep.
	StallTimeout time.Duration
}

const sendRate = 64 << 10

// DefaultLimits are the limits where no flag says otherwise.
func DefaultLimits() Limits {
	return Limits{MaxBodyBytes: 64 * units.MiB, MaxHeldBytes: 512 * units.MiB, SendTimeout: 10 * time.Second, StallTimeout: time.Minute}
}

// AddFlags lets flags change the limits.
func (l *Limits) AddFlags(flags *pflag.FlagSet) {
	flags.Int64Var(&l.MaxBodyBytes, "max-body-bytes", l.MaxBodyBytes, "largest request body")
	flags.Int64Var(&l.MaxHeldBytes, "max-held-bytes", l.MaxHeldBytes, "most bytes of request bodies in memory; one model gets half of what the others leave")
	flags.DurationVar(&l.SendTimeout, "send-timeout", l.SendTimeout, "time to send a request, plus 1s for each 64 KiB of body")
	flags.DurationVar(&l.StallTimeout, "stall-timeout", l.StallTimeout, "longest that a caller may leave its answer unread")
}

// Validate names a limit that cannot work.
func (l Limits) Validate() error {
	if l.MaxBodyBytes <= 0 || l.SendTimeout <= 0 || l.StallTimeout <= 0 {
		return errors.New("--max-body-bytes, --send-timeout and --stall-timeout must be above 0")
	}
	if l.MaxHeldBytes/2 < l.MaxBodyBytes {
		return fmt.Errorf("--max-held-bytes must be at least twice --max-body-bytes, which is %d", l.MaxBodyBytes)
	}
	return nil
}
