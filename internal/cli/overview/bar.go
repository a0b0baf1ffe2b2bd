package overview

import (
	"k8s.io/apimachinery/pkg/api/resource"

	"catnap.dev/catnap/internal/screen"
)

// gauge draws the memory used of a GPU's total. If awake is set, the bar also shows what a sleep has freed.
func gauge(used, awake, total *resource.Quantity) string {
	switch {
	case used == nil:
		return absent
	case total == nil || total.Sign() <= 0:
		return size(used)
	}
	var freed int64
	if awake != nil {
		freed = awake.Value() - used.Value()
	}
	return screen.Bar(used.Value(), freed, total.Value()) + " " + size(used) + " of " + size(total)
}
