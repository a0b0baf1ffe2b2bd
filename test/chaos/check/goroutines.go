package check

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A frame of a dump is a function with its arguments, or the function that a goroutine was created by.
var ownFrame = regexp.MustCompile(`(?m)^(?:created by )?catnap\.dev/catnap/(?:internal|controllers)/(\S+?)(?:\([^()\n]*\)| in goroutine \d+)$`)

// A wrapper says less of a goroutine's job than the frame within it.
var wrapper = regexp.MustCompile(`^created by |\.gowrap\d|\(\*caller\)\.serve`)

// keptConnection is in the stack of a connection between two requests, which its caller may keep.
const keptConnection = "/proxy.(*caller).awaitRequest("

// Goroutines counts, in what a Go program prints on SIGQUIT, the goroutines that run Catnap's
// code or were started by it. Each goes by the outermost of its functions that are Catnap's.
func Goroutines(dump string) map[string]int {
	counts := map[string]int{}
	for stack := range strings.SplitSeq(dump, "\n\n") {
		frames := ownFrame.FindAllStringSubmatch(stack, -1)
		if !strings.HasPrefix(stack, "goroutine ") || len(frames) == 0 || strings.Contains(stack, keptConnection) {
			continue
		}
		for len(frames) > 1 && wrapper.MatchString(frames[len(frames)-1][0]) {
			frames = frames[:len(frames)-1]
		}
		counts[strings.ReplaceAll(frames[len(frames)-1][1], "[...]", "")]++
	}
	return counts
}

// atRest is how many goroutines a function may have in a program with nothing to do. For any other it is one.
var atRest = []struct {
	function *regexp.Regexp
	most     int
}{
	// A request, a benchmark's sampler, and the port of a model.
	{regexp.MustCompile(`ServeHTTP|StartSampler|\(\*ports\)`), 0},
	// An operator with no model has a link to each of two gateways.
	{regexp.MustCompile(`^control\.\(\*Link\)`), 2},
	// An engine has two pipes.
	{regexp.MustCompile(`\(\*output\)\.tee`), 2},
}

// LeftGoroutines judges the dump of a program that has no request, and if it is no supervisor, no model.
func LeftGoroutines(pod, dump string) (breaches []Breach) {
	counts := Goroutines(dump)
	for _, function := range slices.Sorted(maps.Keys(counts)) {
		most := 1
		for _, limit := range atRest {
			if limit.function.MatchString(function) {
				most = limit.most
			}
		}
		if counts[function] > most {
			breaches = append(breaches, breach(LeftOver, "pod %s has %d goroutines in %s, where %d would do", pod, counts[function], function, most))
		}
	}
	return breaches
}
