package proxy

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"catnap.dev/catnap/internal/units"
)

// Limits bound the RAM and the time that callers can take up in one gateway or supervisor.
type Limits struct {
	// MaxBodyBytes bounds the body of one request.
	MaxBodyBytes int64
	// MaxHeldBytes bounds the sum of the request bodies in RAM. A body counts until an engine has read it.
	MaxHeldBytes int64
	// MaxOpenRequests bounds the requests that are being uploaded, held or answered. One with a large head counts as several.
	MaxOpenRequests int64
	// SendTimeout bounds the time to send a request. Each sendRate bytes of body extend it by a second.
	SendTimeout time.Duration
	// StallTimeout bounds the time that a caller leaves its answer unread, since an open request blocks a sleep.
	StallTimeout time.Duration
}

const (
	sendRate = 64 << 10
	// minOpenRequests leaves room for the largest head.
	minOpenRequests = 64
)

// DefaultLimits returns the defaults of the flags.
func DefaultLimits() Limits {
	return Limits{MaxBodyBytes: 64 * units.MiB, MaxHeldBytes: 512 * units.MiB, MaxOpenRequests: 16384, SendTimeout: 10 * time.Second, StallTimeout: time.Minute}
}

// AddFlags lets flags change the limits.
func (l *Limits) AddFlags(flags *pflag.FlagSet) {
	flags.Int64Var(&l.MaxBodyBytes, "max-body-bytes", l.MaxBodyBytes, "largest request body")
	flags.Int64Var(&l.MaxHeldBytes, "max-held-bytes", l.MaxHeldBytes, "most bytes of request bodies in memory; one model gets half of what the others leave")
	flags.Int64Var(&l.MaxOpenRequests, "max-open-requests", l.MaxOpenRequests, "most requests that are uploaded, held or answered at once; one model gets half of what the others leave")
	flags.DurationVar(&l.SendTimeout, "send-timeout", l.SendTimeout, "time to send a request, plus 1s for each 64 KiB of body")
	flags.DurationVar(&l.StallTimeout, "stall-timeout", l.StallTimeout, "longest that a caller may leave its answer unread")
}

// Validate returns an error that names the flag of any limit that cannot work.
func (l Limits) Validate() error {
	if l.MaxBodyBytes <= 0 || l.SendTimeout <= 0 || l.StallTimeout <= 0 {
		return errors.New("--max-body-bytes, --send-timeout and --stall-timeout must be above 0")
	}
	if l.MaxOpenRequests < minOpenRequests {
		return fmt.Errorf("--max-open-requests must be at least %d", minOpenRequests)
	}
	if l.MaxHeldBytes/2 < l.MaxBodyBytes {
		return fmt.Errorf("--max-held-bytes must be at least twice --max-body-bytes, which is %d", l.MaxBodyBytes)
	}
	return nil
}
