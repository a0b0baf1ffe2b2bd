package proxy

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// headerProgress carries a progress from a pod to a gateway. It is on the answer's head, and in a trailer
// after a pause. It is also in an interim answer for each stage, in case the caller leaves before the head.
const headerProgress = "Catnap-Progress"

// maxWait bounds each figure that a pod tells, so that no sum overflows.
const maxWait = 365 * 24 * time.Hour

// Waits are the times that a request has waited.
type Waits struct {
	Held   [NotHeld]time.Duration
	Paused time.Duration
}

// TotalHeld sums the stages.
func (w Waits) TotalHeld() (total time.Duration) {
	for _, held := range w.Held {
		total += held
	}
	return total
}

// Cause returns the stage that took longest, or NotHeld.
func (w Waits) Cause() Stage {
	if longest := slices.Max(w.Held[:]); longest > 0 {
		return Stage(slices.Index(w.Held[:], longest))
	}
	return NotHeld
}

func (w Waits) plus(other Waits) Waits {
	for stage, held := range other.Held {
		w.Held[stage] += held
	}
	w.Paused += other.Paused
	return w
}

// serverTiming returns the value of Server-Timing, or "" if the request was not held.
func (w Waits) serverTiming() string {
	var metrics []string
	for stage, held := range w.Held {
		if held > 0 {
			metrics = append(metrics, "catnap-"+stageNames[stage]+";dur="+strconv.FormatFloat(Milliseconds(held), 'f', -1, 64))
		}
	}
	return strings.Join(metrics, ", ")
}

// Milliseconds rounds a duration up to a microsecond, so that a short wait is not shown as none.
func Milliseconds(d time.Duration) float64 {
	return float64((d + time.Microsecond - 1).Microseconds()) / 1000
}

// progress is what a pod knows of a request, and a gateway cannot see.
type progress struct {
	Waits
	// isHeld means that the request is still held, in stage.
	isHeld bool
	stage  Stage
	// isTaken means that the engine has read the request, so the pod will not decline it.
	isTaken bool
	// code is that of the pod's error.
	code string
}

func (p progress) String() string {
	values := url.Values{}
	for stage, held := range p.Held {
		if held > 0 {
			values.Set(stageNames[stage], strconv.FormatInt(int64(held), 10))
		}
	}
	if p.Paused > 0 {
		values.Set("paused", strconv.FormatInt(int64(p.Paused), 10))
	}
	if p.isHeld {
		values.Set("stage", p.stage.String())
	}
	if p.isTaken {
		values.Set("taken", "true")
	}
	if p.code != "" {
		values.Set("code", p.code)
	}
	return values.Encode()
}

// parseProgress leaves out what it does not know, since a later supervisor may say more.
func parseProgress(text string) (p progress) {
	values, _ := url.ParseQuery(text) // The values that it could read are enough.
	wait := func(name string) time.Duration {
		nanoseconds, _ := strconv.ParseInt(values.Get(name), 10, 64) // Absent is 0.
		return min(max(time.Duration(nanoseconds), 0), maxWait)
	}
	for stage := range NotHeld {
		if p.Held[stage] = wait(stage.String()); values.Get("stage") == stage.String() {
			p.isHeld, p.stage = true, stage
		}
	}
	p.isTaken = values.Has("taken")
	if p.Paused = wait("paused"); isPlainWord(values.Get("code")) {
		p.code = values.Get("code")
	}
	return p
}

// takeProgress has a gateway read a pod's progress, and reports whether the header had any.
func (x *Exchange) takeProgress(header http.Header) bool {
	values := header[headerProgress]
	if values == nil || !x.reader.isGateway {
		return false
	}
	x.pod, x.podToldAt = parseProgress(values[0]), time.Now()
	if x.pod.isTaken {
		x.markTaken()
	} else if x.pod.isHeld {
		x.reader.bytes.markStuck(&x.bytes)
	}
	return true
}

// tellStage has a pod tell its gateway what the request now waits for.
func (x *Exchange) tellStage(stage Stage) {
	if x.provenGateway {
		x.tell(progress{Waits: x.waits, isHeld: stage != NotHeld, stage: stage})
	}
}

// tell sends a gateway an interim answer.
func (x *Exchange) tell(p progress) {
	x.w.Header().Set(headerProgress, p.String())
	x.w.WriteHeader(http.StatusEarlyHints)
	x.w.Header().Del(headerProgress)
}

// addWaitsToHead gives the answer its Server-Timing, or gives a gateway the pod's part of that.
func (x *Exchange) addWaitsToHead() {
	waits := x.allWaits()
	switch {
	case waits == Waits{} && x.code == "":
	case x.provenGateway:
		x.w.Header().Set(headerProgress, progress{Waits: waits, code: x.code}.String())
	case waits.TotalHeld() > 0:
		x.w.Header().Add("Server-Timing", waits.serverTiming())
	}
}

// addWaitsToTrailer tells a gateway of the pauses that came after the answer's head.
func (x *Exchange) addWaitsToTrailer() {
	if waits := x.allWaits(); x.provenGateway && waits.Paused > 0 {
		x.w.Header().Set(http.TrailerPrefix+headerProgress, progress{Waits: waits}.String())
	}
}

// allWaits sums the waits until now, here and in the pods that a gateway has sent the request to.
func (x *Exchange) allWaits() Waits {
	waits := x.waits.plus(x.pod.Waits)
	if x.pod.isHeld {
		waits.Held[x.pod.stage] += time.Since(x.podToldAt)
	}
	if x.pausing != nil {
		waits.Paused += x.pausing.pausedSoFar() - x.pausedBefore
	}
	return waits
}

// closeAttempt adds the waits of an attempt that no engine got. Its time that the pod does not explain counts as queued.
func (x *Exchange) closeAttempt(began time.Time) {
	own := x.waits.TotalHeld()
	x.waits, x.pod, x.pausing = x.allWaits(), progress{}, nil
	x.noteHeld(StageQueue, began.Add(x.waits.TotalHeld()-own), time.Now())
}
