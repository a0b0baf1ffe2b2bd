package screen

import (
	"math"
	"strings"
)

const barCells = 20

// Bar draws parts of a whole: # for what is in use, and ~ for what a sleep has freed. It is
// ASCII with no spaces, so that it reads the same in any terminal, log or awk script.
func Bar(used, freed, whole int64) string {
	cells := func(part float64) int {
		exact := barCells * part / float64(whole)
		if !(exact > 0) {
			return 0
		}
		// Any amount above 0 gets one cell at least.
		return int(max(1, min(math.Round(exact), barCells)))
	}
	inUse := cells(float64(used))
	reach := max(inUse, cells(float64(used)+float64(freed)))
	return "[" + strings.Repeat("#", inUse) + strings.Repeat("~", reach-inUse) + strings.Repeat(".", barCells-reach) + "]"
}
