package main

import (
	"fmt"
	"net/http"
	"runtime"
	"sync/atomic"
	"time"

	"catnap.dev/catnap/test/bench/engine/script"
)

// Go's timers can fire a millisecond late, which would pass for Catnap's delay.
const timerSlack = 2 * time.Millisecond

var asleep atomic.Bool

func sleep(http.ResponseWriter, *http.Request) { asleep.Store(true) }

func wake(http.ResponseWriter, *http.Request) {
	end := time.Now().Add(script.Wake)
	time.Sleep(script.Wake - timerSlack)
	for time.Now().Before(end) {
		runtime.Gosched()
	}
	asleep.Store(false)
}

func isSleeping(w http.ResponseWriter, _ *http.Request) {
	_, _ = fmt.Fprintf(w, `{"is_sleeping":%t}`, asleep.Load())
}
